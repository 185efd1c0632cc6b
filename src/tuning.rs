//! The flags that `policyjob run` and the controller share.

use std::ops::RangeInclusive;

use policyjob_engine::plan::layout::Tuning;

/// The sizes that an input split or a block may be given.
const SIZE_BYTES: RangeInclusive<u64> = 1024..=1 << 30;

/// Sizes that trade memory against round trips.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::Args)]
pub struct TuningArguments {
    /// About how many bytes of input one task reads
    #[arg(long, env = "POLICYJOB_SPLIT_BYTES", hide_short_help = true, default_value_t = Tuning::default().split_bytes)]
    #[arg(value_parser = clap::value_parser!(u64).range(SIZE_BYTES))]
    split_bytes: u64,
    /// About how many bytes of binned rows make one block
    #[arg(long, env = "POLICYJOB_BLOCK_BYTES", hide_short_help = true, default_value_t = Tuning::default().block_bytes)]
    #[arg(value_parser = clap::value_parser!(u64).range(SIZE_BYTES))]
    block_bytes: u64,
}

impl From<TuningArguments> for Tuning {
    fn from(arguments: TuningArguments) -> Self {
        Self {
            split_bytes: arguments.split_bytes,
            block_bytes: arguments.block_bytes,
        }
    }
}
