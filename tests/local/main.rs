//! Tests through the binary, with no cluster.

mod budgets;
mod compatibility;
mod contract;
mod evaluation;
mod export;
mod expressions;
mod files;
mod formats;
mod init;
mod learning;
mod mistakes;
mod pinned_bits;
mod plans;
mod real_data;
mod real_files;
mod recovery;
mod reference;
mod report;
mod repository;
mod results;
mod same_bits;
mod saved_files;
mod shuffle_service;
#[path = "../support/mod.rs"]
mod support;
mod system;
mod verify;
mod warnings;
