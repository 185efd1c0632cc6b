//! An input's pinned files, cut into input splits, with the plan that runs over each.
//!
//! `listing` finds the files, `open` and `builder` inspect and cut them, `read` runs the plan, and `join` matches other tables' rows.

mod builder;
mod copies;
mod delta;
mod frame;
pub(crate) mod join;
mod listing;
mod managed;
mod open;
mod read;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;

use policyjob_learn::data::text::fold;
use policyjob_learn::phrase::quote;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::{InputFormat, InputRole};
use policyjob_protocol::task::JoinId;
use serde::{Deserialize, Serialize};

pub use self::copies::TableCopy;
use self::delta::DeltaTable;
pub use self::frame::FRAME_NAME;
pub(crate) use self::frame::{FramePlan, frame_header};
pub use self::join::{Joined, JoinedTable};
pub use self::listing::find;
pub use self::table::Listing;
use self::table::TableFile;
use super::cells::evidence::Spellings;
use super::cells::spelling::Spelling;
use super::formats::{FileCache, FileFormat, Piece};
use super::plan::{Plan, PlanStep};
use super::schema::header::Header;
use crate::storage::{Pinned, Storage};
use crate::threads::overlapped;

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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Source {
    pub plan: Plan,
    pub role: InputRole,
    pub joins: Vec<JoinedTable>,
    /// The files' own columns, which an unprojected plan reads.
    all_columns: Vec<String>,
    /// The spellings of a missing value.
    nulls: Vec<String>,
    spellings: Spellings,
    delta_tables: Vec<DeltaTable>,
    files: Vec<InputFile>,
    splits: Vec<Vec<FilePiece>>,
    /// Files and row groups that the conditions ruled out.
    pub pruned: usize,
    #[serde(skip)]
    cache: Arc<FileCache>,
}

impl Source {
    /// Says that no row came out.
    pub fn empty(&self) -> Failure {
        let cause = if self.plan.steps.iter().any(|step| matches!(step, PlanStep::Filter(_))) {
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
        self.require_columns(header, &self.plan.steps)?;

        // A join's keys may come from an earlier join.
        let mut needed: BTreeSet<String> = self.plan.columns.iter().flatten().map(|name| fold(name)).collect();
        for join in self.joins.iter_mut().rev() {
            join.project(&needed);
            needed.extend(join.left_columns().iter().map(|name| fold(name)));
        }
        Ok(())
    }

    pub fn numbered_joins(&self) -> impl Iterator<Item = (JoinId, &JoinedTable)> {
        let input = self.role;
        (0..=u8::MAX).map(move |place| JoinId { input, place }).zip(&self.joins)
    }

    /// Itself, and the sources of its joins.
    pub(crate) fn tables(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.joins.iter().map(|join| &join.source))
    }

    /// The address and the version of each Delta table.
    pub fn delta_versions(&self) -> impl Iterator<Item = (&str, u64)> {
        self.delta_tables
            .iter()
            .map(|table| (table.address.as_str(), table.version))
    }

    fn spelling(&self, file: &InputFile, name: &str) -> Option<Spelling> {
        file.format
            .spelling(self.spellings.of(file.format.csv_delimiter(), name)?)
    }

    /// The same rows, with only the decision's terms and the `wanted` columns.
    pub(crate) fn narrowed(&self, wanted: &BTreeSet<String>) -> Self {
        Self {
            plan: self.plan.clone().projected(wanted),
            ..self.clone()
        }
    }

    /// Whether every file takes its columns' names from its first row.
    pub fn is_delimited(&self) -> bool {
        self.files
            .iter()
            .all(|file| matches!(file.format.kind, InputFormat::Csv | InputFormat::Workbook))
    }

    pub fn files(&self) -> usize {
        self.files.len()
    }

    pub(crate) fn pinned(&self) -> impl Iterator<Item = &Pinned> {
        self.files.iter().map(|file| &file.table_file.pinned)
    }

    /// Of its files, and of those that it joins.
    pub(crate) fn stored_bytes(&self) -> u64 {
        let sizes = self.tables().flat_map(Self::pinned).map(|file| file.size);
        sizes.fold(0, u64::saturating_add)
    }

    pub fn splits(&self) -> u32 {
        self.splits.len() as u32
    }

    /// The first file that was not UTF-8, and whose encoding was guessed.
    pub(crate) fn guessed_encoding(&self) -> Option<&str> {
        let file = self.files.iter().find(|file| file.format.codec.is_guessed())?;
        Some(&file.table_file.pinned.address)
    }

    /// Warnings of the columns that it reads whose spelling was settled on doubtful evidence.
    pub(crate) fn spelling_doubts(&self) -> impl Iterator<Item = String> {
        let doubted = self
            .plan
            .columns
            .iter()
            .flatten()
            .filter(|name| self.spellings.has_doubt(name));
        doubted.filter_map(|name| {
            let (reading, setting) = self.files.iter().find_map(|file| self.spelling(file, name)?.doubt())?;
            Some(format!(
                "Column {} of {} reads values such as {reading}, though few of its cells say so, or others disagree. \
                 Look for a mistyped cell, or set {setting}.",
                quote(name),
                self.plan.field
            ))
        })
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
