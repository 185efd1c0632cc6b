//! A budget with no capacity beside it: which rows get a dearer arm when the money does not reach all.
//!
//! Each row's [`convex_hull`] of gain against spend lists the increments that are worth buying. The [`allocation`] buys
//! all rows' increments in one order until one does not fit, and finds that one by narrowing a [`cost_histogram`].

pub mod allocation;
pub mod convex_hull;
pub mod cost_histogram;

pub use self::cost_histogram::Window;
