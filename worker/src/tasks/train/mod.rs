//! The tasks that fit models on the blocks, and make the policy of them.

pub mod assemble;
pub mod boost;
pub mod grow;
pub mod labels;
pub mod leaves;
pub mod optimal;
