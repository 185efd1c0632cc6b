//! Tests on a real cluster, through kubectl. `tests/cluster/run` starts one and runs them; they never run by themselves.

mod admission;
mod bench;
mod faults;
mod harness;
mod jobs;
mod lifecycle;
mod own_cluster;
mod quotas;
mod real_data;
mod schedules;
mod soak;
#[path = "../support/mod.rs"]
mod support;
