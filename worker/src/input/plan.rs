//! The plan of one input: a read, and the row-wise steps after it, which run fused, batch by batch.
//!
//! Every expression is written out in terms of stored columns, the files' own or joined ones, so steps can change places freely.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::cast::AsArray;
use datafusion_sql::sqlparser::ast::Expr;
use policyjob_learn::Invalid;
use policyjob_learn::data::text::fold;
use policyjob_learn::decision::terms::{Term, TermKind};
use policyjob_learn::phrase::{count, list, quote};
use policyjob_protocol::input::{Input, Join};
use serde::{Deserialize, Serialize};

use super::expr::syntax::{self, Expander};
use super::expr::{Expression, Type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PlanStep {
    /// A column's name and its SQL.
    Derive {
        name: String,
        sql: String,
    },
    Filter(String),
    Limit(u64),
    /// The input's join at a place in its list.
    Join {
        place: usize,
        description: String,
    },
    /// A term of the decision, the holdout's condition or an evaluated rule. Its column has the name of its field.
    Term {
        field: String,
        sql: String,
        kind: TermKind,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The job's field, for messages.
    pub field: String,
    pub paths: Vec<String>,
    /// The columns that are read; all, if unset.
    pub columns: Option<BTreeSet<String>>,
    /// The folded names of those that joins bring, and that the files need not have.
    joined: BTreeSet<String>,
    /// Whether the read passes over the folders and row groups that the filters rule out, and ends at the limit.
    skips: bool,
    pub steps: Vec<PlanStep>,
}

fn find_limit(steps: &[PlanStep]) -> Option<u64> {
    steps.iter().find_map(|step| match step {
        PlanStep::Limit(rows) => Some(*rows),
        _ => None,
    })
}

/// Whether a condition reads no column and is true.
fn always_holds(sql: &str) -> bool {
    let Ok(condition) = Expression::new(sql, Some(Type::Boolean)) else {
        return false;
    };
    if !condition.inputs.is_empty() {
        return false;
    }
    let value = condition.evaluate(Vec::new(), 1);
    value.is_ok_and(|value| value.as_boolean().true_count() == 1)
}

/// The step that derives a column from its expanded SQL, once that is checked.
fn derive_step(name: &str, expanded: Expr) -> Result<PlanStep, Invalid> {
    let sql = expanded.to_string();
    Expression::new(&sql, None)?;
    Ok(PlanStep::Derive { name: name.into(), sql })
}

/// A checked step for each condition of an expanded `where`.
fn filter_steps(expanded: Expr) -> Result<Vec<PlanStep>, Invalid> {
    let mut steps = Vec::new();
    for condition in syntax::conditions(&expanded) {
        Expression::new(&condition, Some(Type::Boolean))?;
        steps.push(PlanStep::Filter(condition));
    }
    Ok(steps)
}

fn describe_join(join: &Join) -> String {
    let paths = list(join.table.paths.iter().map(|path| format!("{path:?}")));
    let keys = join
        .keys
        .iter()
        .map(|key| format!("{} = {}", quote(&key.left), quote(&key.right)));
    let mut text = format!("Left join {paths} on {}", keys.collect::<Vec<_>>().join(" AND "));
    if !join.aggregates.is_empty() {
        text += &format!(", aggregating {}", list(join.aggregates.keys().map(|name| quote(name))));
    }
    text
}

impl PlanStep {
    /// The files' columns that it reads.
    pub fn columns(&self) -> BTreeSet<String> {
        match self {
            Self::Derive { sql, .. } | Self::Filter(sql) | Self::Term { sql, .. } => match syntax::parse(sql) {
                Ok(parsed) => syntax::columns(&parsed),
                Err(_) => BTreeSet::new(),
            },
            Self::Limit(_) | Self::Join { .. } => BTreeSet::new(),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Derive { name, sql } => format!("Derive {} = {sql}", quote(name)),
            Self::Filter(sql) => format!("Filter {sql}"),
            Self::Limit(rows) => format!("Limit {}", count(*rows)),
            Self::Join { description, .. } => description.clone(),
            Self::Term { field, sql, .. } => format!("Compute {field} = {sql}"),
        }
    }
}

impl Plan {
    /// The steps as the job gives them. `inherited` are further derived columns, which may use the job's own.
    pub fn logical(field: &str, input: &Input, inherited: &BTreeMap<String, String>) -> Result<Self, Invalid> {
        let in_derive = |name: &str, cause: Invalid| Invalid(format!("{field}.derive, {}: {cause}", quote(name)));
        let mut expander = Expander::new(&input.derive);
        let mut steps = Vec::new();

        for (place, join) in input.joins.iter().enumerate() {
            let description = describe_join(join);
            steps.push(PlanStep::Join { place, description });
        }
        for (name, sql) in &input.derive {
            let expanded = syntax::check_dates_are_quoted(sql).and_then(|()| expander.expand_column(name));
            let step = expanded.and_then(|sql| derive_step(name, sql));
            steps.push(step.map_err(|cause| in_derive(name, cause))?);
        }
        for (name, sql) in inherited {
            let step = expander.expand(sql).and_then(|sql| derive_step(name, sql));
            steps.push(step.map_err(|cause| in_derive(name, cause))?);
        }
        if let Some(sql) = &input.filter {
            let expanded = syntax::check_dates_are_quoted(sql).and_then(|()| expander.expand(sql));
            let filters = expanded.and_then(filter_steps);
            steps.extend(filters.map_err(|cause| Invalid(format!("{field}.where: {cause}")))?);
        }
        if let Some(rows) = input.limit {
            steps.push(PlanStep::Limit(rows));
        }

        Ok(Self {
            field: field.into(),
            paths: input.paths.clone(),
            steps,
            ..Self::default()
        })
    }

    /// Adds the decision's terms. They may name the input's own derived columns, and those that are `inherited`.
    pub(crate) fn with_terms(
        mut self,
        terms: &[Term],
        input: &Input,
        inherited: &BTreeMap<String, String>,
    ) -> Result<Self, Invalid> {
        let mut expander = Expander::new(&input.derive);
        for Term { field, sql, kind, .. } in terms {
            let mut checked = || {
                syntax::check_dates_are_quoted(sql)?;
                let sql = expander.expand(&syntax::substitute(sql, inherited)?)?.to_string();
                Expression::of_term(&sql, *kind).map(|_| sql)
            };
            self.steps.push(PlanStep::Term {
                field: field.clone(),
                sql: checked().map_err(|cause| Invalid(format!("{field}: {cause}")))?,
                kind: *kind,
            });
        }
        Ok(self)
    }

    /// The name and the SQL of each derived column.
    pub(crate) fn derived(&self) -> impl Iterator<Item = (&String, &String)> {
        self.steps.iter().filter_map(|step| match step {
            PlanStep::Derive { name, sql } => Some((name, sql)),
            _ => None,
        })
    }

    /// The SQL of each derived column, in terms of the files' own.
    pub(crate) fn written_out(&self) -> BTreeMap<String, String> {
        self.derived().map(|(name, sql)| (name.clone(), sql.clone())).collect()
    }

    /// The steps before the first join, which see the files' own rows.
    pub(crate) fn early_steps(&self) -> &[PlanStep] {
        let first_join = self.steps.iter().position(|step| matches!(step, PlanStep::Join { .. }));
        &self.steps[..first_join.unwrap_or(self.steps.len())]
    }

    /// The conditions before any join.
    pub(crate) fn filters(&self) -> impl Iterator<Item = &String> {
        self.early_steps().iter().filter_map(|step| match step {
            PlanStep::Filter(sql) => Some(sql),
            _ => None,
        })
    }

    /// The limit, unless it comes after a join.
    pub fn limit(&self) -> Option<u64> {
        find_limit(self.early_steps())
    }

    /// The limit, if it comes after a join.
    pub fn late_limit(&self) -> Option<u64> {
        find_limit(&self.steps[self.early_steps().len()..])
    }

    /// Moves the conditions that read no `joined` column before the joins, and the limit too if all of them move.
    pub(crate) fn with_joins_placed(mut self, joined: BTreeSet<String>) -> Self {
        let is_late = |step: &PlanStep| {
            matches!(step, PlanStep::Filter(_)) && step.columns().iter().any(|name| joined.contains(&fold(name)))
        };
        let has_late_filter = self.steps.iter().any(is_late);
        self.steps.sort_by_cached_key(|step| match step {
            PlanStep::Filter(_) => is_late(step),
            PlanStep::Limit(_) => has_late_filter,
            _ => true,
        });
        Self { joined, ..self }
    }

    pub(crate) fn is_joined(&self, column: &str) -> bool {
        !self.joined.is_empty() && self.joined.contains(&fold(column))
    }

    /// The same plan up to a step, for some of the columns.
    pub(crate) fn up_to(&self, step: usize, wanted: &BTreeSet<String>) -> Self {
        let mut plan = self.clone();
        plan.steps.truncate(step);
        plan.projected(wanted)
    }

    /// Drops conditions that always hold, derives last, and lets the read skip what the filters and the limit rule out.
    pub fn pushed_down(mut self) -> Self {
        self.steps
            .retain(|step| !matches!(step, PlanStep::Filter(sql) if always_holds(sql)));
        self.steps
            .sort_by_key(|step| matches!(step, PlanStep::Derive { .. } | PlanStep::Term { .. }));
        Self { skips: true, ..self }
    }

    /// Conditions by which partition folders and row groups are passed over.
    pub(crate) fn pruning(&self) -> Vec<&str> {
        if !self.skips {
            return Vec::new();
        }
        self.filters().map(String::as_str).collect()
    }

    /// Whether the read ends as soon as the limit is met.
    pub(crate) fn stops_early(&self) -> bool {
        self.skips && self.limit().is_some()
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.filters().next().is_some()
    }

    /// Drops what does not lead to the `wanted` columns.
    pub(crate) fn projected(mut self, wanted: &BTreeSet<String>) -> Self {
        self.steps
            .retain(|step| !matches!(step, PlanStep::Derive { name, .. } if !wanted.contains(name)));

        let is_derived = |name: &String| self.derived().any(|(derived, _)| derived == name);
        let mut columns: BTreeSet<String> = wanted.iter().filter(|name| !is_derived(name)).cloned().collect();
        columns.extend(self.steps.iter().flat_map(PlanStep::columns));

        self.columns = Some(columns);
        self
    }

    /// The read and each step, in words.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = vec![self.describe_read()];
        lines.extend(self.steps.iter().map(PlanStep::describe));
        lines
    }

    fn describe_read(&self) -> String {
        let operator = if self.paths.len() > 1 { "Read and Union" } else { "Read" };
        let paths = list(self.paths.iter().map(|path| format!("{path:?}")));
        let columns = match &self.columns {
            Some(names) => {
                let own = names.iter().filter(|name| !self.is_joined(name));
                format!("columns {}", list(own.map(|name| quote(name))))
            }
            None => "all columns".into(),
        };
        let mut text = format!("{operator} {paths}, {columns}");

        let conditions = self.pruning();
        if !conditions.is_empty() {
            text += &format!(", only where {} may hold", conditions.join(" AND "));
        }
        if self.skips
            && let Some(rows) = self.limit()
        {
            text += &format!(", until {} rows pass", count(rows));
        }
        text
    }
}
