//! From fitted models to the one that a policy predicts with.

use std::collections::HashMap;

use super::model::{Baseline, Ensemble, FeatureTable, OutcomeModel};
use crate::additive::{AdditiveModel, FOLDS, ON_ALL_ROWS};
use crate::causal::nuisance::NuisanceModel;
use crate::causal::scale::{EffectScale, Scales};
use crate::causal::stacking::{EffectPart, PartModel, Stack};
use crate::numeric::link::Link;
use crate::tree::split::Split;
use crate::tree::{Node, Tree};

/// Covers what rounding adds to the largest sum of leaves.
const REACH_MARGIN: f64 = 1.02;
/// Keeps the grid's step above zero where every leaf is.
const LEAST_REACH: f64 = 1e-30;
/// Leaves are rounded only if a difference that matters spans this many steps of the grid.
const STEPS_PER_RESOLUTION: f64 = 16384.0;

/// A rate of 1 is a whole number of these steps, and of any finer grid's.
const RATE_STEPS: f32 = (1 << (f32::MANTISSA_DIGITS - 1)) as f32;

fn splits(tree: &Tree) -> Vec<Option<Split>> {
    let split = |node: &Node| match node {
        Node::Branch(branch) => Some(branch.split),
        Node::Leaf(_) => None,
    };
    tree.0.iter().map(split).collect()
}

/// Adds `tree` to `sum`, which has the same splits.
fn add_tree(sum: &mut Tree, tree: Tree) {
    for nodes in sum.0.iter_mut().zip(tree.0) {
        match nodes {
            (Node::Branch(sum), Node::Branch(branch)) => sum.score += branch.score,
            (Node::Leaf(sums), Node::Leaf(scores)) => {
                for (sum, score) in sums.iter_mut().zip(scores) {
                    *sum += score;
                }
            }
            _ => {}
        }
    }
}

/// Adds up the trees that have the same splits, which boosting makes many of.
fn merged(trees: impl Iterator<Item = Tree>) -> Vec<Tree> {
    let mut merged: Vec<Tree> = Vec::new();
    let mut places = HashMap::new();
    for tree in trees {
        let place = *places.entry(splits(&tree)).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(same) => add_tree(same, tree),
            None => merged.push(tree),
        }
    }
    merged
}

impl Ensemble {
    fn values_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        let of_tables = self
            .tables
            .iter_mut()
            .flat_map(|table| table.values.iter_mut().flatten());
        self.trees.iter_mut().flat_map(Tree::scores_mut).chain(of_tables)
    }

    /// Rounds all values to a power of two at which no sum of them is rounded again, so that scoring and SQL can add them in any order.
    ///
    /// It is left undone if that step is not far finer than `resolution`, the size of differences that matter.
    fn round_to_grid(&mut self, resolution: f64) {
        let exponent = libm::ilogb(self.reach().max(LEAST_REACH) * REACH_MARGIN) + 1 - f32::MANTISSA_DIGITS as i32;
        let step = libm::scalbn(1.0, exponent);
        if self.trees.len() + self.tables.len() > 1 && step <= resolution / STEPS_PER_RESOLUTION {
            for value in self.values_mut() {
                // Adding zero turns -0 into 0.
                *value = (libm::round(f64::from(*value) / step) * step) as f32 + 0.0;
            }
        }
    }

    /// Adds a tree of one leaf. It comes after the others, as it is the largest.
    fn add_constants(&mut self, constants: impl Iterator<Item = f64>) {
        let constants: Vec<f32> = constants.map(|constant| constant as f32).collect();
        self.trees.push(Tree(vec![Node::Leaf(constants)]));
    }

    /// Adds each table of an additive model with `outputs` columns. `mix` makes one value of its five models', and the
    /// tables' scores are `weight` times what they explain.
    fn add_tables(&mut self, tables: &AdditiveModel, outputs: usize, weight: f64, mix: impl Fn(&[f32]) -> f32) {
        for feature in tables.used_features() {
            let by_level = tables.table(feature, &mix);
            if by_level.iter().all(|&value| value == 0.0) {
                continue;
            }
            self.tables.push(FeatureTable {
                feature: feature as u16,
                score: weight * tables.explained[feature],
                values: (0..outputs)
                    .map(|output| by_level.iter().skip(output).step_by(outputs).copied().collect())
                    .collect(),
            });
        }
    }

    /// Adds trees, with their splits' scores brought to a total of `score`.
    fn add_trees(&mut self, trees: impl Iterator<Item = Tree>, score: f64) {
        let mut trees = merged(trees);
        let total: f64 = trees.iter().flat_map(Tree::branches).map(|branch| branch.score).sum();
        for node in trees.iter_mut().flat_map(|tree| &mut tree.0) {
            if let Node::Branch(branch) = node {
                branch.score *= score / total;
            }
        }
        self.trees.extend(trees);
    }
}

/// The mean of a forest's trees. For an outcome of 0 or 1, each leaf is held to that range, and so their mean is.
pub fn averaged(trees: Vec<Tree>, binary: bool, resolution: f64) -> OutcomeModel {
    let count = trees.len() as f32;
    let mut model = OutcomeModel::from(trees);
    for score in model.by_arm.values_mut() {
        *score /= count;
    }
    model.by_arm.round_to_grid(resolution);
    if binary {
        let most = (RATE_STEPS / count).floor() / RATE_STEPS;
        for score in model.by_arm.values_mut() {
            *score = score.clamp(0.0, most);
        }
    }
    model
}

/// A baseline and the stacked effects beside it.
pub struct StackedModel<'a> {
    pub baseline: &'a NuisanceModel,
    pub scales: Scales,
    pub parts: &'a [EffectPart],
    pub stack: &'a Stack,
    /// The size of differences in the outcome that matter.
    pub resolution: f64,
}

fn mean_of_folds(models: &[f32]) -> f32 {
    models[..FOLDS].iter().sum::<f32>() / FOLDS as f32
}

impl StackedModel<'_> {
    fn arms(&self) -> usize {
        self.stack.constants.len()
    }

    /// The weighted parts on one scale, times `factor`.
    fn effects(&self, scale: EffectScale, factor: f64) -> Ensemble {
        let mut effects = Ensemble::default();
        for (part, &weight) in self.parts.iter().zip(&self.stack.weights) {
            if part.planned.scale != scale || weight == 0.0 {
                continue;
            }
            match &part.model {
                PartModel::Trees(trees) => {
                    effects.add_trees(trees.trees(&part.shares, weight * factor), weight * part.gain())
                }
                PartModel::Tables(tables) => {
                    effects.add_tables(tables, self.arms(), weight, |models| {
                        (weight * factor * f64::from(models[ON_ALL_ROWS])) as f32
                    });
                }
            }
        }
        effects
    }

    fn relative_effects(&self) -> Ensemble {
        let factor = 1.0 / self.scales.mean_slope();
        let mut effects = self.effects(EffectScale::Relative, factor);
        if self.stack.slopes.iter().any(|&slope| slope != 0.0) {
            effects.add_constants(self.stack.slopes.iter().map(|slope| slope * factor));
        }
        effects.round_to_grid(effects.reach());
        effects
    }

    /// The mean of the baseline's folds, less its intercept, for each of `outputs`. Its splits get no score, since they
    /// move all arms alike and say nothing of who should get what.
    fn add_raw_score(&self, ensemble: &mut Ensemble, outputs: usize) {
        ensemble.add_trees(self.baseline.trees.trees(&vec![1.0; outputs], 1.0), 0.0);
    }

    pub fn assemble(&self) -> OutcomeModel {
        let link = self.baseline.booster.aim.link;
        let mut by_arm = self.effects(EffectScale::Absolute, 1.0);
        let relative_effects = self.relative_effects();
        let mut raw_score = Ensemble::default();
        let mut shift = 0.0;
        if let Some(tables) = &self.baseline.tables {
            raw_score.add_tables(tables, 1, 0.0, mean_of_folds);
            shift = f64::from(mean_of_folds(tables.intercepts(0)));
        }

        // A baseline of trees that only adds to the scores can join the other trees, which an earlier format holds.
        let joins =
            link == Link::Identity && relative_effects.is_empty() && raw_score.is_empty() && by_arm.tables.is_empty();
        if joins {
            self.add_raw_score(&mut by_arm, self.arms());
            by_arm.add_constants(
                self.stack
                    .constants
                    .iter()
                    .map(|constant| self.baseline.intercept + shift + constant),
            );
            by_arm.round_to_grid(self.resolution);
            return OutcomeModel { by_arm, baseline: None };
        }

        self.add_raw_score(&mut raw_score, 1);
        raw_score.add_constants(std::iter::once(shift));
        raw_score.round_to_grid(if link == Link::Identity { self.resolution } else { 1.0 });
        by_arm.add_constants(self.stack.constants.iter().copied());
        by_arm.round_to_grid(self.resolution);
        OutcomeModel {
            by_arm,
            baseline: Some(Baseline {
                link,
                intercept: self.baseline.intercept,
                raw_score,
                relative_effects,
            }),
        }
    }
}
