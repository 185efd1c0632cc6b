//! The decision rule: what an outcome is worth and what each arm costs, and so each arm's net value for a row.
//!
//! [`choice`] picks a row's arm by that rule, within any [`budget`].

pub mod budget;
pub mod choice;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::data::arms::{self, ArmId};
use crate::data::text::tidy;
use crate::numeric::signature::Signer;
use crate::phrase::{list, quote, suggestion};
use crate::{Invalid, refuse};

/// Whether more of the outcome is better or worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Goal {
    #[default]
    Maximize,
    Minimize,
}

/// The prices that a job sets. What it leaves unset keeps its default, or the saved policy's value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    pub outcome_value: Option<f64>,
    pub costs: BTreeMap<String, f64>,
    /// The most to spend on all scored rows. A policy does not keep it.
    pub budget: Option<f64>,
}

/// A policy's decision rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Decision {
    pub goal: Goal,
    pub outcome_value: f64,
    /// For each arm.
    pub costs: Vec<f64>,
    /// Treatments that had too few training rows to be chosen.
    pub never_chosen: Vec<ArmId>,
}

impl Decision {
    pub fn new(goal: Goal, arms: usize) -> Self {
        Self {
            goal,
            outcome_value: 1.0,
            costs: vec![0.0; arms],
            never_chosen: Vec::new(),
        }
    }

    /// This rule with a job's prices laid over it, field by field and arm by arm.
    pub fn priced(mut self, prices: &Prices, arms: &[String]) -> Result<Self, Invalid> {
        self.outcome_value = prices.outcome_value.unwrap_or(self.outcome_value);
        let mut name_of_arm = BTreeMap::new();
        for (name, &cost) in &prices.costs {
            let Some(arm) = arms::find("decision.costs", &tidy(name), arms)? else {
                refuse!(
                    "decision.costs: there is no arm {}\n  the arms are: {}{}",
                    quote(name),
                    list(arms.iter().map(|arm| quote(arm))),
                    suggestion(name, arms.iter().map(String::as_str))
                );
            };
            if let Some(other) = name_of_arm.insert(arm, name) {
                refuse!(
                    "decision.costs: {} and {} both name the arm {}",
                    quote(other),
                    quote(name),
                    quote(&arms[arm.index()])
                );
            }
            // Adding zero turns −0 into 0.
            self.costs[arm.index()] = cost + 0.0;
        }
        Ok(self)
    }

    /// What one more unit of outcome is worth.
    #[inline]
    pub fn signed_value(&self) -> f64 {
        if self.goal == Goal::Minimize {
            -self.outcome_value
        } else {
            self.outcome_value
        }
    }

    /// What giving `arm` to a row is worth, if its outcome is `outcome`.
    #[inline]
    pub fn net(&self, arm: usize, outcome: f64) -> f64 {
        self.signed_value() * outcome - self.costs[arm]
    }

    /// An arm's net value over control, given the difference in their outcomes.
    #[inline]
    pub fn gain(&self, control: ArmId, arm: ArmId, effect: f64) -> f64 {
        self.signed_value() * effect - self.extra_cost(control, arm)
    }

    /// What an arm costs more than control.
    #[inline]
    pub(crate) fn extra_cost(&self, control: ArmId, arm: ArmId) -> f64 {
        self.costs[arm.index()] - self.costs[control.index()]
    }

    /// Whether no arm costs anything.
    pub fn is_free(&self) -> bool {
        self.costs.iter().all(|&cost| cost == 0.0)
    }

    /// The treatments that may be chosen, in name order.
    #[inline]
    pub fn treatments(&self, control: ArmId) -> impl Iterator<Item = ArmId> {
        (0..self.costs.len() as u8)
            .map(ArmId)
            .filter(move |arm| *arm != control && !self.never_chosen.contains(arm))
    }

    /// Control, and then the treatments that may be chosen.
    pub(crate) fn allowed_arms(&self, control: ArmId) -> impl Iterator<Item = ArmId> {
        std::iter::once(control).chain(self.treatments(control))
    }

    pub(crate) fn sign<'a>(&self, signer: &'a mut Signer) -> &'a mut Signer {
        signer
            .integer((self.goal == Goal::Minimize).into())
            .number(self.outcome_value);
        signer.each(&self.costs, |signer, &cost| signer.number(cost));
        signer.each(&self.never_chosen, |signer, arm| signer.count(arm.index()))
    }
}
