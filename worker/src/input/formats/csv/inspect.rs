//! Inspecting a CSV file from start to end.
//!
//! A line break may lie inside quotes, so only parsing from the start can tell where a large file may be cut.

use arrow_schema::{DataType, Field};
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::InputFormat;

use super::CsvDialect;
use super::evidence::SpellingEvidence;
use super::layout::{self, CsvLayout};
use super::records::Records;
use crate::input::formats::text::{PieceCutter, TextCodec, Utf8Check};
use crate::input::formats::{FileFormat, InspectRequest, InspectedFile, Piece};

/// What a pass over the records finds.
struct CsvScan {
    pieces: Vec<Piece>,
    evidence: SpellingEvidence,
    utf8: Utf8Check,
}

pub(crate) fn inspect(request: InspectRequest) -> Result<InspectedFile> {
    let InspectRequest { storage, file, csv, .. } = request;
    let mut codec = TextCodec::detect(storage, file, csv)?;
    let layout = layout::detect(request, &codec)?;

    let mut scan = scan(request, &codec, &layout)?;
    if scan.utf8.is_other_encoding() && csv.encoding.is_none() {
        codec.guess_windows_1252();
        scan.evidence = gather_evidence_again(request, &codec, &layout, &scan.pieces)?;
    }

    let dialect = CsvDialect {
        delimiter: layout.delimiter,
        header: layout.header,
        trailing_separator: layout.width == scan.evidence.columns() + 1,
        spellings: scan.evidence.spellings(csv, layout.delimiter),
    };
    let names = dialect.read_names(storage, file, &codec)?;
    Ok(InspectedFile {
        format: FileFormat {
            kind: InputFormat::Csv,
            codec,
            dialect,
        },
        fields: names
            .into_iter()
            .map(|name| Field::new(name, DataType::Utf8, true))
            .collect(),
        pieces: scan.pieces,
        ..InspectedFile::default()
    })
}

fn scan(request: InspectRequest, codec: &TextCodec, layout: &CsvLayout) -> Result<CsvScan> {
    let text = codec.open(request.storage, request.file)?;
    let mut records = Records::new(request.file, text, layout.delimiter);
    let mut cutter = PieceCutter::new(request.piece_bytes);
    let mut evidence = SpellingEvidence::default();
    let mut utf8 = Utf8Check::default();

    while cutter.rows < request.enough_rows || records.offset() < layout.header.end {
        let start = records.offset();
        let line = records.line();
        if !records.advance(|| format!("near line {line}"))? {
            break;
        }

        if start == layout.header.start {
            utf8.add(records.record.as_slice());
            evidence = SpellingEvidence::new(records.record.len());
        } else if start >= layout.header.end && !records.is_blank(evidence.columns()) {
            utf8.add(records.record.as_slice());
            evidence.add(&records.record);
            cutter.add(start..records.offset(), line);
        }
    }
    Ok(CsvScan {
        pieces: cutter.finish(codec.access()),
        evidence,
        utf8,
    })
}

/// The evidence of the same rows, once they are decoded. A mark between thousands may lie beyond ASCII.
fn gather_evidence_again(
    request: InspectRequest,
    codec: &TextCodec,
    layout: &CsvLayout,
    pieces: &[Piece],
) -> Result<SpellingEvidence> {
    let end = pieces.last().map_or(layout.header.end, |piece| piece.range.end);
    let text = codec.open_range(request.storage, request.file, layout.header.start..end)?;
    let mut records = Records::new(request.file, text, layout.delimiter);
    records.advance(|| "the header".into())?;

    let mut evidence = SpellingEvidence::new(records.record.len());
    while records.advance(|| "below the header".into())? {
        if !records.is_blank(evidence.columns()) {
            evidence.add(&records.record);
        }
    }
    Ok(evidence)
}
