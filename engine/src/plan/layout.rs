//! How rows are divided into blocks, and blocks among workers. Sums are exact, so no choice here changes the bits, only
//! time and memory.

use policyjob_learn::data::block::RowLayout;
use policyjob_protocol::job::{Dimensions, Train};

const MAX_BLOCKS: u64 = 16_384;
/// What a cached row takes beside its bins: its key, outcome and arm, its labels, and two boosters' residuals and samples.
const ROW_OVERHEAD_BYTES: f64 = 86.0;

/// A job has up to this many blocks for the sake of several threads, where its rows would fit in fewer.
const MAX_BLOCKS_FOR_THREADS: u64 = 8;
/// Such a block has at least this many rows.
const MIN_BLOCK_ROWS: u64 = 1 << 14;
/// Boosting has many short steps, so its blocks are larger, once there are two.
const BOOSTING_BLOCK_ROWS: u64 = 1 << 17;

/// Each worker adds to the time that a step spends on messages, while the counting that they share shrinks. The two
/// about balance at this many times the square root of the workers that would each have one block for each thread.
const WORKERS_PER_ROOT: u32 = 4;

/// Rows go straight to their blocks while there are at most this many input splits, or as many blocks. It is also the
/// most groups, so there are never more shards than this for each input split and block.
const MAX_FAN_OUT: u32 = 64;
/// About how many blocks' worth of rows one `Regroup` takes.
const REGROUPED_BLOCKS: u32 = 4;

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
            block_bytes: 8 << 20,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkerSize {
    pub threads: u32,
    pub cache_bytes: u64,
}

/// The workers among which the blocks are shared out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Homes {
    pub workers: usize,
    /// Of all together.
    pub threads: usize,
}

/// How rows get from input splits to blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockExchange {
    Direct,
    /// First to groups of blocks, and then from each group to its own.
    ByGroup {
        groups: u32,
        splits_per_task: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BlockLayout {
    pub blocks: u32,
    pub exchange: BlockExchange,
    /// How many full blocks the rows would make.
    pub size: f64,
    /// Whether all the rows would fit in one.
    pub is_small: bool,
    /// About what the training rows take in caches, where their bins are held both by row and by feature.
    pub cached_bytes: u64,
}

impl BlockLayout {
    /// Holds for any `dimensions`, which come from a worker.
    pub fn new(dimensions: Dimensions, train: &Train, input_splits: u32, tuning: &Tuning) -> Self {
        let rows = dimensions.rows;
        let row_bytes = RowLayout::plain(usize::from(dimensions.features).max(1)).width()
            + usize::from(dimensions.evaluation_columns) * size_of::<f32>();
        let size = rows as f64 * row_bytes as f64 / tuning.block_bytes as f64;
        let is_small = size <= 1.0;
        let for_threads = if train.learner.boosts() {
            let first_two = (rows / MIN_BLOCK_ROWS).min(2);
            first_two.max(rows / BOOSTING_BLOCK_ROWS).min(MAX_BLOCKS_FOR_THREADS)
        } else if is_small {
            1
        } else {
            (rows / MIN_BLOCK_ROWS).min(MAX_BLOCKS_FOR_THREADS)
        };
        let mut blocks = (size.ceil() as u64).max(for_threads).clamp(1, MAX_BLOCKS) as u32;

        let mut exchange = BlockExchange::Direct;
        if blocks.min(input_splits) > MAX_FAN_OUT {
            let groups = blocks.isqrt().min(MAX_FAN_OUT);
            blocks = blocks.next_multiple_of(groups);
            let tasks_per_group = (blocks / groups).div_ceil(REGROUPED_BLOCKS);
            exchange = BlockExchange::ByGroup {
                groups,
                splits_per_task: input_splits.div_ceil(tasks_per_group) as usize,
            };
        }
        let cached_row_bytes = 2.0 * f64::from(dimensions.features) + ROW_OVERHEAD_BYTES;
        Self {
            blocks,
            exchange,
            size,
            is_small,
            cached_bytes: (train.fitted_rows(dimensions) * cached_row_bytes) as u64,
        }
    }

    /// How many workers the blocks should have: enough to hold them, and none that would mostly wait.
    pub fn workers(&self, size: WorkerSize) -> u32 {
        if self.is_small {
            return 1;
        }
        let for_memory = self.cached_bytes.div_ceil(size.cache_bytes.max(1));
        let for_each_block = self.blocks.div_ceil(size.threads);
        let for_speed = for_each_block.min((WORKERS_PER_ROOT.pow(2) * for_each_block).isqrt());
        for_memory.clamp(for_speed.into(), self.blocks.into()) as u32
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
