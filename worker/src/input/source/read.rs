//! Reading an input split: each batch passes through all the plan's steps before the next is read.

use std::collections::BTreeSet;
use std::time::Instant;

use policyjob_protocol::failure::{Failure, Result};

use super::{FilePiece, Source};
use crate::input::batch::Batch;
use crate::input::expr::{Expression, Type};
use crate::input::formats::ReadRequest;
use crate::input::plan::PlanStep;
use crate::meter::OperatorUsage;
use crate::storage::Storage;

/// A step of a plan, with its SQL compiled.
enum PlanOperator<'a> {
    Derive(&'a str, Expression),
    /// A derived column that is named for its field.
    Term(&'a str, Expression),
    Filter(Expression),
    Limit,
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

impl<'a> ReadPipeline<'a> {
    fn new(source: &'a Source, names: &'a BTreeSet<String>, steps: &'a [PlanStep]) -> Result<Self> {
        let mut operators = Vec::new();
        for step in steps {
            operators.push(match step {
                PlanStep::Derive { name, sql } => PlanOperator::Derive(name, Expression::new(sql, None)?),
                PlanStep::Filter(sql) => PlanOperator::Filter(Expression::new(sql, Some(Type::Boolean))?),
                PlanStep::Limit(_) => PlanOperator::Limit,
                PlanStep::Term { field, sql, kind } => PlanOperator::Term(field, Expression::of_term(sql, *kind)?),
            });
        }
        Ok(Self {
            source,
            names: names.iter().map(String::as_str).collect(),
            operators,
            read_usage: OperatorUsage::default(),
            operator_usage: vec![OperatorUsage::default(); steps.len()],
        })
    }

    /// Hands `take` each batch of a piece that still has rows after the last operator.
    fn run(&mut self, storage: &Storage, piece: &FilePiece, take: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        let source = self.source;
        let file = &source.files[piece.file];
        let storage = storage.counting();
        let mut rows_left = piece.rows_within_limit;
        let mut lap_start = Instant::now();

        let mut wanted = piece.piece.clone();
        if source.plan.stops_early() && !source.plan.is_filtered() {
            wanted.rows = wanted.rows.min(rows_left);
        }
        let request = ReadRequest {
            storage: &storage,
            file: &file.table_file.pinned,
            format: &file.format,
            piece: &wanted,
            names: &self.names,
        };

        file.format.reader().read(request, &mut |columns, rows, locate| {
            let named = self.names.iter().zip(columns);
            let stored = named.filter_map(|(&name, cells)| Some((name, cells?)));
            let columns = stored.chain(file.table_file.partition_columns(&self.names, rows));
            let mut batch = Batch::new(columns, rows, &request.file.address, locate, &source.nulls);
            end_lap(&mut self.read_usage, &batch, &mut lap_start);

            for (operator, usage) in self.operators.iter().zip(&mut self.operator_usage) {
                match operator {
                    PlanOperator::Derive(name, expression) => batch.derive(name, expression)?,
                    PlanOperator::Term(field, expression) => {
                        batch
                            .derive(field, expression)
                            .map_err(|failure| failure.in_field(field))?;
                    }
                    PlanOperator::Filter(condition) => batch.filter(condition)?,
                    PlanOperator::Limit => rows_left -= batch.truncate(rows_left),
                }
                end_lap(usage, &batch, &mut lap_start);
            }

            if batch.rows() > 0 {
                take(&batch)?;
            }
            lap_start = Instant::now();
            Ok(())
        })?;
        self.read_usage.bytes += storage.bytes_read();
        Ok(())
    }
}

impl Source {
    /// Reads an input split batch by batch. The next is read only when `take` returns, so memory stays flat.
    ///
    /// Returns the usage of the read and of each step.
    pub fn read(
        &self,
        storage: &Storage,
        split: u32,
        mut take: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<Vec<OperatorUsage>> {
        let names = self.columns_to_read();
        let mut pipeline = ReadPipeline::new(self, &names, &self.plan.steps)?;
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

    fn columns_to_read(&self) -> BTreeSet<String> {
        if let Some(columns) = &self.plan.columns {
            return columns.clone();
        }
        let of_steps = self.plan.steps.iter().flat_map(PlanStep::columns);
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
            return Ok(piece.piece.rows);
        }

        let names = steps.iter().flat_map(PlanStep::columns).collect();
        let mut rows = 0;
        ReadPipeline::new(self, &names, &steps)?.run(storage, piece, &mut |batch| {
            rows += batch.rows() as u64;
            Ok(())
        })?;
        Ok(rows)
    }
}
