//! The same rows give the same bits: however a job is run, after a fault, and from one build to the next.

mod arm;
mod pinned_bits;
mod recovery;
mod same_bits;
