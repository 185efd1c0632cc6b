//! What policies are worth, as results and statuses state it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::estimate::Estimate;
use super::values::{NetValues, PolicyValues};
use crate::data::arms::ArmId;
use crate::decision::supply::Supply;

/// The policy's value less that of the best single arm, which is picked on the training rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Advantage {
    pub arm: String,
    #[serde(flatten)]
    pub estimate: Estimate,
}

/// `Personalize` when the 95% interval shows that the policy beats the best single arm, and under limits a lottery too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    Personalize,
    SingleArm,
}

impl Verdict {
    /// For a policy whose baseline is the best single arm.
    pub fn of(policy: &PolicyValues) -> Self {
        let beats_lottery = policy.over_random.is_none_or(Estimate::is_surely_positive);
        if policy.over_baseline.is_surely_positive() && beats_lottery {
            Self::Personalize
        } else {
            Self::SingleArm
        }
    }
}

/// Net values per row, on rows that the policy did not learn from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Evaluation {
    pub policy: Estimate,
    /// Each arm, given to everyone who is eligible for it.
    pub arms: BTreeMap<String, Estimate>,
    /// The arms that the budget or a capacity keeps from some eligible scored row. The policy is not compared with them.
    #[serde(default)]
    pub over_budget: Vec<String>,
    pub over_best_arm: Advantage,
    /// The policy less control for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_control: Option<Estimate>,
    /// The best single arm less control for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_arm_over_control: Option<Estimate>,
    /// Under limits, the policy less a lottery among the eligible rows that spends as much on each arm.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over_random: Option<Estimate>,
    /// If set, each row was judged by one of so many policies, and the values are their mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folds: Option<u32>,
    pub verdict: Verdict,
}

/// What a trained policy was set against.
pub struct Rivals<'a> {
    /// The arms' names.
    pub arms: &'a [String],
    pub best_arm: ArmId,
    pub supply: Option<&'a Supply>,
}

/// Why a policy has its verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Better,
    Worse,
    /// It gives every row the best single arm.
    Same,
    /// It beats that arm, but only by spending what a lottery would spend as well.
    LikeLottery,
    Unclear,
}

impl Evaluation {
    pub fn standing(&self) -> Standing {
        let advantage = self.over_best_arm.estimate;
        match self.verdict {
            Verdict::Personalize => Standing::Better,
            Verdict::SingleArm if advantage.is_surely_negative() => Standing::Worse,
            Verdict::SingleArm if advantage.is_exactly_zero() => Standing::Same,
            Verdict::SingleArm if advantage.is_surely_positive() => Standing::LikeLottery,
            Verdict::SingleArm => Standing::Unclear,
        }
    }

    pub fn new(values: &NetValues, policy: &PolicyValues, rivals: &Rivals, folds: Option<u32>) -> Self {
        let names = rivals.arms;
        let is_beyond_reach = |&arm: &usize| rivals.supply.is_some_and(|supply| supply.beyond_reach[arm]);
        let over_budget = (0..names.len()).filter(is_beyond_reach);
        Self {
            policy: policy.value,
            arms: names.iter().cloned().zip(values.arms.clone()).collect(),
            over_budget: over_budget.map(|arm| names[arm].clone()).collect(),
            over_best_arm: Advantage {
                arm: names[rivals.best_arm.index()].clone(),
                estimate: policy.over_baseline,
            },
            over_control: Some(policy.over_control),
            best_arm_over_control: Some(values.baseline_over_control),
            over_random: policy.over_random,
            folds,
            verdict: Verdict::of(policy),
        }
    }
}

/// One of the policies of `evaluate`, per row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComparedPolicy {
    pub value: Estimate,
    /// Paired, row by row.
    pub over_baseline: Estimate,
    pub spend: Estimate,
    /// How many evenly weighted rows would tell as much as those that got the policy's arm.
    pub effective_sample_size: f64,
    /// The share of the rows on which the log never tried the policy's arm. The intervals allow any outcome there.
    pub unsupported: f64,
}

/// What `evaluate` found on logged rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    /// A policy or an arm.
    pub baseline: String,
    /// Of the policies other than the baseline, the one whose lead over it has the highest lower end. Any
    /// that keep to the limits come first.
    pub leader: String,
    pub policies: BTreeMap<String, ComparedPolicy>,
    /// The policies, and any arm that is the baseline, which take more than the job's limits allow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub over_limits: Vec<String>,
}

impl Comparison {
    /// `names` are those of the policies in `values`.
    pub fn new(values: &NetValues, names: &[String], baseline: &str, over_limits: Vec<String>) -> Self {
        let compared = |policy: &PolicyValues| ComparedPolicy {
            value: policy.value,
            over_baseline: policy.over_baseline,
            spend: policy.spend,
            effective_sample_size: policy.effective_rows,
            unsupported: policy.unsupported,
        };
        let policies: BTreeMap<_, _> = names
            .iter()
            .cloned()
            .zip(values.policies.iter().map(compared))
            .collect();
        let challengers = policies.iter().filter(|(name, _)| *name != baseline);
        let leader = challengers.min_by(|(one_name, one), (other_name, other)| {
            let by_limits = over_limits.contains(one_name).cmp(&over_limits.contains(other_name));
            by_limits.then(other.over_baseline.low.total_cmp(&one.over_baseline.low))
        });
        Self {
            baseline: baseline.into(),
            leader: leader.map_or(baseline, |(name, _)| name).into(),
            policies,
            over_limits,
        }
    }
}
