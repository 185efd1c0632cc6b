//! The control plane of policyjob, and its command line.
//!
//! The engine runs a PolicyJob ([`api`]) on workers. The [`controller`] supplies them as pods, and the [`cli`] runs the
//! same job on this machine.
//!
//! These items serve the `policyjob` command and its tests. They are not a stable interface; the command is.

#![doc(hidden)]

pub mod api;
pub mod cli;
pub mod controller;
mod listen;
pub mod local;
mod tuning;
