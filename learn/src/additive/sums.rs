//! One pass over the rows: the gradients and hessians of five models by feature, level and column, in exact integers.

use fearless_simd::{Level, dispatch};
use serde::{Deserialize, Serialize};

use super::{AdditiveModel, AdditiveProblem, CHUNK_ROWS, FOLDS, MODELS, ON_ALL_ROWS, PerModel};
use crate::data::block::Block;
use crate::labels::Labels;
use crate::labels::units::UnitTotals;
use crate::numeric::exact_sum::ExactSum;
use crate::objective::Objective;

const ROWS_AT_ONCE: usize = 4;

/// A row's derivatives have 24 bits, so these hold the sums of 2³⁹ rows.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct LevelSum {
    pub negative_gradients: PerModel<i64>,
    pub hessians: PerModel<i64>,
}

impl std::ops::AddAssign<&Self> for LevelSum {
    #[inline(always)]
    fn add_assign(&mut self, other: &Self) {
        for model in 0..MODELS {
            self.negative_gradients[model] += other.negative_gradients[model];
            self.hessians[model] += other.hessians[model];
        }
    }
}

/// Powers of each unit's gradient in one column, under the model that has not seen it, in fixed-point steps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct NoiseSums {
    pub squares: ExactSum,
    pub fourth_powers: ExactSum,
}

impl NoiseSums {
    fn add(&mut self, gradient: f64) {
        let square = gradient * gradient;
        self.squares.add(square);
        self.fourth_powers.add(square * square);
    }
}

/// Sums over some training rows. They merge in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LevelSums {
    pub(super) cells: Vec<LevelSum>,
    pub(super) noise: Vec<NoiseSums>,
}

/// A row's weighted derivatives under each model, whether or not the model may see it.
fn derivatives(objective: &Objective, label: f64, weight: f64, scores: PerModel<f64>) -> LevelSum {
    let by_model = scores.map(|score| objective.derivatives(label, score));
    LevelSum {
        negative_gradients: by_model.map(|row| objective.gradient_steps.quantize(weight * row.negative_gradient)),
        hessians: by_model.map(|row| objective.hessian_steps.quantize(weight * row.hessian).max(1)),
    }
}

/// Adds each row to the cell at its place. A few places are loaded together, so that they need not wait for the adds.
#[inline(always)]
fn add_rows(table: &mut [LevelSum], places: &[u32], rows: &[LevelSum]) {
    let (place_groups, last_places) = places.as_chunks::<ROWS_AT_ONCE>();
    let (row_groups, last_rows) = rows.as_chunks::<ROWS_AT_ONCE>();
    for (&places, rows) in place_groups.iter().zip(row_groups) {
        for (place, row) in places.into_iter().zip(rows) {
            table[place as usize] += row;
        }
    }
    for (&place, row) in last_places.iter().zip(last_rows) {
        table[place as usize] += row;
    }
}

impl LevelSums {
    pub fn new(problem: &AdditiveProblem) -> Self {
        let layout = problem.layout();
        Self {
            cells: vec![LevelSum::default(); layout.cells()],
            noise: vec![NoiseSums::default(); layout.columns()],
        }
    }

    /// Adds one block under `model`. Outcomes are held within ±`cap`.
    pub fn add(&mut self, problem: &AdditiveProblem, model: &AdditiveModel, block: &Block, labels: &Labels, cap: f64) {
        let aim = problem.settings.aim;
        let objective = Objective::new(aim, problem.stats);
        let fold_of = aim.fold(problem.settings.seed, FOLDS as u32);
        let layout = &model.layout;
        let arms = block.arms();
        let scores = model.scores(block.columns(), arms);

        let mut units = UnitTotals::default();
        let mut rows = block.keys().zip(block.outcomes()).enumerate();
        let mut chunk = Vec::with_capacity(CHUNK_ROWS);
        let mut places = Vec::new();
        for start in (0..block.len()).step_by(CHUNK_ROWS) {
            chunk.clear();
            for (row, (key, outcome)) in rows.by_ref().take(CHUNK_ROWS) {
                let arm = arms[row];
                let label = aim.label(labels, row, arm, outcome.clamp(-cap, cap));
                let scores = scores[row].map(|score| objective.first_scores[usize::from(arm)] + f64::from(score));
                let mut own = derivatives(&objective, label, labels.weight(row), scores);

                let fold = usize::from(fold_of(key));
                units.add(
                    key,
                    layout.column(arm),
                    own.negative_gradients[fold] as f64,
                    |column, total| self.noise[column].add(total),
                );
                own.negative_gradients[fold] = 0;
                own.hessians[fold] = 0;
                self.cells[layout.intercepts()][layout.column(arm)] += &own;
                chunk.push(own);
            }

            for feature in 0..layout.features() {
                layout.find_places(block.columns(), arms, feature, start..start + chunk.len(), &mut places);
                let table = &mut self.cells[layout.table(feature)];
                dispatch!(Level::new(), _ => add_rows(table, &places, &chunk));
            }
        }
        units.close(|column, total| self.noise[column].add(total));
    }

    pub fn merge(&mut self, other: &Self) {
        for (mine, theirs) in self.cells.iter_mut().zip(&other.cells) {
            *mine += theirs;
        }
        for (mine, theirs) in self.noise.iter_mut().zip(&other.noise) {
            mine.squares.merge(&theirs.squares);
            mine.fourth_powers.merge(&theirs.fourth_powers);
        }
    }

    /// How noisy the gradients are.
    pub(super) fn noise(&self, objective: &Objective) -> Noise {
        let totals = &self.cells[self.cells.len() - self.noise.len()..];
        let gradient_step = objective.gradient_steps.step;
        let squares: f64 = self.noise.iter().map(|column| column.squares.value()).sum();
        let fourth_powers: f64 = self.noise.iter().map(|column| column.fourth_powers.value()).sum();
        Noise {
            // One step of rounding stands for the noise where a model fits exactly.
            variances: self
                .noise
                .iter()
                .map(|column| (column.squares.value() + 1.0) * gradient_step * gradient_step)
                .collect(),
            hessians: totals
                .iter()
                .map(|total| total.hessians[ON_ALL_ROWS] as f64 * objective.hessian_steps.step)
                .collect(),
            events: (squares * squares / fourth_powers.max(1.0)).max(1.0),
        }
    }
}

/// Over all rows.
pub(super) struct Noise {
    /// Of the sum of each column's gradients.
    pub variances: Vec<f64>,
    pub hessians: Vec<f64>,
    /// How many units carry the variance. For a rare outcome it is about the number of events.
    pub events: f64,
}
