//! Reading an input split: each batch passes through all the plan's steps before the next is read.

use std::collections::BTreeSet;
use std::time::Instant;

use policyjob_protocol::failure::{Failure, Result};

use super::delta::DeltaColumns;
use super::join::{Joined, JoinedColumn};
use super::{FilePiece, InputFile, Source};
use crate::input::batch::Batch;
use crate::input::cells::Cells;
use crate::input::expr::{Expression, Type};
use crate::input::formats::ReadRequest;
use crate::input::plan::{Plan, PlanStep};
use crate::meter::OperatorUsage;
use crate::storage::Storage;

/// A step of a plan, with its SQL compiled.
enum PlanOperator<'a> {
    Derive(&'a str, Expression),
    /// A derived column that is named for its field.
    Term(&'a str, Expression),
    Filter(Expression),
    Limit,
    /// A limit after a join, with the rows that the input split may still give.
    LateLimit(u64),
    Join(JoinOperator<'a>),
}

/// Adds a join's columns to an input split's rows, which come in the order in which they were matched.
struct JoinOperator<'a> {
    columns: Vec<(&'a str, JoinedColumn<'a>)>,
    rows_done: usize,
}

impl<'a> JoinOperator<'a> {
    fn new(source: &'a Source, joined: &'a Joined, place: usize, names: &'a BTreeSet<String>) -> Result<Self> {
        let Some((join, rows)) = source.joins.get(place).zip(joined.rows.get(place)) else {
            return Err(Failure::bug("an input is read before its join"));
        };
        Ok(Self {
            columns: join.columns(rows, names),
            rows_done: 0,
        })
    }

    fn apply<'b>(&mut self, batch: &mut Batch<'b>) -> Result<()>
    where
        'a: 'b,
    {
        for (name, column) in &self.columns {
            batch.add_stored(name, column.cells(self.rows_done, batch.rows())?);
        }
        self.rows_done += batch.rows();
        Ok(())
    }
}

/// A read of some columns and the operators after it, with the usage of each so far.
struct ReadPipeline<'a> {
    source: &'a Source,
    names: Vec<&'a str>,
    operators: Vec<PlanOperator<'a>>,
    read_usage: OperatorUsage,
    operator_usage: Vec<OperatorUsage>,
}

/// Adds a batch's rows, and the time since the lap started, to an operator's usage. The next lap starts now.
fn end_lap(usage: &mut OperatorUsage, batch: &Batch, lap_start: &mut Instant) {
    let now = Instant::now();
    usage.rows += batch.rows() as u64;
    usage.time += now - *lap_start;
    *lap_start = now;
}

/// The named columns as the table has them, from those that a file `stored` and from its partition values.
fn table_columns<'a>(
    source: &Source,
    file: &InputFile,
    table: Option<&DeltaColumns>,
    names: &[&'a str],
    stored: Vec<Option<Cells>>,
    rows: usize,
) -> Result<Vec<(&'a str, Cells)>> {
    let partitions = file.table_file.partition_columns(names, rows);
    let mut columns = Vec::new();
    for ((&name, stored), partition) in names.iter().zip(stored).zip(partitions) {
        let cells = match table {
            Some(table) => {
                let array = partition.or(stored.map(|cells| cells.array));
                table
                    .conform(&file.table_file.pinned.address, name, array, rows)?
                    .map(Cells::from)
            }
            None => partition.map(Cells::from).or(stored.map(|cells| Cells {
                spelling: source.spelling(file, name).or(cells.spelling),
                ..cells
            })),
        };
        columns.extend(cells.map(|cells| (name, cells)));
    }
    Ok(columns)
}

impl<'a> ReadPipeline<'a> {
    fn new(source: &'a Source, names: &'a BTreeSet<String>, steps: &'a [PlanStep], joined: &'a Joined) -> Result<Self> {
        let mut operators = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            operators.push(match step {
                PlanStep::Derive { name, sql } => PlanOperator::Derive(name, Expression::new(sql, None)?),
                PlanStep::Filter(sql) => PlanOperator::Filter(Expression::new(sql, Some(Type::Boolean))?),
                PlanStep::Limit(_) if index < source.plan.early_steps().len() => PlanOperator::Limit,
                PlanStep::Limit(_) => PlanOperator::LateLimit(joined.rows_within_limit),
                PlanStep::Join { place, .. } => PlanOperator::Join(JoinOperator::new(source, joined, *place, names)?),
                PlanStep::Term { field, sql, kind } => PlanOperator::Term(field, Expression::of_term(sql, *kind)?),
            });
        }
        Ok(Self {
            source,
            names: names
                .iter()
                .map(String::as_str)
                .filter(|name| !source.plan.is_joined(name))
                .collect(),
            operators,
            read_usage: OperatorUsage::default(),
            operator_usage: vec![OperatorUsage::default(); steps.len()],
        })
    }

    /// Hands `take` each batch of a piece that still has rows after the last operator.
    fn run(
        &mut self,
        storage: &Storage,
        piece: &FilePiece,
        take: &mut dyn FnMut(&mut Batch) -> Result<()>,
    ) -> Result<()> {
        let source = self.source;
        let file = &source.files[piece.file];
        let storage = storage.counting();
        let mut rows_left = piece.rows_within_limit;
        let mut lap_start = Instant::now();

        let deleted = file.table_file.deleted.as_ref().map(|rows| rows.places()).transpose()?;
        let mut next_row = piece.piece.first_row - 1;
        let mut wanted = piece.piece.clone();
        if source.plan.stops_early() && !source.plan.is_filtered() && deleted.is_none() {
            wanted.rows = wanted.rows.min(rows_left);
        }

        let table = file
            .table_file
            .delta_table
            .map(|place| source.delta_tables[place].columns())
            .transpose()?;
        let stored_names: Vec<&str> = match &table {
            Some(table) => self
                .names
                .iter()
                .map(|name| table.physical_name(name).unwrap_or(""))
                .collect(),
            None => self.names.clone(),
        };
        let request = ReadRequest {
            storage: &storage,
            file: &file.table_file.pinned,
            cache: &source.cache,
            format: &file.format,
            piece: &wanted,
            names: &stored_names,
        };

        file.format.reader().read(request, &mut |stored, rows, locate| {
            let columns = table_columns(source, file, table.as_ref(), &self.names, stored, rows)?;
            let mut batch = Batch::new(columns, rows, &request.file.address, locate, &source.nulls);
            if let Some(deleted) = &deleted {
                batch.keep(&deleted.remaining(next_row..next_row + rows as u64))?;
                next_row += rows as u64;
            }
            end_lap(&mut self.read_usage, &batch, &mut lap_start);

            for (operator, usage) in self.operators.iter_mut().zip(&mut self.operator_usage) {
                match operator {
                    PlanOperator::Derive(name, expression) => batch.derive(name, expression)?,
                    PlanOperator::Term(field, expression) => {
                        batch
                            .derive(field, expression)
                            .map_err(|failure| failure.in_field(field))?;
                    }
                    PlanOperator::Filter(condition) => batch.filter(condition)?,
                    PlanOperator::Limit => rows_left -= batch.truncate(rows_left),
                    PlanOperator::LateLimit(rows_left) => *rows_left -= batch.truncate(*rows_left),
                    PlanOperator::Join(join) => join.apply(&mut batch)?,
                }
                end_lap(usage, &batch, &mut lap_start);
            }

            if batch.rows() > 0 {
                take(&mut batch)?;
            }
            lap_start = Instant::now();
            Ok(())
        })?;
        self.read_usage.bytes += storage.bytes_read();
        Ok(())
    }
}

impl Source {
    /// Reads an input split of a source that has no joins.
    pub fn read(
        &self,
        storage: &Storage,
        split: u32,
        mut take: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<Vec<OperatorUsage>> {
        self.read_plan(storage, &self.plan, split, &Joined::default(), |batch| take(batch))
    }

    /// Runs the source's plan, or a part of it, batch by batch. The next is read only when `take` returns, so memory
    /// stays flat.
    ///
    /// Returns the usage of the read and of each step.
    pub(crate) fn read_plan(
        &self,
        storage: &Storage,
        plan: &Plan,
        split: u32,
        joined: &Joined,
        mut take: impl FnMut(&mut Batch) -> Result<()>,
    ) -> Result<Vec<OperatorUsage>> {
        let names = self.columns_to_read(plan);
        let mut pipeline = ReadPipeline::new(self, &names, &plan.steps, joined)?;
        let Some(pieces) = self.splits.get(split as usize) else {
            return Err(Failure::bug("no such split"));
        };
        for piece in pieces {
            pipeline.run(storage, piece, &mut take)?;
        }

        let mut usage = vec![pipeline.read_usage];
        usage.extend(pipeline.operator_usage);
        Ok(usage)
    }

    fn columns_to_read(&self, plan: &Plan) -> BTreeSet<String> {
        if let Some(columns) = &plan.columns {
            return columns.clone();
        }
        let of_steps = plan.steps.iter().flat_map(PlanStep::columns);
        of_steps.chain(self.all_columns.iter().cloned()).collect()
    }

    /// The plan's filters alone.
    pub(super) fn filter_steps(&self) -> Vec<PlanStep> {
        self.plan.filters().cloned().map(PlanStep::Filter).collect()
    }

    /// How many rows of a piece pass the filters.
    pub(super) fn count_passing(&self, storage: &Storage, piece: &FilePiece) -> Result<u64> {
        let steps = self.filter_steps();
        if steps.is_empty() {
            let Some(deleted) = &self.files[piece.file].table_file.deleted else {
                return Ok(piece.piece.rows);
            };
            let first = piece.piece.first_row - 1;
            return Ok(piece.piece.rows - deleted.places()?.within(first..first + piece.piece.rows).len() as u64);
        }

        let names = steps.iter().flat_map(PlanStep::columns).collect();
        let mut rows = 0;
        ReadPipeline::new(self, &names, &steps, &Joined::default())?.run(storage, piece, &mut |batch| {
            rows += batch.rows() as u64;
            Ok(())
        })?;
        Ok(rows)
    }
}
