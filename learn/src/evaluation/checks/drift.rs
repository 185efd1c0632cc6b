//! Drift: a feature whose scored rows are spread otherwise than its training rows were.
//!
//! The measure is the population stability index.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::bin_groups::join_bins;

/// The index above which a feature has drifted, by the usual rule.
const DRIFTED_INDEX: f64 = 0.25;
/// How many times the index that sampling alone gives is allowed on top of that.
const NOISE_ALLOWANCE: f64 = 3.0;
/// With fewer rows than this on either side, nothing is concluded.
pub const MIN_ROWS: f64 = 50.0;
/// A smaller share counts as this one, so that an empty group does not make the index infinite.
const MIN_SHARE: f64 = 0.002;
/// Bins are joined by their shares in millionths. A group's shares of the two sets add up to at least a tenth.
const MILLIONTHS: f64 = 1e6;
const MIN_GROUP_MILLIONTHS: f64 = 1e5;

fn total(bin_rows: &[u64]) -> f64 {
    bin_rows.iter().map(|&rows| rows as f64).sum()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stability {
    /// The population stability index.
    pub index: f64,
    pub drifted: bool,
}

/// A feature's stability, from its rows by bin in training and in scoring.
pub fn stability(trained: &[u64], scored: &[u64]) -> Stability {
    let trained_rows = total(trained);
    let scored_rows = total(scored);
    let groups = groups(trained, scored);

    let mut index = 0.0;
    for group in &groups {
        let trained_share = (total(&trained[group.clone()]) / trained_rows).max(MIN_SHARE);
        let scored_share = (total(&scored[group.clone()]) / scored_rows).max(MIN_SHARE);
        index += (scored_share - trained_share) * libm::log(scored_share / trained_share);
    }

    let noise = groups.len() as f64 * (1.0 / trained_rows + 1.0 / scored_rows);
    let enough_rows = trained_rows.min(scored_rows) >= MIN_ROWS;
    Stability {
        index,
        drifted: enough_rows && index > DRIFTED_INDEX + NOISE_ALLOWANCE * noise,
    }
}

/// Missing values, in bin 0, are a group of their own, however few there were. Both sets shape the others.
fn groups(trained: &[u64], scored: &[u64]) -> Vec<Range<usize>> {
    let trained_rows = total(trained);
    let scored_rows = total(scored);
    let present_bins = trained.iter().zip(scored).skip(1);
    let sizes = present_bins.map(|(&trained, &scored)| {
        let shares = trained as f64 / trained_rows + scored as f64 / scored_rows;
        (MILLIONTHS * shares) as u64
    });

    let mut groups: Vec<Range<usize>> = join_bins(sizes, MIN_GROUP_MILLIONTHS)
        .into_iter()
        .map(|group| group.start + 1..group.end + 1)
        .collect();
    groups.push(0..1);
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_or_new_missing_values_are_drift_and_a_smaller_sample_is_not() {
        let trained = [0, 500, 500, 500, 500];
        assert!(!stability(&trained, &[0, 22, 30, 27, 21]).drifted);
        assert!(stability(&trained, &[0, 50, 50, 200, 700]).drifted);
        assert!(stability(&trained, &[300, 175, 175, 175, 175]).drifted);
    }
}
