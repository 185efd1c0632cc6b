//! CSV files, as people and spreadsheets save them. Every column is read as text.

mod inspect;
mod layout;
mod read;
mod records;
mod syntax;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::ops::Range;

use policyjob_learn::data::text;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::InputFormat;
use serde::{Deserialize, Serialize};

pub(super) use self::inspect::inspect;
use self::records::{Records, unquoted};
use self::syntax::CsvSyntax;
use super::cache::FileAccess;
use super::text::stretch::{Stretch, StretchFindings};
use super::text::{PieceCutter, TextCodec};
use super::{BatchSink, FormatReader, InspectRequest, InspectedFile, ReadRequest};

/// How a CSV file's text is laid out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CsvDialect {
    syntax: CsvSyntax,
    /// Empty if there is none.
    header: Range<u64>,
    /// The job's names, for a file with no header.
    given_names: Option<Vec<String>>,
    /// Whether rows start with a name that the header lacks, as R writes them.
    has_row_names: bool,
    /// Whether rows end in a separator that the header lacks.
    trailing_separator: bool,
}

impl CsvDialect {
    pub(crate) fn delimiter(&self) -> u8 {
        self.syntax.delimiter
    }

    fn read_names(&self, access: FileAccess, codec: &TextCodec) -> Result<Vec<String>> {
        if let Some(names) = &self.given_names {
            return Ok(names.clone());
        }
        let file = access.file;
        let header = codec.read(access, self.header.clone())?;
        let mut records = Records::new(file, header.as_ref(), self.syntax);
        records.advance(|| "the header".into())?;

        let mut names = Vec::from_iter(self.has_row_names.then(String::new));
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
        inspect(
            request,
            InputFormat::Csv,
            TextCodec::detect(request.access(), request.csv)?,
        )
    }

    fn scan_stretch(
        &self,
        stretch: &Stretch,
        cutter: PieceCutter,
        text: &mut dyn Read,
    ) -> Result<Option<StretchFindings>> {
        inspect::scan_stretch(stretch, cutter, text)
    }

    fn read(&self, request: ReadRequest, sink: &mut BatchSink) -> Result<()> {
        read::read(request, sink)
    }
}
