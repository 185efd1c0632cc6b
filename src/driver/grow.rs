//! Growing trees: for each level, count histograms, search them, and apply the best splits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use policyjob_learn::boost::{Loss, Step};
use policyjob_learn::learner::Learner;
use policyjob_learn::split::{Candidate, Side};
use policyjob_worker::task::{Counted, Derived, Growing, History, Output, Task, Wave};

use super::graph::{Request, TaskId};
use super::link::{Done, Link, Result, unexpected};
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
    loss: Loss,
}

pub struct Grower<'a> {
    pub link: &'a Link,
    pub learner: &'a Learner,
    pub layout: &'a Layout,
    pub gathers: &'a [TaskId],
    /// The booster whose trees are grown; none for the learner's own.
    pub booster: Option<u16>,
}

impl Grower<'_> {
    /// Grows some trees together, and returns them in order with a booster's loss before them.
    /// Each level adds `steps` to the progress.
    pub async fn grow(&self, lane: u32, trees: &[u32], history: &History, steps: u64) -> Result<(Vec<Step>, Loss)> {
        let mut grown: BTreeMap<u32, Step> = trees.iter().map(|&tree| (tree, Step::default())).collect();
        let mut loss = Loss::default();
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
                self.wave(lane, (&grown, history), nodes, &self.layout.bands[index % bands], keeps)
            };
            let waves = 0..open.len().div_ceil(self.layout.nodes_per_wave) * bands;
            let mut waves = stream::iter(waves).map(wave).buffer_unordered(self.waves_at_once()).boxed();
            while let Some(searched) = waves.try_next().await? {
                loss = searched.loss;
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
            open = self.apply(&mut grown, best);
            self.link.advance(steps);
        }
        lineage.iter().for_each(|ids| self.link.forget(ids));
        Ok((grown.into_values().collect(), loss))
    }

    /// Enough to keep workers busy when there are few lanes and blocks, and no more.
    fn waves_at_once(&self) -> usize {
        (256 / (self.gathers.len() * self.layout.lanes.min(self.learner.trees as usize))).clamp(1, 16)
    }

    /// Splits the nodes in order, so that children are numbered the same however the waves were cut.
    fn apply(&self, grown: &mut BTreeMap<u32, Step>, best: BTreeMap<Place, (Candidate, Kept)>) -> Vec<Open> {
        let mut open = Vec::new();
        for ((tree, node), (candidate, kept)) in best {
            let step = grown.entry(tree).or_default();
            let left = step.shape.split(node, candidate.split, candidate.score);
            if let Some(update) = candidate.update {
                step.arm = update.arm;
                step.values.extend(update.values);
            }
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
        (grown, history): (&BTreeMap<u32, Step>, &History),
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
            counted.push(Counted {
                tree: *tree,
                node: *node,
                moved: grown.get(tree).and_then(|step| step.arm),
                sibling,
            });
        }
        let in_wave = |(tree, _): &(&u32, _)| counted.iter().any(|counted| counted.tree == **tree);
        let trees: Vec<Growing> =
            grown.iter().filter(in_wave).map(|(&tree, step)| (tree, Arc::new(step.shape.clone()))).collect();
        let wave = Arc::new(Wave {
            booster: self.booster,
            nodes: counted,
            reducers: reducers.into(),
            subtracts: self.layout.subtracts,
            keeps,
        });

        let count = Request::new(Task::Count { wave: wave.clone(), trees, history: history.clone() }).in_lane(lane);
        let Done { ids: counts, outputs } = self.link.run(count.on_each(self.gathers), 0).await?;
        let loss = |all, output| if let Output::Loss(loss) = output { all + loss } else { all };
        let loss = outputs.into_iter().fold(Loss::default(), loss);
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
        Ok(Searched { counts, searches: searches.ids, best, loss })
    }
}
