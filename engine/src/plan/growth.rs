//! How the growing of trees is cut into tasks. No choice here changes the bits.

use std::ops::Range;

use policyjob_learn::boosting::Booster;
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::limits;
use policyjob_learn::tree::learner::Learner;
use policyjob_protocol::job::Dimensions;

use super::layout::{BlockLayout, Homes};

/// The histogram cells that one task builds.
const BATCH_CELLS: usize = 1 << 20;
/// The nodes of one batch, which bounds a search's report.
const BATCH_NODES: usize = 2048;
/// The updates that make a task worth its round trip.
const TASK_UPDATES: f64 = 4e6;
/// The leaves of the trees that the driver holds at one time.
const LEAVES_IN_FLIGHT: u32 = 1 << 17;
/// A forest is cut into at least this many batches, if it has the trees.
const LEAST_TREE_BATCHES: u32 = 16;
/// The batches that grow side by side on the portions, so that some count while others wait for their splits.
const TREE_BATCHES_ON_PORTIONS: usize = 4;
/// The same where each is one task.
const WHOLE_TREE_BATCHES: usize = 256;

/// The cells, of all portions together, that make one more reducer worth its round trip.
const REDUCER_CELLS: usize = 1 << 17;
/// Searching a cell takes as long as fetching and merging it from this many portions.
const PORTIONS_PER_SEARCH: usize = 4;
const MAX_REDUCERS: usize = 32;
/// A worker that searches its own histograms gives each of its threads at least this many cells.
const THREAD_CELLS: usize = 1 << 12;

/// Subtraction pays where a node searches more than this share of the features.
const SUBTRACTION_SHARE: f64 = 0.5;
/// It has the driver remember every task of a tree, so it is left out where those would be more than about this many.
const MAX_SUBTRACTION_TASKS: usize = 20_000;

/// How the nodes of one level are searched.
#[derive(Clone, Debug)]
pub(crate) struct SearchLayout {
    /// A node batch covers one group of features, and each reducer takes one range of a group.
    pub feature_groups: Vec<Range<usize>>,
    pub nodes_per_batch: usize,
    /// The cells that a node has for each feature, on average.
    feature_cells: f64,
    /// The nodes that reducers are sized for, if every batch must have the same ones.
    fixed_nodes: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct GrowthLayout {
    /// Whether one task grows whole trees, or a whole booster.
    pub is_whole: bool,
    at_root: SearchLayout,
    below_root: SearchLayout,
    /// Whether the larger child's histograms are its parent's less its sibling's.
    pub subtracts: bool,
    /// Trees grow in batches: a few together, level by level, and several batches at once.
    pub trees_per_batch: usize,
    pub tree_batches: usize,
}

/// `whole` in `parts` ranges of nearly equal length.
fn divide(whole: Range<usize>, parts: usize) -> Vec<Range<usize>> {
    let parts = parts.clamp(1, whole.len().max(1));
    let edge = |part: usize| whole.start + whole.len() * part / parts;
    (0..parts).map(|part| edge(part)..edge(part + 1)).collect()
}

impl SearchLayout {
    /// For nodes that count a share of the features, in so many columns.
    fn new(dimensions: Dimensions, columns: usize, counted_share: f64) -> Self {
        let features = usize::from(dimensions.features).max(1);
        let bins = usize::from(dimensions.bins).clamp(1, limits::BINS + 1);
        let feature_cells = (bins * columns.max(1)) as f64 * counted_share;
        let node_cells = ((features as f64 * feature_cells).ceil() as usize).max(1);
        Self {
            feature_groups: divide(0..features, node_cells.div_ceil(BATCH_CELLS)),
            nodes_per_batch: (BATCH_CELLS / node_cells).clamp(1, BATCH_NODES),
            feature_cells,
            fixed_nodes: None,
        }
    }

    fn has_one_group(&self) -> bool {
        self.feature_groups.len() == 1
    }

    /// Each reducer's range of a group, for a batch of so many nodes.
    pub fn reducers(&self, group: Range<usize>, nodes: usize, homes: Homes) -> Vec<Range<usize>> {
        let cells = (self.feature_cells * (group.len() * self.fixed_nodes.unwrap_or(nodes)) as f64) as usize;
        let worthwhile = if homes.workers == 1 && self.fixed_nodes.is_none() {
            cells / THREAD_CELLS
        } else {
            (cells * (homes.workers + PORTIONS_PER_SEARCH) / REDUCER_CELLS).min(MAX_REDUCERS)
        };
        divide(group, worthwhile.min(homes.threads))
    }
}

impl GrowthLayout {
    /// For a learner's own trees. Holds for any `dimensions`, which come from a worker.
    pub fn new(dimensions: Dimensions, learner: &Learner, blocks: BlockLayout) -> Self {
        let arms = dimensions.arms.into();
        let mut search = SearchLayout::new(dimensions, arms, learner.feature_share);
        let is_whole = blocks.is_small && search.has_one_group();

        // Subtraction halves the rows to visit, but needs every feature at every node, and the parents kept.
        let of_all_features = SearchLayout::new(dimensions, arms, 1.0);
        let counted_nodes = 1_usize << learner.max_depth.saturating_sub(1);
        let tasks_per_batch = blocks.blocks.min(limits::WORKERS) as usize + MAX_REDUCERS;
        let tasks = counted_nodes.div_ceil(of_all_features.nodes_per_batch) * tasks_per_batch;
        let subtracts = learner.feature_share > SUBTRACTION_SHARE
            && of_all_features.has_one_group()
            && tasks <= MAX_SUBTRACTION_TASKS;
        if subtracts {
            search = SearchLayout {
                fixed_nodes: Some(counted_nodes.min(of_all_features.nodes_per_batch)),
                ..of_all_features
            };
        }

        let updates_per_tree =
            learner.choosing_rows(dimensions.rows as f64) * f64::from(dimensions.features) * learner.feature_share;
        let trees_worth_a_task = (TASK_UPDATES / (updates_per_tree + 1.0)) as u32;
        let trees_in_flight = (LEAVES_IN_FLIGHT >> learner.max_depth).max(1);
        let trees_per_batch = trees_worth_a_task
            .min(learner.trees.div_ceil(LEAST_TREE_BATCHES))
            .min(trees_in_flight / LEAST_TREE_BATCHES)
            .max(1) as usize;
        let tree_batches = if is_whole {
            WHOLE_TREE_BATCHES
        } else {
            TREE_BATCHES_ON_PORTIONS.min(trees_in_flight as usize / trees_per_batch)
        };
        Self {
            is_whole,
            at_root: search.clone(),
            below_root: search,
            subtracts,
            trees_per_batch,
            tree_batches,
        }
    }

    pub fn for_booster(dimensions: Dimensions, booster: &Booster, blocks: BlockLayout) -> Self {
        let search = |moved: Option<ArmId>| {
            let columns = booster.columns(moved, dimensions.arms.into());
            SearchLayout::new(dimensions, columns, booster.learner.feature_share)
        };
        let at_root = search(None);
        Self {
            is_whole: blocks.size * booster.row_share <= 1.0 && at_root.has_one_group(),
            at_root,
            below_root: search(Some(ArmId(0))),
            subtracts: false,
            trees_per_batch: booster.folds as usize,
            tree_batches: 1,
        }
    }

    /// The root has a depth of 1.
    pub fn at_depth(&self, depth: u32) -> &SearchLayout {
        if depth == 1 { &self.at_root } else { &self.below_root }
    }
}

#[cfg(test)]
mod tests {
    use policyjob_learn::tree::learner::LearnerKind;

    use super::*;
    use crate::plan::layout::BlockExchange;

    const BLOCKS: BlockLayout = BlockLayout {
        blocks: 60,
        exchange: BlockExchange::Direct,
        size: 60.0,
        is_small: false,
        cached_bytes: 0,
    };

    #[test]
    fn a_wide_table_is_searched_in_feature_groups_that_cover_each_feature_once() {
        let dimensions = Dimensions {
            rows: 100_000,
            features: 5000,
            arms: 64,
            bins: 65,
            ..Dimensions::SMALLEST
        };
        let search = GrowthLayout::new(dimensions, &Learner::new(LearnerKind::Tree), BLOCKS).at_root;
        let homes = Homes { workers: 5, threads: 5 };
        let groups = search.feature_groups.iter();
        let reducers = groups.flat_map(|group| search.reducers(group.clone(), 1, homes));
        assert!(reducers.flatten().eq(0..5000));
        for group in &search.feature_groups {
            assert!(group.len() * 64 * 65 * search.nodes_per_batch <= BATCH_CELLS);
        }
    }

    #[test]
    fn absurd_dimensions_give_a_bounded_layout() {
        for size in [0, u64::MAX] {
            let dimensions = Dimensions {
                rows: size,
                features: size as u16,
                arms: size as u8,
                bins: size as u16,
                ..Dimensions::SMALLEST
            };
            let learner = Learner {
                max_depth: 16,
                trees: 5000,
                ..Learner::new(LearnerKind::Forest)
            };
            let layout = GrowthLayout::new(dimensions, &learner, BLOCKS);
            assert_eq!((layout.tree_batches, layout.trees_per_batch), (2, 1));
        }
    }
}
