//! How training is cut into tasks. Sums are exact, so no choice here changes the bits, only time and memory.

use std::ops::Range;

use policyjob_learn::boosting::Booster;
use policyjob_learn::data::block::RowLayout;
use policyjob_learn::limits;
use policyjob_learn::tree::learner::Learner;
use policyjob_protocol::job::Dimensions;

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
/// Batches of trees grow side by side until there are about this many tasks, within these bounds.
const TASKS_IN_FLIGHT: usize = 2048;
const MIN_TREE_BATCHES_AT_ONCE: usize = 2;
const MAX_TREE_BATCHES_AT_ONCE: usize = 128;
const MAX_BLOCKS: u64 = 8192;
/// The cells that make one more reducer of a booster's batch worth its round trip.
const REDUCER_CELLS: usize = 1 << 16;
const MAX_REDUCERS: usize = 32;
/// Subtraction pays where a node searches more than this share of the features.
const SUBTRACTION_SHARE: f64 = 0.5;
/// What a cached row takes for its key, outcome, labels and residuals.
const ROW_OVERHEAD_BYTES: f64 = 64.0;

/// Fewer trees than this cannot keep several workers busy unless the rows are divided, and nor can boosting.
const FEW_TREES: u32 = 8;
const MAX_BLOCKS_FOR_WORKERS: u64 = 8;
const FEW_TREES_BLOCK_ROWS: u64 = 1 << 15;
/// Boosting has many short steps, so its blocks are larger, once there are two.
const BOOSTING_BLOCK_ROWS: u64 = 1 << 17;
const BOOSTING_FIRST_BLOCK_ROWS: u64 = 1 << 14;

/// Sizes that trade memory against round trips.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// About how many bytes of input one task reads.
    pub split_bytes: u64,
    /// About how many bytes of binned rows make one block.
    pub block_bytes: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            split_bytes: 16 << 20,
            block_bytes: 32 << 20,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TaskLayout {
    pub blocks: u32,
    /// A node batch covers one group of features, and each reducer takes one range of a group.
    pub(crate) feature_groups: Vec<Vec<Range<usize>>>,
    pub(crate) nodes_per_batch: usize,
    /// Whether the larger child's histograms are its parent's less its sibling's.
    pub(crate) subtracts: bool,
    /// Trees grow in batches: a few together, level by level, and several batches at once.
    pub(crate) trees_per_batch: usize,
    pub(crate) tree_batches: usize,
}

/// About what the training rows take in caches, where their bins are held both by row and by feature.
pub(crate) fn cached_bytes(dimensions: Dimensions, fitted_rows: f64) -> u64 {
    let row_bytes = 2.0 * f64::from(dimensions.features) + ROW_OVERHEAD_BYTES;
    (fitted_rows * row_bytes) as u64
}

/// `whole` in `parts` ranges of nearly equal length.
fn divide(whole: Range<usize>, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = parts.clamp(1, whole.len().max(1));
    let edge = move |part: usize| whole.start + whole.len() * part / parts;
    (0..parts).map(move |part| edge(part)..edge(part + 1))
}

/// The blocks that give several workers something to do, however small the rows are.
fn blocks_for_workers(rows: u64, learner: &Learner) -> u64 {
    let wanted = if learner.boosts() {
        let first_two = (rows / BOOSTING_FIRST_BLOCK_ROWS).min(2);
        first_two.max(rows / BOOSTING_BLOCK_ROWS)
    } else if learner.trees < FEW_TREES && !learner.searches_pairs() {
        rows / FEW_TREES_BLOCK_ROWS
    } else {
        1
    };
    wanted.min(MAX_BLOCKS_FOR_WORKERS)
}

impl TaskLayout {
    /// Holds for any `dimensions`, which come from a worker.
    pub fn new(dimensions: Dimensions, learner: &Learner, tuning: &Tuning) -> Self {
        let row_bytes = RowLayout::plain(usize::from(dimensions.features).max(1)).width()
            + usize::from(dimensions.evaluation_columns) * size_of::<f32>();
        let for_memory = dimensions
            .rows
            .saturating_mul(row_bytes as u64)
            .div_ceil(tuning.block_bytes);
        let blocks = for_memory
            .max(blocks_for_workers(dimensions.rows, learner))
            .clamp(1, MAX_BLOCKS);
        Self::over(blocks as usize, dimensions, learner)
    }

    /// The layout of a booster over the same blocks. Its node batches are small, so they need few reducers.
    pub(crate) fn for_booster(&self, dimensions: Dimensions, booster: &Booster) -> Self {
        let columns = booster.columns(None, dimensions.arms.into());
        let mut layout = Self::over(
            self.blocks as usize,
            Dimensions {
                arms: columns as u8,
                ..dimensions
            },
            &booster.learner,
        );
        let cells_per_feature = usize::from(dimensions.bins) * columns * (self.blocks * booster.folds) as usize;
        for group in &mut layout.feature_groups {
            let features = group.first().map_or(0, |first| first.start)..group.last().map_or(0, |last| last.end);
            let reducers = (features.len() * cells_per_feature / REDUCER_CELLS).min(MAX_REDUCERS);
            *group = divide(features, reducers).collect();
        }
        layout
    }

    fn over(blocks: usize, dimensions: Dimensions, learner: &Learner) -> Self {
        let features = usize::from(dimensions.features).max(1);
        let bins = usize::from(dimensions.bins).clamp(1, limits::BINS + 1);
        let all_cells = features * bins * usize::from(dimensions.arms.max(1));

        // Subtraction halves the rows to visit, but needs every feature at every node, and the parents kept.
        let subtracts = learner.feature_share > SUBTRACTION_SHARE && all_cells <= BATCH_CELLS && !learner.boosts();
        let counted_share = if subtracts { 1.0 } else { learner.feature_share };
        let node_cells = (all_cells as f64 * counted_share).ceil() as usize;
        let feature_groups = divide(0..features, node_cells.div_ceil(BATCH_CELLS))
            .map(|group| divide(group, blocks.min(MAX_REDUCERS)).collect())
            .collect();

        let updates_per_tree =
            learner.choosing_rows(dimensions.rows as f64 / blocks as f64) * features as f64 * counted_share;
        let trees_worth_a_task = (TASK_UPDATES / (updates_per_tree + 1.0)) as u32;
        let trees_in_flight = (LEAVES_IN_FLIGHT >> learner.max_depth).max(1);
        let trees_per_batch = trees_worth_a_task
            .min(learner.trees.div_ceil(LEAST_TREE_BATCHES))
            .min(trees_in_flight / LEAST_TREE_BATCHES)
            .max(1) as usize;
        let tree_batches = (TASKS_IN_FLIGHT / blocks).clamp(MIN_TREE_BATCHES_AT_ONCE, MAX_TREE_BATCHES_AT_ONCE);

        Self {
            blocks: blocks as u32,
            feature_groups,
            nodes_per_batch: (BATCH_CELLS / node_cells.max(1)).clamp(1, BATCH_NODES),
            subtracts,
            trees_per_batch,
            tree_batches: tree_batches.min(trees_in_flight as usize / trees_per_batch),
        }
    }
}

/// How a join's two sides meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JoinExchange {
    /// The joined table is at most one input split, and goes whole to each of the input's own.
    Broadcast,
    ByKey {
        partitions: u32,
    },
}

impl JoinExchange {
    /// Up to this many, there is a partition for each input split of either side.
    const SMALL_PARTITIONS: u32 = 256;
    /// Past that, a partition takes several splits' keys, since the shards are the splits times the partitions.
    const SPLITS_PER_LARGE_PARTITION: u32 = 4;
    const MAX_PARTITIONS: u32 = 2048;

    pub(crate) fn new(input_splits: u32, joined_splits: u32) -> Self {
        if joined_splits <= 1 {
            return Self::Broadcast;
        }
        let splits = input_splits + joined_splits;
        let most = (splits / Self::SPLITS_PER_LARGE_PARTITION).clamp(Self::SMALL_PARTITIONS, Self::MAX_PARTITIONS);
        Self::ByKey {
            partitions: splits.min(most),
        }
    }

    pub(crate) fn partitions(self) -> u32 {
        match self {
            Self::Broadcast => 1,
            Self::ByKey { partitions } => partitions,
        }
    }
}

#[cfg(test)]
mod tests {
    use policyjob_learn::tree::learner::LearnerKind;

    use super::*;

    #[test]
    fn a_wide_table_is_searched_in_feature_groups_that_cover_each_feature_once() {
        let layout = TaskLayout::new(
            Dimensions {
                rows: 100_000,
                features: 5000,
                arms: 64,
                bins: 65,
                ..Dimensions::SMALLEST
            },
            &Learner::new(LearnerKind::Tree),
            &Tuning::default(),
        );
        assert!(layout.feature_groups.iter().flatten().cloned().flatten().eq(0..5000));
        let cells = |feature_group: &Vec<Range<usize>>| {
            feature_group.iter().map(Range::len).sum::<usize>() * 64 * 65 * layout.nodes_per_batch
        };
        assert!(
            layout
                .feature_groups
                .iter()
                .all(|feature_group| cells(feature_group) <= BATCH_CELLS)
        );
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
            let layout = TaskLayout::new(
                dimensions,
                &Learner {
                    max_depth: 16,
                    trees: 5000,
                    ..Learner::new(LearnerKind::Forest)
                },
                &Tuning::default(),
            );
            assert!((1..=MAX_BLOCKS).contains(&layout.blocks.into()));
            assert_eq!((layout.tree_batches, layout.trees_per_batch), (2, 1));
        }
    }
}
