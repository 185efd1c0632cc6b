//! The file formats. To add one, write a module with a `FormatReader`, and give it a variant and a row here.

use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::InputFormat;

use super::{FormatReader, Look, csv, ipc, json, parquet};

/// In the order in which they are asked. CSV takes whatever is left.
const READERS: [(InputFormat, &dyn FormatReader); 4] = [
    (InputFormat::Parquet, &parquet::Parquet),
    (InputFormat::Arrow, &ipc::Ipc),
    (InputFormat::JsonLines, &json::JsonLines),
    (InputFormat::Csv, &csv::CsvReader),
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

/// The given format, or for `Auto` the file's own.
pub(super) fn resolve(given: InputFormat, look: Look) -> Result<InputFormat> {
    if given != InputFormat::Auto {
        return Ok(given);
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
    Ok(InputFormat::Csv)
}

pub(super) fn reader(wanted: InputFormat) -> &'static dyn FormatReader {
    READERS
        .iter()
        .find(|(format, _)| *format == wanted)
        .map_or(&csv::CsvReader, |(_, reader)| *reader)
}
