//! About how many bytes a job has in the shuffle services at one time. A job that needs more finds out, and asks again.

use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::Job;
use policyjob_protocol::task::Inspection;

use super::layout::{BlockLayout, Tuning};

/// For profiles, histograms and other sums.
const SUMS_BYTES: u64 = 256 << 20;
/// While blocks are made, the services hold up to this many times the binned rows.
const COPIES_OF_THE_BLOCKS: f64 = 2.25;
/// A join's shards are not compressed, as its files may be.
const COPIES_OF_JOINED_FILES: u64 = 2;

/// Before the rows are counted, from the sizes of the files.
pub(crate) fn by_files(job: &Job, found: &Inspection) -> u64 {
    let mut most = 0;
    for (role, input) in job.inputs() {
        let copies = match role {
            _ if !input.joins.is_empty() => COPIES_OF_JOINED_FILES,
            InputRole::Score if !job.limits.any() => continue,
            _ => 1,
        };
        let bytes = found.input_bytes.get(&role).copied().unwrap_or(0);
        most = most.max(bytes.saturating_mul(copies).saturating_add(SUMS_BYTES));
    }
    most
}

pub(crate) fn by_blocks(layout: &BlockLayout, tuning: &Tuning) -> u64 {
    let bytes = layout.size * tuning.block_bytes as f64 * COPIES_OF_THE_BLOCKS;
    (bytes as u64).saturating_add(SUMS_BYTES)
}
