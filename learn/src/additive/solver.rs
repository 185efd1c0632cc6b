//! From pass to pass: where each model stands, where it would go, and how far to let it.
//!
//! Every table moves toward its posterior mean at once, as if the others stood still. Correlated features then overshoot
//! together. The next pass shows by how much, since it measures the loss's curvature along the move, and the step is cut
//! to match. For a squared loss the gradients at any step follow from those at its ends, so no pass is wasted.

use serde::{Deserialize, Serialize};

use super::layout::TableLayout;
use super::posterior::{Movement, TableProblem};
use super::prior::Prior;
use super::sums::{LevelSums, Noise};
use super::{Additive, AdditiveModel, AdditiveProblem, MODELS, ON_ALL_ROWS};
use crate::numeric::link::Link;
use crate::objective::Objective;

/// A model has settled when its next move would explain less than this many variances, and this share of what it does.
const SETTLED_VARIANCES: f64 = 0.1;
const SETTLED_SHARE: f64 = 2e-4;
/// Those variances double every so many passes, since a shape on the edge of being believed can come and go for ever.
const PASSES_PER_DOUBLING: u32 = 2;
/// With a link the gradients are not linear in the step, so one that is this many times too long is measured again.
const TOO_LONG: f64 = 2.0;
/// It is then cut to no less than this part, since the curvature far out overstates that near by.
const DEEPEST_CUT: f64 = 0.2;
/// With a link, no value moves further than this in one step.
const LONGEST_LINKED_MOVE: f64 = 3.0;

/// The negative gradient and the hessian of each cell, under one model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct CellDerivatives {
    gradients: Vec<f64>,
    hessians: Vec<f64>,
}

impl CellDerivatives {
    fn of(sums: &LevelSums, model: usize, objective: &Objective) -> Self {
        let cells = || sums.cells.iter();
        Self {
            gradients: cells()
                .map(|cell| cell.negative_gradients[model] as f64 * objective.gradient_steps.step)
                .collect(),
            hessians: cells()
                .map(|cell| cell.hessians[model] as f64 * objective.hessian_steps.step)
                .collect(),
        }
    }

    fn move_toward(&mut self, other: &Self, share: f64) {
        let mine = self.gradients.iter_mut().chain(&mut self.hessians);
        for (mine, theirs) in mine.zip(other.gradients.iter().chain(&other.hessians)) {
            *mine += share * (theirs - *mine);
        }
    }
}

/// What all five models' moves are worked out from.
struct PassContext<'a> {
    problem: &'a AdditiveProblem<'a>,
    layout: &'a TableLayout,
    noise: Noise,
    movements: Vec<Movement>,
    passes: u32,
}

/// One of the five models.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Descent {
    values: Vec<f64>,
    /// At `values`. There are none before the first pass.
    derivatives: CellDerivatives,
    /// From `values` to the tables' posterior means.
    direction: Vec<f64>,
    /// How much of that the pass under way is trying.
    step: f64,
    explained: Vec<f64>,
    settled: bool,
}

impl Descent {
    /// The curvature of the loss along the direction, if the tables were uncorrelated.
    fn separate_curvature(&self) -> f64 {
        self.direction
            .iter()
            .zip(&self.derivatives.hessians)
            .map(|(change, hessian)| change * change * hessian)
            .sum()
    }

    /// Takes as much of the step as the derivatives at its end bear out, and says whether it took any.
    fn take_step(&mut self, at_end: &CellDerivatives, link: Link) -> bool {
        let falls = self
            .derivatives
            .gradients
            .iter()
            .zip(&at_end.gradients)
            .map(|(start, end)| start - end);
        let curvature = self
            .direction
            .iter()
            .zip(falls)
            .map(|(change, fall)| change * fall)
            .sum::<f64>()
            / self.step;
        let separate = self.separate_curvature();
        let right_step = if curvature > separate {
            separate / curvature
        } else {
            1.0
        };
        if link != Link::Identity && self.step > TOO_LONG * right_step {
            self.step = right_step.max(DEEPEST_CUT * self.step);
            return false;
        }

        let taken = right_step.min(self.step);
        for (value, change) in self.values.iter_mut().zip(&self.direction) {
            *value += taken * change;
        }
        self.derivatives.move_toward(at_end, taken / self.step);
        self.step = if link == Link::Identity {
            1.0
        } else {
            (TOO_LONG * right_step).min(1.0)
        };
        true
    }

    /// A feature's negative gradients as they would be with its table at zero, and each column's intercept refitted.
    fn gradients_without(&self, cells: std::ops::Range<usize>, columns: usize) -> Vec<f64> {
        let hessians = &self.derivatives.hessians[cells.clone()];
        let mut gradients: Vec<f64> = cells
            .map(|cell| self.derivatives.gradients[cell] + self.derivatives.hessians[cell] * self.values[cell])
            .collect();
        for column in 0..columns {
            let total = |values: &[f64]| values.iter().skip(column).step_by(columns).sum::<f64>();
            let mean = total(&gradients) / total(hessians).max(f64::MIN_POSITIVE);
            for (gradient, hessian) in gradients.iter_mut().zip(hessians).skip(column).step_by(columns) {
                *gradient -= mean * hessian;
            }
        }
        gradients
    }

    /// Points the direction at each table's posterior mean.
    fn aim(&mut self, around: &PassContext) {
        let PassContext {
            problem,
            layout,
            noise,
            movements,
            ..
        } = around;
        let table_problem = |feature: usize| {
            let cells = layout.table(feature);
            let gradients = self.gradients_without(cells.clone(), layout.columns());
            let hessians = &self.derivatives.hessians[cells];
            let guide = problem
                .guide
                .map(|guide| guide.table(feature, |models| models[ON_ALL_ROWS]));
            TableProblem::new(
                &problem.contract.features[feature],
                guide.as_deref(),
                movements,
                noise.events,
                gradients,
                hessians,
            )
        };
        let tables: Vec<TableProblem> = (0..layout.features()).map(table_problem).collect();
        let evidence: Vec<_> = tables.iter().map(TableProblem::log_bayes_factors).collect();
        let prior = Prior::fitted(&evidence.concat());

        let mut means = Vec::with_capacity(layout.cells());
        let mut explained = Vec::new();
        for (table, evidence) in tables.into_iter().zip(&evidence) {
            let fitted = table.fit(&prior, evidence);
            means.extend(fitted.values);
            explained.push(fitted.explained);
        }
        self.explained = explained;
        self.direction = means
            .iter()
            .zip(&self.values)
            .map(|(mean, value)| mean - value)
            .collect();
        for cell in layout.intercepts() {
            let hessian = self.derivatives.hessians[cell];
            self.direction.push(if hessian > 0.0 {
                self.derivatives.gradients[cell] / hessian
            } else {
                0.0
            });
        }

        let dispersion = noise.variances.iter().sum::<f64>() / noise.hessians.iter().sum::<f64>();
        let allowance = f64::from(1 << (around.passes / PASSES_PER_DOUBLING));
        let enough = SETTLED_VARIANCES * allowance + SETTLED_SHARE * self.explained.iter().sum::<f64>();
        self.settled = self.separate_curvature() <= enough * dispersion;
        if problem.settings.aim.link != Link::Identity {
            for change in &mut self.direction {
                *change = change.clamp(-LONGEST_LINKED_MOVE, LONGEST_LINKED_MOVE);
            }
        }
    }

    fn advance(&mut self, measured: CellDerivatives, around: &PassContext) {
        if self.settled {
            return;
        }
        if self.values.is_empty() {
            self.values = vec![0.0; around.layout.cells()];
            self.derivatives = measured;
            self.step = 1.0;
        } else if !self.take_step(&measured, around.problem.settings.aim.link) {
            return;
        }
        self.aim(around);
    }

    /// Where the next pass measures. A settled model's last move is too small to overshoot, so it is taken whole.
    fn trial(&self, cell: usize) -> f64 {
        self.values[cell] + self.direction[cell] * if self.settled { 1.0 } else { self.step }
    }
}

pub enum SolverProgress {
    /// Sum the rows under this model next.
    Measure(AdditiveModel),
    Fitted(AdditiveModel),
}

/// The state of a fit between passes. The first pass is under [`AdditiveModel::zero`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Solver {
    models: [Descent; MODELS],
    passes: u32,
}

impl Solver {
    /// Takes the sums of all rows under the model that it last asked for.
    pub fn advance(&mut self, problem: &AdditiveProblem, sums: &LevelSums) -> SolverProgress {
        let objective = Objective::new(problem.settings.aim, problem.stats);
        let layout = problem.layout();
        let noise = sums.noise(&objective);
        let movements = Movement::all(&problem.stats.shares, &noise);
        let around = PassContext {
            problem,
            layout: &layout,
            noise,
            movements,
            passes: self.passes,
        };
        for (model, descent) in self.models.iter_mut().enumerate() {
            descent.advance(CellDerivatives::of(sums, model, &objective), &around);
        }

        self.passes += 1;
        let out_of_passes = self.passes >= Additive::MAX_PASSES;
        let value = |descent: &Descent, cell: usize| {
            if out_of_passes && !descent.settled {
                descent.values[cell]
            } else {
                descent.trial(cell)
            }
        };
        let model = AdditiveModel {
            values: (0..layout.cells())
                .map(|cell| self.models.each_ref().map(|descent| value(descent, cell) as f32))
                .collect(),
            explained: self.models[ON_ALL_ROWS].explained.clone(),
            layout,
        };
        if !out_of_passes && self.models.iter().any(|descent| !descent.settled) {
            return SolverProgress::Measure(model);
        }
        // With no table, the folds' intercepts would add only the noise of their means to the first scores.
        let has_tables = model.used_features().next().is_some();
        SolverProgress::Fitted(if has_tables {
            model
        } else {
            AdditiveModel::zero(problem)
        })
    }
}
