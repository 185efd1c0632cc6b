//! Growing trees: for each level, count histograms, search them, and apply the best splits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use policyjob_learn::boosting::{BoostedTree, Loss};
use policyjob_learn::tree::learner::Learner;
use policyjob_learn::tree::split::{Candidate, Side};
use policyjob_protocol::task::{Counted, Derived, Growing, History, NodeBatch, Task, TaskOutput};

use crate::driver::handle::{Done, Result, SchedulerHandle, unexpected};
use crate::driver::scheduler::graph::{TaskId, TaskRequest};
use crate::plan::layout::TaskLayout;

/// A tree, and a node of it.
type NodeId = (u32, u32);

/// A node whose rows will be counted.
struct Open {
    place: NodeId,
    /// Its sibling, if that is derived, and where their parent's histograms are.
    sibling: Option<(u32, ParentHistograms)>,
}

/// Where a node's histograms are kept: in one block of each reducer's search.
#[derive(Clone)]
struct ParentHistograms {
    searches: Arc<[TaskId]>,
    block: u32,
}

/// What one wave found.
struct Searched {
    counts: Arc<[TaskId]>,
    searches: Arc<[TaskId]>,
    best: Vec<(NodeId, Candidate, ParentHistograms)>,
    loss: Loss,
}

pub struct DistributedGrower<'a> {
    pub handle: &'a SchedulerHandle,
    pub learner: &'a Learner,
    pub layout: &'a TaskLayout,
    pub gathers: &'a [TaskId],
    /// The booster whose trees are grown; none for the learner's own.
    pub booster: Option<u16>,
}

impl DistributedGrower<'_> {
    /// Grows some trees together, and returns them in order with a booster's loss before them.
    /// Each level adds `steps` to the progress.
    pub async fn grow(
        &self,
        tree_batch: u32,
        trees: &[u32],
        history: &History,
        steps: u64,
    ) -> Result<(Vec<BoostedTree>, Loss)> {
        let mut grown: BTreeMap<u32, BoostedTree> = trees.iter().map(|&tree| (tree, BoostedTree::default())).collect();
        let mut loss = Loss::default();
        let mut open: Vec<Open> = trees
            .iter()
            .map(|&tree| Open {
                place: (tree, 0),
                sibling: None,
            })
            .collect();
        // With subtraction each level is made from the one before, so all of them stay known until the last is done.
        let (mut lineage, mut parents) = (Vec::new(), Vec::new());
        for level in 1..=self.learner.max_depth {
            let keeps = self.layout.subtracts && level < self.learner.max_depth;
            let mut best: BTreeMap<NodeId, (Candidate, ParentHistograms)> = BTreeMap::new();
            let mut searches = Vec::new();
            let feature_groups = self.layout.feature_groups.len();
            let node_batch = |index: usize| {
                let nodes = open
                    .chunks(self.layout.nodes_per_node_batch)
                    .nth(index / feature_groups)
                    .unwrap_or_default();
                self.node_batch(
                    tree_batch,
                    (&grown, history),
                    nodes,
                    &self.layout.feature_groups[index % feature_groups],
                    keeps,
                )
            };
            let node_batches = 0..open.len().div_ceil(self.layout.nodes_per_node_batch) * feature_groups;
            let mut node_batches = stream::iter(node_batches)
                .map(node_batch)
                .buffer_unordered(self.node_batches_at_once())
                .boxed();
            while let Some(searched) = node_batches.try_next().await? {
                loss = searched.loss;
                if keeps {
                    lineage.extend([searched.counts, searched.searches.clone()]);
                    searches.push(searched.searches);
                }
                for (place, candidate, kept) in searched.best {
                    if best
                        .get(&place)
                        .is_none_or(|(best, _)| candidate.preference(best).is_lt())
                    {
                        best.insert(place, (candidate, kept));
                    }
                }
            }
            drop(node_batches);
            std::mem::replace(&mut parents, searches)
                .iter()
                .for_each(|searches| self.handle.release(searches));
            open = self.apply(&mut grown, best);
            self.handle.advance(steps);
        }
        lineage.iter().for_each(|ids| self.handle.forget(ids));
        Ok((grown.into_values().collect(), loss))
    }

    /// Enough to keep workers busy when there are few lanes and blocks, and no more.
    fn node_batches_at_once(&self) -> usize {
        (256 / (self.gathers.len() * self.layout.tree_batches.min(self.learner.trees as usize))).clamp(1, 16)
    }

    /// Splits the nodes in order, so that children are numbered the same however the waves were cut.
    fn apply(
        &self,
        grown: &mut BTreeMap<u32, BoostedTree>,
        best: BTreeMap<NodeId, (Candidate, ParentHistograms)>,
    ) -> Vec<Open> {
        let mut open = Vec::new();
        for ((tree, node), (candidate, kept)) in best {
            let step = grown.entry(tree).or_default();
            let left = step.shape.split(node, candidate.split, candidate.score);
            if let Some(update) = candidate.update {
                step.arm = update.arm;
                step.values.extend(update.values);
            }
            let divisible = |child: u32| candidate.divisible[(child - left) as usize];
            let (smaller, larger) = if candidate.smaller == Side::Left {
                (left, left + 1)
            } else {
                (left + 1, left)
            };
            if self.layout.subtracts {
                open.extend(divisible(larger).then_some(Open {
                    place: (tree, smaller),
                    sibling: Some((larger, kept)),
                }));
            } else {
                open.extend(
                    [left, left + 1]
                        .into_iter()
                        .filter(|&child| divisible(child))
                        .map(|child| Open {
                            place: (tree, child),
                            sibling: None,
                        }),
                );
            }
        }
        open
    }

    async fn node_batch(
        &self,
        tree_batch: u32,
        (grown, history): (&BTreeMap<u32, BoostedTree>, &History),
        nodes: &[Open],
        reducers: &[Range<usize>],
        keeps: bool,
    ) -> Result<Searched> {
        let mut parents: Vec<&Arc<[TaskId]>> = Vec::new();
        let mut counted = Vec::new();
        for Open {
            place: (tree, node),
            sibling,
        } in nodes
        {
            let sibling = sibling.as_ref().map(|(node, kept)| {
                if parents.last() != Some(&&kept.searches) {
                    parents.push(&kept.searches);
                }
                Derived {
                    node: *node,
                    parent_input: parents.len() as u32 - 1,
                    parent_block: kept.block,
                }
            });
            counted.push(Counted {
                tree: *tree,
                node: *node,
                moved: grown.get(tree).and_then(|step| step.arm),
                sibling,
            });
        }
        let in_node_batch = |(tree, _): &(&u32, _)| counted.iter().any(|counted| counted.tree == **tree);
        let trees: Vec<Growing> = grown
            .iter()
            .filter(in_node_batch)
            .map(|(&tree, step)| (tree, Arc::new(step.shape.clone())))
            .collect();
        let node_batch = Arc::new(NodeBatch {
            booster: self.booster,
            nodes: counted,
            reducers: reducers.into(),
            subtracts: self.layout.subtracts,
            keeps,
        });

        let count = TaskRequest::new(Task::BuildHistograms {
            node_batch: node_batch.clone(),
            trees,
            history: history.clone(),
        })
        .in_tree_batch(tree_batch);
        let Done { ids: counts, outputs } = self.handle.run(count.on_each(self.gathers), 0).await?;
        let loss = |all, output| {
            if let TaskOutput::Loss(loss) = output {
                all + loss
            } else {
                all
            }
        };
        let loss = outputs.into_iter().fold(Loss::default(), loss);
        let search = |reducer: usize| {
            let needs = if parents.is_empty() {
                counts.clone()
            } else {
                counts
                    .iter()
                    .copied()
                    .chain(parents.iter().map(|searches| searches[reducer]))
                    .collect()
            };
            TaskRequest::new(Task::FindSplits {
                node_batch: node_batch.clone(),
                reducer: reducer as u32,
                blocks: counts.len() as u32,
            })
            .needs(needs)
            .in_tree_batch(tree_batch)
        };
        let searches = self.handle.run((0..reducers.len()).map(search).collect(), 0).await?;
        if keeps {
            self.handle.release(&counts);
        } else {
            self.handle.forget(&searches.ids);
            self.handle.forget(&counts);
        }

        let mut best = vec![None; node_batch.searched().count()];
        for output in searches.outputs {
            let found = match output {
                TaskOutput::Splits(found) if found.len() == best.len() => found,
                _ => return Err(unexpected()),
            };
            best.iter_mut()
                .zip(found)
                .filter_map(|(best, found)| Some((best, found?)))
                .for_each(|(best, found)| found.offer(best));
        }
        let kept = |block| ParentHistograms {
            searches: searches.ids.clone(),
            block,
        };
        let best = (0..)
            .zip(node_batch.searched())
            .zip(best)
            .filter_map(|((block, place), best)| Some((place, best?, kept(block))))
            .collect();
        Ok(Searched {
            counts,
            searches: searches.ids,
            best,
            loss,
        })
    }
}
