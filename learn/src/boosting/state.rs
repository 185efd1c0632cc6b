//! One block's residuals under a booster's models. They follow from the rounds so far, so keeping them only saves time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Booster, Round, Target};
use crate::data::arms::ArmId;
use crate::data::block::{Block, pick};
use crate::data::contract::Contract;
use crate::histogram::packed::{HistogramBuilder, Row};
use crate::histogram::quantizer::Quantizer;
use crate::labels::Labels;
use crate::labels::stats::LabelStats;
use crate::numeric::hash::{Draw, Purpose};
use crate::numeric::kernel::Kernel;
use crate::tree::TreeStructure;
use crate::tree::partition::Partition;
use crate::tree::predict::Scorer;

/// The squared error of rows under the model that has not seen them, in a unit of its booster's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub error: u128,
    /// A unit's rows are not independent evidence, so units are counted.
    pub units: u64,
}

impl std::ops::Add for Loss {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            error: self.error.saturating_add(other.error),
            units: self.units.saturating_add(other.units),
        }
    }
}

struct Fitted {
    residuals: Vec<f32>,
    /// The rows of its own fold.
    unseen: Vec<u32>,
    unseen_units: u64,
    /// The rows of the tree that is being grown.
    partition: Option<Partition>,
}

pub struct BoosterState {
    booster: Booster,
    block: Arc<Block>,
    units: Quantizer,
    shares: Vec<f64>,
    weights: Vec<u32>,
    folds: Vec<u8>,
    models: Vec<Fitted>,
    rounds: u32,
    /// Turns a weighted squared residual into a whole number below 2⁵⁰.
    per_error: f64,
    loss: Option<Loss>,
}

impl BoosterState {
    /// Before any round. Outcomes are held within ±`cap`.
    pub fn new(booster: &Booster, label_stats: &LabelStats, whole: Arc<Block>, labels: &Labels, cap: f64) -> Self {
        let (draw, cutoff) = (
            Draw::new(booster.learner.seed, Purpose::Boosting),
            Draw::cutoff(booster.row_share),
        );
        let rows = pick(whole.keys().map(|key| draw.of(key) < cutoff));
        let block = if rows.len() == whole.len() {
            whole
        } else {
            Arc::new(whole.select(&rows))
        };
        let (offsets, units) = (booster.offsets(label_stats), booster.units(label_stats));
        let residual = |((outcome, &arm), &row): ((f64, &u8), &u32)| {
            let label = match booster.target {
                Target::Propensity(wanted) => f64::from(arm == wanted.0),
                _ => labels.label(row as usize, outcome.clamp(-cap, cap)),
            };
            (label - offsets[usize::from(arm)]) as f32
        };
        let residuals: Vec<f32> = block.outcomes().zip(block.arms()).zip(&rows).map(residual).collect();
        let folds: Vec<u8> = block.keys().map(booster.fold()).collect();
        let model = |model: u32| Fitted {
            residuals: residuals.clone(),
            unseen: (0..)
                .zip(&folds)
                .filter(|&(_, &fold)| u32::from(fold) == model)
                .map(|(row, _)| row)
                .collect(),
            unseen_units: block
                .row_keys()
                .zip(&folds)
                .filter(|&(row, &fold)| row.starts_unit && u32::from(fold) == model)
                .count() as u64,
            partition: None,
        };
        let spread = booster.noise(label_stats).0.max(1e-100);
        Self {
            booster: booster.clone(),
            weights: units.quantize_weights(rows.iter().map_while(|&row| labels.weights.get(row as usize).copied())),
            models: (0..booster.models).map(model).collect(),
            per_error: (1u64 << 48) as f64 / (spread * spread * label_stats.weight_bound),
            shares: label_stats.shares.clone(),
            block,
            units,
            folds,
            rounds: 0,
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
        own_rows + self.block.len() * (2 + 7 * self.models.len()) + size_of_val(&self.weights[..])
    }

    /// How many rounds have been applied.
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    pub fn apply(&mut self, kernel: Kernel, rounds: &[Round]) {
        for (index, model) in self.models.iter_mut().enumerate().filter(|_| !rounds.is_empty()) {
            let trees: Vec<_> = rounds
                .iter()
                .map(|round| round[index].tree(&self.shares, 1.0))
                .collect();
            let scorer = Scorer::new(&trees, self.shares.len());
            scorer.subtract(kernel, self.block.columns(), self.block.arms(), &mut model.residuals);
            (model.partition, self.loss) = (None, None);
        }
        self.rounds += rounds.len() as u32;
    }

    pub fn loss(&mut self) -> Loss {
        let of_model = |model: &Fitted| {
            let error = |&row: &u32| {
                let residual = f64::from(model.residuals[row as usize]);
                (self.units.weight_of(&self.weights, row as usize) * residual * residual * self.per_error) as i64
                    as u128
            };
            Loss {
                error: model.unseen.iter().map(error).sum(),
                units: model.unseen_units,
            }
        };
        *self.loss.get_or_insert_with(|| {
            self.models
                .iter()
                .map(of_model)
                .fold(Loss::default(), |all, loss| all + loss)
        })
    }

    /// Counts a node of one of this round's trees, as [`crate::tree::row_sample::RowSample::count`] does.
    pub fn count(
        &mut self,
        contract: &Contract,
        (tree, shape, node): (u32, &TreeStructure, u32),
        moved: Option<ArmId>,
        groups: &[Vec<usize>],
        parts: &mut [Vec<u8>],
    ) {
        let (learner, own_fold) = (&self.booster.learner, (tree % self.booster.models) as u8);
        let Fitted {
            residuals, partition, ..
        } = &mut self.models[usize::from(own_fold)];
        let partition = partition.get_or_insert_with(|| {
            // Keys are hashes already, so one multiplication is a fair draw, and this runs for every row and tree.
            let factor = Draw::new(learner.seed, Purpose::Boosting)
                .within(learner.max_depth.into())
                .of(tree.into())
                << 1
                | 1;
            let cutoff = Draw::cutoff(learner.row_share);
            let used = |(key, &fold): (u64, &u8)| (fold != own_fold) & (key.wrapping_mul(factor) >> 11 < cutoff);
            Partition::new(pick(self.block.keys().zip(&self.folds).map(used)))
        });
        partition.advance(&self.block, shape);
        let (units, weights) = (self.units, &self.weights[..]);
        let (width, arms, bins) = (contract.features.len(), self.block.arms(), self.block.bins());
        let (columns, column_of) = (
            self.booster.columns(moved, contract.arms.len()),
            &self.booster.column_of(moved),
        );
        let row = |&row: &u32| {
            let row = row as usize;
            let value = units
                .value
                .quantize(units.weight_of(weights, row) * f64::from(residuals[row]));
            Row {
                bins: &bins[row * width..],
                arm: column_of[usize::from(arms[row])],
                value,
                weight: weights.get(row).copied().unwrap_or(1),
            }
        };
        let rows = partition.rows(node).iter().map(row);
        HistogramBuilder {
            contract,
            arms: columns,
            rows,
            bits: units.value.bits,
            weighted: !weights.is_empty(),
        }
        .count(groups, parts);
    }
}
