//! An input's pinned files, cut into splits, and the running of its plan over one split.

mod open;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::{ArrayRef, StringArray};
use policyjob_learn::refuse;
use serde::{Deserialize, Serialize};

use super::files::partitions;
use super::lookup::Lookup;
use super::plan::{Plan, Step};
use super::{Batch, Cells, File, Header, Piece};
use crate::failure::{Failure, Result};
use crate::meter::Usage;
use crate::sql::{Expression, Type};
use crate::storage::Storage;
use crate::threads::overlapped;

/// The most splits that one input may have. The driver keeps a few tasks for each.
pub const MAX_SPLITS: usize = 50_000;

/// A piece of one of the files.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Part {
    file: usize,
    piece: Piece,
    /// How many of its rows come within the limit.
    take: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub plan: Plan,
    /// The columns that an unprojected plan reads.
    all_columns: Vec<String>,
    nulls: Vec<String>,
    files: Vec<File>,
    splits: Vec<Vec<Part>>,
    /// Files and row groups that the conditions ruled out.
    pub pruned: usize,
}

enum Operator<'a> {
    Derive(&'a str, Expression),
    Filter(Expression),
    Limit,
}

fn operators(steps: &[Step]) -> Result<Vec<Operator<'_>>> {
    steps
        .iter()
        .map(|step| match step {
            Step::Derive(name, sql) => Ok(Operator::Derive(name, Expression::new(sql, None)?)),
            Step::Filter(sql) => Ok(Operator::Filter(Expression::new(sql, Some(Type::Boolean))?)),
            Step::Limit(_) => Ok(Operator::Limit),
        })
        .collect()
}

/// The named columns that a file's folders give, the same for each of `rows`.
fn constants<'a>(partitions: &[(String, Option<String>)], names: &[&'a str], rows: usize) -> Vec<(&'a str, Cells)> {
    let lookup = Lookup::new(partitions.iter().map(|(name, _)| name));
    let column = |name: &&'a str| {
        let values = std::iter::repeat_n(partitions[lookup.find(name)?].1.as_deref(), rows);
        Some((*name, (Arc::new(values.collect::<StringArray>()) as ArrayRef).into()))
    };
    names.iter().filter(|_| !partitions.is_empty()).filter_map(column).collect()
}

impl Source {
    /// Says that no row came out.
    pub fn empty(&self) -> Failure {
        let cause = if self.plan.is_filtered() {
            ".where: no row meets the condition"
        } else {
            ": the input is empty: it has no rows"
        };
        Failure::Invalid(format!("{}{cause}", self.plan.field))
    }

    fn require(&self, header: &Header, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        steps.into_iter().try_for_each(|step| {
            let field = match &step {
                Step::Derive(name, _) => format!("{}.derive, {name:?}", self.plan.field),
                _ => format!("{}.where", self.plan.field),
            };
            step.columns().iter().try_for_each(|name| match header.require_stored(&field, name) {
                Err(Failure::Invalid(cause)) if header.resolve(name).is_none() => {
                    refuse!("{cause}\n  if it is text, put it in single quotes")
                }
                checked => checked,
            })
        })
    }

    /// Narrows the plan to the `wanted` columns, and checks that the files have what its steps read.
    pub fn project(&mut self, header: &Header, wanted: &BTreeSet<String>) -> Result<()> {
        (self.plan, self.all_columns) = (std::mem::take(&mut self.plan).projected(wanted), Vec::new());
        self.require(header, self.plan.steps.clone())
    }

    pub fn files(&self) -> usize {
        self.files.len()
    }

    pub fn splits(&self) -> u32 {
        self.splits.len() as u32
    }

    /// The first file that was not UTF-8, and whose encoding was guessed.
    pub fn guessed_encoding(&self) -> Option<&str> {
        self.files.iter().find(|file| file.dialect.is_guessed()).map(|file| file.pinned.address.as_str())
    }

    /// Runs one part through some operators, and adds to the read's usage and then each operator's.
    fn run(
        &self,
        storage: &Storage,
        part: &Part,
        names: &[&str],
        operators: &[Operator],
        usage: &mut [Usage],
        take: &mut dyn FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let (file, storage, mut left, mut since) =
            (&self.files[part.file], storage.counting(), part.take, Instant::now());
        let (mut piece, folders) = (part.piece.clone(), partitions(&file.pinned.address));
        if self.plan.stops_early() && !self.plan.is_filtered() {
            piece.rows = piece.rows.min(part.take);
        }
        file.format.reader().read(&storage, file, &piece, names, &mut |columns, rows, locate| {
            let stored = names.iter().zip(columns).filter_map(|(&name, cells)| Some((name, cells?)));
            let columns = stored.chain(constants(&folders, names, rows));
            let mut batch = Batch::new(columns, rows, &file.pinned.address, locate, &self.nulls);
            for (operator, usage) in [None].into_iter().chain(operators.iter().map(Some)).zip(&mut *usage) {
                match operator {
                    Some(Operator::Derive(name, expression)) => batch.derive(name, expression)?,
                    Some(Operator::Filter(condition)) => batch.filter(condition)?,
                    Some(Operator::Limit) => left -= batch.truncate(left),
                    None => {}
                }
                let time = std::mem::replace(&mut since, Instant::now()).elapsed();
                *usage += Usage { rows: batch.rows() as u64, time, ..Usage::default() };
            }
            if batch.rows() > 0 {
                take(&batch)?;
            }
            since = Instant::now();
            Ok(())
        })?;
        usage[0].bytes += storage.bytes_read();
        Ok(())
    }

    /// Reads a split batch by batch. The next is read only when `take` returns, so memory stays flat.
    ///
    /// Returns the usage of the read and of each step.
    pub fn read(
        &self,
        storage: &Storage,
        split: u32,
        mut take: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<Vec<Usage>> {
        let (operators, mut usage) = (operators(&self.plan.steps)?, vec![Usage::default(); self.plan.steps.len() + 1]);
        let used = || self.plan.steps.iter().flat_map(Step::columns).chain(self.all_columns.iter().cloned());
        let names = self.plan.columns.clone().unwrap_or_else(|| used().collect());
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        for part in self.splits.get(split as usize).ok_or_else(|| Failure::bug("no such split"))? {
            self.run(storage, part, &names, &operators, &mut usage, &mut take)?;
        }
        Ok(usage)
    }

    /// Checks that every file is still the version that was read.
    pub fn check_unchanged(&self, storage: &Storage) -> Result<()> {
        let check = |File { pinned, .. }: &File| {
            if storage.pin(&pinned.address)?.as_ref() == Some(pinned) { Ok(()) } else { Err(pinned.changed()) }
        };
        overlapped(&self.files, check).map(drop)
    }
}
