//! Threads that may block, recurse deeply and panic.

use std::any::Any;

use policyjob_protocol::failure::{Failure, Result};

const THREAD_NAME: &str = "task";

/// Planning SQL recurses deeply. Only the pages that are touched take memory.
const STACK_BYTES: usize = 256 << 20;

/// How many calls of [`overlapped`] wait at one time. Waiting takes no core, so it does not follow their number.
const OVERLAPPED_CALLS: usize = 8;

/// Up to this many items are not worth starting threads for.
const MAX_SERIAL_ITEMS: usize = 16;

pub(crate) fn panic_message(panic: &Box<dyn Any + Send>) -> String {
    if let Some(&text) = panic.downcast_ref::<&str>() {
        text.into()
    } else if let Some(text) = panic.downcast_ref::<String>() {
        text.clone()
    } else {
        "a panic".into()
    }
}

/// A panic in a task becomes that task's failure, so it should not also be printed as a crash.
///
/// The hook is the whole process's, so only the command sets it.
pub fn quieten_task_panics() {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match std::thread::current().name() {
        Some(THREAD_NAME) => tracing::debug!(%panic),
        _ => default_hook(panic),
    }));
}

/// A thread on which tasks can run.
pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new()
        .name(THREAD_NAME.into())
        .stack_size(STACK_BYTES)
}

/// Does work on a thread like a task's, and waits for it.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = thread().spawn_scoped(scope, work).map_err(Failure::bug)?;
        thread.join().map_err(|panic| Failure::bug(panic_message(&panic)))
    })
}

/// Does some `work` on another thread while this one makes a call that mostly waits on storage.
pub(crate) fn while_waiting<T: Send>(wait: impl FnOnce() -> Result<()>, work: impl FnOnce() -> T + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = thread().spawn_scoped(scope, work).map_err(Failure::bug)?;
        let waited = wait();
        let done = thread.join().map_err(|panic| Failure::bug(panic_message(&panic)));
        waited.and(done)
    })
}

/// Applies a call that mostly waits on storage to each item, several at a time, and keeps the order.
///
/// Not through rayon: a task's thread that waited for it would run other tasks meanwhile, perhaps holding a mutex.
pub(crate) fn overlapped<T: Sync, U: Send>(items: &[T], call: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    if items.len() <= MAX_SERIAL_ITEMS {
        return items.iter().map(call).collect();
    }
    in_parallel(items, OVERLAPPED_CALLS, call)
}

/// Applies a call to each of some items, on at most so many new threads, and keeps the order.
pub(crate) fn in_parallel<T: Sync, U: Send>(
    items: &[T],
    most_threads: usize,
    call: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let call_each = |chunk: &[T]| chunk.iter().map(&call).collect::<Result<Vec<U>>>();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for chunk in items.chunks(items.len().div_ceil(most_threads)) {
            let spawned = thread().spawn_scoped(scope, move || call_each(chunk));
            threads.push(spawned.map_err(Failure::bug)?);
        }

        let mut results = Vec::new();
        for thread in threads {
            match thread.join() {
                Ok(chunk_results) => results.extend(chunk_results?),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        Ok(results)
    })
}
