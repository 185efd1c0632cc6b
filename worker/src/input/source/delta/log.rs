//! Replaying a Delta table's log, for the files that one version has.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use delta_kernel::engine::arrow_conversion::TryFromKernel;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::{Engine, KernelError, KernelResult, PredicateRef, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngine;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};

use super::{DeletedRows, DeltaColumns, DeltaTable, skipping};
use crate::input::expr::ColumnBound;
use crate::input::{catch_panic, stored_batch};
use crate::storage::{self, Pinned, Storage};
use crate::threads::overlapped;

pub(in crate::input::source) const LOG_FOLDER: &str = "_delta_log";

pub(in crate::input::source) struct DeltaFile {
    pub pinned: Pinned,
    /// Each partition column's name and value.
    pub partition_values: Vec<(String, Option<String>)>,
    pub deleted: Option<DeletedRows>,
}

pub(in crate::input::source) struct DeltaSnapshot {
    pub table: DeltaTable,
    /// By address.
    pub files: Vec<DeltaFile>,
    pub skipped: usize,
}

/// The log of the table at an address.
struct DeltaLog<'a> {
    address: &'a str,
    engine: &'a dyn Engine,
}

/// A version of a table, or else its newest, without the files whose statistics lie outside the `bounds`.
pub(in crate::input::source) fn snapshot(
    storage: &Storage,
    address: &str,
    version: Option<u64>,
    bounds: &[ColumnBound],
) -> Result<DeltaSnapshot> {
    let engine = DefaultEngine::builder(storage::separate_client(address)?).build();
    let log = DeltaLog {
        address,
        engine: &engine,
    };
    let snapshot = log.open(version)?;
    let table = log.table(storage, &snapshot)?;

    let predicate = skipping::predicate(&snapshot.schema(), bounds);
    let listed = log.scan(&snapshot, predicate.clone())?;
    let skipped = match predicate {
        Some(_) => log.scan(&snapshot, None)?.len().saturating_sub(listed.len()),
        None => 0,
    };

    let columns = table.columns()?;
    let mut files = overlapped(&listed, |file| log.pin(storage, &snapshot, &columns, file))?;
    files.sort_by(|a, b| a.pinned.address.cmp(&b.pinned.address));
    Ok(DeltaSnapshot { table, files, skipped })
}

impl DeltaLog<'_> {
    fn unreadable(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::Invalid(format!("the Delta table {} cannot be read: {cause}", self.address))
    }

    fn failure(&self, error: KernelError) -> Failure {
        match error {
            KernelError::Backtraced { source, .. } => self.failure(*source),
            KernelError::ObjectStore(error) => storage::failure("read the Delta table", self.address, &error),
            other => self.unreadable(other),
        }
    }

    fn call<T>(&self, call: impl FnOnce() -> KernelResult<T>) -> Result<T> {
        let result = catch_panic(call).map_err(|cause| self.unreadable(cause))?;
        result.map_err(|error| self.failure(error))
    }

    fn open(&self, version: Option<u64>) -> Result<SnapshotRef> {
        let url = storage::folder_url(self.address).ok_or_else(|| self.unreadable("its path is no URL"))?;
        let newest = || self.call(|| Snapshot::builder_for(&url).build(self.engine));
        let Some(version) = version else {
            return newest();
        };
        match self.call(|| Snapshot::builder_for(&url).at_version(version).build(self.engine)) {
            Err(Failure::Invalid(cause)) => match newest()?.version() {
                newest if newest < version => {
                    refuse!(
                        "the Delta table {} has no version {version}; its newest is {newest}",
                        self.address
                    )
                }
                _ => refuse!("{cause}\n  its log may no longer reach back to version {version}"),
            },
            opened => opened,
        }
    }

    fn table(&self, storage: &Storage, snapshot: &SnapshotRef) -> Result<DeltaTable> {
        let schema = Schema::try_from_kernel(snapshot.schema().as_ref()).map_err(|error| self.unreadable(error))?;
        let mapping = snapshot.table_properties().column_mapping_mode;
        let commit = storage.pin(&format!(
            "{}/{LOG_FOLDER}/{:020}.json",
            self.address,
            snapshot.version()
        ))?;
        Ok(DeltaTable {
            address: self.address.into(),
            version: snapshot.version(),
            commit_version: commit.and_then(|commit| commit.version).unwrap_or_default(),
            schema: stored_batch::write(&RecordBatch::new_empty(Arc::new(schema)))?,
            maps_columns: matches!(mapping, Some(ColumnMappingMode::Name | ColumnMappingMode::Id)),
        })
    }

    fn scan(&self, snapshot: &SnapshotRef, predicate: Option<PredicateRef>) -> Result<Vec<ScanFile>> {
        self.call(|| {
            let scan = snapshot.clone().scan_builder().with_predicate(predicate).build()?;
            let mut files = Vec::new();
            for metadata in scan.scan_metadata(self.engine)? {
                files = metadata?.visit_scan_files(files, |files: &mut Vec<ScanFile>, file| files.push(file))?;
            }
            Ok(files)
        })
    }

    fn pin(
        &self,
        storage: &Storage,
        snapshot: &SnapshotRef,
        columns: &DeltaColumns,
        file: &ScanFile,
    ) -> Result<DeltaFile> {
        let root = snapshot.table_root();
        let address = root.join(&file.path).ok().as_ref().and_then(storage::address_of_url);
        let address = address.ok_or_else(|| self.unreadable(format!("its log names the file {:?}", file.path)))?;
        let Some(pinned) = storage.pin(&address)? else {
            let version = snapshot.version();
            return Err(self.unreadable(format!("{address} is gone; VACUUM may have removed version {version}")));
        };

        let mut partition_values = Vec::new();
        for field in columns.schema.fields() {
            let name = field.name();
            if let Some(value) = columns
                .physical_name(name)
                .and_then(|name| file.partition_values.get(name))
            {
                partition_values.push((name.clone(), Some(value.clone()).filter(|value| !value.is_empty())));
            }
        }
        let deleted = self.call(|| file.dv_info.get_row_indexes(self.engine, root))?;
        Ok(DeltaFile {
            pinned,
            partition_values,
            deleted: deleted.map(DeletedRows::new).transpose()?,
        })
    }
}
