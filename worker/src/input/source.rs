//! An input's pinned files, cut into splits, and the running of its plan over one split.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Field};
use policyjob_learn::phrase::count;
use policyjob_learn::refuse;
use serde::{Deserialize, Serialize};

use super::files::partitions;
use super::header::Lookup;
use super::plan::{Plan, Step};
use super::{Batch, Cells, File, Header, Inspected, Look, Piece, detect, reader};
use crate::failure::{Failure, Result};
use crate::job::{Format, Input};
use crate::meter::Usage;
use crate::sql::{Expression, Type};
use crate::storage::{Pinned, Storage, overlapped};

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
fn constants<'a>(file: &str, names: &[&'a str], rows: usize) -> Vec<(&'a str, Cells)> {
    let partitions = partitions(file);
    let lookup = Lookup::new(partitions.iter().map(|(name, _)| name));
    let column = |name: &&'a str| {
        let values = std::iter::repeat_n(partitions[lookup.find(name)?].1.as_deref(), rows);
        Some((*name, (Arc::new(values.collect::<StringArray>()) as ArrayRef).into()))
    };
    names.iter().filter(|_| !partitions.is_empty()).filter_map(column).collect()
}

impl Source {
    /// Looks at a file, unless its folders' names rule it out.
    fn inspect(&self, look: Look, format: Format) -> Result<Option<(Format, Inspected)>> {
        let (address, mut by_content) = (&look.file.address, Vec::new());
        for &condition in look.conditions {
            let names: Vec<&str> = condition.inputs.iter().map(|(name, _)| name.as_str()).collect();
            let columns = constants(address, &names, 1);
            if columns.is_empty() {
                by_content.push(condition);
            } else if columns.len() == names.len() {
                let mut batch = Batch::new(columns, 1, address, &|_| "its folder".into(), &self.nulls);
                batch.filter(condition)?;
                if batch.rows() == 0 {
                    return Ok(None);
                }
            }
        }
        let format = if format == Format::Auto { detect(look)? } else { format };
        let mut inspected = reader(format).inspect(Look { conditions: &by_content, ..look })?;
        // A folder's value stands in for a column of the same name.
        let folders = partitions(address);
        let lookup = Lookup::new(folders.iter().map(|(name, _)| name));
        inspected.fields.retain(|field| folders.is_empty() || lookup.find(field.name()).is_none());
        inspected.fields.extend(folders.into_iter().map(|(name, _)| Field::new(name, DataType::Utf8, true)));
        Ok(Some((format, inspected)))
    }

    /// How many rows of a part pass the filters.
    fn passing(&self, storage: &Storage, part: &Part) -> Result<u64> {
        let steps: Vec<Step> = self.plan.filters().cloned().map(Step::Filter).collect();
        if steps.is_empty() {
            return Ok(part.piece.rows);
        }
        let (names, mut rows): (BTreeSet<String>, _) = (steps.iter().flat_map(Step::columns).collect(), 0);
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.run(
            storage,
            part,
            &names,
            &operators(&steps)?,
            &mut vec![Usage::default(); steps.len() + 1],
            &mut |batch| {
                rows += batch.rows() as u64;
                Ok(())
            },
        )?;
        Ok(rows)
    }

    /// Reads the files' schemas and cuts them into splits of about `split_bytes`, in order.
    ///
    /// `hints` are names that the files probably have, which help to find a header below a title.
    pub fn open(
        storage: &Storage,
        files: &[Pinned],
        input: &Input,
        plan: Plan,
        hints: &[String],
        split_bytes: u64,
    ) -> Result<(Self, Header)> {
        let nulls =
            input.csv.null_values.clone().unwrap_or_else(|| policyjob_learn::text::NULLS.map(String::from).into());
        let conditions: Vec<_> =
            plan.prune.iter().map(|sql| Expression::new(sql, Some(Type::Boolean))).collect::<Result<_, _>>()?;
        let conditions = &conditions.iter().collect::<Vec<_>>();
        let (mut header, mut parts, mut left) = (Header::default(), Vec::new(), plan.limit());
        header.derived = plan.derived().map(|(name, _)| name.clone()).collect();
        let (stops_early, filtered) = (plan.stops_early, plan.filters().next().is_some());
        let mut source =
            Self { plan, all_columns: Vec::new(), nulls, files: Vec::new(), splits: Vec::new(), pruned: 0 };
        // Schemas are dropped chunk by chunk, since a wide one repeated for every file would fill the memory.
        for files in files.chunks(if stops_early { 1 } else { 256 }) {
            let enough = left.filter(|_| stops_early && !filtered).unwrap_or(u64::MAX);
            let look = |file: &Pinned| {
                source.inspect(
                    Look { storage, file, csv: &input.csv, bytes: split_bytes, hints, enough, conditions },
                    input.format,
                )
            };
            for (file, found) in files.iter().zip(overlapped(files, look)?) {
                source.pruned += found.as_ref().map_or(1, |(_, found)| found.pruned);
                let Some((format, Inspected { fields, pieces, dialect, .. })) = found else { continue };
                header.add(&file.address, &fields, format != Format::JsonLines);
                source.files.push(File { pinned: file.clone(), format, dialect });
                for piece in pieces {
                    let mut part = Part { file: source.files.len() - 1, piece, take: u64::MAX };
                    match &mut left {
                        Some(0) if stops_early => break,
                        Some(left) => {
                            source.require(&header, source.plan.filters().map(|sql| Step::Filter(sql.clone())))?;
                            part.take = source.passing(storage, &part)?.min(*left);
                            *left -= part.take;
                        }
                        None => {}
                    }
                    parts.extend((part.take > 0 || !stops_early).then_some(part));
                }
            }
            if stops_early && left == Some(0) {
                break;
            }
        }
        source.cut(parts, split_bytes)?;
        source.all_columns.clone_from(&header.names);
        Ok((source, header))
    }

    fn cut(&mut self, parts: Vec<Part>, split_bytes: u64) -> Result<()> {
        let mut room = 0;
        for part in parts {
            let weight = part.piece.weight;
            match self.splits.last_mut() {
                Some(split) if weight <= room => split.push(part),
                _ => {
                    self.splits.push(vec![part]);
                    room = split_bytes;
                }
            }
            room = room.saturating_sub(weight);
        }
        let field = &self.plan.field;
        match (self.splits.len(), self.files.first()) {
            (0, Some(file)) if self.plan.filters().next().is_none() => {
                refuse!("{field}: {} is empty: it has column names but no rows", file.pinned.address)
            }
            (0, _) => Err(self.empty()),
            (1..=MAX_SPLITS, _) => Ok(()),
            (splits, _) => refuse!(
                "{field}: the files make {} splits, and one job reads at most {}",
                count(splits as u64),
                count(MAX_SPLITS as u64)
            ),
        }
    }

    /// Says that no row came out.
    pub fn empty(&self) -> Failure {
        let cause = if self.plan.filters().next().is_some() {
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
            step.columns().iter().try_for_each(|name| header.require_stored(&field, name))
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
        let mut piece = part.piece.clone();
        if self.plan.stops_early && self.plan.filters().next().is_none() {
            piece.rows = piece.rows.min(part.take);
        }
        reader(file.format).read(&storage, file, &piece, names, &mut |columns, rows, locate| {
            let stored = names.iter().zip(columns).filter_map(|(&name, cells)| Some((name, cells?)));
            let columns = stored.chain(constants(&file.pinned.address, names, rows));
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
        let used = self.plan.steps.iter().flat_map(Step::columns).chain(self.all_columns.iter().cloned());
        let names = self.plan.columns.clone().unwrap_or_else(|| used.collect());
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
