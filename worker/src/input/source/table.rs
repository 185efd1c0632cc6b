//! Where an input's files come from. Opening and reading an input know of nothing else than what a source gives here.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use policyjob_protocol::failure::Result;
use serde::{Deserialize, Serialize};

use crate::input::cells::Cells;
use crate::input::schema::lookup::NameLookup;
use crate::storage::{Pinned, Storage};

/// A kind of table, as DataFusion's `TableProvider` is one.
pub trait TableSource {
    /// The table's files as they are now, each once, in the order of their rows.
    fn files(&self, storage: &Storage) -> Result<Vec<TableFile>>;
}

/// One version of one of a table's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableFile {
    /// The run ID covers this alone, so the partition values must follow from it.
    pub pinned: Pinned,
    /// They stand in for any columns of the same names in the file.
    pub(crate) partition_values: Vec<PartitionValue>,
}

/// A column that has one value in all the rows of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionValue {
    pub column: String,
    pub value: Option<String>,
}

impl TableFile {
    pub(super) fn partition_lookup(&self) -> NameLookup {
        NameLookup::new(self.partition_values.iter().map(|partition| &partition.column))
    }

    /// Those of the named columns that are partition values, each repeated for `rows`.
    pub(super) fn partition_columns<'a>(&self, names: &[&'a str], rows: usize) -> Vec<(&'a str, Cells)> {
        let mut columns = Vec::new();
        if self.partition_values.is_empty() {
            return columns;
        }
        let lookup = self.partition_lookup();
        for &name in names {
            if let Some(place) = lookup.find(name) {
                let value = self.partition_values[place].value.as_deref();
                let array: ArrayRef = Arc::new(std::iter::repeat_n(value, rows).collect::<StringArray>());
                columns.push((name, array.into()));
            }
        }
        columns
    }
}
