//! The tasks that judge: an experiment's design and its mean effects, a trained policy on its holdout, and the policies
//! of `evaluate` on their log.

pub(crate) mod audit;
pub(crate) mod compare;
pub(crate) mod contenders;
pub(crate) mod design;
pub(crate) mod effects;
pub(crate) mod holdout;
mod rows;
