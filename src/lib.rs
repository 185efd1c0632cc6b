//! The control plane of policyjob, and its command line.
//!
//! A PolicyJob ([`api`]) becomes a [`plan`], which a [`driver`] runs on workers. The [`controller`] supplies them as
//! pods, by the rules in [`allocation`]; [`local`] supplies them as threads or processes.
//!
//! These items serve the `policyjob` command and its tests. They are not a stable interface; the command is.

#![doc(hidden)]

pub mod allocation;
pub mod api;
pub mod certificates;
pub mod cli;
pub mod controller;
pub mod driver;
pub mod local;
pub mod plan;

/// A moment, as the time since its owner's clock started. State machines are given it, and never read a clock.
pub type Time = std::time::Duration;
