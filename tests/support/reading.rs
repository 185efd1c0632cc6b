//! Reading an input directly, to see its rows and count its bytes.

use std::path::Path;

use arrow_array::{Array, StringArray};
use policyjob_protocol::failure::Failure;
use policyjob_protocol::input::Input;
use policyjob_worker::input::plan::Plan;
use policyjob_worker::input::{self, Header, Source};
use policyjob_worker::storage::Storage;

use super::table::Table;

/// An input's source for the named columns, optimised or not, as a job would open it.
pub fn open(storage: &Storage, input: &Input, columns: &[&str], optimised: bool) -> Result<(Source, Header), Failure> {
    let (files, plan) = (
        input::find(storage, &input.paths, "")?,
        Plan::logical("input", input, &Default::default())?,
    );
    let (mut source, header) = Source::open(
        storage,
        &files,
        input,
        if optimised { plan.pushed_down() } else { plan },
        &[],
        20_000,
    )?;
    if optimised {
        source.project(&header, &columns.iter().map(|&name| name.into()).collect())?;
    }
    Ok((source, header))
}

/// The named columns of an input's rows as text, and the bytes that were read for them.
pub fn read(input: &Input, columns: &[&str], optimised: bool) -> Result<(Table, u64), Failure> {
    let (storage, mut table) = (Storage::default(), Table::of(&columns.join(","), [""; 0]));
    let (source, _) = open(&storage, input, columns, optimised)?;
    let mut bytes = storage.bytes_read();
    for split in 0..source.splits() {
        let usage = source.read(&storage, split, |batch| {
            let texts = columns
                .iter()
                .map(|name| batch.text(name))
                .collect::<Result<Vec<_>, _>>()?;
            let cell = |texts: &StringArray, row| {
                if texts.is_null(row) {
                    String::new()
                } else {
                    texts.value(row).to_owned()
                }
            };
            table
                .rows
                .extend((0..batch.rows()).map(|row| texts.iter().map(|texts| cell(texts, row)).collect()));
            Ok(())
        })?;
        bytes += usage[0].bytes;
    }
    Ok((table, bytes))
}

pub fn input(path: impl AsRef<Path>) -> Input {
    Input {
        paths: vec![path.as_ref().to_str().unwrap().into()],
        ..Input::default()
    }
}
