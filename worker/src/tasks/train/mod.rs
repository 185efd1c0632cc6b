//! The tasks that fit models on the blocks, and make the policy of them.

pub(crate) mod additive;
pub(crate) mod assemble;
pub(crate) mod boost;
pub(crate) mod candidates;
pub(crate) mod grow;
pub(crate) mod labels;
pub(crate) mod leaves;
pub(crate) mod optimal;
pub(crate) mod stack;
pub(crate) mod whole;
