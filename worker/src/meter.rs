//! The rows, bytes and time of each operator, for `policyjob explain --analyze`.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use parking_lot::Mutex;
use policyjob_protocol::task::{Assignment, JoinId, Scope};

#[derive(Clone, Copy, Debug, Default)]
pub struct OperatorUsage {
    pub runs: u64,
    /// The rows that came out.
    pub rows: u64,
    /// The most that any one task took from the shuffle service, where that is counted.
    pub most_rows: u64,
    /// Read from storage by an operator; put to the shuffle service by a task.
    pub bytes: u64,
    pub time: Duration,
}

impl AddAssign for OperatorUsage {
    fn add_assign(&mut self, other: Self) {
        self.runs += other.runs;
        self.rows += other.rows;
        self.most_rows = self.most_rows.max(other.most_rows);
        self.bytes += other.bytes;
        self.time += other.time;
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct MeterKey {
    /// The kind of task.
    task: &'static str,
    /// That of the rows which it works on.
    scope: Scope,
    join: Option<JoinId>,
    /// The operator's place within the task; a whole task has none.
    operator: Option<usize>,
}

/// Usage by the kind of task, and by the operator within it.
#[derive(Debug, Default)]
pub struct Meter(Mutex<BTreeMap<MeterKey, OperatorUsage>>);

impl Meter {
    pub(crate) fn add(&self, assignment: &Assignment, operator: Option<usize>, usage: OperatorUsage) {
        let key = MeterKey {
            task: assignment.task.kind(),
            scope: assignment.scope.of_rows(),
            join: assignment.task.join(),
            operator,
        };
        *self.0.lock().entry(key).or_default() += usage;
    }

    pub fn get(
        &self,
        task: &'static str,
        scope: Scope,
        join: Option<JoinId>,
        operator: Option<usize>,
    ) -> Option<OperatorUsage> {
        self.0
            .lock()
            .get(&MeterKey {
                task,
                scope,
                join,
                operator,
            })
            .copied()
    }
}
