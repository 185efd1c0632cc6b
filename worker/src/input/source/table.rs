//! What a job's paths stand for. Opening and reading an input know of nothing else than a [`Listing`].

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use policyjob_learn::numeric::signature::Signer;
use policyjob_protocol::id::random_name;
use policyjob_protocol::input::Input;
use serde::{Deserialize, Serialize};

use super::delta::{DeletedRows, DeltaTable};
use crate::input::formats::SharedScans;
use crate::input::schema::lookup::NameLookup;
use crate::storage::Pinned;

/// An input's files as they were at one moment.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// Each once, in the order of their rows.
    pub(super) files: Vec<TableFile>,
    pub(super) delta_tables: Vec<DeltaTable>,
    /// The files that a Delta table's statistics ruled out.
    pub(super) skipped: usize,
    /// Paths that name just these files and tables.
    pub(super) paths: Vec<String>,
    /// For each of the input's joins.
    pub(super) joined: Vec<Listing>,
    pub(super) scans: Arc<SharedScans>,
}

impl Listing {
    /// Has other workers scan its text files, and those that it joins.
    pub(crate) fn share_scans(&mut self, scans: &Arc<SharedScans>) {
        self.scans = scans.clone();
        for joined in &mut self.joined {
            joined.share_scans(scans);
        }
    }

    pub(super) fn stored_bytes(&self) -> u64 {
        self.files
            .iter()
            .map(|file| file.pinned.size)
            .fold(0, u64::saturating_add)
    }

    /// Adds all that decides the rows to a hash. A file with no version gets a random one, so it is never reused.
    pub(crate) fn sign(&self, signer: &mut Signer) {
        signer.each(&self.files, |signer, TableFile { pinned, .. }| match &pinned.version {
            Some(version) => signer.text(&pinned.address).integer(pinned.size).text(version),
            None => signer.text(&random_name()),
        });
        signer.each(&self.delta_tables, |signer, table| {
            signer
                .text(&table.address)
                .integer(table.version)
                .text(&table.commit_version)
        });
        for joined in &self.joined {
            joined.sign(signer);
        }
    }

    /// Makes an input name what was found for it, and nothing else.
    pub(crate) fn pin(&self, input: &mut Input) {
        input.paths.clone_from(&self.paths);
        if let [table] = &self.delta_tables[..] {
            input.version = Some(table.version);
        }
        for (joined, join) in self.joined.iter().zip(&mut input.joins) {
            joined.pin(&mut join.table);
        }
    }
}

/// One version of one of a table's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TableFile {
    pub pinned: Pinned,
    pub partition_values: Vec<PartitionValue>,
    /// Its table's place among the input's Delta tables.
    pub delta_table: Option<usize>,
    pub deleted: Option<DeletedRows>,
}

/// A column that has one value in all the rows of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PartitionValue {
    pub column: String,
    pub value: Option<String>,
}

impl TableFile {
    /// Those of the named columns that are partition values, each as text and repeated for `rows`.
    pub(super) fn partition_columns(&self, names: &[&str], rows: usize) -> Vec<Option<ArrayRef>> {
        let lookup = NameLookup::new(self.partition_values.iter().map(|partition| &partition.column));
        let column = |name: &&str| {
            let value = self.partition_values[lookup.find(name)?].value.as_deref();
            Some(Arc::new(std::iter::repeat_n(value, rows).collect::<StringArray>()) as ArrayRef)
        };
        names.iter().map(column).collect()
    }
}
