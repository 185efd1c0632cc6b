//! Links: from a raw score, which is a sum of trees and tables, to the mean outcome that it predicts.
//!
//! `exp` and `log` come from `libm`, which gives the same bits on every processor. The platform's need not.

use serde::{Deserialize, Serialize};

/// A raw score is held within this, so that a mean is never 0, 1 or infinite. It allows any outcome that a job takes.
pub const MAX_LOG_ODDS: f64 = 30.0;
pub const MAX_LOG: f64 = 75.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    Identity,
    /// For an outcome of 0 or 1.
    Logit,
    /// For a skewed outcome that is never negative.
    Log,
}

impl Link {
    /// The raw score that predicts `mean`.
    pub fn score(self, mean: f64) -> f64 {
        match self {
            Self::Identity => mean,
            Self::Logit => {
                let rate = mean.clamp(0.0, 1.0);
                libm::log(rate / (1.0 - rate)).clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS)
            }
            Self::Log => libm::log(mean.max(0.0)).clamp(-MAX_LOG, MAX_LOG),
        }
    }

    /// The mean that a raw score predicts.
    #[inline]
    pub fn mean(self, score: f64) -> f64 {
        match self {
            Self::Identity => score,
            Self::Logit => 1.0 / (1.0 + libm::exp(-score.clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS))),
            Self::Log => libm::exp(score.clamp(-MAX_LOG, MAX_LOG)),
        }
    }

    /// How fast the mean rises with the raw score, at `mean`.
    #[inline]
    pub fn slope(self, mean: f64) -> f64 {
        match self {
            Self::Identity => 1.0,
            Self::Logit => mean * (1.0 - mean),
            Self::Log => mean,
        }
    }

    /// The nearest value that the outcome's mean can have.
    #[inline]
    pub fn clamp(self, mean: f64) -> f64 {
        match self {
            Self::Identity => mean,
            Self::Logit => mean.clamp(0.0, 1.0),
            Self::Log => mean.max(0.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_undoes_its_score_and_has_the_slope_of_its_mean() {
        for link in [Link::Identity, Link::Logit, Link::Log] {
            for mean in [0.001, 0.3, 0.9] {
                let score = link.score(mean);
                assert!((link.mean(score) - mean).abs() < 1e-12, "{link:?}");
                let rise = (link.mean(score + 1e-6) - link.mean(score - 1e-6)) / 2e-6;
                assert!((link.slope(mean) - rise).abs() < 1e-8, "{link:?}");
            }
        }
    }

    #[test]
    fn an_outcome_that_never_happens_has_a_finite_score() {
        assert_eq!(
            [Link::Logit.score(0.0), Link::Log.score(0.0)],
            [-MAX_LOG_ODDS, -MAX_LOG]
        );
    }
}
