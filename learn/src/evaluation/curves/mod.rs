//! How well a policy ranks rows that it has not seen: [`qini`] and uplift curves for each treatment, and the
//! [`frontier`] of value against spend. Each has a 95% band, point by point.

pub mod frontier;
pub mod qini;

use serde::{Deserialize, Serialize};

use self::frontier::{Frontier, FrontierStep, SpendPoint};
use self::qini::{CurveAccumulator, CurveBounds, CurveRow, Curves};
use super::doubly_robust::{ModelledRow, ModelledRows, Quantity};
use super::effects::OutcomeEffects;
use super::interval::ratio;
use crate::data::arms::ArmId;
use crate::decision::Goal;
use crate::decision::budget::convex_hull::ConvexHull;
use crate::decision::menu::{Offer, RowMenu};
use crate::merge_by_field;

/// Sizes that bring the rows' values into a ranking's range. All rows of one curve must have the same.
#[derive(Clone, Copy, Debug)]
pub struct CurveScales {
    pub bounds: CurveBounds,
    /// A bound on the costs and on what an outcome is worth.
    pub money: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicyCurves {
    /// By arm. Control's are empty.
    pub by_arm: Vec<Curves>,
    /// Where no arm costs anything, the spend is the share of the rows that are treated.
    pub value_by_spend: Vec<SpendPoint>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CurveTotals {
    by_arm: Vec<CurveAccumulator>,
    frontier: Frontier,
}

merge_by_field!(CurveTotals { by_arm, frontier });

impl CurveTotals {
    /// Of rows whose predictions are a policy's scores. `shares` are the arms'.
    pub fn of(rows: &ModelledRows, shares: &[f64], scales: CurveScales) -> Self {
        let scores = &rows.predictions.by_arm_and_row;
        let mut totals = Self {
            by_arm: vec![CurveAccumulator::default(); shares.len()],
            frontier: Frontier::default(),
        };
        let mut hull = ConvexHull::default();
        for row in rows.iter() {
            let menu = rows.menu.row(scores, row.number);
            totals.add_to_curves(&row, menu, shares[row.given.index()], scales.bounds);
            totals.add_to_frontier(&row, menu, &mut hull, scales);
        }
        totals
    }

    /// Adds a treated row to its treatment's curves, and a control row to every treatment's, if it is eligible for that.
    fn add_to_curves(&mut self, row: &ModelledRow, menu: RowMenu, share: f64, bounds: CurveBounds) {
        let control = menu.menu.control;
        // The curves count more as better.
        let (sign, outcome) = match menu.menu.decision.goal {
            Goal::Maximize => (1.0, row.outcome),
            Goal::Minimize => (-1.0, f64::from(bounds.binary) - row.outcome),
        };
        for (arm, curve) in menu.menu.decision.arms().zip(&mut self.by_arm) {
            if arm != control && (row.given == arm || row.given == control) && row.is_open(arm) {
                let curve_row = CurveRow {
                    treated: row.given == arm,
                    weight: row.sampled_as.weight * (share / row.propensity),
                    outcome,
                    predicted_effect: (sign * (menu.score(arm) - menu.score(control))) as f32,
                };
                curve.add(bounds, curve_row);
            }
        }
    }

    /// Adds the prices at which a row's spend and net value change. Where all arms are free, a treatment spends 1.
    fn add_to_frontier(&mut self, row: &ModelledRow, menu: RowMenu, hull: &mut ConvexHull, scales: CurveScales) {
        let control = menu.menu.control;
        let counts_rows = menu.menu.decision.is_free();
        let counted = |arm: ArmId, spend: f64| if counts_rows { f64::from(arm != control) } else { spend };
        hull.build(menu.offers().map(|offer| Offer {
            spend: counted(offer.arm, offer.spend),
            ..offer
        }));

        let weight = row.sampled_as.weight / scales.bounds.weight;
        let step = |price: f32, arm: ArmId| FrontierStep {
            price,
            spend: counted(arm, row.level(Quantity::Spend, arm).value) / scales.money,
            value: row.level(Quantity::NetValue, arm).value / scales.money,
        };
        let start = step(Frontier::STARTING_PRICE, hull.start().arm);
        let increments = hull.increments().iter();
        let steps = increments.map(|increment| step(increment.price, increment.to.arm));
        self.frontier.add(weight, start, steps);
    }

    /// The curves of `rows` rows.
    ///
    /// A band first takes the rows as independent. Units make it wider by as much as they make the mean effect's
    /// interval wider than the band at its end, for as many rows.
    pub fn conclude(&self, scales: CurveScales, rows: u64, effects: &OutcomeEffects) -> PolicyCurves {
        let to_these_rows = ratio(effects.rows as f64, rows as f64).sqrt();
        let mut widening: f64 = 1.0;
        for (curve, effect) in self.by_arm.iter().zip(&effects.by_arm) {
            if let Some(effect) = effect {
                let error = to_these_rows * effect.standard_error;
                widening = widening.max(ratio(error, curve.effect_error(scales.bounds)));
            }
        }
        let curves = |curve: &CurveAccumulator| curve.curves(scales.bounds, widening);
        PolicyCurves {
            by_arm: self.by_arm.iter().map(curves).collect(),
            value_by_spend: self.frontier.points(scales.money, widening),
        }
    }
}
