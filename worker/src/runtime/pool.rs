//! A worker's threads. Each runs one task at a time, so a worker has as many slots as threads.

use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use policyjob_protocol::failure::Failure;
use policyjob_protocol::task::{Assignment, Report};

use crate::tasks::Executor;
use crate::threads::{panic_message, thread};

type Work = Box<dyn FnOnce() + Send>;

/// The threads end once the pool is dropped and their tasks are done.
pub struct Pool(Sender<Work>);

impl Pool {
    pub fn new(threads: usize) -> std::io::Result<Self> {
        let (sender, receiver) = channel::<Work>();
        let receiver = Arc::new(Mutex::new(receiver));
        for _ in 0..threads {
            let receiver = receiver.clone();
            let next = move || receiver.lock().recv().ok();
            thread().spawn(|| std::iter::from_fn(next).for_each(|work| work()))?;
        }
        Ok(Self(sender))
    }

    /// Runs a task on a free thread, and hands its report to `done`.
    pub fn run(&self, executor: Arc<Executor>, assignment: Assignment, done: impl FnOnce(Report) + Send + 'static) {
        let work = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| executor.run(&assignment)));
            done(Report {
                attempt: assignment.attempt,
                outcome: outcome.unwrap_or_else(|panic| Err(Failure::bug(panic_message(&panic)))),
            });
        };
        // The threads outlive the sender, so this cannot fail.
        let _ = self.0.send(Box::new(work));
    }
}
