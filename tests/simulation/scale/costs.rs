//! What each piece of work costs, in seconds of one processor. docs/scale.md says how they were measured.

pub type Seconds = f64;

const NANOSECOND: Seconds = 1e-9;
const MICROSECOND: Seconds = 1e-6;
const MILLISECOND: Seconds = 1e-3;

/// What a round of one kind of booster costs before its rows are counted, for all its folds together.
pub struct RoundCosts {
    /// Applying the last round, the loss, and the draws.
    pub row: Seconds,
    /// A gradient, and the copy into a tree's sample.
    pub drawn_row: Seconds,
}

pub const EFFECTS: RoundCosts = RoundCosts {
    row: 23.0 * NANOSECOND,
    drawn_row: 47.0 * NANOSECOND,
};
pub const BASELINE: RoundCosts = RoundCosts {
    row: 45.0 * NANOSECOND,
    drawn_row: 58.0 * NANOSECOND,
};

/// For each drawn row and level, and for each of its features too.
pub const PARTITIONED_ROW: Seconds = 6.0 * NANOSECOND;
pub const COUNTED_ROW: Seconds = 5.0 * NANOSECOND;
pub const UPDATE: Seconds = 1.25 * NANOSECOND;

/// For each cell of a histogram: clearing and merging a thread's, encoding a worker's, and a reducer's work.
pub const THREAD_CELL: Seconds = 2.0 * NANOSECOND;
pub const WRITTEN_CELL: Seconds = 5.0 * NANOSECOND;
pub const MERGED_CELL: Seconds = 5.0 * NANOSECOND;
pub const SEARCHED_CELL: Seconds = 30.0 * NANOSECOND;

/// For each row of the other passes.
pub const PROFILED_ROW: Seconds = 700.0 * NANOSECOND;
pub const SCATTERED_ROW: Seconds = 650.0 * NANOSECOND;
pub const GATHERED_ROW: Seconds = 190.0 * NANOSECOND;
pub const HELD_ROW: Seconds = 30.0 * NANOSECOND;
pub const LABELLED_ROW: Seconds = 60.0 * NANOSECOND;
pub const TABLES_ROW: Seconds = 275.0 * NANOSECOND;
pub const STACKED_ROW: Seconds = 300.0 * NANOSECOND;
pub const STACKED_ROW_AND_ROUND: Seconds = 7.0 * NANOSECOND;
pub const EVALUATED_ROW: Seconds = 800.0 * NANOSECOND;
pub const TABLES_UPDATE: Seconds = 20.0 * MILLISECOND;

/// An assignment or a report, with the driver's own work.
pub const CONTROLLER_MESSAGE: Seconds = 40.0 * MICROSECOND;
pub const WORKER_TASK: Seconds = 410.0 * MICROSECOND;
/// A put or a get, at each end.
pub const CLIENT_CALL: Seconds = 130.0 * MICROSECOND;
pub const CLIENT_BYTE: Seconds = 1.7 * NANOSECOND;
pub const SERVICE_CALL: Seconds = 130.0 * MICROSECOND;
pub const SERVICE_BYTE: Seconds = 1.1 * NANOSECOND;

/// The threads that carry a worker's messages on a large machine, and those that a shuffle service can count on.
pub const RUNTIME_THREADS: usize = 8;
pub const SERVICE_THREADS: usize = 2;

/// These are assumed: one way between two nodes, a link of 10 Gbit/s, and a call to an object store.
pub const NETWORK_LATENCY: Seconds = 100.0 * MICROSECOND;
pub const NETWORK_BYTES_PER_SECOND: f64 = 1.25e9;
pub const STORAGE_LATENCY: Seconds = 20.0 * MILLISECOND;
