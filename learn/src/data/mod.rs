//! From an experiment's rows to blocks of bins: the profile, the contract that follows from it, and binning.

pub mod arms;
pub mod bin_matrix;
pub mod binning;
pub mod block;
pub mod boundaries;
pub mod contract;
pub mod date;
pub mod profile;
pub mod table;
pub mod text;
