//! Working out what a policy is worth, from the holdout alone.
//!
//! A row's doubly robust (AIPW) score for arm a is Γ = μ(a) + [it got a] × (y − μ(a)) / e(a), where μ is an outcome
//! model and e the arm's propensity. A value is the weighted mean net value of Γ.

use std::collections::BTreeMap;

use super::frontier::{Frontier, SpendPoint};
use super::qini::{CurveAccumulator, CurveBounds, CurveRow};
use super::summary::{Advantage, Details, Estimate, Evaluation, TreatmentEffect, Verdict, Z_95};
use super::totals::{Estimands, HoldoutTotals, UnitSums};
use crate::data::block::Block;
use crate::decision::Goal;
use crate::decision::budget::allocation::{Cutoff, RowIdentity};
use crate::decision::budget::convex_hull::ConvexHull;
use crate::decision::choice::BudgetLimit;
use crate::labels::Labels;
use crate::labels::stats::LabelStats;
use crate::policy::Policy;

/// Below this many rows of an arm in the holdout, their own spread is no guide to its standard error.
const FEW_ROWS: u64 = 10;

/// One block's holdout, with what models that have not seen it say of each row.
pub struct Holdout<'a> {
    pub block: &'a Block,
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
    /// Each arm's rows in the holdout.
    pub held_out_rows: &'a [u64],
    pub outcome_bound: f64,
    /// Whether every outcome is 0 or 1.
    pub binary: bool,
    pub cutoff: Option<Cutoff>,
}

impl DoublyRobust<'_> {
    /// Sums one block's holdout.
    pub fn sum(&self, holdout: &Holdout) -> HoldoutTotals {
        let decision = self.policy.decision();
        let control = self.policy.contract().control;
        let arms = decision.costs.len();
        let best_arm = self.best_single_arm();
        let money_bound = self.money_bound();
        let spends = self.spend_by_arm();

        let mut chooser = self.policy.chooser(self.cutoff.map(BudgetLimit::TiesByDraw));
        let mut hull = ConvexHull::new(decision, control, &spends);
        let mut robust_scores = vec![0.0; arms];
        let mut unit = UnitSums::new(arms);
        let mut totals = HoldoutTotals::new(arms);

        let mut keys = holdout.block.row_keys().peekable();
        for (row, outcome) in holdout.block.outcomes().enumerate() {
            let Some(row_key) = keys.next() else { break };
            let weight = holdout.labels.weight(row);
            let expected = |arm: usize| f64::from(holdout.scores[arm][row]);
            self.fill_robust_scores(holdout, row, outcome, &mut robust_scores);
            let net = |arm: usize| decision.net(arm, robust_scores[arm]);

            self.add_to_curves(holdout, row, outcome, &mut totals.curves);

            hull.build(expected);
            let bounded_weight = weight / self.given_stats.weight_bound;
            for (price, change) in frontier_changes(&hull, &spends, net) {
                totals.frontier.add(money_bound, price, bounded_weight, change);
            }

            let identity = RowIdentity {
                hash: row_key.key,
                ..RowIdentity::default()
            };
            let chosen = chooser.choose(expected, identity).arm.index();
            for (arm, score) in robust_scores.iter().enumerate() {
                unit.totals.arm_values[arm] += weight * net(arm);
                unit.totals.effects[arm] += weight * (score - robust_scores[control.index()]);
            }
            unit.totals.policy_value += weight * net(chosen);
            unit.totals.advantage += weight * (net(chosen) - net(best_arm));
            unit.weight += weight;

            if keys.peek().is_none_or(|next| next.starts_unit) {
                totals.add_unit(&unit);
                unit.clear();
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

    /// Adds a treated row to its treatment's curves, and a control row to every treatment's.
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
            if arm != control && (given == arm || given == control) {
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
    pub fn conclude(&self, totals: &HoldoutTotals) -> Option<(Evaluation, Details)> {
        let mut estimates = totals.estimates()?;
        self.widen_for_small_arms(&mut estimates);
        Some((self.evaluation(&estimates), self.details(&estimates, totals)))
    }

    /// A few rows can agree by luck, and with none an estimate is only the model's own. So where an arm has few in the
    /// holdout, what rests on it is no surer than the mean of that many training rows.
    fn widen_for_small_arms(&self, estimates: &mut Estimands<Estimate>) {
        let control = self.policy.contract().control.index();
        let outcome_value = self.policy.decision().outcome_value;
        let least_error = |arm: usize| match self.held_out_rows[arm] {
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
                outcome_value * least_error(self.best_single_arm()),
            );
        }
    }

    fn evaluation(&self, estimates: &Estimands<Estimate>) -> Evaluation {
        let names = &self.policy.contract().arms;
        let over_budget = (0..names.len()).filter(|&arm| !self.budget_reaches_all(arm));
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
                arm: names[self.best_single_arm()].clone(),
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
            value_by_spend: totals.frontier.points(self.money_bound()),
            importance: self.policy.importance(),
        }
    }

    fn budget_reaches_all(&self, arm: usize) -> bool {
        let cost = self.policy.decision().costs[arm];
        self.cutoff.is_none_or(|cutoff| cutoff.reaches_all(cost))
    }

    /// The best arm to give to everyone, among those that a budget would reach. Of equals it is the first.
    fn best_single_arm(&self) -> usize {
        let decision = self.policy.decision();
        let control = self.policy.contract().control;
        let net = |arm: usize| decision.net(arm, self.learner_stats.means[arm]);
        decision
            .allowed_arms(control)
            .map(|arm| arm.index())
            .filter(|&arm| self.budget_reaches_all(arm))
            .min_by(|&a, &b| net(b).total_cmp(&net(a)))
            .unwrap_or(control.index())
    }

    fn curve_bounds(&self) -> CurveBounds {
        CurveBounds {
            weight: self.given_stats.weight_bound,
            outcome: self.outcome_bound,
            binary: self.binary,
        }
    }

    /// A bound on the costs and on what an outcome is worth.
    fn money_bound(&self) -> f64 {
        let decision = self.policy.decision();
        let outcome_worth = (decision.outcome_value * self.outcome_bound).max(1.0);
        decision.costs.iter().copied().fold(outcome_worth, f64::max)
    }

    /// What the frontier counts as spent on each arm: its cost, or where all are free, 1 for each treatment.
    fn spend_by_arm(&self) -> Vec<f64> {
        let decision = self.policy.decision();
        if !decision.is_free() {
            return decision.costs.clone();
        }
        let control = self.policy.contract().control.index();
        (0..decision.costs.len()).map(|arm| f64::from(arm != control)).collect()
    }
}

/// The prices at which a row's spend and net value change, and by how much.
fn frontier_changes(
    hull: &ConvexHull,
    spends: &[f64],
    net: impl Fn(usize) -> f64,
) -> impl Iterator<Item = (f32, SpendPoint)> {
    let start = hull.start().index();
    let at_start = SpendPoint {
        spend: spends[start],
        value: net(start),
    };
    let increments = hull.increments().iter().map(move |increment| {
        let from = increment.from.index();
        let to = increment.to.index();
        let change = SpendPoint {
            spend: spends[to] - spends[from],
            value: net(to) - net(from),
        };
        (increment.price, change)
    });
    std::iter::once((Frontier::STARTING_PRICE, at_start)).chain(increments)
}
