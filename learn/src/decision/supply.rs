//! A job's limits, what the scored rows ask of them, and what is left to share out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::menu::{Offer, RowMenu};
use super::money::Money;
use crate::data::arms::{self, ArmId};
use crate::data::contract::Contract;
use crate::data::text::tidy;
use crate::phrase::{count, quote};
use crate::{Invalid, refuse};

/// The limits on all scored rows together, as a job sets them. A policy does not keep them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobLimits {
    pub budget: Option<f64>,
    /// The most rows that get an arm, by its name.
    pub capacity: BTreeMap<String, u64>,
}

impl JobLimits {
    pub fn any(&self) -> bool {
        self.budget.is_some() || !self.capacity.is_empty()
    }

    /// The same limits per row, for `factor` times as many rows.
    pub fn scaled(&self, factor: f64) -> Self {
        let scaled = |(arm, &rows): (&String, &u64)| (arm.clone(), (rows as f64 * factor).round() as u64);
        Self {
            budget: self.budget.map(|budget| budget * factor),
            capacity: self.capacity.iter().map(scaled).collect(),
        }
    }

    /// Without the capacities of arms that a contract lacks.
    pub fn on_arms_of(&self, contract: &Contract) -> Self {
        let has_arm = |name: &str| matches!(arms::find("", &tidy(name), &contract.arms), Ok(Some(_)));
        let mut limits = self.clone();
        limits.capacity.retain(|name, _| has_arm(name));
        limits
    }

    pub fn by_arm(&self, contract: &Contract) -> Result<Constraints, Invalid> {
        let capacities = arms::keyed("decision.capacity", &self.capacity, &contract.arms)?;
        if capacities.contains_key(&contract.control) {
            refuse!("decision.capacity: the control is open to every row; remove its capacity");
        }
        let arms = (0..contract.arms.len() as u8).map(ArmId);
        Ok(Constraints {
            budget: self.budget.map(Money::of),
            capacities: arms.map(|arm| capacities.get(&arm).copied()).collect(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constraints {
    pub budget: Option<Money>,
    /// By arm. Control has none.
    pub capacities: Vec<Option<u64>>,
}

impl Constraints {
    pub fn has_capacity(&self) -> bool {
        self.capacities.iter().any(Option::is_some)
    }

    /// The arms that have a capacity, each with it.
    pub fn capped(&self) -> impl Iterator<Item = (ArmId, u64)> {
        let by_arm = (0..=u8::MAX).map(ArmId).zip(&self.capacities);
        by_arm.filter_map(|(arm, capacity)| Some((arm, (*capacity)?)))
    }

    /// The offer that takes least of the limits: of the arms with no capacity the cheapest, and of those the best.
    #[inline]
    pub(crate) fn safe_offer(&self, menu: RowMenu) -> Offer {
        let counted = |offer: Offer| if self.budget.is_some() { offer.spend } else { 0.0 };
        let is_safer = |later: Offer, safest: Offer| {
            counted(later) < counted(safest) || (counted(later) == counted(safest) && later.gain > safest.gain)
        };
        menu.offers()
            .filter(|offer| self.capacities[offer.arm.index()].is_none())
            .reduce(|safest, later| if is_safer(later, safest) { later } else { safest })
            .unwrap_or_else(|| menu.offer(menu.menu.control))
    }
}

/// What one more unit of each limit would earn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShadowPrices {
    pub budget: f64,
    /// By arm.
    pub capacities: Vec<f64>,
}

impl ShadowPrices {
    pub fn zero(arms: usize) -> Self {
        Self {
            budget: 0.0,
            capacities: vec![0.0; arms],
        }
    }

    /// Whether some limit holds the policy back.
    pub fn bind(&self) -> bool {
        self.budget > 0.0 || self.capacities.iter().any(|&price| price > 0.0)
    }

    /// A gain, less what it takes of the limits at these prices.
    #[inline]
    pub(crate) fn merit(&self, offer: Offer) -> f64 {
        offer.gain - self.budget * offer.spend - self.capacities[offer.arm.index()]
    }
}

/// What some rows take of the limits, if they get one arm.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Usage {
    rows: u64,
    spend: Money,
}

impl Usage {
    fn add(&mut self, rows: u64, spend: Money) {
        self.rows += rows;
        self.spend = self.spend.saturating_add(spend);
    }
}

/// Sums over scored rows. They merge in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Demand {
    /// By arm, the rows that get it by exploration.
    by_lot: Vec<Usage>,
    /// The other rows, if each gets its safe offer.
    safe: Usage,
    /// By arm, the other rows, if all get it that may. The spend includes that of those who get control instead.
    for_all: Vec<Usage>,
    largest_gain: f64,
}

impl Demand {
    pub fn new(arms: usize) -> Self {
        Self {
            by_lot: vec![Usage::default(); arms],
            safe: Usage::default(),
            for_all: vec![Usage::default(); arms],
            largest_gain: 0.0,
        }
    }

    pub fn add_row(&mut self, constraints: &Constraints, menu: RowMenu, lot: Option<ArmId>) {
        if let Some(arm) = lot {
            self.by_lot[arm.index()].add(1, menu.money(menu.offer(arm)));
            return;
        }
        self.safe.add(1, menu.money(constraints.safe_offer(menu)));
        for (arm, usage) in menu.menu.decision.arms().zip(&mut self.for_all) {
            let offer = menu.offer(menu.or_control(arm));
            usage.add(u64::from(offer.arm == arm), menu.money(offer));
            self.largest_gain = self.largest_gain.max(offer.gain.abs());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let mine = self.by_lot.iter_mut().chain(&mut self.for_all).chain([&mut self.safe]);
        let theirs = other.by_lot.iter().chain(&other.for_all).chain([&other.safe]);
        for (mine, theirs) in mine.zip(theirs) {
            mine.add(theirs.rows, theirs.spend);
        }
        self.largest_gain = self.largest_gain.max(other.largest_gain);
    }

    /// What is left for the policy to share out, given the demand of all rows. `arms` are the names.
    pub fn supply(&self, constraints: &Constraints, arms: &[String]) -> Result<Supply, Invalid> {
        let mut left = constraints.clone();
        for (arm, capacity) in constraints.capped() {
            let taken = self.by_lot[arm.index()].rows;
            if taken > capacity {
                refuse!(
                    "decision.explore: the lottery alone gives {} to {} rows, and its capacity is {}\n  \
                     lower uniform, or raise decision.capacity",
                    quote(&arms[arm.index()]),
                    count(taken),
                    count(capacity)
                );
            }
            left.capacities[arm.index()] = Some(capacity - taken);
        }

        let after_lots = constraints.budget.map(|budget| self.after_lots(budget)).transpose()?;
        if let Some(budget) = constraints.budget {
            left.budget = Some(self.after_safe_offers(budget, constraints)?);
        }
        let is_beyond_reach = |(usage, capacity): (&Usage, &Option<u64>)| {
            capacity.is_some_and(|rows| usage.rows > rows) || after_lots.is_some_and(|money| usage.spend > money)
        };
        Ok(Supply {
            rows: self.safe.rows,
            all_rows: self.safe.rows + self.by_lot.iter().map(|usage| usage.rows).sum::<u64>(),
            beyond_reach: self.for_all.iter().zip(&left.capacities).map(is_beyond_reach).collect(),
            left,
            safe_spend: self.safe.spend,
            largest_gain: self.largest_gain,
        })
    }

    fn spent_by_lot(&self) -> Money {
        let add = |total: Money, usage: &Usage| total.saturating_add(usage.spend);
        self.by_lot.iter().fold(Money::ZERO, add)
    }

    fn after_lots(&self, budget: Money) -> Result<Money, Invalid> {
        let Some(left) = budget.checked_sub(self.spent_by_lot()) else {
            refuse!(
                "decision.explore: exploration alone spends at least {}, and the budget is {}\n  \
                 lower uniform, or raise decision.budget",
                self.spent_by_lot().amount(),
                budget.amount()
            );
        };
        Ok(left)
    }

    fn after_safe_offers(&self, budget: Money, constraints: &Constraints) -> Result<Money, Invalid> {
        let least = self.spent_by_lot().saturating_add(self.safe.spend);
        let Some(left) = budget.checked_sub(least) else {
            let which = if constraints.has_capacity() {
                " without a capacity"
            } else {
                ""
            };
            let beside = if least == self.safe.spend {
                ""
            } else {
                " that does not explore, and of those that do"
            };
            refuse!(
                "decision.budget: {} is below {}, the cost of the cheapest arm{which} for every row{beside}",
                budget.amount(),
                least.amount()
            );
        };
        Ok(left)
    }
}

/// What the policy may share out among the rows that do not explore.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supply {
    pub(crate) rows: u64,
    /// With those that explore.
    pub all_rows: u64,
    /// The budget here is what remains once every row has its safe offer, which takes `safe_spend`.
    pub left: Constraints,
    pub(crate) safe_spend: Money,
    /// By arm, whether the limits keep it from being given to every eligible row.
    pub(crate) beyond_reach: Vec<bool>,
    pub(crate) largest_gain: f64,
}
