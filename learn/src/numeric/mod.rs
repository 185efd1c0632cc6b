//! Arithmetic that gives the same bits in any order and on any processor.

pub(crate) mod bits;
pub mod exact_sum;
pub mod fixed_point;
pub(crate) mod float_bits;
pub mod hash;
pub mod kernel;
pub mod key_sample;
pub mod link;
pub mod merge;
pub mod signature;
pub(crate) mod simplex;
