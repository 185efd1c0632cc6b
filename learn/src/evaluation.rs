//! What a policy is worth, from the holdout alone.
//!
//! A row's doubly robust score for arm a is Γ = μ(a) + [it got a] × (y − μ(a)) / e(a), with the policy's own scores as
//! μ and the arms' shares as e. A value is the mean net value of Γ. Its standard error takes a unit's rows together.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::arms::ArmId;
use crate::block::Block;
use crate::exact::ExactSum;
use crate::policy::Policy;
use crate::scale::Scale;
use crate::score::{Bins, Kernel, Scorer};

/// A net value per row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    pub value: f64,
    pub standard_error: f64,
}

/// The policy's value less that of the best single arm, which is picked on the training rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Advantage {
    pub arm: String,
    pub value: f64,
    pub standard_error: f64,
}

/// `Personalize` when the policy beats the best single arm by more than 1.96 standard errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    Personalize,
    SingleArm,
}

/// Net values per row, on the holdout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evaluation {
    pub policy: Estimate,
    /// Each arm, given to everyone.
    pub arms: BTreeMap<String, Estimate>,
    pub over_best_arm: Advantage,
    pub verdict: Verdict,
}

/// Sums over units of a unit's total S and rows n: S, S² and nS.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Moments([ExactSum; 3]);

/// Sums over some of the holdout. They merge in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    rows: u64,
    units: u64,
    squared_unit_rows: u128,
    /// For each arm, then the policy, then the policy less the best arm.
    series: Vec<Moments>,
}

/// What the training rows and the profile contribute to an evaluation.
#[derive(Clone, Debug)]
pub struct Evaluator<'a> {
    pub policy: &'a Policy,
    pub scale: Scale,
    /// Each arm's rows in the whole experiment.
    pub arm_rows: &'a [u64],
    /// Each arm's mean outcome over the training rows.
    pub arm_means: &'a [f64],
}

impl Evaluator<'_> {
    fn best_arm(&self) -> ArmId {
        self.policy.decision().choose(self.policy.contract().control, |arm| self.arm_means[arm]).0
    }

    /// Sums one block's holdout, in which the rows of a unit are adjacent.
    pub fn sum(&self, scorer: &Scorer, kernel: Kernel, holdout: Block) -> Totals {
        const BATCH: usize = 4096;
        let (contract, decision) = (self.policy.contract(), self.policy.decision());
        let (arms, best_arm) = (contract.arms.len(), self.best_arm().index());
        let all_rows = self.arm_rows.iter().sum::<u64>() as f64;
        let mut totals = Totals { series: vec![Moments::default(); arms + 2], ..Totals::default() };
        let (mut unit, mut unit_rows, mut nets) = (vec![0.0; arms + 2], 0, vec![0.0; arms + 2]);
        for start in (0..holdout.len()).step_by(BATCH) {
            let rows = start..holdout.len().min(start + BATCH);
            let mut bins = Bins::new(contract.features.len(), rows.len());
            for feature in 0..contract.features.len() {
                bins.column_mut(feature)
                    .iter_mut()
                    .zip(rows.clone())
                    .for_each(|(bin, row)| *bin = holdout.row(row).bins[feature]);
            }
            let scores = scorer.score(kernel, &bins);
            for index in rows {
                let (row, expected) = (holdout.row(index), |arm: usize| f64::from(scores[arm][index - start]));
                let given = row.arm().index();
                let surprise = (row.outcome() as f64 * self.scale.unit() - expected(given)) * all_rows
                    / self.arm_rows[given] as f64;
                for (arm, net) in nets[..arms].iter_mut().enumerate() {
                    *net = decision.net(arm, expected(arm) + if arm == given { surprise } else { 0.0 });
                }
                nets[arms] = nets[decision.choose(contract.control, expected).0.index()];
                nets[arms + 1] = nets[arms] - nets[best_arm];
                unit.iter_mut().zip(&nets).for_each(|(sum, net)| *sum += net);
                unit_rows += 1;
                if index + 1 == holdout.len() || holdout.row(index + 1).key() != row.key() {
                    totals.add_unit(&unit, std::mem::take(&mut unit_rows));
                    unit.fill(0.0);
                }
            }
        }
        totals
    }

    /// The evaluation, if the holdout has the two units that a standard error needs.
    pub fn conclude(&self, totals: &Totals) -> Option<Evaluation> {
        let names = &self.policy.contract().arms;
        let estimates: Vec<Estimate> = totals.series.iter().map(|moments| totals.estimate(moments)).collect();
        let (arms, &[policy, Estimate { value, standard_error }]) =
            estimates.split_last_chunk().filter(|_| totals.units >= 2)?;
        Some(Evaluation {
            policy,
            arms: names.iter().cloned().zip(arms.iter().copied()).collect(),
            over_best_arm: Advantage { arm: names[self.best_arm().index()].clone(), value, standard_error },
            verdict: if value > 1.96 * standard_error { Verdict::Personalize } else { Verdict::SingleArm },
        })
    }
}

impl Totals {
    fn add_unit(&mut self, sums: &[f64], rows: u64) {
        self.rows += rows;
        self.units += 1;
        self.squared_unit_rows += u128::from(rows).pow(2);
        for (Moments(moments), &sum) in self.series.iter_mut().zip(sums) {
            moments.iter_mut().zip([sum, sum * sum, rows as f64 * sum]).for_each(|(moment, term)| moment.add(term));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.units += other.units;
        self.squared_unit_rows += other.squared_unit_rows;
        self.series.resize(self.series.len().max(other.series.len()), Moments::default());
        for (mine, theirs) in self.series.iter_mut().zip(&other.series) {
            mine.0.iter_mut().zip(&theirs.0).for_each(|(mine, theirs)| mine.merge(theirs));
        }
    }

    fn estimate(&self, moments: &Moments) -> Estimate {
        let [sum, squares, weighted] = moments.0.each_ref().map(ExactSum::value);
        let value = sum / self.rows as f64;
        let spread = squares - 2.0 * value * weighted + value * value * self.squared_unit_rows as f64;
        Estimate { value, standard_error: spread.max(0.0).sqrt() / self.rows as f64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_error_takes_a_units_rows_together() {
        let mut totals = Totals { series: vec![Moments::default()], ..Totals::default() };
        totals.add_unit(&[1.0 + 5.0 + 6.0], 3);
        totals.add_unit(&[0.0], 1);
        // The mean is 3, so the units lie 3 above and 3 below it.
        assert_eq!(totals.estimate(&totals.series[0]), Estimate { value: 3.0, standard_error: 18f64.sqrt() / 4.0 });
    }
}
