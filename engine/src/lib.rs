//! Running a job, with nothing of Kubernetes or of a command line.
//!
//! A [`spec`] becomes a [`plan`], which a [`driver`] runs on workers. [`local`] supplies them as threads or processes.
//!
//! These items serve the `policyjob` command and its tests. They are not a stable interface; the command is.

#![doc(hidden)]

pub mod cause;
pub mod driver;
pub mod local;
pub mod plan;
pub mod spec;
pub mod verify;

/// A moment, as the time since its owner's clock started. State machines are given it, and never read a clock.
pub type Time = std::time::Duration;
