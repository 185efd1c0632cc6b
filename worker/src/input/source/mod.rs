//! An input's pinned files, cut into input splits, with the plan that runs over each.
//!
//! A [`TableSource`] gives the files, `open` inspects and cuts them, and `read` runs the plan.

mod listing;
mod open;
mod read;
mod table;

use std::collections::BTreeSet;

use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use serde::{Deserialize, Serialize};

pub use self::listing::ListingTable;
pub use self::table::{PartitionValue, TableFile, TableSource};
use super::formats::{FileFormat, Piece};
use super::plan::{Plan, PlanStep};
use super::schema::header::Header;
use crate::storage::Storage;
use crate::threads::overlapped;

/// The files of the table at a job's `paths`. This is where the kind of table is chosen.
pub fn find(storage: &Storage, paths: &[String], output: &str) -> Result<Vec<TableFile>> {
    let table: &dyn TableSource = &ListingTable { paths, output };
    table.files(storage)
}

/// A file that has been inspected.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct InputFile {
    table_file: TableFile,
    format: FileFormat,
}

/// A piece of one of the files.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct FilePiece {
    /// Its place in [`Source::files`].
    file: usize,
    piece: Piece,
    /// How many of its rows come within the limit.
    rows_within_limit: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub plan: Plan,
    /// The columns that an unprojected plan reads.
    all_columns: Vec<String>,
    /// The spellings of a missing value.
    nulls: Vec<String>,
    files: Vec<InputFile>,
    splits: Vec<Vec<FilePiece>>,
    /// Files and row groups that the conditions ruled out.
    pub pruned: usize,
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

    /// Checks that the files have the columns that some steps read.
    fn require_columns(&self, header: &Header, steps: &[PlanStep]) -> Result<()> {
        for step in steps {
            let field = match step {
                PlanStep::Derive { name, .. } => format!("{}.derive, {name:?}", self.plan.field),
                PlanStep::Term { field, .. } => format!("{field}, on the rows of {}", self.plan.field),
                _ => format!("{}.where", self.plan.field),
            };
            for name in step.columns() {
                match header.require_stored(&field, &name) {
                    Err(Failure::Invalid(cause)) if header.resolve(&name).is_none() => {
                        refuse!("{cause}\n  if it is text, put it in single quotes")
                    }
                    checked => checked?,
                }
            }
        }
        Ok(())
    }

    /// Narrows the plan to the `wanted` columns, and checks that the files have what its steps read.
    pub fn project(&mut self, header: &Header, wanted: &BTreeSet<String>) -> Result<()> {
        self.plan = std::mem::take(&mut self.plan).projected(wanted);
        self.all_columns = Vec::new();
        self.require_columns(header, &self.plan.steps)
    }

    /// The same rows, with only the decision's terms and the `wanted` columns.
    pub(crate) fn narrowed(&self, wanted: &BTreeSet<String>) -> Self {
        Self {
            plan: self.plan.clone().projected(wanted),
            ..self.clone()
        }
    }

    pub fn files(&self) -> usize {
        self.files.len()
    }

    pub fn splits(&self) -> u32 {
        self.splits.len() as u32
    }

    /// The first file that was not UTF-8, and whose encoding was guessed.
    pub(crate) fn guessed_encoding(&self) -> Option<&str> {
        let file = self.files.iter().find(|file| file.format.codec.is_guessed())?;
        Some(&file.table_file.pinned.address)
    }

    /// Checks that every file is still the version that was read.
    pub(crate) fn check_unchanged(&self, storage: &Storage) -> Result<()> {
        overlapped(&self.files, |file| {
            let pinned = &file.table_file.pinned;
            if storage.pin(&pinned.address)?.as_ref() != Some(pinned) {
                return Err(pinned.changed());
            }
            Ok(())
        })?;
        Ok(())
    }
}
