//! Working out what a policy is worth, from the holdout alone.
//!
//! A row's doubly robust score for arm a is Γ = μ(a) + [it got a] × (y − μ(a)) / e(a), where μ is an outcome model and
//! e the chance of the arm. A value is the weighted mean net value of Γ. Its standard error takes a unit's rows together.

use serde::{Deserialize, Serialize};

use super::curves::{CurveAccumulator, CurveBounds, Frontier, SpendPoint};
use super::summary::{Advantage, Details, Estimate, Evaluation, TreatmentEffect, Verdict};
use crate::data::block::{Block, RowKey};
use crate::decision::Goal;
use crate::decision::budget::Cutoff;
use crate::decision::convex_hull::{ConvexHull, Increment};
use crate::labels::Labels;
use crate::labels::stats::LabelStats;
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::hash::{Draw, Purpose};
use crate::policy::Policy;

/// Below this many rows of an arm in the holdout, their own spread is no guide to its standard error.
const FEW_ROWS: u64 = 10;

/// Sums over units of a unit's weighted total S and weight W: S, S² and WS.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Moments([ExactSum; 3]);

/// Sums over some of the holdout. They merge in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    units: u64,
    /// Of the units' weights, and of their squares.
    weights: [ExactSum; 2],
    /// Each arm's net value, each arm's effect, the policy's net value, and that less the best arm's.
    series: Vec<Moments>,
    curves: Vec<CurveAccumulator>,
    frontier: Frontier,
}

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
    /// Of the labels as they were given, and as the learner took them.
    pub given: &'a LabelStats,
    pub learned: &'a LabelStats,
    /// Each arm's share of the weight, and its rows in the holdout.
    pub shares: &'a [f64],
    pub held_out: &'a [u64],
    pub outcome_bound: f64,
    pub binary: bool,
    pub cutoff: Option<Cutoff>,
}

impl DoublyRobust<'_> {
    fn bounds(&self) -> CurveBounds {
        CurveBounds {
            weight: self.given.weight_bound,
            outcome: self.outcome_bound,
        }
    }

    fn money_bound(&self) -> f64 {
        let decision = self.policy.decision();
        decision.costs.iter().fold(
            (decision.outcome_value * self.outcome_bound).max(1.0),
            |bound, &cost| bound.max(cost),
        )
    }

    fn hull(&self) -> (ConvexHull<'_>, Vec<f64>) {
        let (decision, control) = (self.policy.decision(), self.policy.contract().control);
        let free = decision.costs.iter().all(|&cost| cost == 0.0);
        let treats = (0..decision.costs.len()).map(|arm| f64::from(arm != control.index()));
        let costs = if free { treats.collect() } else { decision.costs.clone() };
        (ConvexHull::new(decision, control, costs.clone()), costs)
    }

    /// Fills in a row's Γ. A fitted baseline replaces the mean of the scores, which a tree knows only roughly.
    fn robust(&self, holdout: &Holdout, row: usize, outcome: f64, robust: &mut [f64]) {
        robust
            .iter_mut()
            .zip(&holdout.scores)
            .for_each(|(expected, scores)| *expected = scores[row].into());
        if !holdout.labels.baseline.is_empty() {
            let shift = holdout.labels.intercept + holdout.labels.baseline(row) - self.learned.pooled(robust);
            robust.iter_mut().for_each(|expected| *expected += shift);
        }
        let given = usize::from(holdout.block.arms()[row]);
        robust[given] += (outcome - robust[given]) / holdout.propensities[row];
    }

    fn add_to_curves(&self, holdout: &Holdout, row: usize, outcome: f64, curves: &mut [CurveAccumulator]) {
        let (control, given) = (
            self.policy.contract().control.index(),
            usize::from(holdout.block.arms()[row]),
        );
        let weight = holdout.labels.weight(row) * (self.shares[given] / holdout.propensities[row]);
        let (sign, good) = match self.policy.decision().goal {
            Goal::Maximize => (1.0, outcome),
            Goal::Minimize => (-1.0, f64::from(self.binary) - outcome),
        };
        for (arm, curve) in curves.iter_mut().enumerate().filter(|&(arm, _)| arm != control) {
            if given == arm || given == control {
                let predicted = sign * (holdout.scores[arm][row] - holdout.scores[control][row]);
                curve.add(self.bounds(), given == arm, weight, good, predicted);
            }
        }
    }

    /// Sums one block's holdout.
    pub fn sum(&self, holdout: &Holdout) -> Totals {
        let (decision, control) = (self.policy.decision(), self.policy.contract().control);
        let (arms, best_arm, money, (mut hull, costs)) =
            (decision.costs.len(), self.best_arm(), self.money_bound(), self.hull());
        let (mut robust, mut unit, mut unit_weight) = (vec![0.0; arms], vec![0.0; 2 * arms + 2], 0.0);
        let mut totals = Totals::new(arms);
        let mut rows = holdout
            .block
            .row_keys()
            .zip(holdout.block.outcomes())
            .enumerate()
            .peekable();
        while let Some((row, (RowKey { key, .. }, outcome))) = rows.next() {
            self.robust(holdout, row, outcome, &mut robust);
            self.add_to_curves(holdout, row, outcome, &mut totals.curves);
            let (weight, expected) = (holdout.labels.weight(row), |arm: usize| {
                f64::from(holdout.scores[arm][row])
            });
            let net = |arm: usize| decision.net(arm, robust[arm]);

            let (start, share) = (hull.climb(expected).index(), weight / self.given.weight_bound);
            totals.frontier.add(
                money,
                f32::INFINITY,
                share,
                SpendPoint {
                    spend: costs[start],
                    value: net(start),
                },
            );
            for &Increment { from, to, price } in &hull.increments {
                let (from, to) = (from.index(), to.index());
                totals.frontier.add(
                    money,
                    price,
                    share,
                    SpendPoint {
                        spend: costs[to] - costs[from],
                        value: net(to) - net(from),
                    },
                );
            }

            let chosen = match self.cutoff {
                None => decision.choose(control, expected).0,
                Some(cutoff) => {
                    let (limit, lucky) = (
                        cutoff.shadow_price(),
                        Draw::new(0, Purpose::Ties).of(key) < Draw::cutoff(cutoff.tie_share),
                    );
                    hull.choose(expected, |increment| {
                        increment.price > limit || (increment.price == limit && lucky)
                    })
                }
            };
            let effects = robust.iter().map(|outcome| outcome - robust[control.index()]);
            let terms = (0..arms)
                .map(net)
                .chain(effects)
                .chain([net(chosen.index()), net(chosen.index()) - net(best_arm)]);
            unit.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
            unit_weight += weight;
            if rows.peek().is_none_or(|(_, (next, _))| next.starts_unit) {
                totals.add_unit(&unit, std::mem::take(&mut unit_weight));
                unit.fill(0.0);
            }
        }
        totals
    }

    fn affords(&self, arm: usize) -> bool {
        self.cutoff
            .is_none_or(|cutoff| cutoff.reaches_all(self.policy.decision().costs[arm]))
    }

    /// The best arm to give to everyone, among those that a budget would reach.
    fn best_arm(&self) -> usize {
        let (decision, control) = (self.policy.decision(), self.policy.contract().control);
        let arms = std::iter::once(control)
            .chain(decision.treatments(control))
            .map(|arm| arm.index());
        let net = |arm: usize| decision.net(arm, self.learned.means[arm]);
        arms.filter(|&arm| self.affords(arm))
            .min_by(|&a, &b| net(b).total_cmp(&net(a)))
            .unwrap_or(control.index())
    }

    /// A few rows can agree by luck, and with none an estimate is only the model's own. So where an arm has few in the
    /// holdout, what rests on it is no surer than the mean of that many training rows.
    fn widen(&self, estimates: &mut [Estimate]) {
        let (arms, control, worth) = (
            self.held_out.len(),
            self.policy.contract().control.index(),
            self.policy.decision().outcome_value,
        );
        let least = |arm: usize| match self.held_out[arm] {
            rows @ ..FEW_ROWS => (self.given.variance / rows.max(1) as f64).sqrt(),
            _ => 0.0,
        };
        let differs = estimates[2 * arms + 1]
            != Estimate {
                value: 0.0,
                standard_error: 0.0,
            };
        let floors = (0..arms)
            .map(|arm| worth * least(arm))
            .chain((0..arms).map(|arm| least(arm).max(least(control))));
        let floors = floors.chain([0.0, f64::from(differs) * worth * least(self.best_arm())]);
        estimates
            .iter_mut()
            .zip(floors)
            .for_each(|(estimate, floor)| estimate.standard_error = estimate.standard_error.max(floor));
    }

    /// The evaluation, if the holdout has the two units that a standard error needs.
    pub fn conclude(&self, totals: &Totals) -> Option<(Evaluation, Details)> {
        let (contract, names) = (self.policy.contract(), &self.policy.contract().arms);
        let mut estimates: Vec<Estimate> = totals.series.iter().map(|moments| totals.estimate(moments)).collect();
        self.widen(&mut estimates);
        let (by_arm, &[policy, Estimate { value, standard_error }]) =
            estimates.split_last_chunk().filter(|_| totals.units >= 2)?;
        let treatment = |arm: usize| {
            let curves = totals.curves[arm].curves(self.bounds(), self.binary);
            (
                names[arm].clone(),
                TreatmentEffect {
                    effect: by_arm[names.len() + arm],
                    curves,
                },
            )
        };
        let evaluation = Evaluation {
            policy,
            arms: names.iter().cloned().zip(by_arm.iter().copied()).collect(),
            over_budget: (0..names.len())
                .filter(|&arm| !self.affords(arm))
                .map(|arm| names[arm].clone())
                .collect(),
            over_best_arm: Advantage {
                arm: names[self.best_arm()].clone(),
                value,
                standard_error,
            },
            verdict: if value > 1.96 * standard_error {
                Verdict::Personalize
            } else {
                Verdict::SingleArm
            },
        };
        let details = Details {
            treatments: (0..names.len())
                .filter(|&arm| arm != contract.control.index())
                .map(treatment)
                .collect(),
            value_by_spend: totals.frontier.points(self.money_bound()),
            importance: crate::policy::ensemble::importance(contract, self.policy.trees()),
        };
        Some((evaluation, details))
    }
}

impl Totals {
    pub fn new(arms: usize) -> Self {
        Self {
            series: vec![Moments::default(); 2 * arms + 2],
            curves: vec![CurveAccumulator::default(); arms],
            ..Self::default()
        }
    }

    fn add_unit(&mut self, sums: &[f64], weight: f64) {
        self.units += 1;
        self.weights
            .iter_mut()
            .zip([weight, weight * weight])
            .for_each(|(sum, term)| sum.add(term));
        for (Moments(moments), &sum) in self.series.iter_mut().zip(sums) {
            moments
                .iter_mut()
                .zip([sum, sum * sum, weight * sum])
                .for_each(|(moment, term)| moment.add(term));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.units += other.units;
        let mine = self
            .series
            .iter_mut()
            .flat_map(|moments| &mut moments.0)
            .chain(&mut self.weights);
        mine.zip(other.series.iter().flat_map(|moments| &moments.0).chain(&other.weights))
            .for_each(|(mine, theirs)| mine.merge(theirs));
        self.curves
            .iter_mut()
            .zip(other.curves)
            .for_each(|(mine, theirs)| mine.merge(theirs));
        self.frontier.merge(other.frontier);
    }

    fn estimate(&self, moments: &Moments) -> Estimate {
        let [sum, squares, weighted] = moments.0.each_ref().map(ExactSum::value);
        let [weight, squared_weights] = self.weights.each_ref().map(ExactSum::value);
        let value = sum / weight;
        let spread = squares - 2.0 * value * weighted + value * value * squared_weights;
        Estimate {
            value,
            standard_error: spread.max(0.0).sqrt() / weight,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_error_takes_a_units_rows_together() {
        let mut totals = Totals {
            series: vec![Moments::default()],
            ..Totals::default()
        };
        totals.add_unit(&[1.0 + 5.0 + 6.0], 3.0);
        totals.add_unit(&[0.0], 1.0);
        // The mean is 3, so the units lie 3 above and 3 below it.
        assert_eq!(
            totals.estimate(&totals.series[0]),
            Estimate {
                value: 3.0,
                standard_error: 18f64.sqrt() / 4.0
            }
        );
    }
}
