//! From scores to actions: terms, limits, exploration, the fallback and reasons.

mod budgets;
mod capacities;
mod exploration;
mod fallback;
mod reasons;
mod terms;
