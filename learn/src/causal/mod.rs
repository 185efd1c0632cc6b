//! What makes learning causal: propensities, the residuals that effects are fitted on, and the order of the models.

pub mod plan;
pub mod propensity;
pub mod residuals;
