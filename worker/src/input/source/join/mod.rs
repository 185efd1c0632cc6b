//! Left joins. Only keys and wanted columns are shuffled, and the left rows stay in their files.
//!
//! Each side of an input split is cut by key into `shards`. `matching` finds the joined values for one partition's left
//! keys. Those come back to the input split as [`JoinedRows`], which every later read of it adds to its batches.

mod aggregate;
mod bind;
mod matching;
mod measures;
mod shards;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_select::take::take;
use policyjob_learn::data::text::fold;
use policyjob_protocol::failure::{Failure, Result};
use serde::{Deserialize, Serialize};

use self::aggregate::Aggregate;
pub(super) use self::bind::OpenedJoin;
pub(crate) use self::matching::{Matcher, collect};
use super::Source;
use crate::input::cells::Cells;
use crate::input::cells::spelling::Spelling;
use crate::input::expr::Type;
use crate::input::schema::header::Widened;
use crate::input::schema::lookup::NameLookup;
use crate::input::stored_batch;

/// A column that a join without aggregates brings.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct BroughtColumn {
    name: String,
    widened: Widened,
    spelling: Option<Spelling>,
    /// Its place in [`JoinedTable::brought_types`].
    field: usize,
}

/// A column, as an expression reads it.
type SqlInput = (String, Type);

/// The right side of a join, and what is taken from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinedTable {
    pub source: Source,
    left_keys: Vec<String>,
    right_keys: Vec<String>,
    /// If not, a key may occur only once.
    pub is_aggregated: bool,
    brought: Vec<BroughtColumn>,
    /// As a batch with no rows.
    brought_types: Vec<u8>,
    aggregates: Vec<Aggregate>,
}

/// What one join found for the rows of an input split.
pub(crate) struct JoinedRows {
    /// Whether there was a match, and then each of the join's columns. The last row stands for a missing key.
    values: RecordBatch,
    /// For each row of the input split, its row of `values`.
    positions: UInt32Array,
}

/// What an input split's joins found.
#[derive(Default)]
pub struct Joined {
    /// For each join so far.
    pub(crate) rows: Vec<JoinedRows>,
    /// If the limit comes after the joins, the input split's share of it.
    pub(crate) rows_within_limit: u64,
}

/// One column of [`JoinedRows`].
pub(super) struct JoinedColumn<'a> {
    values: &'a ArrayRef,
    positions: &'a UInt32Array,
    spelling: Option<Spelling>,
    nulls: Arc<[String]>,
}

impl JoinedColumn<'_> {
    pub(super) fn cells(&self, first_row: usize, rows: usize) -> Result<Cells> {
        if first_row + rows > self.positions.len() {
            return Err(Failure::bug("an input split has more rows than were joined"));
        }
        Ok(Cells {
            has_loose_type: false,
            array: take(self.values, &self.positions.slice(first_row, rows), None).map_err(Failure::bug)?,
            spelling: self.spelling,
            nulls: Some(self.nulls.clone()),
        })
    }
}

impl JoinedRows {
    /// From what [`collect`] and [`Source::scatter_keys`] gave.
    pub(crate) fn new(values: &[u8], positions: &[u8]) -> Result<Self> {
        Ok(Self {
            values: stored_batch::read(values)?,
            positions: stored_batch::read(positions)?.column(0).as_primitive().clone(),
        })
    }

    pub(crate) fn rows(&self) -> u64 {
        self.positions.len() as u64
    }

    pub(crate) fn unmatched_rows(&self) -> u64 {
        let is_matched = self.values.column(0).as_boolean();
        let positions = self.positions.values().iter();
        positions
            .filter(|&&position| !is_matched.value(position as usize))
            .count() as u64
    }
}

impl JoinedTable {
    /// The left rows' columns that it reads.
    pub(crate) fn left_columns(&self) -> BTreeSet<String> {
        let compared = aggregate::inputs(&self.aggregates, true)
            .into_iter()
            .map(|(name, _)| name);
        self.left_keys.iter().cloned().chain(compared).collect()
    }

    /// Drops what does not lead to the columns of the `needed` folded names.
    pub(super) fn project(&mut self, needed: &BTreeSet<String>) {
        self.brought.retain(|column| needed.contains(&fold(&column.name)));
        self.aggregates
            .retain(|aggregate| needed.contains(&fold(&aggregate.name)));

        let mut wanted = BTreeSet::from_iter(self.right_keys.clone());
        wanted.extend(self.brought.iter().map(|column| column.name.clone()));
        wanted.extend(
            aggregate::inputs(&self.aggregates, false)
                .into_iter()
                .map(|(name, _)| name),
        );
        self.source.plan = std::mem::take(&mut self.source.plan).projected(&wanted);
    }

    /// Those of the named columns that it brings.
    pub(super) fn columns<'a>(
        &self,
        rows: &'a JoinedRows,
        names: &'a BTreeSet<String>,
    ) -> Vec<(&'a str, JoinedColumn<'a>)> {
        let brought = self.brought.iter().map(|column| (&column.name, column.spelling));
        let own = brought.chain(self.aggregates.iter().map(|aggregate| (&aggregate.name, None)));
        let own: Vec<_> = own.collect();
        let lookup = NameLookup::new(own.iter().map(|(name, _)| name));
        // A sum that happens to be -999 is not missing.
        let nulls: Arc<[String]> = if self.is_aggregated {
            [].into()
        } else {
            self.source.nulls.as_slice().into()
        };

        let column = |name: &'a String| {
            let place = lookup.find(name)?;
            let column = JoinedColumn {
                values: rows.values.columns().get(1 + place)?,
                positions: &rows.positions,
                spelling: own[place].1,
                nulls: nulls.clone(),
            };
            Some((name.as_str(), column))
        };
        names.iter().filter_map(column).collect()
    }
}
