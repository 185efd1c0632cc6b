//! A number with its uncertainty.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// With much data, a 95% interval reaches this many standard errors to each side.
pub const Z_95: f64 = 1.96;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "StoredEstimate", into = "StoredEstimate")]
pub struct Estimate {
    pub value: f64,
    pub standard_error: f64,
    pub low: f64,
    pub high: f64,
}

/// A mean per row.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct StoredEstimate {
    value: f64,
    standard_error: f64,
    /// The lower end of the 95% interval. Results of 0.1.0 have none.
    low: Option<f64>,
    /// The upper end.
    high: Option<f64>,
}

impl From<StoredEstimate> for Estimate {
    fn from(stored: StoredEstimate) -> Self {
        let margin = Z_95 * stored.standard_error;
        Self {
            value: stored.value,
            standard_error: stored.standard_error,
            low: stored.low.unwrap_or(stored.value - margin),
            high: stored.high.unwrap_or(stored.value + margin),
        }
    }
}

impl From<Estimate> for StoredEstimate {
    fn from(estimate: Estimate) -> Self {
        Self {
            value: estimate.value,
            standard_error: estimate.standard_error,
            low: Some(estimate.low),
            high: Some(estimate.high),
        }
    }
}

impl Estimate {
    /// Whether it is zero, with no doubt.
    pub fn is_exactly_zero(self) -> bool {
        self.low == 0.0 && self.high == 0.0
    }

    pub fn is_surely_positive(self) -> bool {
        self.low > 0.0
    }

    pub fn is_surely_negative(self) -> bool {
        self.high < 0.0
    }

    /// Over so many rows together.
    pub fn times(self, rows: f64) -> Self {
        Self {
            value: self.value * rows,
            standard_error: self.standard_error * rows,
            low: self.low * rows,
            high: self.high * rows,
        }
    }
}
