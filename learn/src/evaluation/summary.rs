//! What a policy is worth, as results and statuses state it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::frontier::SpendPoint;
use super::qini::Curves;

/// A 95% interval reaches this many standard errors to each side.
pub const Z_95: f64 = 1.96;

/// A net value per row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    pub value: f64,
    pub standard_error: f64,
}

impl Estimate {
    /// Whether it is zero, with no doubt.
    pub fn is_exactly_zero(self) -> bool {
        self.value == 0.0 && self.standard_error == 0.0
    }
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
    /// Each arm, given to everyone who is eligible for it.
    pub arms: BTreeMap<String, Estimate>,
    /// The arms that the budget or a capacity keeps from some eligible scored row. The policy is not compared with them.
    #[serde(default)]
    pub over_budget: Vec<String>,
    pub over_best_arm: Advantage,
    pub verdict: Verdict,
}

/// One treatment against control. With `Minimize`, the curves count a fall in the outcome as a gain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreatmentEffect {
    /// The mean difference in the outcome itself.
    pub effect: Estimate,
    pub curves: Curves,
}

/// What an evaluation finds beside the values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    pub treatments: BTreeMap<String, TreatmentEffect>,
    /// Where no arm costs anything, the spend is the share of the rows that are treated.
    pub value_by_spend: Vec<SpendPoint>,
    /// Each feature's share of the splits' scores, highest first.
    pub importance: Vec<(String, f64)>,
}

/// All that an evaluation finds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Concluded {
    pub evaluation: Evaluation,
    pub details: Details,
    /// What the policy spends per row, if that does not follow from its arms alone.
    pub spend: Option<Estimate>,
}
