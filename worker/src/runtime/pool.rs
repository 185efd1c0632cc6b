//! The threads on which a worker's tasks run: one for each slot, and some more for steps, which mostly wait.
//!
//! They are not rayon's, whose idle threads spin for longer than a small task takes.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use parking_lot::Mutex;
use policyjob_protocol::failure::Failure;
use policyjob_protocol::task::{Assignment, Report, STEPS_AT_ONCE};

use crate::tasks::Executor;
use crate::threads::{panic_message, thread};

/// Whoever starts a worker sets this to its cores. glibc would otherwise keep for each of its many threads about the
/// most that it has used.
pub const ARENAS_VARIABLE: &str = "MALLOC_ARENA_MAX";

type Queue = Sender<Box<dyn FnOnce() + Send>>;

/// The threads end once the pool is dropped and their tasks are done.
pub struct Pool {
    slots: Queue,
    /// They are apart, since the allocator keeps for each thread about the most that it has used.
    steps: Queue,
}

fn start_threads(threads: usize) -> io::Result<Queue> {
    let (queue, queued): (Queue, _) = channel();
    let queued = Arc::new(Mutex::new(queued));
    for _ in 0..threads {
        let queued = queued.clone();
        let calls = std::iter::from_fn(move || queued.lock().recv().ok());
        thread().spawn(move || calls.for_each(|call| call()))?;
    }
    Ok(queue)
}

impl Pool {
    pub fn new(slots: usize) -> io::Result<Self> {
        Ok(Self {
            slots: start_threads(slots)?,
            steps: start_threads(STEPS_AT_ONCE)?,
        })
    }

    /// Runs a task on a free thread, first come first served, and hands its report to `done`.
    pub fn run(&self, executor: Arc<Executor>, assignment: Assignment, done: impl FnOnce(Report) + Send + 'static) {
        let is_step = assignment.blocks.as_ref().is_some_and(|blocks| blocks.is_step);
        let queue = if is_step { &self.steps } else { &self.slots };
        let call = move || {
            let outcome = match catch_unwind(AssertUnwindSafe(|| executor.run(&assignment))) {
                Ok(outcome) => outcome,
                Err(panic) => Err(Failure::bug(panic_message(&panic))),
            };
            done(Report {
                attempt: assignment.attempt,
                outcome,
            });
        };
        // The threads outlive their queue.
        let _ = queue.send(Box::new(call));
    }
}
