//! Additive models: a table for each feature, whose values add up to a row's raw score.
//!
//! They hold what trees learn badly: smooth trends, many small effects, and categories with thousands of values. Each
//! pass over the rows sums gradients and hessians by feature and level ([`sums`]). From those, each feature's table is
//! its posterior mean among some [`shapes`], under a [`prior`] that the features share (empirical Bayes). All tables then
//! move together, by a step that the next pass corrects for their correlation ([`solver`]).
//!
//! One pass serves five models: one for each of four folds, which never sees that fold's rows, and one on all rows.

mod layout;
mod posterior;
mod prior;
mod shapes;
mod solver;
mod sums;

use serde::{Deserialize, Serialize};

pub use self::layout::TableLayout;
pub use self::solver::{Solver, SolverProgress};
pub use self::sums::LevelSums;
use crate::data::bin_matrix::BinMatrix;
use crate::data::contract::Contract;
use crate::labels::stats::LabelStats;
use crate::objective::{Aim, Target};

pub const FOLDS: usize = 4;
/// The folds' models, and last the one on all rows.
const MODELS: usize = FOLDS + 1;
pub const ON_ALL_ROWS: usize = FOLDS;

type PerModel<T> = [T; MODELS];

/// Rows whose sums stay in the processor's cache while they meet each feature's table.
const CHUNK_ROWS: usize = 2048;

/// The most levels × columns of an additive model. It keeps one task's sums near 40 MiB.
pub const MAX_CELLS: u64 = 1 << 19;

/// An additive model's settings.
#[derive(Clone, Copy, Debug)]
pub struct Additive {
    pub aim: Aim,
    pub seed: u64,
}

impl Additive {
    /// No fit takes more passes over the rows. Stopping there only shrinks it a little more.
    pub const MAX_PASSES: u32 = 24;

    /// The values that a level has: one for each arm in a model of effects, and else one.
    pub fn columns(target: Target, arms: usize) -> usize {
        if target == Target::Effects { arms } else { 1 }
    }
}

/// All that fitting needs beside the rows.
#[derive(Clone, Copy)]
pub struct AdditiveProblem<'a> {
    pub settings: Additive,
    pub contract: &'a Contract,
    pub stats: &'a LabelStats,
    /// For effects, the baseline's tables. A category's effects often follow its baseline, which is far better known.
    pub guide: Option<&'a AdditiveModel>,
}

impl AdditiveProblem<'_> {
    fn layout(&self) -> TableLayout {
        TableLayout::new(
            self.contract,
            Additive::columns(self.settings.aim.target, self.contract.arms.len()),
        )
    }
}

/// The tables of all five models.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdditiveModel {
    layout: TableLayout,
    values: Vec<PerModel<f32>>,
    /// For each feature, what its table in the model on all rows explains, in variances of the noise.
    pub explained: Vec<f64>,
}

impl AdditiveModel {
    /// The model that fitting starts from, which adds nothing to the first scores.
    pub fn zero(problem: &AdditiveProblem) -> Self {
        let layout = problem.layout();
        Self {
            values: vec![PerModel::default(); layout.cells()],
            explained: vec![0.0; layout.features()],
            layout,
        }
    }

    fn is_zero(&self, feature: usize) -> bool {
        self.values[self.layout.table(feature)]
            .iter()
            .flatten()
            .all(|&value| value == 0.0)
    }

    /// The features whose table is not zero in every model.
    pub(crate) fn used_features(&self) -> impl Iterator<Item = usize> {
        (0..self.layout.features()).filter(|&feature| !self.is_zero(feature))
    }

    /// A feature's table, by level and column, as `mix` makes it of the five models'.
    pub(crate) fn table(&self, feature: usize, mix: impl Fn(&[f32]) -> f32) -> Vec<f32> {
        self.values[self.layout.table(feature)]
            .iter()
            .map(|models| mix(models))
            .collect()
    }

    /// What each model adds to every row of a column.
    pub(crate) fn intercepts(&self, column: usize) -> &[f32] {
        &self.values[self.layout.intercepts()][column]
    }

    /// What each model adds to each row's first score, in the column of the row's own arm.
    pub(crate) fn scores(&self, bins: &BinMatrix, arms: &[u8]) -> Vec<PerModel<f32>> {
        let intercepts = &self.values[self.layout.intercepts()];
        let mut scores: Vec<PerModel<f32>> = arms.iter().map(|&arm| intercepts[self.layout.column(arm)]).collect();
        let features: Vec<usize> = self.used_features().collect();
        let mut places = Vec::new();
        for (start, scores) in (0..).step_by(CHUNK_ROWS).zip(scores.chunks_mut(CHUNK_ROWS)) {
            for &feature in &features {
                let table = &self.values[self.layout.table(feature)];
                self.layout
                    .find_places(bins, arms, feature, start..start + scores.len(), &mut places);
                for (scores, &place) in scores.iter_mut().zip(&places) {
                    let values = table[place as usize];
                    *scores = std::array::from_fn(|model| scores[model] + values[model]);
                }
            }
        }
        scores
    }
}
