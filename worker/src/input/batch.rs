//! Some rows of one file, and the row-wise steps that apply to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array};
use arrow_select::filter::{filter, prep_null_mask_filter};
use policyjob_learn::data::table::BadCell;
use policyjob_learn::phrase::quote;
use policyjob_protocol::failure::{Failure, Result};

use super::expr::{Expression, Type};
use super::{Cells, Locate};

pub struct Batch<'a> {
    stored: BTreeMap<&'a str, Cells>,
    derived: BTreeMap<&'a str, Cells>,
    rows: usize,
    /// Once some rows are filtered out, where each of the others was.
    origins: Option<Vec<usize>>,
    file: &'a str,
    locate: Locate<'a>,
    /// The spellings of a missing value.
    pub(super) nulls: &'a [String],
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

    pub(super) fn stored(&self) -> impl Iterator<Item = (&str, &Cells)> {
        self.stored.iter().map(|(name, cells)| (*name, cells))
    }

    pub(super) fn cells(&self, name: &str) -> Result<&Cells> {
        let found = self.derived.get(name).or_else(|| self.stored.get(name));
        found.ok_or_else(|| Failure::Invalid(format!("there is no column {} in {}", quote(name), self.file)))
    }

    pub fn find(&self, name: &str) -> Option<&ArrayRef> {
        self.derived
            .get(name)
            .or_else(|| self.stored.get(name))
            .map(|cells| &cells.array)
    }

    /// The file and line of a row.
    pub fn place(&self, row: usize) -> String {
        format!(
            "{}, {}",
            self.file,
            (self.locate)(self.origins.as_ref().map_or(row, |origins| origins[row]))
        )
    }

    pub fn refuse(&self, cell: BadCell) -> Failure {
        Failure::Invalid(format!("{}, {}", self.place(cell.row), cell.message))
    }

    pub fn refuse_in(&self, name: &str, row: usize, cause: impl std::fmt::Display) -> Failure {
        self.refuse(BadCell {
            row,
            message: format!("column {}: {cause}", quote(name)),
        })
    }

    fn input(&self, name: &str, kind: Type) -> Result<ArrayRef> {
        let present = |value: f64| (!value.is_nan()).then_some(value + 0.0);
        let numbers = || Ok::<_, Failure>(self.numbers(name, "value", true)?.into_iter().map(present));
        Ok(match kind {
            Type::Number => Arc::new(numbers()?.collect::<Float64Array>()),
            Type::Boolean => Arc::new(numbers()?.map(|value| Some(value? != 0.0)).collect::<BooleanArray>()),
            Type::Date => Arc::new(self.dates(name)?.into_iter().map(present).collect::<Float64Array>()),
            Type::Value => Arc::new(self.values(name)?),
            Type::Text | Type::Unknown => Arc::new(self.for_sql(name, kind == Type::Unknown)?),
        })
    }

    /// An expression's value. It reads the file's own columns, also where a derived one has the same name.
    fn evaluate(&mut self, expression: &Expression) -> Result<ArrayRef> {
        let derived = std::mem::take(&mut self.derived);
        let inputs: Result<_> = expression
            .inputs
            .iter()
            .map(|(name, kind)| self.input(name, *kind))
            .collect();
        self.derived = derived;
        expression
            .evaluate(inputs?, self.rows)
            .map_err(|cause| Failure::Invalid(format!("{}: {cause}", self.file)))
    }

    pub(super) fn derive(&mut self, name: &'a str, expression: &Expression) -> Result<()> {
        let values = self.evaluate(expression)?;
        self.derived.insert(name, values.into());
        Ok(())
    }

    pub(super) fn filter(&mut self, condition: &Expression) -> Result<()> {
        let holds = self.evaluate(condition)?.as_boolean().clone();
        let holds = if holds.null_count() > 0 {
            prep_null_mask_filter(&holds)
        } else {
            holds
        };
        for cells in self.stored.values_mut().chain(self.derived.values_mut()) {
            cells.array = filter(&cells.array, &holds).map_err(Failure::bug)?;
        }
        let origin = |row: usize| self.origins.as_ref().map_or(row, |origins| origins[row]);
        self.origins = Some(holds.values().set_indices().map(origin).collect());
        self.rows = holds.true_count();
        Ok(())
    }

    /// Keeps the first rows, and says how many those are.
    pub(super) fn truncate(&mut self, most: u64) -> u64 {
        self.rows = most.min(self.rows as u64) as usize;
        self.stored
            .values_mut()
            .chain(self.derived.values_mut())
            .for_each(|cells| cells.array = cells.array.slice(0, self.rows));
        self.rows as u64
    }
}
