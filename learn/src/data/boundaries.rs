//! Choosing a numeric feature's boundaries. A boundary is the largest value of its bin.

/// Boundaries as a contract holds them: finite, rising, and with one spelling of zero.
pub fn tidy(values: impl IntoIterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values
        .into_iter()
        .filter(|value| value.is_finite())
        .map(|value| value + 0.0)
        .collect();
    values.sort_by(f32::total_cmp);
    values.dedup();
    values
}

/// A bin for each of a few distinct values, given in rising order.
pub fn one_each(distinct: &[f32]) -> Vec<f32> {
    tidy(
        distinct
            .split_last()
            .map_or(&[][..], |(_, below)| below)
            .iter()
            .copied(),
    )
}

/// At most `bins` bins of about equal weight. A heavy value takes one bin and leaves the others to the rest.
pub fn quantiles(mut weighted: Vec<(f32, u64)>, bins: usize) -> Vec<f32> {
    weighted.retain(|(value, _)| !value.is_nan());
    weighted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let runs: Vec<(f32, u64)> = weighted
        .chunk_by(|a, b| a.0 == b.0)
        .map(|run| (run[0].0, run.iter().map(|(_, rows)| rows).sum()))
        .collect();
    let total: u64 = runs.iter().map(|(_, rows)| rows).sum();
    let heavy = |rows: u64| rows * bins as u64 >= total;
    let mut light_left: u64 = runs.iter().map(|&(_, rows)| rows).filter(|&rows| !heavy(rows)).sum();
    let mut heavy_left = runs.iter().filter(|&&(_, rows)| heavy(rows)).count();
    let mut boundaries = Vec::new();
    let mut filled = 0;
    for (index, pair) in runs.windows(2).enumerate() {
        let [(value, rows), (_, next_rows)] = [pair[0], pair[1]];
        let bins_left = bins - boundaries.len();
        if bins_left <= 1 {
            break;
        }
        if heavy(rows) {
            heavy_left -= 1;
        } else {
            filled += rows;
        }
        let full = filled * bins_left.saturating_sub(heavy_left).max(1) as u64 >= light_left;
        if full || heavy(rows) || heavy(next_rows) || runs.len() - index <= bins_left {
            boundaries.push(value);
            light_left -= std::mem::take(&mut filled);
        }
    }
    tidy(boundaries)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ramp() -> Vec<(f32, u64)> {
        (1..=100).map(|value| (value as f32, 1)).collect()
    }

    #[test]
    fn even_values_get_even_bins() {
        assert_eq!(quantiles(ramp(), 4), [25.0, 50.0, 75.0]);
    }

    #[test]
    fn a_heavy_value_takes_one_bin_at_either_end() {
        assert_eq!(
            quantiles([ramp(), vec![(0.0, 9000)]].concat(), 5),
            [0.0, 25.0, 50.0, 75.0]
        );
        assert_eq!(
            quantiles([ramp(), vec![(999.0, 9000)]].concat(), 5),
            [25.0, 50.0, 75.0, 100.0]
        );
    }
}
