//! How training is cut into tasks. Sums are exact, so no choice here changes the bits, only time and memory.

use std::ops::Range;

use policyjob_learn::boosting::Booster;
use policyjob_learn::data::block::RowLayout;
use policyjob_learn::tree::learner::Learner;
use policyjob_protocol::job::Dimensions;

/// The histogram cells that one task builds.
const NODE_BATCH_CELLS: usize = 1 << 20;
/// The nodes of one wave, which bounds a search's report.
const NODE_BATCH_NODES: usize = 2048;
/// The updates that make a task worth its round trip.
const TASK_UPDATES: f64 = 4e6;
/// The leaves of the trees that the driver holds at one time.
const LEAVES_IN_FLIGHT: u32 = 1 << 17;
const MAX_BLOCKS: u64 = 8192;
/// The cells that make one more reducer of a booster's wave worth its round trip.
const REDUCER_CELLS: usize = 1 << 16;
const MAX_REDUCERS: usize = 32;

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
pub struct TaskLayout {
    pub blocks: u32,
    /// A wave covers one band of features, and each reducer takes one range of a band.
    pub feature_groups: Vec<Vec<Range<usize>>>,
    pub nodes_per_node_batch: usize,
    /// Whether the larger child's histograms are its parent's less its sibling's.
    pub subtracts: bool,
    /// Trees grow in lanes: a few together, level by level, and several lanes at once.
    pub trees_per_tree_batch: usize,
    pub tree_batches: usize,
}

/// About what the training rows take in caches: their bins by row and by feature, with labels and residuals.
pub fn cached_bytes(dimensions: Dimensions, holdout: f64) -> u64 {
    (dimensions.rows as f64 * (1.0 - holdout) * (2.0 * f64::from(dimensions.features) + 64.0)) as u64
}

/// `whole` in `parts` ranges of nearly equal length.
fn divide(whole: Range<usize>, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let parts = parts.clamp(1, whole.len().max(1));
    let edge = move |part: usize| whole.start + whole.len() * part / parts;
    (0..parts).map(move |part| edge(part)..edge(part + 1))
}

impl TaskLayout {
    /// Holds for any `dimensions`, which come from a worker.
    pub fn new(dimensions: Dimensions, learner: &Learner, tuning: &Tuning) -> Self {
        let features = usize::from(dimensions.features).max(1);
        let by_size = dimensions
            .rows
            .saturating_mul(RowLayout::plain(features).width() as u64)
            .div_ceil(tuning.block_bytes);
        // A few trees cannot keep several workers busy unless the rows are divided.
        let for_workers = match learner.trees {
            _ if learner.boosts() => (dimensions.rows >> 14).min(2).max(dimensions.rows >> 17).min(8),
            ..8 if !learner.pairs() => (dimensions.rows >> 15).min(8),
            _ => 1,
        };
        Self::over(
            by_size.max(for_workers).clamp(1, MAX_BLOCKS) as usize,
            dimensions,
            learner,
        )
    }

    /// The layout of a booster over the same blocks. Its waves are small, so they need few reducers.
    pub fn for_booster(&self, dimensions: Dimensions, booster: &Booster) -> Self {
        let dimensions = Dimensions {
            arms: booster.columns(None, dimensions.arms.into()) as u8,
            ..dimensions
        };
        let mut layout = Self::over(self.blocks as usize, dimensions, &booster.learner);
        let cells =
            usize::from(dimensions.bins) * usize::from(dimensions.arms) * (self.blocks * booster.models) as usize;
        for feature_group in &mut layout.feature_groups {
            let features =
                feature_group.first().map_or(0, |first| first.start)..feature_group.last().map_or(0, |last| last.end);
            *feature_group = divide(
                features.clone(),
                (features.len() * cells / REDUCER_CELLS).min(MAX_REDUCERS),
            )
            .collect();
        }
        layout
    }

    fn over(blocks: usize, dimensions: Dimensions, learner: &Learner) -> Self {
        let features = usize::from(dimensions.features).max(1);
        let all_cells = features * usize::from(dimensions.bins.clamp(1, 256)) * usize::from(dimensions.arms.max(1));
        // Subtraction halves the rows to visit, but needs every feature at every node, and the parents kept.
        let subtracts = learner.feature_share > 0.5 && all_cells <= NODE_BATCH_CELLS && !learner.boosts();
        let counted_share = if subtracts { 1.0 } else { learner.feature_share };
        let node_cells = (all_cells as f64 * counted_share).ceil() as usize;
        let feature_groups = divide(0..features, node_cells.div_ceil(NODE_BATCH_CELLS));

        let choosing =
            dimensions.rows as f64 / blocks as f64 * learner.row_share / if learner.honest { 2.0 } else { 1.0 };
        let worthwhile = (TASK_UPDATES / (choosing * features as f64 * counted_share + 1.0)) as u32;
        let trees_in_flight = (LEAVES_IN_FLIGHT >> learner.max_depth).max(1);
        let trees_per_tree_batch = worthwhile
            .min(learner.trees.div_ceil(16))
            .min(trees_in_flight / 16)
            .max(1) as usize;
        Self {
            blocks: blocks as u32,
            feature_groups: feature_groups
                .map(|feature_group| divide(feature_group, blocks.min(MAX_REDUCERS)).collect())
                .collect(),
            nodes_per_node_batch: (NODE_BATCH_CELLS / node_cells.max(1)).clamp(1, NODE_BATCH_NODES),
            subtracts,
            trees_per_tree_batch,
            tree_batches: (2048 / blocks)
                .clamp(2, 128)
                .min(trees_in_flight as usize / trees_per_tree_batch),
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
            },
            &Learner::new(LearnerKind::Tree),
            &Tuning::default(),
        );
        assert!(layout.feature_groups.iter().flatten().cloned().flatten().eq(0..5000));
        let cells = |feature_group: &Vec<Range<usize>>| {
            feature_group.iter().map(Range::len).sum::<usize>() * 64 * 65 * layout.nodes_per_node_batch
        };
        assert!(
            layout
                .feature_groups
                .iter()
                .all(|feature_group| cells(feature_group) <= NODE_BATCH_CELLS)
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
            assert_eq!((layout.tree_batches, layout.trees_per_tree_batch), (2, 1));
        }
    }
}
