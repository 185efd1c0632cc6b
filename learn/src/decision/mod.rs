//! The decision rule: from each arm's expected outcome to the arm with the highest net value.

pub mod budget;
pub mod convex_hull;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::data::arms::{self, ArmId};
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
        let mut named = BTreeMap::new();
        for (name, &cost) in &prices.costs {
            let Some(arm) = arms::find("decision.costs", &crate::data::text::tidy(name), arms)? else {
                refuse!(
                    "decision.costs: there is no arm {}\n  the arms are: {}{}",
                    quote(name),
                    list(arms.iter().map(|arm| quote(arm))),
                    suggestion(name, arms.iter().map(String::as_str))
                );
            };
            if let Some(other) = named.insert(arm, name) {
                refuse!(
                    "decision.costs: {} and {} both name the arm {}",
                    quote(other),
                    quote(name),
                    quote(&arms[arm.index()])
                );
            }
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
        self.signed_value() * effect - (self.costs[arm.index()] - self.costs[control.index()])
    }

    /// The treatments that may be chosen, in name order.
    #[inline]
    pub fn treatments(&self, control: ArmId) -> impl Iterator<Item = ArmId> {
        (0..self.costs.len() as u8)
            .map(ArmId)
            .filter(move |arm| *arm != control && !self.never_chosen.contains(arm))
    }

    /// The best arm and its net value over control. Ties go to control, then to the first arm by name.
    #[inline]
    pub fn choose(&self, control: ArmId, outcome: impl Fn(usize) -> f64) -> (ArmId, f64) {
        let base = outcome(control.index());
        self.treatments(control).fold((control, 0.0), |best, arm| {
            let gain = self.gain(control, arm, outcome(arm.index()) - base);
            std::hint::select_unpredictable(gain > best.1, (arm, gain), best)
        })
    }

    /// [`Self::choose`] for each row of some scores, which are by arm.
    pub fn choose_all(&self, control: ArmId, scores: &[Vec<f32>]) -> (Vec<ArmId>, Vec<f32>) {
        let base = &scores[control.index()];
        let (mut arms, mut gains) = (vec![control; base.len()], vec![0.0; base.len()]);
        for arm in self.treatments(control) {
            for ((chosen, best), (&own, &base)) in arms
                .iter_mut()
                .zip(&mut gains)
                .zip(scores[arm.index()].iter().zip(base))
            {
                let gain = self.gain(control, arm, f64::from(own) - f64::from(base));
                (*chosen, *best) = std::hint::select_unpredictable(gain > *best, (arm, gain), (*chosen, *best));
            }
        }
        (arms, gains.into_iter().map(|gain| gain as f32).collect())
    }

    pub(crate) fn sign<'a>(&self, signer: &'a mut Signer) -> &'a mut Signer {
        signer
            .integer((self.goal == Goal::Minimize).into())
            .number(self.outcome_value);
        signer.each(&self.costs, |signer, &cost| signer.number(cost));
        signer.each(&self.never_chosen, |signer, arm| signer.count(arm.index()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_go_to_control_and_then_to_the_first_name() {
        let decision = Decision::new(Goal::Maximize, 3);
        assert_eq!(decision.choose(ArmId(2), |_| 1.0), (ArmId(2), 0.0));
        assert_eq!(decision.choose(ArmId(2), |arm| [2.0, 2.0, 1.0][arm]), (ArmId(0), 1.0));
    }

    #[test]
    fn costs_goal_and_small_arms_change_the_choice() {
        let outcomes = |arm: usize| [1.0, 2.0, 3.0][arm];
        let mut decision = Decision {
            costs: vec![0.0, 0.0, 1.5],
            ..Decision::new(Goal::Maximize, 3)
        };
        assert_eq!(decision.choose(ArmId(0), outcomes), (ArmId(1), 1.0));
        decision.never_chosen = vec![ArmId(1)];
        assert_eq!(decision.choose(ArmId(0), outcomes), (ArmId(2), 0.5));
        assert_eq!(
            Decision::new(Goal::Minimize, 3).choose(ArmId(2), outcomes),
            (ArmId(0), 2.0)
        );
    }
}
