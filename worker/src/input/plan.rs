//! The plan of one input: a read, and the row-wise steps after it, which run fused, batch by batch.
//!
//! Every expression is written out in terms of the files' own columns, so steps can change places freely.

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::cast::AsArray;
use policyjob_learn::Invalid;
use policyjob_learn::phrase::{count, list, quote};
use policyjob_protocol::input::Input;
use serde::{Deserialize, Serialize};

use super::expr::syntax::{self, Expander};
use super::expr::{Expression, Type};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PlanStep {
    /// A column's name and its SQL.
    Derive(String, String),
    Filter(String),
    Limit(u64),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The job's field, for messages.
    pub field: String,
    pub paths: Vec<String>,
    /// The columns that are read; all, if unset.
    pub columns: Option<BTreeSet<String>>,
    /// Whether the read passes over the folders and row groups that the filters rule out, and ends at the limit.
    skips: bool,
    pub steps: Vec<PlanStep>,
}

fn columns(sql: &str) -> BTreeSet<String> {
    syntax::parse(sql)
        .map(|parsed| syntax::columns(&parsed))
        .unwrap_or_default()
}

fn always_holds(sql: &str) -> bool {
    let constant = Expression::new(sql, Some(Type::Boolean))
        .ok()
        .filter(|condition| condition.inputs.is_empty());
    constant
        .and_then(|condition| condition.evaluate(Vec::new(), 1).ok())
        .is_some_and(|value| value.as_boolean().true_count() == 1)
}

impl PlanStep {
    /// The files' columns that it reads.
    pub fn columns(&self) -> BTreeSet<String> {
        match self {
            Self::Derive(_, sql) | Self::Filter(sql) => columns(sql),
            Self::Limit(_) => BTreeSet::new(),
        }
    }
}

impl Plan {
    /// The steps as the job gives them. `inherited` are further derived columns, which may use the job's own.
    pub fn logical(field: &str, input: &Input, inherited: &BTreeMap<String, String>) -> Result<Self, Invalid> {
        let (mut expander, mut steps) = (Expander::new(&input.derive), Vec::new());
        let own = input.derive.keys().map(|name| (name, None));
        for (name, sql) in own.chain(inherited.iter().map(|(name, sql)| (name, Some(sql)))) {
            let expanded = match sql {
                None => expander.derived(name),
                Some(sql) => expander.expand(sql),
            };
            let checked = expanded
                .map(|sql| sql.to_string())
                .and_then(|sql| Expression::new(&sql, None).map(|_| sql));
            let sql = checked.map_err(|cause| Invalid(format!("{field}.derive, {}: {cause}", quote(name))))?;
            steps.push(PlanStep::Derive(name.clone(), sql));
        }
        let in_filter = |cause| Invalid(format!("{field}.where: {cause}"));
        if let Some(sql) = &input.filter {
            for condition in syntax::conditions(&expander.expand(sql).map_err(in_filter)?) {
                Expression::new(&condition, Some(Type::Boolean)).map_err(in_filter)?;
                steps.push(PlanStep::Filter(condition));
            }
        }
        steps.extend(input.limit.map(PlanStep::Limit));
        Ok(Self {
            field: field.into(),
            paths: input.paths.clone(),
            steps,
            ..Self::default()
        })
    }

    pub fn derived(&self) -> impl Iterator<Item = (&String, &String)> {
        self.steps.iter().filter_map(|step| {
            if let PlanStep::Derive(name, sql) = step {
                Some((name, sql))
            } else {
                None
            }
        })
    }

    pub fn filters(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().filter_map(|step| {
            if let PlanStep::Filter(sql) = step {
                Some(sql)
            } else {
                None
            }
        })
    }

    pub fn limit(&self) -> Option<u64> {
        self.steps.iter().find_map(|step| {
            if let PlanStep::Limit(rows) = step {
                Some(*rows)
            } else {
                None
            }
        })
    }

    /// Drops conditions that always hold, derives last, and lets the read skip what the filters and the limit rule out.
    pub fn pushed_down(mut self) -> Self {
        self.steps
            .retain(|step| !matches!(step, PlanStep::Filter(sql) if always_holds(sql)));
        self.steps.sort_by_key(|step| matches!(step, PlanStep::Derive(..)));
        Self { skips: true, ..self }
    }

    /// Conditions by which partition folders and row groups are passed over.
    pub fn pruning(&self) -> Vec<&str> {
        self.filters().filter(|_| self.skips).map(String::as_str).collect()
    }

    /// Whether the read ends as soon as the limit is met.
    pub fn stops_early(&self) -> bool {
        self.skips && self.limit().is_some()
    }

    pub fn is_filtered(&self) -> bool {
        self.filters().next().is_some()
    }

    /// Drops what does not lead to the `wanted` columns.
    pub fn projected(mut self, wanted: &BTreeSet<String>) -> Self {
        self.steps
            .retain(|step| !matches!(step, PlanStep::Derive(name, _) if !wanted.contains(name)));
        let stored = wanted
            .iter()
            .filter(|name| self.derived().all(|(derived, _)| derived != *name))
            .cloned();
        Self {
            columns: Some(stored.chain(self.steps.iter().flat_map(PlanStep::columns)).collect()),
            ..self
        }
    }

    /// The read and each step, in words.
    pub fn describe(&self) -> Vec<String> {
        let paths = list(self.paths.iter().map(|path| format!("{path:?}")));
        let mut read = format!(
            "{} {paths}",
            if self.paths.len() > 1 { "Read and Union" } else { "Read" }
        );
        read += &self.columns.as_ref().map_or(", all columns".into(), |names| {
            format!(", columns {}", list(names.iter().map(|name| quote(name))))
        });
        read.extend(
            (!self.pruning().is_empty()).then(|| format!(", only where {} may hold", self.pruning().join(" AND "))),
        );
        read.extend(
            self.limit()
                .filter(|_| self.skips)
                .map(|rows| format!(", until {} rows pass", count(rows))),
        );
        let step = |step: &PlanStep| match step {
            PlanStep::Derive(name, sql) => format!("Derive {} = {sql}", quote(name)),
            PlanStep::Filter(sql) => format!("Filter {sql}"),
            PlanStep::Limit(rows) => format!("Limit {}", count(*rows)),
        };
        std::iter::once(read).chain(self.steps.iter().map(step)).collect()
    }
}
