//! Checks for what silently ruins a policy: arms that were not randomised, a leaked outcome, and drifted data.

use serde::{Deserialize, Serialize};

use crate::data::block::Block;
use crate::data::contract::Contract;
use crate::numeric::fixed_point::FixedPoint;
use crate::numeric::hash::{Draw, Purpose};

/// About how many rows are looked at.
const ROWS: f64 = 100_000.0;
/// Arms past this many share their counts, which bounds the memory.
const ARM_GROUPS: usize = 8;
/// A feature gives the outcome away if its bins explain this share of the variance.
const LEAK: f64 = 0.9;
/// The population stability index above which a feature has drifted, by the usual rule.
const DRIFT: f64 = 0.25;

/// The rows of a block that belong to a sample of about `wanted` out of `all`, and whether each is its unit's first.
pub fn sample(block: &Block, wanted: f64, all: u64) -> Vec<(u32, bool)> {
    let (draw, cutoff) = (
        Draw::new(0, Purpose::Diagnostics),
        Draw::cutoff((wanted / all as f64).min(1.0)),
    );
    (0..)
        .zip(block.row_keys())
        .filter(|(_, key)| draw.of(key.key) < cutoff)
        .map(|(row, key)| (row, key.starts_unit))
        .collect()
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Bin {
    rows: u64,
    /// Of the outcome, and of whether it is other than zero.
    sums: [i64; 2],
    /// Units by the arm of their first row. Further rows would not be independent draws.
    units: [u32; ARM_GROUPS],
}

/// Counts over a sample of the training rows. They merge in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnostics {
    features: Vec<Vec<Bin>>,
    squares: [u128; 2],
}

impl Diagnostics {
    pub fn new(contract: &Contract) -> Self {
        let features = contract
            .features
            .iter()
            .map(|feature| vec![Bin::default(); feature.bins()])
            .collect();
        Self {
            features,
            squares: [0; 2],
        }
    }

    /// Of one block out of `all` rows. Outcomes are held within ±`bound`.
    pub fn of(contract: &Contract, block: &Block, all: u64, bound: f64) -> Self {
        let (mut diagnostics, scale) = (Self::new(contract), FixedPoint::reaching(bound));
        let (outcomes, width): (Vec<f64>, _) = (block.outcomes().collect(), contract.features.len());
        for (row, first) in sample(block, ROWS, all)
            .into_iter()
            .map(|(row, first)| (row as usize, first))
        {
            let values = [scale.quantize(outcomes[row]), (outcomes[row] != 0.0).into()];
            diagnostics
                .squares
                .iter_mut()
                .zip(values)
                .for_each(|(sum, value)| *sum += (value * value) as u128);
            let group = usize::from(block.arms()[row]) % ARM_GROUPS;
            for (bins, &bin) in diagnostics.features.iter_mut().zip(&block.bins()[row * width..]) {
                let bin = &mut bins[usize::from(bin)];
                bin.rows += 1;
                bin.sums = [bin.sums[0] + values[0], bin.sums[1] + values[1]];
                bin.units[group] += u32::from(first);
            }
        }
        diagnostics
    }

    pub fn merge(&mut self, other: &Self) {
        self.squares
            .iter_mut()
            .zip(other.squares)
            .for_each(|(mine, theirs)| *mine += theirs);
        for (mine, theirs) in self.features.iter_mut().flatten().zip(other.features.iter().flatten()) {
            mine.rows += theirs.rows;
            mine.sums
                .iter_mut()
                .zip(theirs.sums)
                .for_each(|(mine, theirs)| *mine += theirs);
            mine.units
                .iter_mut()
                .zip(theirs.units)
                .for_each(|(mine, theirs)| *mine += theirs);
        }
    }

    pub fn bin_rows(&self) -> Vec<Vec<u64>> {
        self.features
            .iter()
            .map(|bins| bins.iter().map(|bin| bin.rows).collect())
            .collect()
    }

    /// The features that give the outcome away, or whether it is zero.
    pub fn leaks(&self) -> Vec<usize> {
        let leaks = |bins: &[Bin], term: usize| {
            let filled = || bins.iter().filter(|bin| bin.rows > 0);
            let (rows, groups) = (
                filled().map(|bin| bin.rows).sum::<u64>() as f64,
                filled().count() as f64,
            );
            let (squares, sum) = (
                self.squares[term] as f64,
                filled().map(|bin| bin.sums[term]).sum::<i64>() as f64,
            );
            let explained: f64 = filled()
                .map(|bin| bin.sums[term] as f64 * bin.sums[term] as f64 / bin.rows as f64)
                .sum();
            let (total, left) = (squares - sum * sum / rows, squares - explained);
            // One row alone can be all the variance, as with a single sale, and then its bin would seem to explain it.
            let enough = rows >= 5.0 * groups && (term == 0 || sum.min(rows - sum) >= 10.0) && total > 1e-9 * squares;
            enough && left / (rows - groups) <= (1.0 - LEAK) * total / (rows - 1.0)
        };
        (0..self.features.len())
            .filter(|&feature| (0..2).any(|term| leaks(&self.features[feature], term)))
            .collect()
    }

    /// The features that tell a row's arm, with at most one chance in ten thousand that luck alone names any.
    pub fn predictors(&self) -> Vec<usize> {
        let critical = (2.0 * libm::log(self.features.len() as f64 * 1e4)).sqrt();
        (0..self.features.len())
            .filter(|&feature| dependence(&self.features[feature]) > critical)
            .collect()
    }
}

/// Joins neighbouring bins until each group has `least` of `size`. The last group takes what is left over.
fn grouped(sizes: impl Iterator<Item = u64>, least: f64) -> Vec<std::ops::Range<usize>> {
    let (mut groups, mut start, mut end, mut filled) = (Vec::<std::ops::Range<usize>>::new(), 0, 0, 0);
    for size in sizes {
        (end, filled) = (end + 1, filled + size);
        if filled as f64 >= least {
            groups.push(std::mem::replace(&mut start, end)..end);
            filled = 0;
        }
    }
    groups.last_mut().into_iter().for_each(|last| last.end = end);
    groups
}

/// Pearson's χ² of bins against arms, as a standard normal deviate (Wilson and Hilferty).
fn dependence(bins: &[Bin]) -> f64 {
    let of_arm = |bins: &[Bin], arm: usize| bins.iter().map(|bin| f64::from(bin.units[arm])).sum::<f64>();
    let arms: Vec<(usize, f64)> = (0..ARM_GROUPS)
        .map(|arm| (arm, of_arm(bins, arm)))
        .filter(|&(_, units)| units >= 50.0)
        .collect();
    let (all, fewest) = arms.iter().fold((0.0, f64::MAX), |(all, fewest), &(_, units)| {
        (all + units, fewest.min(units))
    });
    let size = |bin: &Bin| arms.iter().map(|&(arm, _)| u64::from(bin.units[arm])).sum::<u64>();
    // Every cell must expect ten units, or the statistic has a long tail.
    let groups = grouped(bins.iter().map(size), 10.0 * all / fewest);
    if arms.len() < 2 || groups.len() < 2 {
        return 0.0;
    }
    let cells = groups
        .iter()
        .flat_map(|group| arms.iter().map(|arm| (&bins[group.clone()], *arm)));
    let term = |(bins, (arm, units)): (&[Bin], (usize, f64))| {
        let expected = bins.iter().map(size).sum::<u64>() as f64 * units / all;
        (of_arm(bins, arm) - expected) * (of_arm(bins, arm) - expected) / expected
    };
    let freedom = ((arms.len() - 1) * (groups.len() - 1)) as f64;
    let variance = 2.0 / (9.0 * freedom);
    (libm::cbrt(cells.map(term).sum::<f64>() / freedom) - 1.0 + variance) / variance.sqrt()
}

/// A feature's population stability index, from its rows by bin in training and in scoring, if it has drifted.
pub fn drift(trained: &[u64], scored: &[u64]) -> Option<f64> {
    let total = |bins: &[u64]| bins.iter().map(|&rows| rows as f64).sum::<f64>();
    let (before, now) = (total(trained), total(scored));
    // Missing values are a group of their own, however few there were. Both sets shape the others.
    let pooled = trained
        .iter()
        .zip(scored)
        .skip(1)
        .map(|(&a, &b)| (1e6 * (a as f64 / before + b as f64 / now)) as u64);
    let mut groups: Vec<_> = grouped(pooled, 1e5)
        .into_iter()
        .map(|group| group.start + 1..group.end + 1)
        .collect();
    groups.push(0..1);
    let share = |bins: &[u64], all: f64| (total(bins) / all).max(0.002);
    let term = |group: &std::ops::Range<usize>| {
        let (was, is) = (
            share(&trained[group.clone()], before),
            share(&scored[group.clone()], now),
        );
        (is - was) * libm::log(is / was)
    };
    let (index, noise) = (
        groups.iter().map(term).sum::<f64>(),
        groups.len() as f64 * (1.0 / before + 1.0 / now),
    );
    (before.min(now) >= 50.0 && index > DRIFT + 3.0 * noise).then_some(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_or_new_missing_values_are_drift_and_a_smaller_sample_is_not() {
        let trained = [0, 500, 500, 500, 500];
        assert_eq!(drift(&trained, &[0, 22, 30, 27, 21]), None);
        assert!(drift(&trained, &[0, 50, 50, 200, 700]).is_some());
        assert!(drift(&trained, &[300, 175, 175, 175, 175]).is_some());
    }
}
