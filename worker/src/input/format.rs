//! The file formats. To add one, write a module with a `Reader`, and give it a variant and a row here.

use policyjob_learn::refuse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Look, Reader, csv, ipc, json, parquet};
use crate::failure::Result;

/// How files are read. `Auto` tells each file's format from its first bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Format {
    #[default]
    Auto,
    Parquet,
    Csv,
    JsonLines,
    Arrow,
}

/// In the order in which they are asked. CSV takes whatever is left.
const READERS: [(Format, &dyn Reader); 4] = [
    (Format::Parquet, &parquet::Parquet),
    (Format::Arrow, &ipc::Ipc),
    (Format::JsonLines, &json::JsonLines),
    (Format::Csv, &csv::Csv),
];

/// What a file is that no reader takes, by its first bytes.
fn foreign(start: &[u8]) -> Option<&'static str> {
    match start {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => Some("a zip archive or a spreadsheet"),
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', ..] | [0xfd, b'7', b'z', ..] => Some("compressed with bzip2 or xz"),
        [b'O', b'b', b'j', 1, ..] | [b'O', b'R', b'C', 0..=31, ..] => Some("Avro or ORC"),
        _ => None,
    }
}

impl Format {
    /// This format, or for `Auto` the file's own.
    pub(super) fn of(self, look: Look) -> Result<Self> {
        if self != Self::Auto {
            return Ok(self);
        }
        let start = look.storage.read_range(look.file, 0..look.file.size.min(8))?;
        if let Some(kind) = foreign(&start) {
            refuse!(
                "{} is {kind}; the formats are Parquet, Arrow, and CSV or JSON Lines, plain or in gzip or zstd",
                look.file.address
            );
        }
        for (format, reader) in READERS {
            if reader.recognises(look, &start)? {
                return Ok(format);
            }
        }
        Ok(Self::Csv)
    }

    pub(super) fn reader(self) -> &'static dyn Reader {
        READERS.iter().find(|(format, _)| *format == self).map_or(&csv::Csv, |(_, reader)| *reader)
    }
}
