//! Choosing a numeric feature's boundaries. A boundary is the largest value of its bin.

use serde::{Deserialize, Serialize};

/// Shares of the arcsine scale are counted in whole steps, so many to a radian.
const STEPS_PER_RADIAN: f64 = 1e12;

/// Boundaries as a contract holds them: finite, rising, and with one spelling of zero.
pub fn tidy(values: impl IntoIterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values
        .into_iter()
        .filter(|value| value.is_finite())
        .map(|value| value + 0.0) // Turns −0 into 0.
        .collect();
    values.sort_by(f32::total_cmp);
    values.dedup();
    values
}

/// A bin for each of a few distinct values, given in rising order.
pub(crate) fn one_each(distinct: &[f32]) -> Vec<f32> {
    match distinct.split_last() {
        // The last bin needs no boundary.
        Some((_, below)) => tidy(below.iter().copied()),
        None => Vec::new(),
    }
}

/// How a feature's rows are shared among its bins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spacing {
    #[default]
    Even,
    /// What varies within a bin is confounding that no model can remove, and the outer bins are the widest.
    FinerInTails,
}

/// A value, and the rows that have it.
#[derive(Clone, Copy)]
pub(crate) struct CountedValue {
    pub value: f32,
    pub rows: u64,
}

/// The distinct values other than NaN, rising.
fn distinct_values(mut weighted: Vec<CountedValue>) -> Vec<CountedValue> {
    weighted.retain(|counted| !counted.value.is_nan());
    weighted.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));

    let mut distinct: Vec<CountedValue> = Vec::new();
    for CountedValue { value, rows } in weighted {
        match distinct.last_mut() {
            Some(last) if last.value == value => last.rows += rows,
            _ => distinct.push(CountedValue { value, rows }),
        }
    }
    distinct
}

/// Rising values, each with its share of the arcsine scale in place of its rows, as in a t-digest.
fn on_arcsine_scale(mut distinct: Vec<CountedValue>) -> Vec<CountedValue> {
    let total_rows: u64 = distinct.iter().map(|value| value.rows).sum();
    let position = |rows: u64| (libm::asin((rows as f64 / total_rows as f64).sqrt()) * STEPS_PER_RADIAN) as u64;
    let mut rows_so_far = 0;
    for value in &mut distinct {
        let start = position(rows_so_far);
        rows_so_far += value.rows;
        value.rows = position(rows_so_far).saturating_sub(start);
    }
    distinct
}

/// At most `bins` bins of about equal weight, for values that are each given with a number of rows.
///
/// A *heavy* value has a bin's share of the rows by itself. It takes one bin and leaves the others to the light ones.
pub(crate) fn quantiles(weighted: Vec<CountedValue>, bins: usize, spacing: Spacing) -> Vec<f32> {
    let distinct = match spacing {
        Spacing::Even => distinct_values(weighted),
        Spacing::FinerInTails => on_arcsine_scale(distinct_values(weighted)),
    };
    let row_counts = || distinct.iter().map(|value| value.rows);
    let total_rows: u64 = row_counts().sum();
    let is_heavy = |rows: u64| rows * bins as u64 >= total_rows;

    let mut light_rows_left: u64 = row_counts().filter(|&rows| !is_heavy(rows)).sum();
    let mut heavy_values_left = row_counts().filter(|&rows| is_heavy(rows)).count();
    let mut light_rows_in_bin = 0;
    let mut boundaries = Vec::new();

    for (index, [current, next]) in distinct.array_windows().enumerate() {
        let bins_left = bins - boundaries.len();
        if bins_left <= 1 {
            break;
        }

        if is_heavy(current.rows) {
            heavy_values_left -= 1;
        } else {
            light_rows_in_bin += current.rows;
        }

        let light_bins_left = bins_left.saturating_sub(heavy_values_left).max(1);
        let bin_is_full = light_rows_in_bin * light_bins_left as u64 >= light_rows_left;
        let borders_heavy_value = is_heavy(current.rows) || is_heavy(next.rows);
        let bins_suffice_for_one_each = distinct.len() - index <= bins_left;
        if bin_is_full || borders_heavy_value || bins_suffice_for_one_each {
            boundaries.push(current.value);
            light_rows_left -= light_rows_in_bin;
            light_rows_in_bin = 0;
        }
    }
    tidy(boundaries)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ramp() -> Vec<CountedValue> {
        (1..=100)
            .map(|value| CountedValue {
                value: value as f32,
                rows: 1,
            })
            .collect()
    }

    #[test]
    fn even_values_get_even_bins() {
        assert_eq!(quantiles(ramp(), 4, Spacing::Even), [25.0, 50.0, 75.0]);
    }

    #[test]
    fn finer_tails_take_their_bins_from_the_middle() {
        // Five even steps of the angle end at 9.5%, 34.5%, 65.5% and 90.5%. Each bin rounds up, and the rest is shared anew.
        assert_eq!(quantiles(ramp(), 5, Spacing::FinerInTails), [10.0, 36.0, 67.0, 91.0]);
        assert!(quantiles(Vec::new(), 5, Spacing::FinerInTails).is_empty());
    }

    #[test]
    fn a_heavy_value_takes_one_bin_at_either_end() {
        assert_eq!(
            quantiles(
                [ramp(), vec![CountedValue { value: 0.0, rows: 9000 }]].concat(),
                5,
                Spacing::Even
            ),
            [0.0, 25.0, 50.0, 75.0]
        );
        assert_eq!(
            quantiles(
                [
                    ramp(),
                    vec![CountedValue {
                        value: 999.0,
                        rows: 9000
                    }]
                ]
                .concat(),
                5,
                Spacing::Even
            ),
            [25.0, 50.0, 75.0, 100.0]
        );
    }
}
