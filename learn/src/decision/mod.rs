//! The decision rule: what an outcome is worth, what each arm costs and who may get it.
//!
//! Any of these may be SQL over the row, which makes it one of the [`terms`]. A row's [`menu`] follows from them and
//! from its scores, and [`choice`] picks from it. The [`supply`] is what a job's limits leave once the rows that
//! [`explore`] are served. It is shared out as a [`budget`], or by a linear programme if there is a [`capacity`].

pub mod actions;
pub mod budget;
pub mod capacity;
pub mod choice;
pub mod explore;
pub mod menu;
pub mod money;
pub mod supply;
pub mod tally;
pub mod terms;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::data::arms::{self, ArmId};
use crate::data::contract::Contract;
use crate::numeric::signature::Signer;
use crate::{Invalid, refuse};

/// Whether more of the outcome is better or worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Goal {
    #[default]
    Maximize,
    Minimize,
}

impl Goal {
    pub(crate) fn sign(self) -> f64 {
        match self {
            Self::Maximize => 1.0,
            Self::Minimize => -1.0,
        }
    }
}

/// What the saved policy does when the holdout does not show that personalising pays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Fallback {
    #[default]
    Never,
    BestArm,
}

/// An amount of money: the same for all rows, or SQL over the row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Amount {
    Fixed(f64),
    Sql(String),
}

impl Amount {
    const ZERO: Self = Self::Fixed(0.0);

    pub fn fixed(&self) -> Option<f64> {
        match self {
            Self::Fixed(amount) => Some(*amount),
            Self::Sql(_) => None,
        }
    }

    fn sign<'a>(&self, signer: &'a mut Signer) -> &'a mut Signer {
        match self {
            Self::Fixed(amount) => signer.number(*amount),
            // No fixed amount is negative.
            Self::Sql(sql) => signer.number(-1.0).text(sql),
        }
    }
}

impl std::fmt::Display for Amount {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Fixed(amount) => write!(formatter, "{amount}"),
            Self::Sql(sql) => write!(formatter, "{sql}"),
        }
    }
}

/// The parts of the rule that a job sets, by the arms' names. The others keep their default, or the saved policy's value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    pub outcome_value: Option<Amount>,
    pub costs: BTreeMap<String, Amount>,
    pub costs_per_outcome: BTreeMap<String, Amount>,
    pub eligible: BTreeMap<String, String>,
    pub fallback: Option<Fallback>,
}

/// A policy's decision rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Decision {
    pub goal: Goal,
    pub outcome_value: Amount,
    /// For each arm.
    pub costs: Vec<Amount>,
    /// Treatments that had too few training rows to be chosen.
    pub never_chosen: Vec<ArmId>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub costs_per_outcome: BTreeMap<ArmId, Amount>,
    /// The condition that a row must meet to get an arm.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub eligible: BTreeMap<ArmId, String>,
    /// The SQL of the derived columns that the terms name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub derive: BTreeMap<String, String>,
    /// After a fallback, the arm of every row that is eligible for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_arm: Option<ArmId>,
}

impl Decision {
    pub fn new(goal: Goal, arms: usize) -> Self {
        Self {
            goal,
            outcome_value: Amount::Fixed(1.0),
            costs: vec![Amount::ZERO; arms],
            never_chosen: Vec::new(),
            costs_per_outcome: BTreeMap::new(),
            eligible: BTreeMap::new(),
            derive: BTreeMap::new(),
            only_arm: None,
        }
    }

    /// This rule with a job's prices laid over it, field by field and arm by arm.
    pub fn priced(mut self, prices: &Prices, contract: &Contract) -> Result<Self, Invalid> {
        let arms = &contract.arms;
        if let Some(value) = &prices.outcome_value {
            self.outcome_value = value.clone();
        }
        for (arm, cost) in arms::keyed("decision.costs", &prices.costs, arms)? {
            self.costs[arm.index()] = cost;
        }
        self.costs_per_outcome.extend(arms::keyed(
            "decision.costsPerOutcome",
            &prices.costs_per_outcome,
            arms,
        )?);
        self.eligible
            .extend(arms::keyed("decision.eligible", &prices.eligible, arms)?);
        if self.eligible.contains_key(&contract.control) {
            refuse!("decision.eligible: the control is open to every row; remove its condition");
        }
        if prices.fallback == Some(Fallback::Never) {
            self.only_arm = None;
        }
        Ok(self)
    }

    /// The rule as a job would set it.
    pub fn prices(&self, arms: &[String]) -> Prices {
        fn by_name<T: Clone>(settings: &BTreeMap<ArmId, T>, arms: &[String]) -> BTreeMap<String, T> {
            let named = |(arm, setting): (&ArmId, &T)| (arms[arm.index()].clone(), setting.clone());
            settings.iter().map(named).collect()
        }
        let costs = arms.iter().cloned().zip(self.costs.clone());
        Prices {
            outcome_value: Some(self.outcome_value.clone()),
            costs: costs.filter(|(_, cost)| *cost != Amount::ZERO).collect(),
            costs_per_outcome: by_name(&self.costs_per_outcome, arms),
            eligible: by_name(&self.eligible, arms),
            fallback: None,
        }
    }

    /// What an arm costs, if that is the same for every row.
    pub(crate) fn fixed_spend(&self, arm: ArmId) -> Option<f64> {
        self.costs[arm.index()]
            .fixed()
            .filter(|_| !self.costs_per_outcome.contains_key(&arm))
    }

    /// Whether some arm costs one row more than another.
    pub fn spend_varies(&self) -> bool {
        self.arms().any(|arm| self.fixed_spend(arm).is_none())
    }

    /// The rule's amounts, if all rows have the same and may get every arm.
    pub fn flat(&self) -> Option<FlatPrices> {
        if !self.eligible.is_empty() {
            return None;
        }
        Some(FlatPrices {
            signed_value: self.goal.sign() * self.outcome_value.fixed()?,
            costs: self.arms().map(|arm| self.fixed_spend(arm)).collect::<Option<_>>()?,
        })
    }

    /// Whether no arm costs anything.
    pub fn is_free(&self) -> bool {
        self.arms().all(|arm| self.fixed_spend(arm) == Some(0.0))
    }

    pub(crate) fn arms(&self) -> impl Iterator<Item = ArmId> + use<> {
        (0..self.costs.len() as u8).map(ArmId)
    }

    /// The treatments that may be chosen, in name order.
    #[inline]
    pub fn treatments(&self, control: ArmId) -> impl Iterator<Item = ArmId> {
        self.arms()
            .filter(move |arm| *arm != control && !self.never_chosen.contains(arm))
    }

    /// Control, and then the treatments that may be chosen.
    pub(crate) fn allowed_arms(&self, control: ArmId) -> impl Iterator<Item = ArmId> {
        std::iter::once(control).chain(self.treatments(control))
    }

    /// Whether format version 1 holds it.
    pub(crate) fn is_plain(&self) -> bool {
        self.flat().is_some() && self.only_arm.is_none() && self.derive.is_empty()
    }

    /// Whether it has finite amounts for this many arms, and names no other.
    pub(crate) fn fits(&self, arms: usize) -> bool {
        let amounts = self.costs.iter().chain(self.costs_per_outcome.values());
        let mut fixed = amounts.chain([&self.outcome_value]).filter_map(Amount::fixed);
        let with_terms = self.costs_per_outcome.keys().chain(self.eligible.keys());
        let mut named = with_terms.chain(&self.never_chosen).chain(&self.only_arm);
        self.costs.len() == arms && fixed.all(f64::is_finite) && named.all(|arm| arm.index() < arms)
    }

    /// A plain rule signs only what format version 1 has.
    pub(crate) fn sign(&self, signer: &mut Signer) {
        signer.integer((self.goal == Goal::Minimize).into());
        self.outcome_value.sign(signer);
        signer.each(&self.costs, |signer, cost| cost.sign(signer));
        signer.each(&self.never_chosen, |signer, arm| signer.count(arm.index()));
        if self.is_plain() {
            return;
        }
        signer.each(&Vec::from_iter(&self.costs_per_outcome), |signer, (arm, cost)| {
            cost.sign(signer.count(arm.index()))
        });
        signer.each(&Vec::from_iter(&self.eligible), |signer, (arm, sql)| {
            signer.count(arm.index()).text(sql)
        });
        signer.each(&Vec::from_iter(&self.derive), |signer, (name, sql)| {
            signer.text(name).text(sql)
        });
        signer.each(self.only_arm.as_slice(), |signer, arm| signer.count(arm.index()));
    }
}

/// The amounts of a rule that has the same for every row.
#[derive(Clone, Debug, PartialEq)]
pub struct FlatPrices {
    /// What one more unit of outcome is worth.
    pub signed_value: f64,
    /// By arm.
    pub costs: Vec<f64>,
}

impl FlatPrices {
    /// For outcomes that are net values already.
    pub fn neutral(arms: usize) -> Self {
        Self {
            signed_value: 1.0,
            costs: vec![0.0; arms],
        }
    }

    /// What giving `arm` to a row is worth, if its outcome is `outcome`.
    #[inline]
    pub fn net(&self, arm: usize, outcome: f64) -> f64 {
        self.signed_value * outcome - self.costs[arm]
    }
}

/// What tells a row from others that are tied with it.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowIdentity {
    pub hash: u64,
    /// For the rows among which the limits were shared out. Others, such as the holdout, get the same share of any ties.
    pub place: Option<ScoredPlace>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ScoredPlace {
    pub input_split: u32,
    /// The row's number within its input split.
    pub number: u32,
}
