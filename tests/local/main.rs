//! Tests through the binary, with no cluster.

mod budgets;
mod evaluation;
mod export;
mod files;
mod learning;
mod mistakes;
mod real_data;
mod recovery;
mod report;
mod repository;
mod results;
mod same_bits;
mod shuffle_service;
#[path = "../support/mod.rs"]
mod support;
mod system;
mod warnings;
