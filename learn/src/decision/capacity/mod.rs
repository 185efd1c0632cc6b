//! Capacities, alone or with a budget: a linear programme over all scored rows, solved from sums over groups of them.
//!
//! Every row starts at its safe arm. In each pass a row proposes one move to another arm, and rows with the same move and
//! about the same margin at the current prices form one of the [`groups`]. The [`search`] solves the programme in which a
//! group moves as a whole, which gives the moves and the next prices. That programme holds the solution before it, so the
//! value never falls, and the prices give a bound that says when to stop.
//!
//! The programme may move a share of a few groups. Their rows stay between two arms, and the next pass divides them more
//! finely, until single rows are left for the [`rounding`]. The moves of all passes are the [`rule`] that scoring replays
//! on each row's [`offers`].

pub mod groups;
pub mod offers;
mod rounding;
pub mod rule;
pub mod search;

/// No search takes more passes.
pub const MAX_PASSES: u32 = 80;
