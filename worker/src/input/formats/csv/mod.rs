//! CSV files, as people and spreadsheets save them. Every column is read as text.

mod evidence;
mod inspect;
mod layout;
mod read;
mod records;
#[cfg(test)]
mod tests;

use std::ops::Range;

use policyjob_learn::data::text;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use serde::{Deserialize, Serialize};

use self::records::{Records, unquoted};
use super::text::TextCodec;
use super::{BatchSink, FormatReader, InspectRequest, InspectedFile, ReadRequest};
use crate::input::cells::spelling::Spelling;
use crate::storage::{Pinned, Storage};

/// How a CSV file's text is laid out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CsvDialect {
    delimiter: u8,
    header: Range<u64>,
    /// Whether rows end in a separator that the header lacks.
    trailing_separator: bool,
    /// For each column.
    spellings: Vec<Spelling>,
}

impl CsvDialect {
    fn read_names(&self, storage: &Storage, file: &Pinned, codec: &TextCodec) -> Result<Vec<String>> {
        let header = codec.read(storage, file, self.header.clone())?;
        let mut records = Records::new(file, header.as_ref(), self.delimiter);
        records.advance(|| "the header".into())?;

        let mut names = Vec::new();
        for cell in &records.record {
            match str::from_utf8(unquoted(cell)) {
                Ok(name) if !name.contains('\0') => names.push(text::tidy(name).into_owned()),
                _ => refuse!(
                    "{} is not text in a known encoding; save it as CSV in UTF-8",
                    file.address
                ),
            }
        }
        Ok(names)
    }
}

pub(crate) struct CsvReader;

impl FormatReader for CsvReader {
    fn inspect(&self, request: InspectRequest) -> Result<InspectedFile> {
        inspect::inspect(request)
    }

    fn read(&self, request: ReadRequest, sink: &mut BatchSink) -> Result<()> {
        read::read(request, sink)
    }
}
