//! The data plane of policyjob: everything that touches rows. It knows nothing of Kubernetes.
//!
//! A driver cuts a [`Job`](policyjob_protocol::job::Job) into [`Task`](policyjob_protocol::task::Task)s. A
//! [`tasks::Executor`] runs each on one thread, reading input and writing results through object stores, and passing
//! shards to other tasks through the [shuffle service](policyjob_shuffle).
//!
//! These items serve the `policyjob` command and its tests. They are not a stable interface; the command is.

#![doc(hidden)]

pub mod input;
pub mod meter;
pub mod output;
pub mod runtime;
pub mod storage;
pub mod tasks;
pub mod threads;
