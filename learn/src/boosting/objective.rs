//! Objectives: what a booster minimises, as a function of each row's label and its raw score.
//!
//! A row carries one number from round to round, its *margin*, off which each tree's score is taken.

/// A loss, and the link from the sum of the trees to a prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Objective {
    /// With no link. A row's margin is its residual.
    SquaredError,
}

impl Objective {
    /// The raw score that predicts `mean`, from which boosting starts.
    pub(crate) fn first_score(self, mean: f64) -> f64 {
        match self {
            Self::SquaredError => mean,
        }
    }

    /// The prediction that a raw score stands for.
    pub(crate) fn inverse_link(self, score: f64) -> f64 {
        match self {
            Self::SquaredError => score,
        }
    }

    pub(super) fn margin(self, label: f64, score: f64) -> f32 {
        match self {
            Self::SquaredError => (label - score) as f32,
        }
    }

    /// How fast the loss falls as the score rises.
    #[inline]
    pub(super) fn negative_gradient(self, margin: f32) -> f64 {
        match self {
            Self::SquaredError => margin.into(),
        }
    }

    /// The second derivative for a row of this quantized weight, in the same steps.
    #[inline]
    pub(super) fn hessian(self, weight: u32) -> u32 {
        match self {
            Self::SquaredError => weight,
        }
    }

    /// What early stopping watches, for a row of this weight.
    #[inline]
    pub(super) fn metric(self, weight: f64, margin: f32) -> f64 {
        match self {
            Self::SquaredError => weight * f64::from(margin) * f64::from(margin),
        }
    }
}
