//! Seeded property tests that hold the fast code to plain restatements of the method.

mod boosting;
mod budgets;
mod capacities;
mod experiment;
mod forests;
mod kernels;
mod loader;
mod optimal_tree;
mod split_search;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
