//! The rows, bytes and time of each operator, for `policyjob explain --analyze`.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use crate::lock;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub runs: u64,
    /// The rows that came out.
    pub rows: u64,
    /// Read from storage by an operator; put to the shuffle service by a task.
    pub bytes: u64,
    pub time: Duration,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let Self { runs, rows, bytes, time } = *self;
        *self = Self {
            runs: runs + other.runs,
            rows: rows + other.rows,
            bytes: bytes + other.bytes,
            time: time + other.time,
        };
    }
}

/// Usage by the kind of task, and by the operator's place within it; a whole task has none.
#[derive(Debug, Default)]
pub struct Meter(Mutex<BTreeMap<(&'static str, Option<usize>), Usage>>);

impl Meter {
    pub(crate) fn add(&self, task: &'static str, operator: Option<usize>, usage: Usage) {
        *lock(&self.0).entry((task, operator)).or_default() += usage;
    }

    pub fn get(&self, task: &'static str, operator: Option<usize>) -> Option<Usage> {
        lock(&self.0).get(&(task, operator)).copied()
    }
}
