//! Some rows of one file, and the row-wise steps of a plan that apply to them.
//!
//! The submodules read a batch's columns: as texts, numbers and dates, as features, as an experiment's rows, and as
//! what a decision needs.

mod columns;
mod decision;
mod experiment;
mod features;
mod groups;
mod keys;
mod tidy;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, RecordBatch};
use arrow_schema::{ArrowError, Schema};
use arrow_select::filter::{filter, prep_null_mask_filter};
use policyjob_learn::data::table::BadCell;
use policyjob_learn::phrase::quote;
use policyjob_protocol::failure::{Failure, Result};

pub(crate) use self::experiment::{ExperimentReader, RowCensus, has_arm_spelt_twice};
pub use self::features::{Decoded, Expected};
pub(crate) use self::keys::JoinKey;
use self::tidy::Respell;
use super::cells::Cells;
use super::expr::{Expression, Type};

/// Names the line or row of the file that a batch's row came from.
pub(crate) type Locate<'a> = &'a dyn Fn(usize) -> String;

pub struct Batch<'a> {
    stored: BTreeMap<&'a str, Cells>,
    derived: BTreeMap<&'a str, Cells>,
    rows: usize,
    /// Once some rows are filtered out, where each of the others was.
    origins: Option<Vec<usize>>,
    file: &'a str,
    locate: Locate<'a>,
    /// The spellings of a missing value.
    nulls: &'a [String],
}

/// A number as SQL takes it: null for NaN, and with one zero.
fn sql_number(value: f64) -> Option<f64> {
    (!value.is_nan()).then_some(value + 0.0)
}

impl<'a> Batch<'a> {
    pub(super) fn new(
        columns: impl IntoIterator<Item = (&'a str, Cells)>,
        rows: usize,
        file: &'a str,
        locate: Locate<'a>,
        nulls: &'a [String],
    ) -> Self {
        Self {
            stored: columns.into_iter().collect(),
            derived: BTreeMap::new(),
            rows,
            origins: None,
            file,
            locate,
            nulls,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The file's own columns, in a form that reads the same when it is saved as Arrow.
    pub fn stored_columns(&self) -> Result<RecordBatch, ArrowError> {
        let fields: Vec<_> = self
            .stored
            .iter()
            .map(|(name, cells)| cells.arrow_field(name))
            .collect();
        let arrays = self.stored.values().map(|cells| cells.array.clone()).collect();
        RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)
    }

    /// A derived column hides a stored one of its name.
    fn find_cells(&self, name: &str) -> Option<&Cells> {
        self.derived.get(name).or_else(|| self.stored.get(name))
    }

    fn cells(&self, name: &str) -> Result<&Cells> {
        self.find_cells(name)
            .ok_or_else(|| Failure::Invalid(format!("there is no column {} in {}", quote(name), self.file)))
    }

    /// The spellings of a missing value in a column.
    fn nulls_of(&self, name: &str) -> &[String] {
        let own = self.find_cells(name).and_then(|cells| cells.nulls.as_deref());
        own.unwrap_or(self.nulls)
    }

    pub(super) fn add_stored(&mut self, name: &'a str, cells: Cells) {
        self.stored.insert(name, cells);
    }

    pub fn find(&self, name: &str) -> Option<&ArrayRef> {
        self.find_cells(name).map(|cells| &cells.array)
    }

    /// Where a row was before any filter.
    fn origin(&self, row: usize) -> usize {
        self.origins.as_ref().map_or(row, |origins| origins[row])
    }

    /// The file and line of a row.
    pub(crate) fn place(&self, row: usize) -> String {
        format!("{}, {}", self.file, (self.locate)(self.origin(row)))
    }

    pub fn refuse(&self, cell: BadCell) -> Failure {
        Failure::Invalid(format!("{}, {}", self.place(cell.row), cell.message))
    }

    pub(crate) fn refuse_in(&self, name: &str, row: usize, cause: impl Display) -> Failure {
        let message = format!("column {}: {cause}", quote(name));
        self.refuse(BadCell { row, message })
    }

    /// A column in the type in which an expression reads it.
    pub(super) fn sql_input(&self, name: &str, kind: Type) -> Result<ArrayRef> {
        Ok(match kind {
            Type::Number => {
                let numbers = self.numbers_or_days(name, "value")?;
                Arc::new(Float64Array::from_iter(numbers.into_iter().map(sql_number)))
            }
            Type::Boolean => {
                let numbers = self.numbers_or_days(name, "value")?;
                let truths = numbers.into_iter().map(|number| Some(sql_number(number)? != 0.0));
                Arc::new(truths.collect::<BooleanArray>())
            }
            Type::Date => Arc::new(Float64Array::from_iter(self.dates(name)?.into_iter().map(sql_number))),
            Type::Value => Arc::new(self.canonical_texts(name)?),
            Type::Text => Arc::new(self.sql_texts(name, Respell::Nothing)?),
            Type::Unknown => Arc::new(self.sql_texts(name, Respell::NumbersAndDates)?),
        })
    }

    /// An expression's value. It reads the file's own columns, also where a derived one has the same name.
    pub(super) fn evaluate(&mut self, expression: &Expression) -> Result<ArrayRef> {
        let derived = std::mem::take(&mut self.derived);
        let inputs: Result<_> = expression
            .inputs
            .iter()
            .map(|(name, kind)| self.sql_input(name, *kind))
            .collect();
        self.derived = derived;

        expression
            .evaluate(inputs?, self.rows)
            .map_err(|cause| Failure::Invalid(format!("{}: {cause}", self.file)))
    }

    fn columns_mut(&mut self) -> impl Iterator<Item = &mut Cells> {
        self.stored.values_mut().chain(self.derived.values_mut())
    }

    pub(super) fn derive(&mut self, name: &'a str, expression: &Expression) -> Result<()> {
        let values = self.evaluate(expression)?;
        self.derived.insert(name, values.into());
        Ok(())
    }

    pub(super) fn filter(&mut self, condition: &Expression) -> Result<()> {
        let mut holds = self.evaluate(condition)?.as_boolean().clone();
        if holds.null_count() > 0 {
            holds = prep_null_mask_filter(&holds);
        }
        self.keep(&holds)
    }

    /// Keeps the rows for which a mask without nulls `holds`.
    pub(super) fn keep(&mut self, holds: &BooleanArray) -> Result<()> {
        for cells in self.columns_mut() {
            cells.array = filter(&cells.array, holds).map_err(Failure::bug)?;
        }
        self.origins = Some(holds.values().set_indices().map(|row| self.origin(row)).collect());
        self.rows = holds.true_count();
        Ok(())
    }

    /// Keeps the first rows, and says how many those are.
    pub(super) fn truncate(&mut self, most: u64) -> u64 {
        let rows = most.min(self.rows as u64) as usize;
        for cells in self.columns_mut() {
            cells.array = cells.array.slice(0, rows);
        }
        self.rows = rows;
        rows as u64
    }
}
