//! Working out what a policy is worth, from the holdout alone.
//!
//! A row's doubly robust (AIPW) score for arm a is Γ = μ(a) + [it got a] × (y − μ(a)) / e(a), where μ is an outcome
//! model and e the arm's propensity. A value is the weighted mean net value of Γ, so what is paid for each unit of
//! outcome also follows from the outcomes that were seen.

use std::collections::BTreeMap;

use super::frontier::{Frontier, SpendPoint};
use super::qini::{CurveAccumulator, CurveBounds, CurveRow};
use super::summary::{Advantage, Concluded, Details, Estimate, Evaluation, TreatmentEffect, Verdict, Z_95};
use super::totals::{Estimands, HoldoutTotals, UnitSum};
use crate::data::arms::ArmId;
use crate::data::block::Block;
use crate::decision::budget::convex_hull::ConvexHull;
use crate::decision::choice::{Allocation, ArmChooser};
use crate::decision::menu::{Menu, Offer, Realised, RowMenu};
use crate::decision::supply::Supply;
use crate::decision::{Goal, RowIdentity};
use crate::labels::Labels;
use crate::labels::stats::LabelStats;
use crate::policy::Policy;

/// Below this many rows of an arm in the holdout, their own spread is no guide to its standard error.
const FEW_ROWS: u64 = 10;

/// One block's holdout, with what models that have not seen it say of each row.
pub struct Holdout<'a> {
    pub block: &'a Block,
    pub menu: Menu<'a>,
    /// The policy's scores, by arm.
    pub scores: Vec<Vec<f32>>,
    /// Of the arm that the row got.
    pub propensities: Vec<f64>,
    /// The rows' own weights, and any baseline.
    pub labels: Labels,
}

/// What the training rows and the profile contribute to an evaluation.
#[derive(Clone, Debug)]
pub struct DoublyRobust<'a> {
    pub policy: &'a Policy,
    /// Of the labels as they were given.
    pub given_stats: &'a LabelStats,
    /// Of the labels as the learner took them.
    pub learner_stats: &'a LabelStats,
    /// Each arm's share of the weight.
    pub arm_shares: &'a [f64],
    pub outcome_bound: f64,
    /// Whether every outcome is 0 or 1.
    pub binary: bool,
    /// A bound on the costs and on what an outcome is worth.
    pub money_bound: f64,
    /// The arm that the policy is compared with.
    pub best_arm: ArmId,
    /// If the job has limits.
    pub supply: Option<&'a Supply>,
    pub allocation: Option<&'a Allocation>,
}

impl DoublyRobust<'_> {
    /// Sums one block's holdout.
    pub fn sum(&self, holdout: &Holdout) -> HoldoutTotals {
        let control = self.policy.contract().control;
        let arms = self.policy.contract().arms.len();
        let counts_rows = self.policy.decision().is_free();

        let mut chooser = ArmChooser::new(self.allocation);
        let mut hull = ConvexHull::default();
        let mut robust_scores = vec![0.0; arms];
        let mut unit = Estimands::<UnitSum>::new(arms);
        let mut totals = HoldoutTotals::new(arms);

        let mut keys = holdout.block.row_keys().peekable();
        for (row, outcome) in holdout.block.outcomes().enumerate() {
            let Some(row_key) = keys.next() else { break };
            let weight = holdout.labels.weight(row);
            let menu = holdout.menu.row(&holdout.scores, row);
            self.fill_robust_scores(holdout, row, outcome, &mut robust_scores);
            let realised = |arm: ArmId| {
                holdout
                    .menu
                    .realised(row, arm, menu.score(arm), robust_scores[arm.index()])
            };

            let given = ArmId(holdout.block.arms()[row]);
            totals.rows += 1;
            totals.arm_rows[given.index()] += u64::from(menu.is_open(given));
            totals.outcome_values.add(holdout.menu.signed_value(row).abs());
            self.add_to_curves(holdout, row, outcome, &mut totals.curves);

            let bounded_weight = weight / self.given_stats.weight_bound;
            for (price, change) in frontier_changes(&mut hull, menu, counts_rows, realised) {
                totals
                    .frontier
                    .add(self.money_bound.max(1.0), price, bounded_weight, change);
            }

            for arm in self.policy.decision().arms() {
                unit.arm_values[arm.index()].add(weight, realised(menu.or_control(arm)).net);
                if menu.is_open(arm) {
                    unit.effects[arm.index()].add(weight, robust_scores[arm.index()] - robust_scores[control.index()]);
                }
            }
            let identity = RowIdentity {
                hash: row_key.key,
                place: None,
            };
            let chosen = realised(chooser.choose(menu, || identity).arm);
            unit.policy_value.add(weight, chosen.net);
            unit.spend.add(weight, chosen.spend);
            unit.advantage
                .add(weight, chosen.net - realised(menu.or_control(self.best_arm)).net);

            if keys.peek().is_none_or(|next| next.starts_unit) {
                totals.take_unit(&mut unit);
            }
        }
        totals
    }

    /// Fills in a row's Γ for each arm.
    fn fill_robust_scores(&self, holdout: &Holdout, row: usize, outcome: f64, robust_scores: &mut [f64]) {
        for (score, policy_scores) in robust_scores.iter_mut().zip(&holdout.scores) {
            *score = policy_scores[row].into();
        }

        // A fitted baseline replaces the mean of the scores, which a tree knows only roughly.
        let labels = &holdout.labels;
        if !labels.baseline.is_empty() {
            let shift = labels.intercept + labels.baseline(row) - self.learner_stats.pooled(robust_scores);
            for score in robust_scores.iter_mut() {
                *score += shift;
            }
        }

        let given = usize::from(holdout.block.arms()[row]);
        robust_scores[given] += (outcome - robust_scores[given]) / holdout.propensities[row];
    }

    /// Adds a treated row to its treatment's curves, and a control row to every treatment's, if it is eligible for that.
    fn add_to_curves(&self, holdout: &Holdout, row: usize, outcome: f64, curves: &mut [CurveAccumulator]) {
        let control = self.policy.contract().control.index();
        let given = usize::from(holdout.block.arms()[row]);
        let weight = holdout.labels.weight(row) * (self.arm_shares[given] / holdout.propensities[row]);
        // The curves count more as better.
        let (sign, outcome) = match self.policy.decision().goal {
            Goal::Maximize => (1.0, outcome),
            Goal::Minimize => (-1.0, f64::from(self.binary) - outcome),
        };

        for (arm, curve) in curves.iter_mut().enumerate() {
            if arm != control && (given == arm || given == control) && holdout.menu.is_open(row, ArmId(arm as u8)) {
                let curve_row = CurveRow {
                    treated: given == arm,
                    weight,
                    outcome,
                    predicted_effect: sign * (holdout.scores[arm][row] - holdout.scores[control][row]),
                };
                curve.add(self.curve_bounds(), curve_row);
            }
        }
    }

    /// The evaluation, if the holdout has the two units that a standard error needs.
    pub fn conclude(&self, totals: &HoldoutTotals) -> Option<Concluded> {
        let mut estimates = totals.estimates()?;
        self.widen_for_small_arms(&mut estimates, totals);
        Some(Concluded {
            evaluation: self.evaluation(&estimates),
            details: self.details(&estimates, totals),
            spend: self.policy.decision().spend_varies().then_some(estimates.spend),
        })
    }

    /// A few rows can agree by luck, and with none an estimate is only the model's own. So where an arm has few in the
    /// holdout, what rests on it is no surer than the mean of that many training rows.
    fn widen_for_small_arms(&self, estimates: &mut Estimands<Estimate>, totals: &HoldoutTotals) {
        let control = self.policy.contract().control.index();
        let mean_value = totals.outcome_values.value() / totals.rows as f64;
        let outcome_value = self.policy.decision().outcome_value.fixed().unwrap_or(mean_value);
        let least_error = |arm: usize| match totals.arm_rows[arm] {
            rows @ ..FEW_ROWS => (self.given_stats.variance / rows.max(1) as f64).sqrt(),
            _ => 0.0,
        };
        let widen = |estimate: &mut Estimate, least: f64| estimate.standard_error = estimate.standard_error.max(least);

        for (arm, value) in estimates.arm_values.iter_mut().enumerate() {
            widen(value, outcome_value * least_error(arm));
        }
        for (arm, effect) in estimates.effects.iter_mut().enumerate() {
            widen(effect, least_error(arm).max(least_error(control)));
        }
        widen(&mut estimates.policy_value, 0.0);

        // A policy that gives every row the best single arm is sure to be no better and no worse.
        if !estimates.advantage.is_exactly_zero() {
            widen(
                &mut estimates.advantage,
                outcome_value * least_error(self.best_arm.index()),
            );
        }
    }

    fn evaluation(&self, estimates: &Estimands<Estimate>) -> Evaluation {
        let names = &self.policy.contract().arms;
        let over_budget = (0..names.len()).filter(|&arm| self.supply.is_some_and(|supply| supply.beyond_reach[arm]));
        let Estimate { value, standard_error } = estimates.advantage;
        let verdict = if value > Z_95 * standard_error {
            Verdict::Personalize
        } else {
            Verdict::SingleArm
        };
        Evaluation {
            policy: estimates.policy_value,
            arms: names.iter().cloned().zip(estimates.arm_values.clone()).collect(),
            over_budget: over_budget.map(|arm| names[arm].clone()).collect(),
            over_best_arm: Advantage {
                arm: names[self.best_arm.index()].clone(),
                value,
                standard_error,
            },
            verdict,
        }
    }

    fn details(&self, estimates: &Estimands<Estimate>, totals: &HoldoutTotals) -> Details {
        let contract = self.policy.contract();
        let mut treatments = BTreeMap::new();
        for (arm, name) in contract.arms.iter().enumerate() {
            if arm != contract.control.index() {
                let effect = estimates.effects[arm];
                let curves = totals.curves[arm].curves(self.curve_bounds());
                treatments.insert(name.clone(), TreatmentEffect { effect, curves });
            }
        }
        Details {
            treatments,
            value_by_spend: totals.frontier.points(self.money_bound.max(1.0)),
            importance: self.policy.importance(),
        }
    }

    fn curve_bounds(&self) -> CurveBounds {
        CurveBounds {
            weight: self.given_stats.weight_bound,
            outcome: self.outcome_bound,
            binary: self.binary,
        }
    }
}

/// The prices at which a row's spend and net value change, and by how much. With `counts_rows`, a treatment spends 1.
fn frontier_changes(
    hull: &mut ConvexHull,
    menu: RowMenu,
    counts_rows: bool,
    realised: impl Fn(ArmId) -> Realised,
) -> impl Iterator<Item = (f32, SpendPoint)> {
    let control = menu.menu.control;
    let counted = move |arm: ArmId, spend: f64| if counts_rows { f64::from(arm != control) } else { spend };
    hull.build(menu.offers().map(|offer| Offer {
        spend: counted(offer.arm, offer.spend),
        ..offer
    }));

    let point = move |offer: Offer| {
        let Realised { net, spend } = realised(offer.arm);
        SpendPoint {
            spend: counted(offer.arm, spend),
            value: net,
        }
    };
    let at_start = point(hull.start());
    let increments = hull.increments().iter().map(move |increment| {
        let from = point(increment.from);
        let to = point(increment.to);
        let change = SpendPoint {
            spend: to.spend - from.spend,
            value: to.value - from.value,
        };
        (increment.price, change)
    });
    std::iter::once((Frontier::STARTING_PRICE, at_start)).chain(increments)
}
