//! Tests through the binary, with no cluster.

mod commands;
mod decisions;
mod determinism;
mod evidence;
mod input;
mod invariance;
mod learning;
mod repository;
mod results;
mod shuffle_service;
#[path = "../support/mod.rs"]
mod support;
mod system;
