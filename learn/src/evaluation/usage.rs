//! What a policy takes of a budget and of capacities. Those count rows, whatever their weights.

use serde::{Deserialize, Serialize};

use super::doubly_robust::{ModelledRow, Quantity};
use super::estimate::Estimate;
use super::interval::{FittedOn, OutcomeShape, ratio};
use super::mean::{Mean, SampledAs};
use crate::data::arms::ArmId;
use crate::decision::supply::Constraints;
use crate::merge_by_field;
use crate::numeric::exact_sum::ExactSum;

/// A policy may pass a limit by this share, since ties are drawn by lot.
const TOLERANCE: f64 = 1.05;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResourceUse {
    /// By arm, the share of the rows that it is given to.
    pub shares: Vec<f64>,
    /// Per row.
    spend: Estimate,
}

/// A limit that is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    Budget,
    Capacity(ArmId),
}

impl ResourceUse {
    /// `limits` are on so many `rows`.
    pub fn excesses(&self, limits: &Constraints, rows: f64) -> Vec<Excess> {
        let passed_budget = limits
            .budget
            .filter(|budget| self.spend.low * rows > TOLERANCE * budget.amount());
        let mut excesses = Vec::from_iter(passed_budget.map(|_| Excess::Budget));
        for (arm, capacity) in limits.capped() {
            if self.shares[arm.index()] * rows > TOLERANCE * capacity as f64 + 1.0 {
                excesses.push(Excess::Capacity(arm));
            }
        }
        excesses
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct UseTotals {
    arm_rows: Vec<ExactSum>,
    spend: Mean,
}

merge_by_field!(UseTotals { arm_rows, spend });

impl UseTotals {
    pub fn new(arms: usize) -> Self {
        Self {
            arm_rows: vec![ExactSum::default(); arms],
            spend: Mean::default(),
        }
    }

    pub fn add(&mut self, row: &ModelledRow, arm: ArmId) {
        let unweighted = SampledAs {
            weight: row.stands_for,
            ..row.sampled_as
        };
        self.arm_rows[arm.index()].add(row.stands_for);
        self.spend.add(unweighted, row.level(Quantity::Spend, arm));
    }

    pub fn conclude(&self, shape: &OutcomeShape) -> Option<ResourceUse> {
        let rows: f64 = self.arm_rows.iter().map(ExactSum::value).sum();
        Some(ResourceUse {
            shares: self.arm_rows.iter().map(|arm| ratio(arm.value(), rows)).collect(),
            spend: self.spend.estimate(shape, FittedOn::SameRows)?,
        })
    }
}
