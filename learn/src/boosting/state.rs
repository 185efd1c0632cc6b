//! One block's rows under a booster's models. They follow from the rounds so far, so keeping them only saves time.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::booster::{self, Booster};
use super::loss::{Loss, steps_per_loss};
use super::model::RoundScorers;
use crate::additive::AdditiveModel;
use crate::data::block::Block;
use crate::histogram::quantizer::Quantizer;
use crate::histogram::rows::{RowForm, SampleLabel};
use crate::labels::Labels;
use crate::labels::stats::LabelStats;
use crate::numeric::bits::pick;
use crate::numeric::hash::{Draw, Purpose};
use crate::numeric::kernel::Kernel;
use crate::numeric::link::Link;
use crate::objective::Objective;
use crate::tree::predict::OwnArmScorer;
use crate::tree::row_sample::RowSample;

/// What a booster knows of each row, whatever the round.
#[derive(Serialize, Deserialize)]
pub(super) struct RowFacts {
    /// Only with a link.
    labels: Vec<f32>,
    weights: Vec<u32>,
    folds: Bytes,
    pub units: u64,
}

/// The rows under one fold's model.
#[derive(Serialize, Deserialize)]
pub(super) struct FoldState {
    /// What each tree's score is taken off. With no link it is the row's residual, which keeps its digits beside a large
    /// outcome. With one it is the raw score, negated.
    pub margins: Vec<f32>,
    /// The rows of the tree that is being grown.
    pub sample: RowSample,
}

/// A block, and what a booster starts from on it.
#[derive(Clone, Copy)]
pub struct BoosterRows<'a> {
    pub block: &'a Block,
    pub labels: &'a Labels,
    /// Outcomes are held within this size.
    pub cap: f64,
    pub start: Option<&'a AdditiveModel>,
}

#[derive(Serialize, Deserialize)]
pub struct BoosterState {
    /// A copy of the rows that take part, unless all of the block's do.
    pub(super) own_rows: Option<Block>,
    pub(super) facts: RowFacts,
    pub(super) models: Vec<FoldState>,
    /// How many rounds have been applied.
    rounds: u32,
    /// After those rounds, once the next round's rows have been drawn.
    loss: Option<Loss>,
}

impl BoosterState {
    /// The memory that it takes beside the block that it was made from.
    pub fn bytes(&self) -> usize {
        let RowFacts {
            labels, weights, folds, ..
        } = &self.facts;
        let of_model = |model: &FoldState| size_of_val(&model.margins[..]) + model.sample.bytes();
        let of_models: usize = self.models.iter().map(of_model).sum();
        let of_facts = size_of_val(&labels[..]) + size_of_val(&weights[..]) + folds.len();
        self.own_rows.as_ref().map_or(0, Block::bytes) + of_facts + of_models
    }

    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    /// The loss before a round, if the state is ready to grow that round's trees.
    pub fn loss_before(&self, round: u32) -> Option<Loss> {
        self.loss.filter(|_| self.rounds == round)
    }

    /// The rows of the tree with this number, of the round that the state is ready for.
    pub fn sample(&mut self, tree: u32) -> &mut RowSample {
        let fold = tree as usize % self.models.len();
        &mut self.models[fold].sample
    }
}

/// A booster, with what follows from the statistics of its labels.
pub struct Boosting<'a> {
    pub booster: &'a Booster,
    pub(super) stats: &'a LabelStats,
    kernel: Kernel,
    objective: Objective,
    /// For what histograms count.
    quantizer: Quantizer,
    /// Turns a row's loss into a whole number.
    steps_per_loss: f64,
}

impl<'a> Boosting<'a> {
    pub fn new(booster: &'a Booster, stats: &'a LabelStats, kernel: Kernel) -> Self {
        let objective = Objective::new(booster.aim, stats);
        Self {
            booster,
            stats,
            kernel,
            quantizer: booster::quantizer(&objective, stats),
            steps_per_loss: steps_per_loss(&objective, stats),
            objective,
        }
    }

    /// A block's state before any round.
    pub fn start(&self, whole: BoosterRows) -> BoosterState {
        let BoosterRows {
            block,
            labels,
            cap,
            start,
        } = whole;
        let Self { booster, objective, .. } = self;
        let rows = booster.rows(block);
        let own_rows = (rows.len() < block.len()).then(|| block.select(&rows));
        let block = own_rows.as_ref().unwrap_or(block);

        let mut linked_labels = Vec::new();
        let mut margins = Vec::with_capacity(rows.len());
        for ((outcome, &arm), &row) in block.outcomes().zip(block.arms()).zip(&rows) {
            let label = booster.aim.label(labels, row as usize, arm, outcome.clamp(-cap, cap));
            let first_score = objective.first_scores[usize::from(arm)];
            if objective.link == Link::Identity {
                margins.push((label - first_score) as f32);
            } else {
                margins.push(-first_score as f32);
                linked_labels.push(label as f32);
            }
        }

        let start_scores = start.map_or(Vec::new(), |start| start.scores(block.columns(), block.arms()));
        let model = |fold: u32| {
            let mut margins = margins.clone();
            for (margin, scores) in margins.iter_mut().zip(&start_scores) {
                *margin -= scores[fold as usize];
            }
            FoldState {
                margins,
                sample: RowSample::default(),
            }
        };
        let weights = rows.iter().map_while(|&row| labels.weights.get(row as usize).copied());
        let mut weights = self.stats.quantizer.quantize_weights(weights);
        weights.shrink_to_fit();
        let facts = RowFacts {
            labels: linked_labels,
            weights,
            folds: block.keys().map(booster.fold()).collect(),
            units: block.row_keys().filter(|row| row.starts_unit).count() as u64,
        };
        BoosterState {
            own_rows,
            facts,
            models: (0..booster.folds).map(model).collect(),
            rounds: 0,
            loss: None,
        }
    }

    /// Applies the next rounds, and makes the state ready for the one after. `block` gives the rows that it started from.
    pub fn advance<B: AsRef<Block>, E>(
        &self,
        state: &mut BoosterState,
        rounds: &[impl AsRef<RoundScorers>],
        block: impl FnOnce() -> Result<B, E>,
    ) -> Result<Loss, E> {
        let whole;
        let block = match &state.own_rows {
            Some(own_rows) => own_rows,
            None => {
                whole = block()?;
                whole.as_ref()
            }
        };
        state.rounds += rounds.len() as u32;
        for (fold, (tree, model)) in self.booster.trees(state.rounds).zip(&mut state.models).enumerate() {
            for round in rounds {
                self.apply(block, model, &round.as_ref().by_fold[fold]);
            }
            self.draw(block, &state.facts, model, tree);
        }
        let loss = Loss {
            error: self.error(&state.facts, &state.models, 0..block.len()),
            units: state.facts.units,
        };
        Ok(*state.loss.insert(loss))
    }

    /// Adds a tree to a model.
    pub(super) fn apply(&self, block: &Block, model: &mut FoldState, tree: &OwnArmScorer) {
        tree.subtract(self.kernel, block.columns(), block.arms(), &mut model.margins);
    }

    /// Of some rows, each under the model that has not seen it.
    pub(super) fn error(&self, facts: &RowFacts, models: &[FoldState], rows: Range<usize>) -> u128 {
        let margins: Vec<&[f32]> = models.iter().map(|model| &model.margins[..]).collect();
        let error = |(row, &fold): (usize, &u8)| {
            let margin = f64::from(margins[usize::from(fold)][row]);
            let metric = match facts.labels.get(row) {
                Some(&label) => self.objective.metric(label.into(), -margin),
                None => margin * margin,
            };
            let steps = self.stats.quantizer.weight_of(&facts.weights, row) * metric * self.steps_per_loss;
            (steps as i64).max(0) as u128
        };
        rows.clone().zip(&facts.folds[rows]).map(error).sum()
    }

    /// The rows that a tree draws, from the folds other than its model's own.
    fn drawn_rows(&self, block: &Block, folds: &[u8], tree: u32) -> Vec<u32> {
        let learner = &self.booster.learner;
        let own_fold = (tree % self.booster.folds) as u8;
        // Keys are hashes already, so one multiplication is a fair draw, and this runs for every row and tree.
        let draw = Draw::new(learner.seed, Purpose::Boosting).within(learner.max_depth.into());
        let odd_factor = draw.of(tree.into()) << 1 | 1;
        let cutoff = Draw::cutoff(learner.row_share);
        let drawn = |key: u64| key.wrapping_mul(odd_factor) >> (u64::BITS - Draw::BITS) < cutoff;
        let rows = block.keys().zip(folds);
        pick(rows.map(|(key, &fold)| (fold != own_fold) & drawn(key)))
    }

    /// Makes a model's sample the rows that a tree draws, with their gradients for labels and their hessians for weights.
    pub(super) fn draw(&self, block: &Block, facts: &RowFacts, model: &mut FoldState, tree: u32) {
        let Self {
            objective, quantizer, ..
        } = self;
        let RowFacts { labels, weights, .. } = facts;
        let label = |row: usize| {
            let weight = self.stats.quantizer.weight_of(weights, row);
            let margin = f64::from(model.margins[row]);
            let (negative_gradient, hessian) = match labels.get(row) {
                None => (margin, weights.get(row).copied().unwrap_or(1)),
                Some(&label) => {
                    let own = objective.derivatives(label.into(), -margin);
                    let hessian = quantizer.weight.quantize(weight * own.hessian).max(1);
                    (own.negative_gradient, hessian as u32)
                }
            };
            SampleLabel {
                value: quantizer.value.quantize(weight * negative_gradient),
                weight: hessian,
            }
        };
        let form = RowForm {
            bits: quantizer.value.bits,
            weighted: !weights.is_empty() || !labels.is_empty(),
        };
        let rows = self.drawn_rows(block, &facts.folds, tree);
        model.sample.refill(block, &rows, form, label);
    }
}
