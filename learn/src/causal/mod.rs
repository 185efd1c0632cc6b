//! What makes learning causal: propensities, the residuals that effects are fitted on, and the order of the models.

pub mod nuisance;
pub mod plan;
pub mod propensity;
pub mod residuals;
pub mod scale;
pub mod stacking;
