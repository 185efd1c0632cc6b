//! Arithmetic that gives the same bits in any order and on any processor.

pub(crate) mod exact_sum;
pub mod fixed_point;
mod float_bits;
pub mod hash;
pub mod kernel;
pub mod link;
pub mod signature;
pub(crate) mod simplex;
