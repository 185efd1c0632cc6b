//! Growing trees: for each level, count histograms, search them, and apply the best splits.
//!
//! Lanes of trees grow independently, so workers never wait at a barrier and finished trees are saved as they come.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::stream::{self, TryStreamExt};
use futures::{FutureExt, StreamExt};
use policyjob_learn::learner::Learner;
use policyjob_learn::split::{Candidate, Side};
use policyjob_learn::tree::Shape;
use policyjob_worker::task::{Counted, Derived, Growing, Output, Task, Wave};

use super::graph::{Request, TaskId};
use super::link::{Link, Result, unexpected};
use super::progress::Stage;
use crate::plan::layout::Layout;

/// A tree, and a node of it.
type Place = (u32, u32);

/// A node whose rows will be counted.
struct Open {
    place: Place,
    /// Its sibling, if that is derived, and where their parent's histograms are.
    sibling: Option<(u32, Kept)>,
}

/// Where a node's histograms are kept: in one block of each reducer's search.
#[derive(Clone)]
struct Kept {
    searches: Arc<[TaskId]>,
    block: u32,
}

/// What one wave found.
struct Searched {
    counts: Arc<[TaskId]>,
    searches: Arc<[TaskId]>,
    best: Vec<(Place, Candidate, Kept)>,
}

pub struct Grower<'a> {
    pub link: &'a Link,
    pub learner: &'a Learner,
    pub layout: &'a Layout,
    pub gathers: &'a [TaskId],
}

impl Grower<'_> {
    /// Grows and saves every tree that is not among `saved`.
    pub async fn grow(&self, saved: &[u32]) -> Result<()> {
        let trees: Vec<u32> = (0..self.learner.trees).filter(|tree| saved.binary_search(tree).is_err()).collect();
        let steps_per_tree = u64::from(self.learner.max_depth) + 1;
        self.link.begin(Stage::Grow, u64::from(self.learner.trees) * steps_per_tree);
        self.link.advance((u64::from(self.learner.trees) - trees.len() as u64) * steps_per_tree);
        let lanes: Vec<_> = trees.chunks(self.layout.trees_per_lane).map(|trees| self.lane(trees).boxed()).collect();
        stream::iter(lanes).buffer_unordered(self.layout.lanes).try_collect().await
    }

    async fn lane(&self, trees: &[u32]) -> Result<()> {
        let lane = trees[0];
        let mut shapes: BTreeMap<u32, Arc<Shape>> = trees.iter().map(|&tree| (tree, Arc::default())).collect();
        let mut open: Vec<Open> = trees.iter().map(|&tree| Open { place: (tree, 0), sibling: None }).collect();
        // With subtraction each level is made from the one before, so all of them stay known until the last is done.
        let (mut lineage, mut parents) = (Vec::new(), Vec::new());
        for level in 1..=self.learner.max_depth {
            let keeps = self.layout.subtracts && level < self.learner.max_depth;
            let mut best: BTreeMap<Place, (Candidate, Kept)> = BTreeMap::new();
            let mut searches = Vec::new();
            let bands = self.layout.bands.len();
            let wave = |index: usize| {
                let nodes = open.chunks(self.layout.nodes_per_wave).nth(index / bands).unwrap_or_default();
                self.wave(lane, &shapes, nodes, &self.layout.bands[index % bands], keeps)
            };
            let waves = 0..open.len().div_ceil(self.layout.nodes_per_wave) * bands;
            let mut waves = stream::iter(waves).map(wave).buffer_unordered(self.waves_at_once()).boxed();
            while let Some(searched) = waves.try_next().await? {
                if keeps {
                    lineage.extend([searched.counts, searched.searches.clone()]);
                    searches.push(searched.searches);
                }
                for (place, candidate, kept) in searched.best {
                    if best.get(&place).is_none_or(|(best, _)| candidate.preference(best).is_lt()) {
                        best.insert(place, (candidate, kept));
                    }
                }
            }
            drop(waves);
            std::mem::replace(&mut parents, searches).iter().for_each(|searches| self.link.release(searches));
            open = self.apply(&mut shapes, best);
            self.link.advance(trees.len() as u64);
        }
        lineage.iter().for_each(|ids| self.link.forget(ids));
        self.finish(lane, shapes.into_iter().collect()).await?;
        self.link.advance(trees.len() as u64);
        Ok(())
    }

    /// Enough to keep workers busy when there are few lanes and blocks, and no more.
    fn waves_at_once(&self) -> usize {
        (256 / (self.gathers.len() * self.layout.lanes.min(self.learner.trees as usize))).clamp(1, 16)
    }

    /// Splits the nodes in order, so that children are numbered the same however the waves were cut.
    fn apply(&self, shapes: &mut BTreeMap<u32, Arc<Shape>>, best: BTreeMap<Place, (Candidate, Kept)>) -> Vec<Open> {
        let mut open = Vec::new();
        for ((tree, node), (candidate, kept)) in best {
            let left = Arc::make_mut(shapes.entry(tree).or_default()).split(node, candidate.split, candidate.score);
            let divisible = |child: u32| candidate.divisible[(child - left) as usize];
            let (smaller, larger) = if candidate.smaller == Side::Left { (left, left + 1) } else { (left + 1, left) };
            if self.layout.subtracts {
                open.extend(
                    divisible(larger).then_some(Open { place: (tree, smaller), sibling: Some((larger, kept)) }),
                );
            } else {
                open.extend(
                    [left, left + 1]
                        .into_iter()
                        .filter(|&child| divisible(child))
                        .map(|child| Open { place: (tree, child), sibling: None }),
                );
            }
        }
        open
    }

    async fn wave(
        &self,
        lane: u32,
        shapes: &BTreeMap<u32, Arc<Shape>>,
        nodes: &[Open],
        reducers: &[Range<usize>],
        keeps: bool,
    ) -> Result<Searched> {
        let mut parents: Vec<&Arc<[TaskId]>> = Vec::new();
        let mut counted = Vec::new();
        for Open { place: (tree, node), sibling } in nodes {
            let sibling = sibling.as_ref().map(|(node, kept)| {
                if parents.last() != Some(&&kept.searches) {
                    parents.push(&kept.searches);
                }
                Derived { node: *node, parent_input: parents.len() as u32 - 1, parent_block: kept.block }
            });
            counted.push(Counted { tree: *tree, node: *node, sibling });
        }
        let in_wave = |(tree, _): &(&u32, _)| counted.iter().any(|counted| counted.tree == **tree);
        let trees: Vec<Growing> = shapes.iter().filter(in_wave).map(|(&tree, shape)| (tree, shape.clone())).collect();
        let wave =
            Arc::new(Wave { nodes: counted, reducers: reducers.into(), subtracts: self.layout.subtracts, keeps });

        let counts = self.link.run(self.on_each_block(lane, Task::Count { wave: wave.clone(), trees }), 0).await?.ids;
        let search = |reducer: usize| {
            let needs = if parents.is_empty() {
                counts.clone()
            } else {
                counts.iter().copied().chain(parents.iter().map(|searches| searches[reducer])).collect()
            };
            Request::new(Task::Search { wave: wave.clone(), reducer: reducer as u32, blocks: counts.len() as u32 })
                .needs(needs)
                .in_lane(lane)
        };
        let searches = self.link.run((0..reducers.len()).map(search).collect(), 0).await?;
        if keeps {
            self.link.release(&counts);
        } else {
            self.link.forget(&searches.ids);
            self.link.forget(&counts);
        }

        let mut best = vec![None; wave.searched().count()];
        for output in searches.outputs {
            let found = match output {
                Output::Splits(found) if found.len() == best.len() => found,
                _ => return Err(unexpected()),
            };
            best.iter_mut()
                .zip(found)
                .filter_map(|(best, found)| Some((best, found?)))
                .for_each(|(best, found)| found.offer(best));
        }
        let kept = |block| Kept { searches: searches.ids.clone(), block };
        let best = (0..)
            .zip(wave.searched())
            .zip(best)
            .filter_map(|((block, place), best)| Some((place, best?, kept(block))))
            .collect();
        Ok(Searched { counts, searches: searches.ids, best })
    }

    fn on_each_block(&self, lane: u32, task: Task) -> Vec<Request> {
        let request = Request::new(task).in_lane(lane);
        self.gathers.iter().map(|&gather| request.clone().on_block(gather)).collect()
    }

    async fn finish(&self, lane: u32, trees: Vec<Growing>) -> Result<()> {
        let fills = self.link.run(self.on_each_block(lane, Task::Fill { trees: trees.clone() }), 0).await?.ids;
        let needs = fills.iter().chain(self.gathers).copied().collect();
        self.link
            .run_one(Request::new(Task::Finish { trees, blocks: fills.len() as u32 }).needs(needs).in_lane(lane))
            .await?;
        self.link.forget(&fills);
        self.link.lock().scheduler.workers.forget_lane(lane);
        Ok(())
    }
}
