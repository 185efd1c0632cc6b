//! The rows, bytes and time of each operator, for `policyjob explain --analyze`.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct OperatorUsage {
    pub runs: u64,
    /// The rows that came out.
    pub rows: u64,
    /// Read from storage by an operator; put to the shuffle service by a task.
    pub bytes: u64,
    pub time: Duration,
}

impl std::ops::AddAssign for OperatorUsage {
    fn add_assign(&mut self, other: Self) {
        let Self {
            runs,
            rows,
            bytes,
            time,
        } = *self;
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
pub struct Meter(Mutex<BTreeMap<(&'static str, Option<usize>), OperatorUsage>>);

impl Meter {
    pub(crate) fn add(&self, task: &'static str, operator: Option<usize>, usage: OperatorUsage) {
        *self.0.lock().entry((task, operator)).or_default() += usage;
    }

    pub fn get(&self, task: &'static str, operator: Option<usize>) -> Option<OperatorUsage> {
        self.0.lock().get(&(task, operator)).copied()
    }
}
