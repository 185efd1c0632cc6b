//! Target leakage: a feature that gives the outcome away, as one measured after the treatment may.
//!
//! The test is the adjusted R² of the outcome on the feature's bins.

use super::diagnostics::{Diagnostics, SampledBin};

/// A feature gives the outcome away if its bins explain this share of the variance.
const LEAKING_SHARE: f64 = 0.9;
/// With fewer rows than this to a bin, on average, nothing is concluded.
const MIN_ROWS_PER_BIN: f64 = 5.0;
/// The fewest rows with an outcome of zero, and with another. One row alone can be all the variance, as with a single
/// sale, and then its bin would seem to explain it.
const MIN_ROWS_PER_CLASS: f64 = 10.0;
/// A variance below this share of the mean square is only rounding.
const NEGLIGIBLE_VARIANCE: f64 = 1e-9;

/// The features that give the outcome away, or whether it is zero.
pub fn leaking_features(diagnostics: &Diagnostics) -> Vec<usize> {
    (0..diagnostics.features.len())
        .filter(|&feature| leaks(diagnostics, &diagnostics.features[feature]))
        .collect()
}

fn leaks(diagnostics: &Diagnostics, bins: &[SampledBin]) -> bool {
    let outcome = VarianceAnalysis::of(bins, diagnostics.outcome_squares as f64, |bin| bin.outcome_sum);
    // A value of 0 or 1 is its own square.
    let nonzero = VarianceAnalysis::of(bins, diagnostics.nonzero_rows as f64, |bin| bin.nonzero_rows);
    let smaller_class = nonzero.sum.min(nonzero.rows - nonzero.sum);
    outcome.is_explained() || (smaller_class >= MIN_ROWS_PER_CLASS && nonzero.is_explained())
}

/// A one-way analysis of the variance of some value, by bin.
struct VarianceAnalysis {
    rows: f64,
    filled_bins: f64,
    sum: f64,
    squares: f64,
    /// The sum of squares that would be left if each row had its bin's mean.
    fitted_squares: f64,
}

impl VarianceAnalysis {
    fn of(bins: &[SampledBin], squares: f64, sum_in: fn(&SampledBin) -> i64) -> Self {
        let filled = || bins.iter().filter(|bin| bin.rows > 0);
        let fitted_squares = |bin: &SampledBin| sum_in(bin) as f64 * sum_in(bin) as f64 / bin.rows as f64;
        Self {
            rows: filled().map(|bin| bin.rows).sum::<u64>() as f64,
            filled_bins: filled().count() as f64,
            sum: filled().map(sum_in).sum::<i64>() as f64,
            squares,
            fitted_squares: filled().map(fitted_squares).sum(),
        }
    }

    fn is_explained(&self) -> bool {
        let total = self.squares - self.sum * self.sum / self.rows;
        let residual = self.squares - self.fitted_squares;
        let can_tell = self.rows >= MIN_ROWS_PER_BIN * self.filled_bins && total > NEGLIGIBLE_VARIANCE * self.squares;
        can_tell && residual / (self.rows - self.filled_bins) <= (1.0 - LEAKING_SHARE) * total / (self.rows - 1.0)
    }
}
