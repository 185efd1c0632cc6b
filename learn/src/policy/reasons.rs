//! Why the model prefers a row's arm: what each feature adds to that arm's lead over the next best, in net value.
//!
//! A tree gives each split's feature the change in the expected score along the row's path (Saabas's method), and a table
//! its value less its mean. Expectations take the features as independent, each with its training rows by bin. A link and
//! relative effects are shared out by their mean slope between the average row and this one, so the parts still add up.

use super::Policy;
use super::model::{Baseline, Ensemble, FeatureTable};
use crate::data::arms::ArmId;
use crate::data::bin_matrix::BinMatrix;
use crate::data::contract::Feature;
use crate::decision::menu::{self, Menu, RowMenu};
use crate::numeric::link::Link;
use crate::tree::split::{Side, Split};
use crate::tree::{Node, Tree};

/// The reasons of some rows, as columns.
#[derive(Clone, Debug)]
pub struct Reasons {
    /// The largest first.
    pub ranked: Vec<ReasonColumn>,
    /// The rest of the lead: that of the average row, and what the features that are not listed add.
    pub other: Vec<f32>,
}

#[derive(Clone, Debug, Default)]
pub struct ReasonColumn {
    /// By their places in the contract. None where no further feature adds anything.
    pub features: Vec<Option<usize>>,
    pub contributions: Vec<f32>,
}

/// The share of the rows that take each side of a split, among those that took the sides of `path`.
fn left_share(policy: &Policy, split: Split, path: &[(Split, Side)]) -> f64 {
    let on_path = |bin: u8| {
        let mut of_feature = path.iter().filter(|(earlier, _)| earlier.feature == split.feature);
        of_feature.all(|(earlier, side)| earlier.goes_left(bin) == (*side == Side::Left))
    };
    let mut left = 0.0;
    let mut all = 0.0;
    for (bin, &rows) in (0..=u8::MAX).zip(&policy.bin_rows[usize::from(split.feature)]) {
        if on_path(bin) {
            all += rows as f64;
            left += if split.goes_left(bin) { rows as f64 } else { 0.0 };
        }
    }
    if all > 0.0 { left / all } else { 0.5 }
}

/// A tree, with the expected scores at each node.
struct TreeMeans<'a> {
    tree: &'a Tree,
    /// By node, and then by output.
    means: Vec<Vec<f64>>,
}

impl<'a> TreeMeans<'a> {
    fn new(policy: &Policy, tree: &'a Tree) -> Self {
        // A child follows its parent, so paths are made from the first node on, and means from the last back.
        let mut paths = vec![Vec::new(); tree.0.len()];
        for (index, node) in tree.0.iter().enumerate() {
            if let Node::Branch(branch) = node {
                for (child, side) in (branch.left as usize..).zip([Side::Left, Side::Right]) {
                    paths[child] = [&paths[index][..], &[(branch.split, side)]].concat();
                }
            }
        }
        let mut means = vec![Vec::new(); tree.0.len()];
        for (index, node) in tree.0.iter().enumerate().rev() {
            means[index] = match node {
                Node::Leaf(scores) => scores.iter().map(|&score| score.into()).collect(),
                Node::Branch(branch) => {
                    let share = left_share(policy, branch.split, &paths[index]);
                    let sides = means[branch.left as usize].iter().zip(&means[branch.left as usize + 1]);
                    sides.map(|(left, right)| right + share * (left - right)).collect()
                }
            };
        }
        Self { tree, means }
    }
}

/// A table's mean for each output. The rare categories share their bin's rows evenly.
fn table_means(table: &FeatureTable, feature: &Feature, bin_rows: &[u64]) -> Vec<f64> {
    let last_bin = bin_rows.len() - 1;
    let levels_in_last_bin = (feature.levels() - last_bin) as f64;
    let rows =
        |level: usize| bin_rows[level.min(last_bin)] as f64 / if level < last_bin { 1.0 } else { levels_in_last_bin };
    let all = bin_rows.iter().sum::<u64>().max(1) as f64;
    let mean = |values: &Vec<f32>| {
        let weighted = values
            .iter()
            .enumerate()
            .map(|(level, &value)| rows(level) * f64::from(value));
        weighted.sum::<f64>() / all
    };
    table.values.iter().map(mean).collect()
}

/// A weighted sum of two outputs.
#[derive(Clone, Copy)]
struct Contrast {
    outputs: [usize; 2],
    weights: [f64; 2],
}

impl Contrast {
    const ONLY_OUTPUT: Self = Self {
        outputs: [0, 0],
        weights: [1.0, 0.0],
    };

    #[inline]
    fn of(self, value: impl Fn(usize) -> f64) -> f64 {
        self.weights[0] * value(self.outputs[0]) + self.weights[1] * value(self.outputs[1])
    }
}

struct EnsembleMeans<'a> {
    trees: Vec<TreeMeans<'a>>,
    tables: Vec<(&'a FeatureTable, Vec<f64>)>,
}

/// A contrast of an ensemble, for the average row and for one row.
#[derive(Clone, Copy, Default)]
struct Departure {
    average: f64,
    own: f64,
}

impl<'a> EnsembleMeans<'a> {
    fn new(policy: &Policy, ensemble: &'a Ensemble) -> Self {
        let with_means = |table: &'a FeatureTable| {
            let feature = usize::from(table.feature);
            let means = table_means(table, &policy.contract.features[feature], &policy.bin_rows[feature]);
            (table, means)
        };
        Self {
            trees: ensemble.trees.iter().map(|tree| TreeMeans::new(policy, tree)).collect(),
            tables: ensemble.tables.iter().map(with_means).collect(),
        }
    }

    /// Sets `by_feature` to what each adds to a contrast.
    fn explain(&self, bins: &BinMatrix, row: usize, contrast: Contrast, by_feature: &mut [f64]) -> Departure {
        by_feature.fill(0.0);
        let mut total = Departure::default();
        for TreeMeans { tree, means } in &self.trees {
            let mut node = 0;
            let mut value = contrast.of(|output| means[node][output]);
            total.average += value;
            while let Node::Branch(branch) = &tree.0[node] {
                let feature = usize::from(branch.split.feature);
                node = branch.left as usize + usize::from(!branch.split.goes_left(bins.column(feature)[row]));
                let below = contrast.of(|output| means[node][output]);
                by_feature[feature] += below - value;
                value = below;
            }
            total.own += value;
        }
        for (table, means) in &self.tables {
            let feature = usize::from(table.feature);
            let level = bins.level(feature, row);
            let average = contrast.of(|output| means[output]);
            let own = contrast.of(|output| table.values[output][level].into());
            by_feature[feature] += own - average;
            total.average += average;
            total.own += own;
        }
        total
    }
}

struct BaselineMeans<'a> {
    baseline: &'a Baseline,
    raw_score: EnsembleMeans<'a>,
    relative_effects: EnsembleMeans<'a>,
}

impl BaselineMeans<'_> {
    /// Adds to `by_feature` what each adds to a contrast by way of the baseline and the relative effects.
    fn explain(&self, bins: &BinMatrix, row: usize, contrast: Contrast, by_feature: &mut [f64], parts: &mut [f64]) {
        let Baseline { link, intercept, .. } = *self.baseline;
        let mean = |raw: f64| link.mean(intercept + raw);
        let scale = |raw: f64| {
            if link == Link::Identity {
                raw
            } else {
                link.slope(mean(raw))
            }
        };
        let mut add = |parts: &[f64], factor: f64| {
            for (total, part) in by_feature.iter_mut().zip(parts) {
                *total += factor * part;
            }
        };

        let raw = self.raw_score.explain(bins, row, Contrast::ONLY_OUTPUT, parts);
        let raw_parts = parts.to_vec();
        let relative = self.relative_effects.explain(bins, row, contrast, parts);
        add(parts, scale(raw.average).midpoint(scale(raw.own)));
        if raw.own != raw.average {
            let by_mean = contrast.of(|_| mean(raw.own) - mean(raw.average));
            let by_scale = relative.average.midpoint(relative.own) * (scale(raw.own) - scale(raw.average));
            add(&raw_parts, (by_mean + by_scale) / (raw.own - raw.average));
        }
    }
}

/// A policy's model, with what it expects of the average training row.
pub struct Explainer<'a> {
    features: usize,
    by_arm: EnsembleMeans<'a>,
    baseline: Option<BaselineMeans<'a>>,
}

/// An arm's lead over the next best, and that lead as a contrast of their scores.
fn lead(menu: RowMenu, arm: ArmId) -> Option<(f64, Contrast)> {
    let rival = menu::best(menu.offers().filter(|offer| offer.arm != arm))?;
    let per_score =
        |arm: ArmId| menu.menu.signed_value(menu.row) - menu.menu.cost_per_outcome(menu.row, arm, menu.score(arm));
    let contrast = Contrast {
        outputs: [arm.index(), rival.arm.index()],
        weights: [per_score(arm), -per_score(rival.arm)],
    };
    Some((menu.offer(arm).gain - rival.gain, contrast))
}

impl<'a> Explainer<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        Self {
            features: policy.contract.features.len(),
            by_arm: EnsembleMeans::new(policy, &policy.model.by_arm),
            baseline: policy.model.baseline.as_ref().map(|baseline| BaselineMeans {
                baseline,
                raw_score: EnsembleMeans::new(policy, &baseline.raw_score),
                relative_effects: EnsembleMeans::new(policy, &baseline.relative_effects),
            }),
        }
    }

    /// The `count` largest reasons for each row's arm. `scores` are by arm.
    pub fn reasons(&self, count: usize, bins: &BinMatrix, menu: &Menu, scores: &[Vec<f32>], arms: &[ArmId]) -> Reasons {
        let mut reasons = Reasons {
            ranked: vec![ReasonColumn::default(); count],
            other: Vec::new(),
        };
        let mut by_feature = vec![0.0; self.features];
        let mut parts = vec![0.0; self.features];
        let mut ranked = Vec::new();
        for (row, &arm) in arms.iter().enumerate() {
            ranked.clear();
            let mut rest = 0.0;
            if let Some((lead, contrast)) = lead(menu.row(scores, row), arm) {
                self.by_arm.explain(bins, row, contrast, &mut by_feature);
                if let Some(baseline) = &self.baseline {
                    baseline.explain(bins, row, contrast, &mut by_feature, &mut parts);
                }
                ranked.extend((0..self.features).filter(|&feature| by_feature[feature] as f32 != 0.0));
                ranked.sort_by(|&a, &b| by_feature[b].abs().total_cmp(&by_feature[a].abs()));
                rest = lead;
            }

            for (place, column) in reasons.ranked.iter_mut().enumerate() {
                let feature = ranked.get(place).copied();
                let contribution = feature.map_or(0.0, |feature| by_feature[feature] as f32);
                column.features.push(feature);
                column.contributions.push(contribution);
                rest -= f64::from(contribution);
            }
            reasons.other.push(rest as f32);
        }
        reasons
    }
}
