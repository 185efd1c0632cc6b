//! Seeded simulations of the real driver, tasks and allocation code, under a simulated clock.

mod allocation;
mod caching;
mod faults;
mod scheduling;
#[path = "../support/mod.rs"]
mod support;
mod world;
