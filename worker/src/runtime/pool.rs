//! A worker's threads. Each runs one task at a time, so a worker has as many slots as threads.
//!
//! A task must not call rayon itself: while it waited there, its thread would take up another task.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use policyjob_protocol::failure::Failure;
use policyjob_protocol::task::{Assignment, Report};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::tasks::Executor;
use crate::threads::{panic_message, thread};

/// The threads end once the pool is dropped and their tasks are done.
pub struct Pool(ThreadPool);

impl Pool {
    pub fn new(threads: usize) -> io::Result<Self> {
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .spawn_handler(|pool_thread| thread().spawn(|| pool_thread.run()).map(drop))
            // Without a handler, a panic while a report is handed over would abort the process.
            .panic_handler(drop)
            .build()
            .map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(pool))
    }

    /// Runs a task on a free thread, first come first served, and hands its report to `done`.
    pub fn run(&self, executor: Arc<Executor>, assignment: Assignment, done: impl FnOnce(Report) + Send + 'static) {
        self.0.spawn_fifo(move || {
            let outcome = match catch_unwind(AssertUnwindSafe(|| executor.run(&assignment))) {
                Ok(outcome) => outcome,
                Err(panic) => Err(Failure::bug(panic_message(&panic))),
            };
            done(Report {
                attempt: assignment.attempt,
                outcome,
            });
        });
    }
}
