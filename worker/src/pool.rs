//! A worker's threads. Each runs one task at a time, so a worker has as many slots as threads.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use crate::failure::Failure;
use crate::lock;
use crate::task::{Assignment, Report};
use crate::tasks::Executor;

const THREAD_NAME: &str = "task";

/// Planning SQL recurses deeply. Only the pages that are touched take memory.
const STACK_BYTES: usize = 256 << 20;

type Work = Box<dyn FnOnce() + Send>;

/// The threads end once the pool is dropped and their tasks are done.
pub struct Pool(Sender<Work>);

pub(crate) fn panic_message(panic: &Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("a panic").to_owned()
}

/// A panic in a task becomes that task's failure, so it should not also be printed as a crash.
fn quieten_task_panics() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let default = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| match std::thread::current().name() {
            Some(THREAD_NAME) => tracing::debug!(%panic),
            _ => default(panic),
        }));
    });
}

/// A thread on which tasks can run.
pub fn thread() -> std::thread::Builder {
    quieten_task_panics();
    std::thread::Builder::new().name(THREAD_NAME.into()).stack_size(STACK_BYTES)
}

impl Pool {
    pub fn new(threads: usize) -> std::io::Result<Self> {
        let (sender, receiver) = channel::<Work>();
        let receiver = Arc::new(Mutex::new(receiver));
        for _ in 0..threads {
            let receiver = receiver.clone();
            let next = move || lock(&receiver).recv().ok();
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
