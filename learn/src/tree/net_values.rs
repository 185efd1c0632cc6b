//! Training rows for a learner that optimises value, where that value depends on the row or on limits.
//!
//! Each row's outcome becomes what its own arm earned, net of its costs and of what it takes of the limits at some prices.
//! An arm then stands for "this arm where the row is eligible, and else control": its ineligible rows are left out, and
//! copies of the control's rows that are ineligible for it take their place. Any grower can then search as usual.

use serde::{Deserialize, Serialize};

use crate::data::arms::ArmId;
use crate::data::block::Block;
use crate::decision::menu::{Menu, Offer, Realised};
use crate::decision::supply::ShadowPrices;
use crate::labels::Labels;
use crate::labels::stats::LabelStats;

/// One block's training rows, as the learner takes them.
pub struct PricedRows<'a> {
    pub block: &'a Block,
    pub labels: &'a Labels,
    pub label_stats: &'a LabelStats,
    pub menu: Menu<'a>,
}

/// Rows whose outcomes are net values, with their weights.
#[derive(Serialize, Deserialize)]
pub struct NetValueRows {
    pub block: Block,
    pub labels: Labels,
}

impl PricedRows<'_> {
    /// The outcome whatever the arm.
    pub(super) fn baseline(&self, row: usize) -> f64 {
        self.labels.intercept + self.labels.baseline(row)
    }

    pub(super) fn realised(&self, row: usize, arm: ArmId, outcome: f64) -> Realised {
        let expected = self.baseline(row) + self.label_stats.means[arm.index()];
        self.menu.realised(row, arm, expected, outcome)
    }

    pub fn net_values(&self, prices: &ShadowPrices) -> NetValueRows {
        let shares = &self.label_stats.shares;
        let mut rows = Vec::new();
        let mut arms = Vec::new();
        let mut values = Vec::new();
        let mut weights = Vec::new();
        for (row, (outcome, &given)) in self.block.outcomes().zip(self.block.arms()).enumerate() {
            let given = ArmId(given);
            let Realised { net, spend } = self.realised(row, given, outcome);
            // The baseline's worth is the same for every arm, and taking it off leaves less noise.
            let gain = net - self.menu.signed_value(row) * self.baseline(row);
            let value = prices.merit(Offer {
                arm: given,
                gain,
                spend,
            });

            let stands_for = |&arm: &ArmId| {
                let taken = if self.menu.is_open(row, arm) {
                    arm
                } else {
                    self.menu.control
                };
                taken == given
            };
            for arm in self.menu.decision.arms().filter(stands_for) {
                rows.push(row as u32);
                arms.push(arm.0);
                values.push(value);
                weights.push((self.labels.weight(row) * (shares[arm.index()] / shares[given.index()])) as f32);
            }
        }
        NetValueRows {
            block: self.block.relabelled(&rows, &arms, &values),
            labels: Labels {
                weights,
                ..Labels::default()
            },
        }
    }
}
