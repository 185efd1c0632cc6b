//! The scales on which effects are fitted, and the weight that each row's noise earns it.
//!
//! An effect may be the same size for everyone, or in proportion to how likely they are to respond at all. On the
//! relative scale it is f(x) × s(x), where s is the link's slope at the baseline (Gao and Hastie, arXiv 2103.04277), so
//! that even a constant f sends a budget to those most likely to buy.

use crate::labels::Labels;
use crate::numeric::link::Link;

/// A row's variance counts as at least this share of the mean row's, since a low baseline may be only a wrong one.
const LEAST_VARIANCE: f64 = 0.15;
/// The least relative scale that a label is divided by.
const LEAST_SCALE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffectScale {
    Absolute,
    Relative,
}

/// What a row's baseline says of its noise, and of the size of its effects.
#[derive(Clone, Copy, Debug)]
pub struct Scales {
    link: Link,
    /// At the mean outcome.
    mean_slope: f64,
}

impl Scales {
    pub fn new(link: Link, mean_outcome: f64) -> Self {
        Self {
            link,
            mean_slope: link.slope(link.mean(link.score(mean_outcome))),
        }
    }

    /// What [`Self::relative`] is the link's slope divided by.
    pub(crate) fn mean_slope(self) -> f64 {
        self.mean_slope
    }

    /// s(x) of a row, which is near 1 for the mean row. With no link it is the baseline less its intercept: the slope of
    /// an effect on that says how the effect follows the baseline.
    pub(crate) fn relative(self, labels: &Labels, row: usize) -> f64 {
        match self.link {
            Link::Identity => labels.baseline(row),
            link => link.slope(link.clamp(labels.intercept + labels.baseline(row))) / self.mean_slope,
        }
    }

    /// The outcome's variance at a relative scale, against the mean row's.
    fn variance(self, relative: f64) -> f64 {
        let of_mean = match self.link {
            Link::Identity => return 1.0,
            Link::Logit => relative,
            // Between that of a count and that of an amount, as revenue is both.
            Link::Log => relative * relative.sqrt(),
        };
        LEAST_VARIANCE + (1.0 - LEAST_VARIANCE) * of_mean
    }

    /// From residuals to the labels whose weighted squared error is the R-loss on a scale, over each row's variance.
    pub fn labels(self, residuals: &Labels, scale: EffectScale) -> Labels {
        let mut labels = Labels {
            weights: Vec::new(),
            ..residuals.clone()
        };
        for row in 0..residuals.baseline.len() {
            let relative = self.relative(residuals, row);
            let mut weight = residuals.weight(row) / self.variance(relative);
            if scale == EffectScale::Relative {
                let divisor = relative.max(LEAST_SCALE);
                weight *= divisor * divisor;
                labels.divisors.push(divisor as f32);
            }
            labels.weights.push(weight as f32);
        }
        labels
    }
}
