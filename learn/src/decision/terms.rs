//! The parts of a decision rule that are SQL over the row, and their values for some rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Amount, Prices};
use crate::data::block::Block;
use crate::data::table::{self, BadCell, ExtraColumn};
use crate::phrase::{quote, shorten};
use crate::{Invalid, limits};

/// How much of a term's SQL a message shows.
const MAX_SHOWN_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TermKind {
    Amount,
    Condition,
    /// The name of an arm, which an evaluated rule gives. No decision has one.
    Arm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    /// The job's field, such as `decision.costs.call`.
    pub field: String,
    pub sql: String,
    pub kind: TermKind,
    /// For a cost, the condition of its arm. A row that cannot get the arm needs no cost for it.
    only_where: Option<String>,
}

impl Term {
    pub(crate) fn is(&self, sql: &str, kind: TermKind) -> bool {
        self.sql == sql && self.kind == kind
    }

    pub fn new(field: String, sql: &str, kind: TermKind) -> Self {
        Self {
            field,
            sql: sql.into(),
            kind,
            only_where: None,
        }
    }
}

impl Prices {
    /// The conditions, and then the amounts.
    pub fn terms(&self) -> Vec<Term> {
        let mut terms = Vec::new();
        for (arm, sql) in &self.eligible {
            terms.push(Term::new(format!("decision.eligible.{arm}"), sql, TermKind::Condition));
        }

        let mut add_amount = |field: String, amount: &Amount, only_where: Option<&String>| {
            if let Amount::Sql(sql) = amount {
                terms.push(Term {
                    field,
                    sql: sql.clone(),
                    kind: TermKind::Amount,
                    only_where: only_where.cloned(),
                });
            }
        };
        if let Some(value) = &self.outcome_value {
            add_amount("decision.outcomeValue".into(), value, None);
        }
        for (field, costs) in [("costs", &self.costs), ("costsPerOutcome", &self.costs_per_outcome)] {
            for (arm, cost) in costs {
                add_amount(format!("decision.{field}.{arm}"), cost, self.eligible.get(arm));
            }
        }
        terms
    }

    /// Whether some rows have other amounts or arms than others.
    pub fn vary_by_row(&self) -> bool {
        !self.costs_per_outcome.is_empty() || !self.terms().is_empty()
    }

    /// The value, the costs and the conditions in words, a line each.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(value) = &self.outcome_value {
            lines.push(format!("A unit of the outcome is worth {value}"));
        }
        let mut parts: BTreeMap<&String, Vec<String>> = BTreeMap::new();
        for (arm, cost) in &self.costs {
            parts.entry(arm).or_default().push(format!("costs {cost}"));
        }
        for (arm, cost) in &self.costs_per_outcome {
            let part = format!("costs {cost} for each unit of the outcome");
            parts.entry(arm).or_default().push(part);
        }
        for (arm, sql) in &self.eligible {
            parts.entry(arm).or_default().push(format!("is open only where {sql}"));
        }
        for (arm, parts) in parts {
            lines.push(format!("{arm} {}", parts.join("; ")));
        }
        lines
    }
}

/// Each term's value for some rows. A condition is 1 where it holds, and else 0.
#[derive(Clone, Debug, Default)]
pub struct TermColumns<'a> {
    terms: &'a [Term],
    values: Vec<Vec<f64>>,
}

impl<'a> TermColumns<'a> {
    /// From what the SQL gave for each of `terms`, with NaN for NULL. It refuses an amount that cannot be one.
    pub fn checked(terms: &'a [Term], values: Vec<Vec<f64>>) -> Result<Self, BadCell> {
        let mut columns = Self {
            terms,
            values: Vec::new(),
        };
        for (term, mut values) in terms.iter().zip(values) {
            let only_where = term.only_where.as_ref();
            let open = only_where.and_then(|sql| columns.of(sql, TermKind::Condition).ok());
            for (row, value) in values.iter_mut().enumerate() {
                if (0.0..=limits::AMOUNT).contains(value) {
                    // Adding zero turns −0 into 0.
                    *value += 0.0;
                } else if term.kind == TermKind::Condition || open.is_some_and(|open| open[row] == 0.0) {
                    *value = 0.0;
                } else {
                    let message = not_an_amount(term, *value);
                    return Err(BadCell { row, message });
                }
            }
            columns.values.push(values);
        }
        Ok(columns)
    }

    /// As they travel with a block's rows.
    pub fn of_block(terms: &'a [Term], block: &Block) -> Self {
        Self::in_columns(terms, block, ExtraColumn::Term)
    }

    /// The same, if `column` holds the term at a place.
    pub fn in_columns(terms: &'a [Term], block: &Block, column: impl Fn(u16) -> ExtraColumn) -> Self {
        let values = |place: u16| block.extra(column(place)).map(f64::from).collect();
        Self {
            terms,
            values: (0..terms.len() as u16).map(values).collect(),
        }
    }

    /// In the order of the terms.
    pub fn values(&self) -> &[Vec<f64>] {
        &self.values
    }

    /// Extends each row's hash by its values, so that rows with one hash have one menu.
    ///
    /// The terms may be listed in any order, and under any spelling of their arms.
    pub fn extend_hashes(&self, hashes: &mut [u64]) {
        let mut columns: Vec<_> = self.terms.iter().zip(&self.values).collect();
        columns.sort_by_key(|(term, _)| (&term.sql, term.kind == TermKind::Amount));
        for (_, values) in columns {
            table::extend_hashes(hashes, values.iter().map(|value| value.to_bits()));
        }
    }

    /// One row, which has a given value of each term.
    pub fn of_one_row(terms: &'a [Term], values: &[f64]) -> Self {
        Self {
            terms,
            values: values.iter().map(|&value| vec![value]).collect(),
        }
    }

    pub(crate) fn of(&self, sql: &str, kind: TermKind) -> Result<&[f64], Invalid> {
        let mut columns = self.terms.iter().zip(&self.values);
        match columns.find(|(term, _)| term.is(sql, kind)) {
            Some((_, values)) => Ok(values),
            None => Err(Invalid(format!("decision: the rows have no value of {}", quote(sql)))),
        }
    }
}

fn not_an_amount(term: &Term, value: f64) -> String {
    let field = &term.field;
    let sql = shorten(&term.sql, MAX_SHOWN_CHARS);
    if value.is_nan() {
        return format!(
            "{field}: {sql} is NULL or not finite\n  give such rows a value with coalesce(), or leave them out with where"
        );
    }
    let most = limits::AMOUNT;
    format!("{field}: {sql} is {value:?}, and must be from 0 to {most:e}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_row_that_may_get_an_arm_needs_a_cost_for_it() {
        let prices = Prices {
            costs: [("call".into(), Amount::Sql("minutes".into()))].into(),
            eligible: [("call".into(), "phone".into())].into(),
            ..Prices::default()
        };
        let terms = prices.terms();
        let check = |phone: f64, minutes: f64| TermColumns::checked(&terms, vec![vec![1.0, phone], vec![2.0, minutes]]);

        assert_eq!(check(f64::NAN, f64::NAN).unwrap().values(), [[1.0, 0.0], [2.0, 0.0]]);
        for minutes in [f64::NAN, -1.0, f64::INFINITY] {
            let cell = check(1.0, minutes).unwrap_err();
            assert_eq!(cell.row, 1);
            assert!(cell.message.starts_with("decision.costs.call: minutes is "));
        }
    }
}
