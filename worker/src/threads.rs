//! Threads that may block, recurse deeply and panic.

use std::any::Any;

use policyjob_protocol::failure::{Failure, Result};

const THREAD_NAME: &str = "task";

/// Planning SQL recurses deeply. Only the pages that are touched take memory.
const STACK_BYTES: usize = 256 << 20;

pub(crate) fn panic_message(panic: &Box<dyn Any + Send>) -> String {
    let text = panic
        .downcast_ref::<&str>()
        .copied()
        .or_else(|| panic.downcast_ref::<String>().map(String::as_str));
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
    std::thread::Builder::new()
        .name(THREAD_NAME.into())
        .stack_size(STACK_BYTES)
}

/// Applies a call that mostly waits on storage to each item, several at a time, and keeps the order.
pub fn overlapped<T: Sync, U: Send>(items: &[T], call: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let each = |chunk: &[T]| chunk.iter().map(&call).collect::<Result<Vec<U>>>();
    if items.len() <= 16 {
        return each(items);
    }
    std::thread::scope(|scope| {
        let spawn = |chunk| thread().spawn_scoped(scope, move || each(chunk)).map_err(Failure::bug);
        let threads: Vec<_> = items
            .chunks(items.len().div_ceil(8))
            .map(spawn)
            .collect::<Result<_>>()?;
        let mut results = Vec::new();
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(results)
    })
}
