//! What policies are worth, on rows that they have not seen. Differences are paired: both sides take the same rows.

use serde::{Deserialize, Serialize};

use super::doubly_robust::{ModelledRow, ModelledRows, Quantity, Setting};
use super::effects::Effects;
use super::estimate::Estimate;
use super::interval::FittedOn;
use super::lottery::Lottery;
use super::mean::{Mean, RowContrast};
use super::usage::{ResourceUse, UseTotals};
use crate::data::arms::ArmId;
use crate::merge_by_field;
use crate::numeric::exact_sum::ExactSum;

/// What one policy does with a block's rows. A row gets control in place of an arm that it is not eligible for.
pub struct Choices<'a> {
    pub arms: &'a [ArmId],
    /// For a fold's policy, the arms of the one that was fitted on all rows.
    pub final_arms: Option<&'a [ArmId]>,
    pub lottery: Option<&'a Lottery>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicyValues {
    pub value: Estimate,
    pub spend: Estimate,
    pub over_control: Estimate,
    pub over_baseline: Estimate,
    pub over_random: Option<Estimate>,
    pub usage: ResourceUse,
    /// Of the rows that got the policy's arm, by their inverse propensities.
    pub effective_rows: f64,
    /// The share of the rows that had no chance of the policy's arm.
    pub unsupported: f64,
    /// The units in which it differs from the baseline, if none of them got the baseline's arm.
    pub units_without_baseline: f64,
    /// Its net value over control, by segment column and then by value.
    pub segment_gains: Vec<Vec<Option<Estimate>>>,
    /// What it does to each other outcome, against control.
    pub other_outcomes: Vec<Option<Estimate>>,
}

/// One arm's rows, by whether their outcome is zero.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct OutcomeCounts {
    pub zero: u64,
    pub other: u64,
}

merge_by_field!(OutcomeCounts { zero, other });

impl OutcomeCounts {
    /// Whether the counts of all arms show one outcome in every row.
    pub fn never_vary(by_arm: &[Self], is_binary: bool) -> bool {
        by_arm.iter().all(|arm| arm.other == 0) || is_binary && by_arm.iter().all(|arm| arm.zero == 0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NetValues {
    pub rows: u64,
    pub units: u64,
    pub outcome_counts: Vec<OutcomeCounts>,
    /// Each arm, given to everyone who is eligible for it.
    pub arms: Vec<Estimate>,
    pub baseline_over_control: Estimate,
    pub baseline_usage: ResourceUse,
    pub policies: Vec<PolicyValues>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct PolicyTotals {
    value: Mean,
    spend: Mean,
    over_control: Mean,
    over_baseline: Mean,
    over_random: Mean,
    /// Of the outcome under the policy, whose support is in rows and not in money.
    outcome: Mean,
    outcome_over_baseline: Mean,
    usage: UseTotals,
    segment_gains: Vec<Vec<Mean>>,
    other_outcomes: Vec<Mean>,
}

merge_by_field!(PolicyTotals {
    value,
    spend,
    over_control,
    over_baseline,
    over_random,
    outcome,
    outcome_over_baseline,
    usage,
    segment_gains,
    other_outcomes,
});

/// The arms that are compared for one row.
#[derive(Clone, Copy)]
struct RowArms {
    chosen: ArmId,
    by_final_policy: ArmId,
    baseline: ArmId,
    control: ArmId,
}

impl RowArms {
    /// A contrast of the chosen arm, with how far the final policy's would differ.
    fn shifted(self, row: &ModelledRow, quantity: Quantity, contrast: RowContrast) -> RowContrast {
        RowContrast {
            shift: row.difference(quantity, self.chosen, self.by_final_policy).value,
            ..contrast
        }
    }

    fn level(self, row: &ModelledRow, quantity: Quantity) -> RowContrast {
        self.shifted(row, quantity, row.level(quantity, self.chosen))
    }

    fn over(self, row: &ModelledRow, quantity: Quantity, other: ArmId) -> RowContrast {
        self.shifted(row, quantity, row.difference(quantity, self.chosen, other))
    }
}

impl PolicyTotals {
    fn new(setting: &Setting) -> Self {
        let segment = |&values: &usize| vec![Mean::default(); values];
        Self {
            usage: UseTotals::new(setting.tried.len()),
            segment_gains: setting.segment_values.iter().map(segment).collect(),
            other_outcomes: vec![Mean::default(); setting.other_means.len()],
            ..Self::default()
        }
    }

    fn add(&mut self, row: &ModelledRow, arms: RowArms) {
        let sampled_as = row.sampled_as;
        let gain = arms.over(row, Quantity::NetValue, arms.control);
        self.value.add(sampled_as, arms.level(row, Quantity::NetValue));
        self.spend.add(sampled_as, arms.level(row, Quantity::Spend));
        self.outcome.add(sampled_as, arms.level(row, Quantity::Outcome));
        self.over_control.add(sampled_as, gain);
        self.over_baseline
            .add(sampled_as, arms.over(row, Quantity::NetValue, arms.baseline));
        self.outcome_over_baseline.add(
            sampled_as,
            row.difference(Quantity::Outcome, arms.chosen, arms.baseline),
        );
        self.usage.add(row, arms.chosen);

        for (by_value, value) in self.segment_gains.iter_mut().zip(row.segments()) {
            by_value[value].add(sampled_as, gain);
        }
        for (place, mean) in self.other_outcomes.iter_mut().enumerate() {
            let quantity = Quantity::Other(place);
            if !row.observed(quantity).is_nan() {
                mean.add(sampled_as, arms.over(row, quantity, arms.control));
            }
        }
    }

    /// `chances` are the lottery's for this row, by arm.
    fn add_against_lottery(&mut self, row: &ModelledRow, arms: RowArms, chances: &[f64]) {
        let by_arm = (0..=u8::MAX).map(ArmId).zip(chances);
        let shares = by_arm.map(|(arm, chance)| (arm, f64::from(arm == arms.chosen) - chance));
        let contrast = row.mixture(Quantity::NetValue, shares);
        self.over_random
            .add(row.sampled_as, arms.shifted(row, Quantity::NetValue, contrast));
    }

    fn conclude(&self, effects: &Effects, fitted_on: FittedOn) -> Option<PolicyValues> {
        let estimate = |mean: &Mean| mean.estimate(&effects.outcome.shape, fitted_on);
        let outcome = self.outcome.sums();
        let of_column = |by_value: &Vec<Mean>| by_value.iter().map(estimate).collect();
        let others = self.other_outcomes.iter().zip(&effects.other_outcomes);
        Some(PolicyValues {
            value: estimate(&self.value)?,
            spend: estimate(&self.spend)?,
            over_control: estimate(&self.over_control)?,
            over_baseline: estimate(&self.over_baseline)?,
            over_random: estimate(&self.over_random),
            usage: self.usage.conclude(&effects.outcome.shape)?,
            effective_rows: outcome.rising.effective_rows(),
            unsupported: outcome.rising.lacking_share(),
            units_without_baseline: self.outcome_over_baseline.sums().units_without_comparison(),
            segment_gains: self.segment_gains.iter().map(of_column).collect(),
            other_outcomes: others
                .map(|(mean, other)| mean.estimate(&other.shape, fitted_on))
                .collect(),
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ValueTotals {
    rows: ExactSum,
    units: u64,
    outcome_counts: Vec<OutcomeCounts>,
    arms: Vec<Mean>,
    baseline_over_control: Mean,
    baseline_usage: UseTotals,
    policies: Vec<PolicyTotals>,
}

merge_by_field!(ValueTotals {
    rows,
    units,
    outcome_counts,
    arms,
    baseline_over_control,
    baseline_usage,
    policies,
});

impl ValueTotals {
    /// Of one block. `baseline` has an arm for each row.
    pub fn of(rows: &ModelledRows, policies: &[Choices], baseline: &[ArmId]) -> Self {
        let arm_count = rows.setting.tried.len();
        let control = rows.menu.control;
        let mut totals = Self {
            outcome_counts: vec![OutcomeCounts::default(); arm_count],
            arms: vec![Mean::default(); arm_count],
            baseline_usage: UseTotals::new(arm_count),
            policies: vec![PolicyTotals::new(rows.setting); policies.len()],
            ..Self::default()
        };
        let mut chances = vec![0.0; arm_count];
        let mut last_key = None;

        for row in rows.iter() {
            let starts_unit = last_key.replace(row.sampled_as.key) != Some(row.sampled_as.key);
            totals.count(&row, starts_unit);
            for (arm, mean) in rows.menu.decision.arms().zip(&mut totals.arms) {
                mean.add(row.sampled_as, row.level(Quantity::NetValue, row.or_control(arm)));
            }
            let baseline = row.or_control(baseline[row.number]);
            let baseline_gain = row.difference(Quantity::NetValue, baseline, control);
            totals.baseline_over_control.add(row.sampled_as, baseline_gain);
            totals.baseline_usage.add(&row, baseline);

            for (choices, policy) in policies.iter().zip(&mut totals.policies) {
                let arms = RowArms {
                    chosen: row.or_control(choices.arms[row.number]),
                    by_final_policy: row.or_control(choices.final_arms.unwrap_or(choices.arms)[row.number]),
                    baseline,
                    control,
                };
                policy.add(&row, arms);
                if let Some(lottery) = choices.lottery {
                    lottery.chances(control, |arm| row.is_open(arm), &mut chances);
                    policy.add_against_lottery(&row, arms, &chances);
                }
            }
        }
        totals
    }

    fn count(&mut self, row: &ModelledRow, starts_unit: bool) {
        self.rows.add(row.stands_for);
        self.units += u64::from(starts_unit);
        let counts = &mut self.outcome_counts[row.given.index()];
        if row.outcome == 0.0 {
            counts.zero += 1;
        } else {
            counts.other += 1;
        }
    }

    /// The values, if there are the two units that a standard error needs.
    pub fn conclude(&self, effects: &Effects, fitted_on: FittedOn) -> Option<NetValues> {
        if self.units < 2 {
            return None;
        }
        let estimate = |mean: &Mean| mean.estimate(&effects.outcome.shape, fitted_on);
        let policies = self.policies.iter().map(|policy| policy.conclude(effects, fitted_on));
        Some(NetValues {
            rows: self.rows.value().round() as u64,
            units: self.units,
            outcome_counts: self.outcome_counts.clone(),
            arms: self.arms.iter().map(estimate).collect::<Option<_>>()?,
            baseline_over_control: estimate(&self.baseline_over_control)?,
            baseline_usage: self.baseline_usage.conclude(&effects.outcome.shape)?,
            policies: policies.collect::<Option<_>>()?,
        })
    }
}
