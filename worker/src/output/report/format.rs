//! How the report and the terminal write numbers and intervals.

use policyjob_learn::evaluation::estimate::Estimate;
use policyjob_learn::phrase::count;
use serde::Serialize;

const MAX_DECIMALS: f64 = 9.0;
const ERRORS_IN_AN_INTERVAL: f64 = 4.0;
/// Where no precision is known, it is a hundredth of the value, or of this if the value is smaller.
const SMALLEST_SCALE: f64 = 1e-3;

/// A number with enough decimals to show two digits of `precision`, and separators if it is large.
pub(crate) fn number(value: f64, precision: f64) -> String {
    let precision = if precision > 0.0 {
        precision
    } else {
        value.abs().max(SMALLEST_SCALE) / 100.0
    };
    let decimals = (1.0 - libm::log10(precision).floor()).clamp(0.0, MAX_DECIMALS);
    with_decimals(value, decimals as usize)
}

pub(crate) fn with_decimals(value: f64, decimals: usize) -> String {
    let text = format!("{:.decimals$}", value.abs());
    let shows_as_zero = !text.contains(|digit| ('1'..='9').contains(&digit));
    let sign = if value < 0.0 && !shows_as_zero { "−" } else { "" };
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    match whole.parse() {
        Ok(whole) => format!("{sign}{}{fraction}", count(whole)),
        Err(_) => format!("{value:.2e}"),
    }
}

/// An estimate with its 95% interval: as values, as text, or as places on an axis.
#[derive(Clone, Copy, Serialize)]
pub struct ConfidenceInterval<T> {
    pub low: T,
    pub mean: T,
    pub high: T,
}

impl ConfidenceInterval<f64> {
    pub fn of(estimate: Estimate) -> Self {
        Self {
            low: estimate.low,
            mean: estimate.value,
            high: estimate.high,
        }
    }

    pub fn values(self) -> [f64; 3] {
        [self.low, self.mean, self.high]
    }
}

impl<T> ConfidenceInterval<T> {
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> ConfidenceInterval<U> {
        ConfidenceInterval {
            low: convert(self.low),
            mean: convert(self.mean),
            high: convert(self.high),
        }
    }
}

/// An estimate's interval, with the digits that its width supports.
pub fn figures(estimate: Estimate) -> ConfidenceInterval<String> {
    let precision = (estimate.high - estimate.low) / ERRORS_IN_AN_INTERVAL;
    ConfidenceInterval::of(estimate).map(|value| number(value, precision))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_show_what_their_precision_supports() {
        assert_eq!(number(0.18123, 0.006), "0.1812");
        assert_eq!(number(-12345.6, 250.0), "−12,346");
        assert_eq!(number(-0.00001, 0.2), "0.00");
    }
}
