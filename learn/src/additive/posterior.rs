//! One feature's table, as its posterior mean given what the other tables leave.
//!
//! A table is a sum of a few shapes, each fitted to what the others leave (as in SuSiE; Wang, Sarkar, Carbonetto and
//! Stephens, 2020). In a table of effects each shape moves one arm against the rest, as a tree of effects does.

use super::prior::Prior;
use super::shapes::{ByShape, Shapes, log_sum_exp};
use super::sums::Noise;
use crate::data::contract::Feature;

/// The most shapes that move one arm.
const MAX_SHAPES: usize = 4;
/// A further shape is added if it is more likely there than not.
const LIKELY: f64 = 0.5;
/// How often each of several shapes is fitted again, to what the others leave.
const REFITS: usize = 2;
/// A shape that explains less than this many variances is left out, which keeps most tables zero.
const NEGLIGIBLE: f64 = 0.02;

/// A way to move a level's columns, and the noise of the gradient along it.
pub(super) struct Movement {
    by_column: Vec<f64>,
    /// The variance of the gradient, over the hessian.
    dispersion: f64,
}

impl Movement {
    /// Each arm against the rest, in the proportion of the R-loss; or with one column, that column.
    pub fn all(shares: &[f64], noise: &Noise) -> Vec<Self> {
        let columns = noise.hessians.len();
        let against_rest = |moved: usize| {
            (0..columns)
                .map(|arm| f64::from(arm == moved) - shares[moved])
                .collect()
        };
        let directions: Vec<Vec<f64>> = match columns {
            1 => vec![vec![1.0]],
            // Of two arms, moving one is moving the other.
            2 => vec![against_rest(1)],
            _ => (0..columns).map(against_rest).collect(),
        };
        let movement = |by_column: Vec<f64>| {
            let along = |values: &[f64]| {
                by_column
                    .iter()
                    .zip(values)
                    .map(|(part, value)| part * part * value)
                    .sum::<f64>()
            };
            Self {
                dispersion: along(&noise.variances) / along(&noise.hessians),
                by_column,
            }
        };
        directions
            .into_iter()
            .map(movement)
            .filter(|movement| movement.dispersion.is_normal())
            .collect()
    }
}

/// One shape of a table.
struct FittedTerm {
    movement: usize,
    /// Whether it is its movement's first.
    first: bool,
    values: Vec<f64>,
}

pub(super) struct FittedTable {
    /// By level and column.
    pub values: Vec<f64>,
    /// In variances of the noise.
    pub explained: f64,
}

/// One feature's sums under one model.
pub(super) struct TableProblem<'a> {
    movements: &'a [Movement],
    /// For each movement.
    shapes: Vec<Shapes>,
    precisions: Vec<Vec<f64>>,
    hessians: &'a [f64],
    /// The negative gradient by level and column, with this table at the terms so far.
    gradients: Vec<f64>,
    terms: Vec<FittedTerm>,
}

impl<'a> TableProblem<'a> {
    /// `gradients` are with this table at zero, and sum to zero in each column.
    pub fn new(
        feature: &Feature,
        guide: Option<&[f32]>,
        movements: &'a [Movement],
        events: f64,
        gradients: Vec<f64>,
        hessians: &'a [f64],
    ) -> Self {
        let precisions_along = |movement: &Movement| -> Vec<f64> {
            let level = |hessians: &[f64]| {
                hessians
                    .iter()
                    .zip(&movement.by_column)
                    .map(|(hessian, part)| part * part * hessian)
                    .sum::<f64>()
            };
            hessians
                .chunks(movement.by_column.len())
                .map(|hessians| level(hessians) / movement.dispersion)
                .collect()
        };
        let precisions: Vec<Vec<f64>> = movements.iter().map(precisions_along).collect();
        let shapes = precisions
            .iter()
            .map(|precisions| Shapes::new(feature, guide, precisions.clone(), events))
            .collect();
        Self {
            movements,
            shapes,
            precisions,
            hessians,
            gradients,
            terms: Vec::new(),
        }
    }

    /// Each level's score along a movement, less its share of their sum, which is the intercept's.
    fn scores(&self, movement: usize) -> Vec<f64> {
        let Movement { by_column, dispersion } = &self.movements[movement];
        let level = |gradients: &[f64]| {
            gradients
                .iter()
                .zip(by_column)
                .map(|(gradient, part)| gradient * part)
                .sum::<f64>()
        };
        let scores: Vec<f64> = self
            .gradients
            .chunks(by_column.len())
            .map(|gradients| level(gradients) / dispersion)
            .collect();
        let precisions = &self.precisions[movement];
        let mean = scores.iter().sum::<f64>() / precisions.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        scores
            .iter()
            .zip(precisions)
            .map(|(score, precision)| score - mean * precision)
            .collect()
    }

    /// For each movement, with no shape fitted yet.
    pub fn log_bayes_factors(&self) -> Vec<ByShape> {
        let of = |movement: usize| self.shapes[movement].weigh(&self.scores(movement)).log_bayes_factors;
        (0..self.movements.len()).map(of).collect()
    }

    /// Adds `sign` times a term to the table, as the gradients see it.
    fn move_by(&mut self, term: &FittedTerm, sign: f64) {
        let by_column = &self.movements[term.movement].by_column;
        let levels = self
            .gradients
            .chunks_mut(by_column.len())
            .zip(self.hessians.chunks(by_column.len()));
        for ((gradients, hessians), value) in levels.zip(&term.values) {
            for ((gradient, hessian), part) in gradients.iter_mut().zip(hessians).zip(by_column) {
                *gradient -= sign * hessian * part * value;
            }
        }
    }

    fn explained(&self, movement: usize, values: &[f64]) -> f64 {
        values
            .iter()
            .zip(&self.precisions[movement])
            .map(|(value, precision)| value * value * precision)
            .sum()
    }

    /// Fits one more shape along a movement, and says whether it was worth adding.
    fn add_term(&mut self, movement: usize, first: bool, prior: &Prior) -> bool {
        let scores = self.scores(movement);
        let weighing = self.shapes[movement].weigh(&scores);
        let belief = if first {
            prior.belief(&weighing.log_bayes_factors)
        } else {
            Prior::of_further_shapes().belief(&weighing.log_bayes_factors)
        };
        if !first && belief.null > LIKELY {
            return false;
        }
        let values = weighing.posterior_mean(&belief.shapes);
        if self.explained(movement, &values) < NEGLIGIBLE {
            return false;
        }
        let term = FittedTerm {
            movement,
            first,
            values,
        };
        self.move_by(&term, 1.0);
        self.terms.push(term);
        true
    }

    /// `first_evidence` is what [`Self::log_bayes_factors`] gave.
    pub fn fit(mut self, prior: &Prior, first_evidence: &[ByShape]) -> FittedTable {
        // The arm that stands out most goes first, or the others would each take a part of its effect.
        let strength = |movement: usize| log_sum_exp(first_evidence[movement].as_flattened().iter().copied());
        let mut order: Vec<usize> = (0..self.movements.len()).collect();
        order.sort_by(|&a, &b| strength(b).total_cmp(&strength(a)));
        for movement in order {
            let mut shapes = 0;
            while shapes < MAX_SHAPES && self.add_term(movement, shapes == 0, prior) {
                shapes += 1;
            }
        }

        for _ in 0..REFITS {
            if self.terms.len() < 2 {
                break;
            }
            for term in std::mem::take(&mut self.terms) {
                self.move_by(&term, -1.0);
                self.add_term(term.movement, term.first, prior);
            }
        }

        let mut table = FittedTable {
            values: vec![0.0; self.gradients.len()],
            explained: 0.0,
        };
        for term in &self.terms {
            let by_column = &self.movements[term.movement].by_column;
            for (level, value) in table.values.chunks_mut(by_column.len()).zip(&term.values) {
                for (cell, part) in level.iter_mut().zip(by_column) {
                    *cell += part * value;
                }
            }
            table.explained += self.explained(term.movement, &term.values);
        }
        table
    }
}
