//! What the processes of a job say to each other: the job, its tasks and their reports, and who may say it.
//!
//! These items serve the `policyjob` command and its tests. They are not a stable interface; the command is.

#![doc(hidden)]

pub mod blocks;
pub mod certificates;
pub mod checksum;
pub mod failure;
pub mod id;
pub mod input;
pub mod job;
pub mod publication;
pub mod task;
pub mod timings;
pub mod tls;
pub mod token;
pub mod wire;
