//! Growing trees on workers: for each level, build histograms, search them, and apply the best splits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use policyjob_learn::boosting::Loss;
use policyjob_learn::tree::ROOT;
use policyjob_learn::tree::growth::GrownTree;
use policyjob_learn::tree::learner::Learner;
use policyjob_learn::tree::split::Candidate;
use policyjob_protocol::task::{CountedNode, DerivedNode, GrowingTree, History, NodeBatch, NodeId, Task, TaskOutput};

use crate::driver::handle::{Result, SchedulerHandle, unexpected_report};
use crate::driver::scheduler::graph::{TaskId, TaskRequest};
use crate::plan::growth::{GrowthLayout, SearchLayout};
use crate::plan::layout::Homes;

/// The node batches of one level that run side by side, so that one is counted while another is searched.
const NODE_BATCHES_AT_ONCE: usize = 2;

/// Where a node's histograms are kept: in one shard of each reducer's search.
#[derive(Clone)]
struct ParentHistograms {
    searches: Arc<[TaskId]>,
    shard: u32,
}

/// A node whose histograms will be its parent's less its sibling's.
struct OpenSibling {
    node: u32,
    parent: ParentHistograms,
}

/// A node whose rows will be counted.
struct OpenNode {
    id: NodeId,
    sibling: Option<OpenSibling>,
}

struct BestSplit {
    candidate: Candidate,
    histograms: ParentHistograms,
}

/// What the search of one node batch found, and the tasks that it took.
struct SearchedBatch {
    counts: Arc<[TaskId]>,
    searches: Arc<[TaskId]>,
    best: Vec<(NodeId, BestSplit)>,
    loss: Loss,
}

/// One level of a batch of trees.
#[derive(Clone, Copy)]
struct Level<'a> {
    tree_batch: u32,
    trees: &'a BTreeMap<u32, GrownTree>,
    history: &'a History,
    layout: &'a SearchLayout,
    /// As they were at the root, since subtraction needs the same reducers at every level.
    homes: Homes,
    /// Whether the next level subtracts from this one's histograms.
    keeps_histograms: bool,
}

pub(crate) struct GrownBatch {
    /// In the order of their numbers.
    pub trees: Vec<GrownTree>,
    /// A booster's loss before these trees.
    pub loss: Loss,
}

pub(crate) struct DistributedGrower<'a> {
    pub handle: &'a SchedulerHandle,
    pub learner: &'a Learner,
    pub layout: &'a GrowthLayout,
    /// The booster whose trees are grown; none for the learner's own.
    pub booster: Option<u16>,
}

/// Each node's best split among those that the reducers found.
fn best_of_reducers(outputs: Vec<TaskOutput>, nodes: usize) -> Result<Vec<Option<Candidate>>> {
    let mut best = vec![None; nodes];
    for output in outputs {
        let found = match output {
            TaskOutput::Splits(found) if found.len() == nodes => found,
            _ => return Err(unexpected_report()),
        };
        for (best, found) in best.iter_mut().zip(found) {
            if let Some(found) = found {
                found.offer(best);
            }
        }
    }
    Ok(best)
}

impl DistributedGrower<'_> {
    /// Grows the trees with these numbers together. Each level adds `steps` to the progress.
    pub async fn grow(&self, tree_batch: u32, numbers: &[u32], history: &History, steps: u64) -> Result<GrownBatch> {
        let mut trees: BTreeMap<u32, GrownTree> = numbers.iter().map(|&tree| (tree, GrownTree::default())).collect();
        let mut open: Vec<OpenNode> = numbers
            .iter()
            .map(|&tree| OpenNode {
                id: NodeId { tree, node: ROOT },
                sibling: None,
            })
            .collect();
        let mut loss = Loss::default();
        // With subtraction each level is made from the one before, so all of them stay known until the last is done.
        let mut lineage = Vec::new();
        let mut parents: Vec<Arc<[TaskId]>> = Vec::new();
        let homes = self.handle.homes();

        for depth in 1..=self.learner.max_depth {
            let keeps_histograms = self.layout.subtracts && depth < self.learner.max_depth;
            let level = Level {
                tree_batch,
                trees: &trees,
                history,
                layout: self.layout.at_depth(depth),
                homes,
                keeps_histograms,
            };
            let mut best: BTreeMap<NodeId, BestSplit> = BTreeMap::new();
            let mut kept_searches = Vec::new();

            let mut batches = self.search_level(level, &open);
            while let Some(searched) = batches.try_next().await? {
                loss = searched.loss;
                if keeps_histograms {
                    lineage.extend([searched.counts, searched.searches.clone()]);
                    kept_searches.push(searched.searches);
                }
                for (id, found) in searched.best {
                    if best
                        .get(&id)
                        .is_none_or(|best| found.candidate.preference(&best.candidate).is_lt())
                    {
                        best.insert(id, found);
                    }
                }
            }
            drop(batches);

            for searches in std::mem::replace(&mut parents, kept_searches) {
                self.handle.release(&searches);
            }
            open = self.apply(&mut trees, best);
            self.handle.advance(steps);
        }

        for tasks in &lineage {
            self.handle.forget(tasks);
        }
        Ok(GrownBatch {
            trees: trees.into_values().collect(),
            loss,
        })
    }

    /// Searches each batch of the open nodes in each group of features, a few at a time.
    fn search_level<'a>(
        &'a self,
        level: Level<'a>,
        open: &'a [OpenNode],
    ) -> stream::BoxStream<'a, Result<SearchedBatch>> {
        let SearchLayout {
            feature_groups,
            nodes_per_batch,
            ..
        } = level.layout;
        let search = move |index: usize| {
            let nodes = open
                .chunks(*nodes_per_batch)
                .nth(index / feature_groups.len())
                .unwrap_or_default();
            let group = feature_groups[index % feature_groups.len()].clone();
            self.search_batch(level, nodes, level.layout.reducers(group, nodes.len(), level.homes))
        };
        let batches = open.len().div_ceil(*nodes_per_batch) * feature_groups.len();
        let searches = stream::iter(0..batches).map(search);
        searches.buffer_unordered(NODE_BATCHES_AT_ONCE).boxed()
    }

    /// Splits the nodes in order, and returns those of the next level.
    fn apply(&self, trees: &mut BTreeMap<u32, GrownTree>, best: BTreeMap<NodeId, BestSplit>) -> Vec<OpenNode> {
        let mut open = Vec::new();
        for (NodeId { tree, node }, BestSplit { candidate, histograms }) in best {
            let children = trees.entry(tree).or_default().split(node, &candidate);
            let larger = candidate.smaller.other();
            if !self.layout.subtracts {
                open.extend(candidate.divisible_among(children).map(|node| OpenNode {
                    id: NodeId { tree, node },
                    sibling: None,
                }));
            } else if candidate.divisible.on(larger) {
                open.push(OpenNode {
                    id: NodeId {
                        tree,
                        node: children.on(candidate.smaller),
                    },
                    sibling: Some(OpenSibling {
                        node: children.on(larger),
                        parent: histograms,
                    }),
                });
            }
        }
        open
    }

    /// The batch that workers are told of, and the earlier searches that kept its parents' histograms.
    fn describe<'a>(
        &self,
        level: Level,
        nodes: &'a [OpenNode],
        reducers: Vec<Range<usize>>,
    ) -> (NodeBatch, Vec<&'a Arc<[TaskId]>>) {
        let mut parents = Vec::new();
        let mut counted = Vec::new();
        for OpenNode { id, sibling } in nodes {
            let sibling = sibling.as_ref().map(|OpenSibling { node, parent }| {
                if parents.last() != Some(&&parent.searches) {
                    parents.push(&parent.searches);
                }
                DerivedNode {
                    node: *node,
                    parent_input: parents.len() as u32 - 1,
                    parent_shard: parent.shard,
                }
            });
            let moved = level.trees.get(&id.tree).and_then(|tree| tree.moved);
            counted.push(CountedNode {
                tree: id.tree,
                node: id.node,
                moved,
                sibling,
            });
        }
        let batch = NodeBatch {
            booster: self.booster,
            earlier_loss: level.history.earlier_loss,
            nodes: counted,
            reducers,
            subtracts: self.layout.subtracts,
            keeps_histograms: level.keeps_histograms,
        };
        (batch, parents)
    }

    async fn search_batch(
        &self,
        level: Level<'_>,
        nodes: &[OpenNode],
        reducers: Vec<Range<usize>>,
    ) -> Result<SearchedBatch> {
        let (batch, parents) = self.describe(level, nodes, reducers);
        let batch = Arc::new(batch);
        let trees = level
            .trees
            .iter()
            .filter(|&(&number, _)| nodes.iter().any(|open| open.id.tree == number))
            .map(|(&number, tree)| GrowingTree {
                number,
                structure: Arc::new(tree.structure.clone()),
            })
            .collect();

        let count = Task::BuildHistograms {
            node_batch: batch.clone(),
            trees,
            history: level.history.clone(),
        };
        let count = TaskRequest::new(count).in_tree_batch(level.tree_batch);
        let counts = self.handle.run(self.handle.on_portions(count), 0).await?;
        let mut loss = Loss::default();
        let mut found = Vec::new();
        for output in counts.outputs {
            let TaskOutput::Counted { loss: own, splits } = output else {
                return Err(unexpected_report());
            };
            loss += own;
            found.extend(splits.map(TaskOutput::Splits));
        }
        let counts = counts.ids;

        let search = |reducer: usize| {
            let kept = parents.iter().map(|searches| searches[reducer]);
            let task = Task::FindSplits {
                node_batch: batch.clone(),
                reducer: reducer as u32,
                portions: counts.len() as u32,
            };
            let needs = counts.iter().copied().chain(kept).collect();
            TaskRequest::new(task).needs(needs).in_tree_batch(level.tree_batch)
        };
        // A worker that has all the blocks has searched them itself.
        let reducers = if found.is_empty() { batch.reducers.len() } else { 0 };
        let searches = self.handle.run((0..reducers).map(search).collect(), 0).await?;
        found.extend(searches.outputs);
        if level.keeps_histograms {
            self.handle.release(&counts);
        } else {
            self.handle.forget(&searches.ids);
            self.handle.forget(&counts);
        }

        let candidates = best_of_reducers(found, batch.searched().count())?;
        let mut best = Vec::new();
        for (shard, (id, candidate)) in (0..).zip(batch.searched().zip(candidates)) {
            if let Some(candidate) = candidate {
                let histograms = ParentHistograms {
                    searches: searches.ids.clone(),
                    shard,
                };
                best.push((id, BestSplit { candidate, histograms }));
            }
        }
        Ok(SearchedBatch {
            counts,
            searches: searches.ids,
            best,
            loss,
        })
    }
}
