//! An arm's merit in SQL: its net value over control, less what it takes of any limits at their prices.

use super::dialect::Dialect;
use super::layers::Names;
use crate::data::arms::ArmId;
use crate::decision::supply::ShadowPrices;
use crate::decision::terms::{Term, TermKind};
use crate::decision::{Amount, Decision};

/// The merit of an arm that a row cannot get. Control's is zero, so it never wins.
const CLOSED: &str = "-1e0";

/// A term as a number: a double, or 1 where a condition holds.
pub(super) fn term_value(dialect: Dialect, kind: TermKind, sql: &str) -> String {
    match kind {
        TermKind::Amount => dialect.as_double(sql),
        TermKind::Arm => sql.into(),
        TermKind::Condition => format!("CASE WHEN {sql} THEN 1 ELSE 0 END"),
    }
}

pub(super) struct MeritWriter<'a> {
    pub dialect: Dialect,
    pub decision: &'a Decision,
    pub control: ArmId,
    pub prices: &'a ShadowPrices,
    pub terms: &'a [Term],
    pub names: &'a Names,
}

impl MeritWriter<'_> {
    fn term(&self, sql: &str, kind: TermKind) -> String {
        let place = self.terms.iter().position(|term| term.is(sql, kind));
        self.dialect.field(&self.names.term(place.unwrap_or_default()))
    }

    fn amount(&self, amount: &Amount) -> String {
        match amount {
            Amount::Fixed(amount) => format!("{amount:e}"),
            Amount::Sql(sql) => self.term(sql, TermKind::Amount),
        }
    }

    fn spend(&self, arm: ArmId, score: &str) -> String {
        let cost = self.amount(&self.decision.costs[arm.index()]);
        match self.decision.costs_per_outcome.get(&arm) {
            Some(per_outcome) => {
                let per_outcome = self.amount(per_outcome);
                format!("({cost} + {per_outcome} * CASE WHEN {score} > 0 THEN {score} ELSE 0 END)")
            }
            None => cost,
        }
    }

    /// `effect` is the arm's score less control's. Only a cost per outcome asks for a `score`.
    pub fn write(&self, arm: ArmId, effect: &str, score: impl Fn(ArmId) -> String) -> String {
        let sign = self.decision.goal.sign();
        let value = match &self.decision.outcome_value {
            Amount::Fixed(value) => format!("{:e}", sign * value),
            by_row => format!("{sign:e} * {}", self.amount(by_row)),
        };

        let per_spend = 1.0 + self.prices.budget;
        let per_row = self.prices.capacities[arm.index()];
        let charge = match (self.decision.fixed_spend(arm), self.decision.fixed_spend(self.control)) {
            (Some(spend), Some(of_control)) => format!("{:e}", (spend - of_control) * per_spend + per_row),
            _ => {
                let spend = |arm: ArmId| self.spend(arm, &score(arm));
                format!(
                    "({} - {}) * {per_spend:e} + {per_row:e}",
                    spend(arm),
                    spend(self.control)
                )
            }
        };

        let merit = format!("{effect} * ({value}) - ({charge})");
        match self.decision.eligible.get(&arm) {
            Some(condition) => {
                let holds = self.term(condition, TermKind::Condition);
                format!("CASE WHEN {holds} = 1 THEN {merit} ELSE {CLOSED} END")
            }
            None => merit,
        }
    }
}
