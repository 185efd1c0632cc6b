//! The sizes past which a job is refused. They keep one task inside a 1 GiB worker.

/// Features of one policy.
pub const FEATURES: usize = 10_000;
/// Arms of one experiment: an arm is stored in a byte.
pub const ARMS: usize = 255;
/// Bins for one feature's present values: with the bin for missing values they fill a byte.
pub const BINS: usize = 255;
/// Distinct values of one category feature.
pub(crate) const CATEGORIES: usize = 100_000;
/// Bytes of one arm's or category's name.
pub(crate) const NAME_BYTES: usize = 1_000;
/// Levels of splits in a tree.
pub const DEPTH: u32 = 16;
/// Levels of splits in a boosted tree.
pub(crate) const BOOSTED_DEPTH: u32 = 8;
/// Trees of a forest, and rounds of boosting.
pub const TREES: u32 = 5_000;
/// Leaves of one policy.
pub(crate) const LEAVES: u64 = 500_000;
/// Scores in one policy: leaves times arms.
pub(crate) const LEAF_SCORES: u64 = 8_000_000;
/// The size of an outcome, so that a sum over every tree still fits an `f32`.
pub const OUTCOME: f64 = 1e30;
/// What an outcome may be worth, and an arm may cost.
pub const AMOUNT: f64 = 1e15;
/// Reasons for one row's arm.
pub const REASONS: u32 = 100;
/// The range of a weight, other than zero.
pub const WEIGHT: std::ops::RangeInclusive<f64> = 1e-15..=1e15;
/// The range of a logged propensity.
pub const PROPENSITY: std::ops::RangeInclusive<f64> = 1e-6..=1.0;
/// Folds of one training.
pub const FOLDS: u32 = 20;
/// Policies and rules of one evaluation.
pub const POLICIES: usize = 20;
/// Columns of a report's segments, and of its other outcomes.
pub const REPORTED_COLUMNS: usize = 20;
/// Values of one segment column.
pub const SEGMENT_VALUES: usize = 1_000;
/// Estimates of all segments together: their values times the arms and the policies.
pub const SEGMENT_ESTIMATES: usize = 100_000;
/// Strata of one experiment.
pub const STRATA: usize = 100_000;
/// How many rows one may stand for.
pub const COUNT: f64 = 1e12;
/// Workers of one job.
pub const WORKERS: u32 = 1_000;
/// Features of an `OptimalTree` of depth 2.
pub(crate) const PAIRED_FEATURES: usize = 256;
/// Histogram cells of one of its root features.
pub(crate) const PAIRED_CELLS: usize = 4_000_000;

/// Leaves of one policy with this many arms.
pub fn leaves(arms: usize) -> u64 {
    LEAVES.min(LEAF_SCORES / arms.max(1) as u64)
}
