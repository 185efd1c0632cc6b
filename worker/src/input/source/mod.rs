//! An input's pinned files, cut into splits, and the running of its plan over one split.

mod open;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::{ArrayRef, StringArray};
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use serde::{Deserialize, Serialize};

use super::expr::{Expression, Type};
use super::files::partitions;
use super::lookup::Lookup;
use super::plan::{Plan, PlanStep};
use super::{Batch, Cells, Header, InputFile, Piece};
use crate::meter::OperatorUsage;
use crate::storage::Storage;
use crate::threads::overlapped;

/// The most splits that one input may have. The driver keeps a few tasks for each.
pub const MAX_SPLITS: usize = 50_000;

/// A piece of one of the files.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct FilePiece {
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
    files: Vec<InputFile>,
    splits: Vec<Vec<FilePiece>>,
    /// Files and row groups that the conditions ruled out.
    pub pruned: usize,
}

enum PlanOperator<'a> {
    Derive(&'a str, Expression),
    Filter(Expression),
    Limit,
}

fn operators(steps: &[PlanStep]) -> Result<Vec<PlanOperator<'_>>> {
    steps
        .iter()
        .map(|step| match step {
            PlanStep::Derive(name, sql) => Ok(PlanOperator::Derive(name, Expression::new(sql, None)?)),
            PlanStep::Filter(sql) => Ok(PlanOperator::Filter(Expression::new(sql, Some(Type::Boolean))?)),
            PlanStep::Limit(_) => Ok(PlanOperator::Limit),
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
    names
        .iter()
        .filter(|_| !partitions.is_empty())
        .filter_map(column)
        .collect()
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

    fn require(&self, header: &Header, steps: impl IntoIterator<Item = PlanStep>) -> Result<()> {
        steps.into_iter().try_for_each(|step| {
            let field = match &step {
                PlanStep::Derive(name, _) => format!("{}.derive, {name:?}", self.plan.field),
                _ => format!("{}.where", self.plan.field),
            };
            step.columns()
                .iter()
                .try_for_each(|name| match header.require_stored(&field, name) {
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
        self.files
            .iter()
            .find(|file| file.dialect.is_guessed())
            .map(|file| file.pinned.address.as_str())
    }

    /// Runs one part through some operators, and adds to the read's usage and then each operator's.
    fn run(
        &self,
        storage: &Storage,
        part: &FilePiece,
        names: &[&str],
        operators: &[PlanOperator],
        usage: &mut [OperatorUsage],
        take: &mut dyn FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let (file, storage, mut left, mut since) =
            (&self.files[part.file], storage.counting(), part.take, Instant::now());
        let (mut piece, folders) = (part.piece.clone(), partitions(&file.pinned.address));
        if self.plan.stops_early() && !self.plan.is_filtered() {
            piece.rows = piece.rows.min(part.take);
        }
        crate::input::format::reader(file.format).read(
            &storage,
            file,
            &piece,
            names,
            &mut |columns, rows, locate| {
                let stored = names
                    .iter()
                    .zip(columns)
                    .filter_map(|(&name, cells)| Some((name, cells?)));
                let columns = stored.chain(constants(&folders, names, rows));
                let mut batch = Batch::new(columns, rows, &file.pinned.address, locate, &self.nulls);
                for (operator, usage) in [None].into_iter().chain(operators.iter().map(Some)).zip(&mut *usage) {
                    match operator {
                        Some(PlanOperator::Derive(name, expression)) => batch.derive(name, expression)?,
                        Some(PlanOperator::Filter(condition)) => batch.filter(condition)?,
                        Some(PlanOperator::Limit) => left -= batch.truncate(left),
                        None => {}
                    }
                    let time = std::mem::replace(&mut since, Instant::now()).elapsed();
                    *usage += OperatorUsage {
                        rows: batch.rows() as u64,
                        time,
                        ..OperatorUsage::default()
                    };
                }
                if batch.rows() > 0 {
                    take(&batch)?;
                }
                since = Instant::now();
                Ok(())
            },
        )?;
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
    ) -> Result<Vec<OperatorUsage>> {
        let (operators, mut usage) = (
            operators(&self.plan.steps)?,
            vec![OperatorUsage::default(); self.plan.steps.len() + 1],
        );
        let used = || {
            self.plan
                .steps
                .iter()
                .flat_map(PlanStep::columns)
                .chain(self.all_columns.iter().cloned())
        };
        let names = self.plan.columns.clone().unwrap_or_else(|| used().collect());
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        for part in self
            .splits
            .get(split as usize)
            .ok_or_else(|| Failure::bug("no such split"))?
        {
            self.run(storage, part, &names, &operators, &mut usage, &mut take)?;
        }
        Ok(usage)
    }

    /// Checks that every file is still the version that was read.
    pub fn check_unchanged(&self, storage: &Storage) -> Result<()> {
        let check = |InputFile { pinned, .. }: &InputFile| {
            if storage.pin(&pinned.address)?.as_ref() == Some(pinned) {
                Ok(())
            } else {
                Err(pinned.changed())
            }
        };
        overlapped(&self.files, check).map(drop)
    }
}
