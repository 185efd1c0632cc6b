//! Tasks that were submitted together. They should take about as long as each other, which shows up a straggler.

use parking_lot::Mutex;

use crate::Time;

/// How much of a cohort must be done before any of its tasks counts as a straggler.
const MIN_DONE_PERCENT: usize = 90;

/// How many times the cohort's median a straggler has run.
const STRAGGLER_FACTOR: u32 = 3;

pub(crate) struct Cohort {
    size: usize,
    /// How long those that are done took.
    times: Mutex<Vec<Time>>,
}

impl Cohort {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            times: Mutex::default(),
        }
    }

    pub fn record(&self, time: Time) {
        self.times.lock().push(time);
    }

    pub(crate) fn is_straggler(&self, running_for: Time) -> bool {
        let mut times = self.times.lock();
        let min_done = (self.size * MIN_DONE_PERCENT / 100).max(1);
        if times.len() < min_done {
            return false;
        }
        let middle = times.len() / 2;
        let (_, &mut median, _) = times.select_nth_unstable(middle);
        running_for > median * STRAGGLER_FACTOR
    }
}
