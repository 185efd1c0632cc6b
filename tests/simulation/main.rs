//! Seeded simulations of the real driver, tasks and allocation code, under a simulated clock.

mod allocation;
mod caching;
mod faults;
mod outages;
mod scale;
mod scheduling;
mod services;
#[path = "../support/mod.rs"]
mod support;
mod traffic;
mod world;
