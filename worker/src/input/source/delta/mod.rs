//! Delta tables. `delta_kernel` replays the log; the data files are then read as any Parquet files are.

mod log;
mod skipping;

use std::ops::Range;

use arrow_array::{ArrayRef, BooleanArray, new_null_array};
use arrow_schema::{Field, SchemaRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use policyjob_learn::phrase::quote;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::wire::{decode, encode};
use serde::{Deserialize, Serialize};

pub(super) use self::log::{LOG_FOLDER, snapshot};
use crate::input::schema::lookup::NameLookup;
use crate::input::{cast_strictly, stored_batch};

const PHYSICAL_NAME_KEY: &str = "delta.columnMapping.physicalName";
const COLUMN_ID_KEY: &str = "delta.columnMapping.id";

/// One version of a Delta table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct DeltaTable {
    pub address: String,
    pub version: u64,
    /// That of the version's file in the log, which tells a table from another that was once in its place.
    pub commit_version: String,
    /// As a batch with no rows.
    schema: Vec<u8>,
    /// Whether the files have other names for the columns than the table has.
    maps_columns: bool,
}

/// A table's columns, ready to be looked up.
pub(super) struct DeltaColumns {
    pub schema: SchemaRef,
    lookup: NameLookup,
    maps_columns: bool,
}

impl DeltaTable {
    pub(super) fn columns(&self) -> Result<DeltaColumns> {
        let schema = stored_batch::read(&self.schema)?.schema();
        Ok(DeltaColumns {
            lookup: NameLookup::new(schema.fields().iter().map(|field| field.name())),
            schema,
            maps_columns: self.maps_columns,
        })
    }
}

impl DeltaColumns {
    fn field(&self, name: &str) -> Option<&Field> {
        Some(self.schema.field(self.lookup.find(name)?))
    }

    /// What the data files call a column, if the table has it.
    pub(super) fn physical_name(&self, name: &str) -> Option<&str> {
        let field = self.field(name)?;
        let mapped = field.metadata().get(PHYSICAL_NAME_KEY).filter(|_| self.maps_columns);
        Some(mapped.unwrap_or(field.name()))
    }

    /// Whether the data files have a column under this name.
    pub(super) fn is_unmapped(&self, name: &str) -> bool {
        self.field(name)
            .is_some_and(|field| self.physical_name(name) == Some(field.name()))
    }

    /// A column in the table's type, if the table has it. It is null in a file from before it was added.
    pub(super) fn conform(
        &self,
        file: &str,
        name: &str,
        stored: Option<ArrayRef>,
        rows: usize,
    ) -> Result<Option<ArrayRef>> {
        let Some(field) = self.field(name) else {
            return Ok(None);
        };
        let Some(stored) = stored else {
            return Ok(Some(new_null_array(field.data_type(), rows)));
        };
        match cast_strictly(&stored, field.data_type()) {
            Ok(conformed) => Ok(Some(conformed)),
            Err(cause) => refuse!("{file}, column {}, does not fit its table's type: {cause}", quote(name)),
        }
    }

    /// Refuses a file in which a column could be found by its id alone, since it would be read as missing.
    pub(super) fn check_names(&self, file: &str, stored: &[Field]) -> Result<()> {
        let stored_names = NameLookup::new(stored.iter().map(Field::name));
        for field in self.schema.fields().iter().filter(|_| self.maps_columns) {
            let id = field.metadata().get(COLUMN_ID_KEY);
            let has_id = |stored: &Field| id.is_some() && stored.metadata().get(PARQUET_FIELD_ID_META_KEY) == id;
            let has_name = self
                .physical_name(field.name())
                .and_then(|name| stored_names.find(name))
                .is_some();
            if !has_name && stored.iter().any(has_id) {
                refuse!(
                    "{file} has column {} under another name than its table's log gives; rewrite it with OPTIMIZE",
                    quote(field.name())
                );
            }
        }
        Ok(())
    }
}

/// The rows of a file that its deletion vector names: the gaps between them, compressed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct DeletedRows(Vec<u8>);

/// The same, as their places in the file, from 0 and in rising order.
pub(super) struct DeletedPlaces(Vec<u64>);

impl DeletedRows {
    fn new(mut places: Vec<u64>) -> Result<Self> {
        places.sort_unstable();
        places.dedup();
        let mut previous = 0;
        let gaps: Vec<u64> = places
            .iter()
            .map(|&place| place - std::mem::replace(&mut previous, place))
            .collect();
        Ok(Self(zstd::encode_all(&encode(&gaps)?[..], 0).map_err(Failure::bug)?))
    }

    pub(super) fn places(&self) -> Result<DeletedPlaces> {
        let mut places: Vec<u64> = decode(&zstd::decode_all(&self.0[..]).map_err(Failure::bug)?)?;
        for index in 1..places.len() {
            places[index] += places[index - 1];
        }
        Ok(DeletedPlaces(places))
    }
}

impl DeletedPlaces {
    pub(super) fn within(&self, rows: Range<u64>) -> &[u64] {
        let before = |bound: u64| self.0.partition_point(|&place| place < bound);
        &self.0[before(rows.start)..before(rows.end)]
    }

    /// For each of some rows, whether it is still in the table.
    pub(super) fn remaining(&self, rows: Range<u64>) -> BooleanArray {
        let mut remains = vec![true; (rows.end - rows.start) as usize];
        for place in self.within(rows.clone()) {
            remains[(place - rows.start) as usize] = false;
        }
        remains.into()
    }
}
