//! What each arm would earn and cost for a row, and which arms the row may get.
//!
//! An arm's expected spend is its cost, plus its cost per outcome times the score if that is positive. Its net value is
//! the outcome's value times the score, less that spend.

use super::money::Money;
use super::terms::{TermColumns, TermKind};
use super::{Amount, Decision};
use crate::Invalid;
use crate::data::arms::ArmId;

/// One arm, for one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offer {
    pub arm: ArmId,
    /// Its expected net value over control.
    pub gain: f64,
    pub spend: f64,
}

/// What giving an arm to a row came to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Realised {
    pub net: f64,
    pub spend: f64,
}

/// Turns spends into money that adds up exactly.
#[derive(Clone, Debug)]
pub struct Till {
    /// By arm, if it costs the same for every row.
    fixed: Vec<Option<Money>>,
}

impl Till {
    pub fn new(decision: &Decision) -> Self {
        let fixed = decision.arms().map(|arm| decision.fixed_spend(arm).map(Money::of));
        Self { fixed: fixed.collect() }
    }

    #[inline]
    pub fn money(&self, arm: ArmId, spend: f64) -> Money {
        self.fixed[arm.index()].unwrap_or_else(|| Money::nearest(spend))
    }
}

#[derive(Clone, Copy)]
enum RowAmount<'a> {
    Fixed(f64),
    Column(&'a [f64]),
}

impl<'a> RowAmount<'a> {
    fn new(amount: &Amount, columns: &'a TermColumns) -> Result<Self, Invalid> {
        Ok(match amount {
            Amount::Fixed(amount) => Self::Fixed(*amount),
            Amount::Sql(sql) => Self::Column(columns.of(sql, TermKind::Amount)?),
        })
    }

    #[inline]
    fn at(self, row: usize) -> f64 {
        match self {
            Self::Fixed(amount) => amount,
            Self::Column(values) => values[row],
        }
    }
}

struct ArmTerms<'a> {
    cost: RowAmount<'a>,
    cost_per_outcome: RowAmount<'a>,
    eligible: Option<&'a [f64]>,
}

/// A decision rule, with its terms' values for some rows.
pub struct Menu<'a> {
    pub(crate) decision: &'a Decision,
    pub(crate) control: ArmId,
    pub(crate) till: Till,
    outcome_value: RowAmount<'a>,
    arms: Vec<ArmTerms<'a>>,
    /// Control, and then the treatments that may be chosen.
    allowed: Vec<ArmId>,
}

impl<'a> Menu<'a> {
    pub fn new(decision: &'a Decision, control: ArmId, columns: &'a TermColumns) -> Result<Self, Invalid> {
        let mut arms = Vec::new();
        for arm in decision.arms() {
            let cost_per_outcome = decision.costs_per_outcome.get(&arm).unwrap_or(&Amount::ZERO);
            let condition = decision.eligible.get(&arm);
            arms.push(ArmTerms {
                cost: RowAmount::new(&decision.costs[arm.index()], columns)?,
                cost_per_outcome: RowAmount::new(cost_per_outcome, columns)?,
                eligible: condition.map(|sql| columns.of(sql, TermKind::Condition)).transpose()?,
            });
        }
        Ok(Self {
            decision,
            control,
            till: Till::new(decision),
            outcome_value: RowAmount::new(&decision.outcome_value, columns)?,
            arms,
            allowed: decision.allowed_arms(control).collect(),
        })
    }

    /// One row's menu. `scores` are by arm, and then by row.
    #[inline]
    pub fn row<'m>(&'m self, scores: &'m [Vec<f32>], row: usize) -> RowMenu<'m> {
        RowMenu {
            menu: self,
            scores,
            row,
        }
    }

    #[inline]
    pub(crate) fn is_open(&self, row: usize, arm: ArmId) -> bool {
        self.arms[arm.index()].eligible.is_none_or(|holds| holds[row] != 0.0)
    }

    /// What one more unit of outcome is worth.
    #[inline]
    pub(crate) fn signed_value(&self, row: usize) -> f64 {
        self.decision.goal.sign() * self.outcome_value.at(row)
    }

    /// What one more unit of outcome costs under an arm. Nothing is paid where the `expected` outcome is negative.
    #[inline]
    pub(crate) fn cost_per_outcome(&self, row: usize, arm: ArmId, expected: f64) -> f64 {
        let cost = self.arms[arm.index()].cost_per_outcome.at(row);
        if expected < 0.0 { 0.0 } else { cost }
    }

    /// The size of the most that an outcome within ±`outcome_bound` is worth to a row, or that an arm costs it.
    pub fn largest_amount(&self, row: usize, outcome_bound: f64) -> f64 {
        let spend = |arm: ArmId| self.realised(row, arm, outcome_bound, outcome_bound).spend;
        let worth = self.outcome_value.at(row) * outcome_bound;
        self.decision.arms().map(spend).fold(worth, f64::max)
    }

    /// For a row whose outcome under the arm was `expected`, and came to `outcome`.
    #[inline]
    pub(crate) fn realised(&self, row: usize, arm: ArmId, expected: f64, outcome: f64) -> Realised {
        let spend = self.arms[arm.index()].cost.at(row) + self.cost_per_outcome(row, arm, expected) * outcome;
        Realised {
            net: self.signed_value(row) * outcome - spend,
            spend,
        }
    }
}

/// The menu of one scored row.
#[derive(Clone, Copy)]
pub struct RowMenu<'a> {
    pub(crate) menu: &'a Menu<'a>,
    scores: &'a [Vec<f32>],
    pub(crate) row: usize,
}

impl<'a> RowMenu<'a> {
    #[inline]
    pub(crate) fn score(self, arm: ArmId) -> f64 {
        self.scores[arm.index()][self.row].into()
    }

    #[inline]
    pub(crate) fn is_open(self, arm: ArmId) -> bool {
        self.menu.is_open(self.row, arm)
    }

    /// The arms that the row is eligible for, in name order.
    #[inline]
    pub(crate) fn open_arms(self) -> impl Iterator<Item = ArmId> + use<'a> {
        self.menu.decision.arms().filter(move |&arm| self.is_open(arm))
    }

    /// The arm if the row is eligible for it, and else control.
    #[inline]
    pub(crate) fn or_control(self, arm: ArmId) -> ArmId {
        if self.is_open(arm) { arm } else { self.menu.control }
    }

    #[inline]
    fn spend(self, arm: ArmId) -> f64 {
        let score = self.score(arm);
        self.menu.realised(self.row, arm, score, score).spend
    }

    #[inline]
    pub fn offer(self, arm: ArmId) -> Offer {
        let control = self.menu.control;
        let effect = self.score(arm) - self.score(control);
        let spend = self.spend(arm);
        Offer {
            arm,
            gain: self.menu.signed_value(self.row) * effect - (spend - self.spend(control)),
            spend,
        }
    }

    /// The open arms that a policy may choose: control, and then by name.
    #[inline]
    pub fn offers(self) -> impl Iterator<Item = Offer> + use<'a> {
        let open = self.menu.allowed.iter().filter(move |&&arm| self.is_open(arm));
        open.map(move |&arm| self.offer(arm))
    }

    #[inline]
    pub fn money(self, offer: Offer) -> Money {
        self.menu.till.money(offer.arm, offer.spend)
    }
}

/// The offer with the highest gain. Of equals it is the first.
#[inline]
pub(crate) fn best(offers: impl Iterator<Item = Offer>) -> Option<Offer> {
    offers.reduce(|best, later| if later.gain > best.gain { later } else { best })
}
