//! One block's rows under a booster's models. They follow from the rounds so far, so keeping them only saves time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::booster::{self, Booster, Round};
use super::model;
use crate::additive::AdditiveModel;
use crate::data::arms::ArmId;
use crate::data::block::{Block, pick};
use crate::data::contract::Contract;
use crate::histogram::builder::{HistogramBuilder, Row};
use crate::histogram::quantizer::Quantizer;
use crate::labels::Labels;
use crate::labels::stats::LabelStats;
use crate::numeric::hash::{Draw, Purpose};
use crate::numeric::kernel::Kernel;
use crate::numeric::link::Link;
use crate::objective::Objective;
use crate::tree::growth::{GrowingNode, HistogramSource};
use crate::tree::partition::Partition;

/// The largest first loss of a row is counted as this many steps, which leaves room for later ones to be larger.
const LOSS_STEPS: f64 = (1u64 << 56) as f64;
/// What a row takes for its fold and its place in one model's validation rows, and for each model's margin and partition.
const ROW_BYTES: usize = 2;
const ROW_BYTES_PER_MODEL: usize = 7;

/// The loss of rows under the model that has not seen them, in steps of its booster's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub error: u128,
    /// A unit's rows are not independent evidence, so units are counted.
    pub units: u64,
}

fn steps_per_loss(objective: &Objective, stats: &LabelStats) -> f64 {
    LOSS_STEPS / (objective.largest_metric * stats.weight_bound)
}

impl Loss {
    /// The weighted mean loss of a row, if this is the loss of all rows.
    pub(super) fn mean(self, objective: &Objective, stats: &LabelStats) -> f64 {
        let total_weight = stats.rows() as f64 / stats.quantizer.per_mean_weight;
        self.error as f64 / steps_per_loss(objective, stats) / total_weight
    }
}

impl std::ops::AddAssign for Loss {
    fn add_assign(&mut self, other: Self) {
        self.error = self.error.saturating_add(other.error);
        self.units = self.units.saturating_add(other.units);
    }
}

/// The rows under one fold's model.
struct FoldState {
    /// What each tree's score is taken off. With no link it is the row's residual, which keeps its digits beside a large
    /// outcome. With one it is the raw score, negated.
    margins: Vec<f32>,
    /// The rows of its own fold.
    validation_rows: Vec<u32>,
    validation_units: u64,
    /// The rows of the tree that is being grown.
    partition: Option<Partition>,
}

impl FoldState {
    fn new(block: &Block, folds: &[u8], own_fold: u8, margins: Vec<f32>) -> Self {
        let validation_rows = (0..)
            .zip(folds)
            .filter(|&(_, &fold)| fold == own_fold)
            .map(|(row, _)| row)
            .collect();
        let units = block
            .row_keys()
            .zip(folds)
            .filter(|&(row, &fold)| row.starts_unit && fold == own_fold);
        Self {
            margins,
            validation_rows,
            validation_units: units.count() as u64,
            partition: None,
        }
    }
}

/// A block, and what a booster starts from on it.
pub struct BoosterRows<'a> {
    pub block: Arc<Block>,
    pub labels: &'a Labels,
    /// Outcomes are held within this size.
    pub cap: f64,
    pub start: Option<&'a AdditiveModel>,
}

pub struct BoosterState {
    booster: Booster,
    objective: Objective,
    block: Arc<Block>,
    /// For the rows' weights, and for what histograms count.
    weight_quantizer: Quantizer,
    quantizer: Quantizer,
    shares: Vec<f64>,
    /// Only with a link.
    labels: Vec<f32>,
    weights: Vec<u32>,
    folds: Vec<u8>,
    models: Vec<FoldState>,
    rounds: u32,
    /// Turns a row's loss into a whole number.
    steps_per_loss: f64,
    /// After the rounds so far, once it has been worked out.
    loss: Option<Loss>,
}

impl BoosterState {
    /// Before any round.
    pub fn new(booster: &Booster, stats: &LabelStats, whole: BoosterRows) -> Self {
        let BoosterRows {
            block,
            labels,
            cap,
            start,
        } = whole;
        let draw = Draw::new(booster.learner.seed, Purpose::Boosting);
        let cutoff = Draw::cutoff(booster.row_share);
        let rows = pick(block.keys().map(|key| draw.of(key) < cutoff));
        let block = if rows.len() == block.len() {
            block
        } else {
            Arc::new(block.select(&rows))
        };

        let objective = Objective::new(booster.aim, stats);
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

        let folds: Vec<u8> = block.keys().map(booster.fold()).collect();
        let start_scores = start.map_or(Vec::new(), |start| start.scores(block.columns(), block.arms()));
        let model = |fold: u32| {
            let mut margins = margins.clone();
            for (margin, scores) in margins.iter_mut().zip(&start_scores) {
                *margin -= scores[fold as usize];
            }
            FoldState::new(&block, &folds, fold as u8, margins)
        };
        let weights = rows.iter().map_while(|&row| labels.weights.get(row as usize).copied());
        Self {
            booster: booster.clone(),
            models: (0..booster.folds).map(model).collect(),
            block,
            weight_quantizer: stats.quantizer,
            quantizer: booster::quantizer(&objective, stats),
            shares: stats.shares.clone(),
            labels: linked_labels,
            weights: stats.quantizer.quantize_weights(weights),
            folds,
            rounds: 0,
            steps_per_loss: steps_per_loss(&objective, stats),
            objective,
            loss: None,
        }
    }

    /// The memory that it takes beside the block that it was made from.
    pub fn bytes(&self) -> usize {
        let own_rows = if self.booster.row_share < 1.0 {
            self.block.bytes()
        } else {
            0
        };
        let per_row = ROW_BYTES + ROW_BYTES_PER_MODEL * self.models.len();
        own_rows + self.block.len() * per_row + size_of_val(&self.weights[..]) + size_of_val(&self.labels[..])
    }

    /// How many rounds have been applied.
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    pub fn apply(&mut self, kernel: Kernel, rounds: &[Round]) {
        if rounds.is_empty() {
            return;
        }
        for (fold, state) in self.models.iter_mut().enumerate() {
            let scorer = model::scorer(rounds, fold, &self.shares);
            scorer.subtract(kernel, self.block.columns(), self.block.arms(), &mut state.margins);
            state.partition = None;
        }
        self.rounds += rounds.len() as u32;
        self.loss = None;
    }

    pub fn loss(&mut self) -> Loss {
        if let Some(loss) = self.loss {
            return loss;
        }
        let mut loss = Loss::default();
        for model in &self.models {
            let error = |&row: &u32| {
                let row = row as usize;
                let margin = f64::from(model.margins[row]);
                let metric = match self.labels.get(row) {
                    Some(&label) => self.objective.metric(label.into(), -margin),
                    None => margin * margin,
                };
                let steps = self.weight_quantizer.weight_of(&self.weights, row) * metric * self.steps_per_loss;
                (steps as i64).max(0) as u128
            };
            loss += Loss {
                error: model.validation_rows.iter().map(error).sum(),
                units: model.validation_units,
            };
        }
        *self.loss.insert(loss)
    }
}

/// The rows that a tree draws, from the folds other than its model's own.
fn draw_rows(booster: &Booster, block: &Block, folds: &[u8], tree: u32) -> Vec<u32> {
    let learner = &booster.learner;
    let own_fold = (tree % booster.folds) as u8;
    // Keys are hashes already, so one multiplication is a fair draw, and this runs for every row and tree.
    let draw = Draw::new(learner.seed, Purpose::Boosting).within(learner.max_depth.into());
    let odd_factor = draw.of(tree.into()) << 1 | 1;
    let cutoff = Draw::cutoff(learner.row_share);
    let drawn = |key: u64| key.wrapping_mul(odd_factor) >> (u64::BITS - Draw::BITS) < cutoff;
    pick(
        block
            .keys()
            .zip(folds)
            .map(|(key, &fold)| (fold != own_fold) & drawn(key)),
    )
}

impl HistogramSource for BoosterState {
    fn build(&mut self, contract: &Contract, node: GrowingNode, groups: &[Vec<usize>], shards: &mut [Vec<u8>]) {
        let Self {
            booster,
            objective,
            block,
            weight_quantizer,
            quantizer,
            labels,
            weights,
            folds,
            models,
            ..
        } = self;
        let FoldState { margins, partition, .. } = &mut models[(node.tree % booster.folds) as usize];
        let partition = partition.get_or_insert_with(|| Partition::new(draw_rows(booster, block, folds, node.tree)));
        partition.advance(block, node.structure);

        let objective = &*objective;
        let weight_quantizer = *weight_quantizer;
        let quantizer = *quantizer;
        let labels = &labels[..];
        let weights = &weights[..];
        let margins = &margins[..];
        let features = contract.features.len();
        let arms = block.arms();
        let bins = block.bins();
        let column_of: &[u8; 256] = &std::array::from_fn(|arm| booster.column_of(node.moved, ArmId(arm as u8)));
        let rows = partition.rows(node.node).iter().map(|&row| {
            let row = row as usize;
            let weight = weight_quantizer.weight_of(weights, row);
            let margin = f64::from(margins[row]);
            let (negative_gradient, hessian) = match labels.get(row) {
                None => (margin, weights.get(row).copied().unwrap_or(1)),
                Some(&label) => {
                    let own = objective.derivatives(label.into(), -margin);
                    (
                        own.negative_gradient,
                        quantizer.weight.quantize(weight * own.hessian).max(1) as u32,
                    )
                }
            };
            Row {
                bins: &bins[row * features..],
                arm: column_of[usize::from(arms[row])],
                value: quantizer.value.quantize(weight * negative_gradient),
                weight: hessian,
            }
        });
        let builder = HistogramBuilder {
            contract,
            arms: booster.columns(node.moved, contract.arms.len()),
            rows,
            bits: quantizer.value.bits,
            weighted: !weights.is_empty() || !labels.is_empty(),
        };
        builder.build(groups, shards);
    }
}
