//! The data plane of policyjob: everything that touches rows. It knows nothing of Kubernetes.
//!
//! A driver cuts a [`job::Job`] into [`task::Task`]s. A [`tasks::Executor`] runs each on one thread, reading input
//! and writing results through object stores, and passing blocks to other tasks through the [`shuffle`] service.
//!
//! These items serve the `policyjob` command and its tests. They are not a stable interface; the command is.

#![doc(hidden)]

mod cache;
pub mod client;
mod experiment;
pub mod failure;
pub mod id;
pub mod input;
pub mod job;
pub mod meter;
pub mod output;
pub mod pool;
pub mod protocol;
mod seal;
pub mod select;
pub mod shuffle;
mod sql;
pub mod storage;
pub mod task;
pub mod tasks;
pub mod threads;
pub mod tls;
pub mod token;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a task panicked while holding it. No update here leaves its value half made.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
