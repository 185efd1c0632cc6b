//! Reading an input directly, to see its rows and count its bytes.

use std::path::Path;

use arrow_array::{Array, StringArray};
use policyjob_protocol::failure::Failure;
use policyjob_protocol::input::Input;
use policyjob_worker::input::plan::Plan;
use policyjob_worker::input::{self, Header, Source};
use policyjob_worker::storage::Storage;

use super::table::Table;

/// Small, so that a test's file has several input splits.
const SPLIT_BYTES: u64 = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Planning {
    /// Every column and row is read, and the steps run as they were written.
    Plain,
    /// Columns, filters and limits are pushed into the read, as they are for a job.
    Optimised,
}

/// The rows that came of a read, as text, and what it cost.
pub struct Reading {
    pub table: Table,
    pub bytes: u64,
}

/// An input's source for the named columns, as a job would open it.
pub fn open(
    storage: &Storage,
    input: &Input,
    columns: &[&str],
    planning: Planning,
) -> Result<(Source, Header), Failure> {
    let files = input::find(storage, "input", input, "")?;
    let mut plan = Plan::logical("input", input, &Default::default())?;
    if planning == Planning::Optimised {
        plan = plan.pushed_down();
    }
    let (mut source, header) = Source::open(storage, &files, input, plan, &[], SPLIT_BYTES)?;
    if planning == Planning::Optimised {
        source.project(&header, &columns.iter().map(|&name| name.into()).collect())?;
    }
    Ok((source, header))
}

fn cell(texts: &StringArray, row: usize) -> String {
    if texts.is_null(row) {
        String::new()
    } else {
        texts.value(row).to_owned()
    }
}

/// Reads the named columns of an input's rows.
pub fn read(input: &Input, columns: &[&str], planning: Planning) -> Result<Reading, Failure> {
    let storage = Storage::default();
    let (source, _) = open(&storage, input, columns, planning)?;
    let mut table = Table::of(&columns.join(","), [""; 0]);
    let mut bytes = storage.bytes_read();
    for split in 0..source.splits() {
        let usage = source.read(&storage, split, |batch| {
            let texts = columns
                .iter()
                .map(|name| batch.text(name))
                .collect::<Result<Vec<_>, _>>()?;
            for row in 0..batch.rows() {
                table.rows.push(texts.iter().map(|texts| cell(texts, row)).collect());
            }
            Ok(())
        })?;
        bytes += usage[0].bytes;
    }
    Ok(Reading { table, bytes })
}

pub fn input(path: impl AsRef<Path>) -> Input {
    Input {
        paths: vec![path.as_ref().to_str().unwrap().into()],
        ..Input::default()
    }
}
