//! One block's rows under a booster's models. They follow from the rounds so far, so keeping them only saves time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::booster::{Booster, DRAW_BITS, Round, Target};
use super::r_loss;
use crate::data::arms::ArmId;
use crate::data::block::{Block, pick};
use crate::data::contract::Contract;
use crate::histogram::builder::{HistogramBuilder, Row};
use crate::histogram::quantizer::Quantizer;
use crate::labels::Labels;
use crate::labels::stats::LabelStats;
use crate::numeric::hash::{Draw, Purpose};
use crate::numeric::kernel::Kernel;
use crate::tree::growth::{GrowingNode, HistogramSource};
use crate::tree::partition::Partition;
use crate::tree::predict::Scorer;

/// The largest first loss of a row is counted as this many steps, which leaves room for later ones to be larger.
const LOSS_STEPS: f64 = (1u64 << 48) as f64;
/// Keeps the size of those steps finite where all labels are equal.
const LEAST_SPREAD: f64 = 1e-100;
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

impl std::ops::AddAssign for Loss {
    fn add_assign(&mut self, other: Self) {
        self.error = self.error.saturating_add(other.error);
        self.units = self.units.saturating_add(other.units);
    }
}

/// The rows under one fold's model.
struct FoldState {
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

pub struct BoosterState {
    booster: Booster,
    block: Arc<Block>,
    quantizer: Quantizer,
    shares: Vec<f64>,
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
    /// Before any round. Outcomes are held within ±`cap`.
    pub fn new(booster: &Booster, stats: &LabelStats, whole: Arc<Block>, labels: &Labels, cap: f64) -> Self {
        let draw = Draw::new(booster.learner.seed, Purpose::Boosting);
        let cutoff = Draw::cutoff(booster.row_share);
        let rows = pick(whole.keys().map(|key| draw.of(key) < cutoff));
        let block = if rows.len() == whole.len() {
            whole
        } else {
            Arc::new(whole.select(&rows))
        };

        let first_scores = booster.first_scores(stats);
        let mut margins = Vec::with_capacity(rows.len());
        for ((outcome, &arm), &row) in block.outcomes().zip(block.arms()).zip(&rows) {
            let label = match booster.target {
                Target::Propensity(modelled) => f64::from(arm == modelled.0),
                Target::Baseline | Target::Effects => labels.label(row as usize, outcome.clamp(-cap, cap)),
            };
            margins.push(booster.objective().margin(label, first_scores[usize::from(arm)]));
        }

        let folds: Vec<u8> = block.keys().map(booster.fold()).collect();
        let models = (0..booster.models)
            .map(|fold| FoldState::new(&block, &folds, fold as u8, margins.clone()))
            .collect();
        let quantizer = booster.quantizer(stats);
        let weights = rows.iter().map_while(|&row| labels.weights.get(row as usize).copied());
        let spread = booster.first_residuals(stats).spread.max(LEAST_SPREAD);
        Self {
            booster: booster.clone(),
            block,
            quantizer,
            shares: stats.shares.clone(),
            weights: quantizer.quantize_weights(weights),
            folds,
            models,
            rounds: 0,
            steps_per_loss: LOSS_STEPS / (spread * spread * stats.weight_bound),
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
        own_rows + self.block.len() * per_row + size_of_val(&self.weights[..])
    }

    /// How many rounds have been applied.
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    pub fn apply(&mut self, kernel: Kernel, rounds: &[Round]) {
        if rounds.is_empty() {
            return;
        }
        for (fold, model) in self.models.iter_mut().enumerate() {
            let trees: Vec<_> = rounds
                .iter()
                .map(|round| r_loss::by_arm(&round[fold], &self.shares, 1.0))
                .collect();
            let scorer = Scorer::new(&trees, self.shares.len());
            scorer.subtract(kernel, self.block.columns(), self.block.arms(), &mut model.margins);
            model.partition = None;
        }
        self.rounds += rounds.len() as u32;
        self.loss = None;
    }

    pub fn loss(&mut self) -> Loss {
        if let Some(loss) = self.loss {
            return loss;
        }
        let objective = self.booster.objective();
        let mut loss = Loss::default();
        for model in &self.models {
            let error = |&row: &u32| {
                let weight = self.quantizer.weight_of(&self.weights, row as usize);
                (objective.metric(weight, model.margins[row as usize]) * self.steps_per_loss) as i64 as u128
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
    let own_fold = (tree % booster.models) as u8;
    // Keys are hashes already, so one multiplication is a fair draw, and this runs for every row and tree.
    let draw = Draw::new(learner.seed, Purpose::Boosting).within(learner.max_depth.into());
    let odd_factor = draw.of(tree.into()) << 1 | 1;
    let cutoff = Draw::cutoff(learner.row_share);
    let drawn = |key: u64| key.wrapping_mul(odd_factor) >> (u64::BITS - DRAW_BITS) < cutoff;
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
            block,
            quantizer,
            weights,
            folds,
            models,
            ..
        } = self;
        let FoldState { margins, partition, .. } = &mut models[(node.tree % booster.models) as usize];
        let partition = partition.get_or_insert_with(|| Partition::new(draw_rows(booster, block, folds, node.tree)));
        partition.advance(block, node.structure);

        let objective = booster.objective();
        let quantizer = *quantizer;
        let weights = &weights[..];
        let margins = &margins[..];
        let features = contract.features.len();
        let arms = block.arms();
        let bins = block.bins();
        let column_of: &[u8; 256] = &std::array::from_fn(|arm| booster.column_of(node.moved, ArmId(arm as u8)));
        let rows = partition.rows(node.node).iter().map(|&row| {
            let row = row as usize;
            let gradient = quantizer.weight_of(weights, row) * objective.negative_gradient(margins[row]);
            Row {
                bins: &bins[row * features..],
                arm: column_of[usize::from(arms[row])],
                value: quantizer.value.quantize(gradient),
                weight: objective.hessian(weights.get(row).copied().unwrap_or(1)),
            }
        });
        let builder = HistogramBuilder {
            contract,
            arms: booster.columns(node.moved, contract.arms.len()),
            rows,
            bits: quantizer.value.bits,
            weighted: !weights.is_empty(),
        };
        builder.build(groups, shards);
    }
}
