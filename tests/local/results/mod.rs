//! What a job leaves behind, and what later jobs and other programs make of it.

mod compatibility;
mod contract;
mod export;
mod gate;
mod pruning;
mod report;
mod reuse;
