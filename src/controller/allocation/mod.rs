//! How many workers a job is worth ([`ramp`]), what fits in a namespace ([`quota`]), who gets it ([`share`]), and
//! who may use the shuffle services ([`space`]).
//!
//! All of it is pure, so that a simulation can run it with a thousand workers.

mod claim;
pub(crate) mod cost;
mod fair_share;
pub(crate) mod quota;
pub mod ramp;
pub mod share;
pub(crate) mod space;
