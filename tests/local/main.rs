//! Tests through the binary, with no cluster.

mod files;
mod learning;
mod mistakes;
mod real_data;
mod recovery;
mod repository;
mod results;
mod same_bits;
mod shuffle_service;
#[path = "../support/mod.rs"]
mod support;
mod system;
