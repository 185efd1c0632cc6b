//! Workbooks of Excel and LibreOffice. A sheet is read as the CSV text of its cells, so a title above it is no matter.

use policyjob_protocol::failure::Result;
use policyjob_protocol::input::{CsvSettings, InputFormat};

use super::text::TextCodec;
use super::{BatchSink, FormatReader, InspectRequest, InspectedFile, ReadRequest, csv};

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// Of an .xls file, and of any workbook with a password.
const COMPOUND_FILE_MAGIC: &[u8] = &[0xd0, 0xcf, 0x11, 0xe0];

pub(crate) struct WorkbookReader;

impl FormatReader for WorkbookReader {
    fn recognises(&self, _: InspectRequest, magic: &[u8]) -> Result<bool> {
        Ok(magic.starts_with(ZIP_MAGIC) || magic.starts_with(COMPOUND_FILE_MAGIC))
    }

    fn inspect(&self, request: InspectRequest) -> Result<InspectedFile> {
        let settings = CsvSettings {
            delimiter: Some(",".into()),
            ..request.csv.clone()
        };
        let request = InspectRequest {
            csv: &settings,
            ..request
        };
        csv::inspect(request, InputFormat::Workbook, TextCodec::of_sheet(request.sheet))
    }

    fn read(&self, request: ReadRequest, sink: &mut BatchSink) -> Result<()> {
        csv::CsvReader.read(request, sink)
    }
}
