//! Inspecting a CSV file from start to end.
//!
//! A line break may lie inside quotes, so only parsing from the start can tell where a large file may be cut.

use std::io::Read;

use arrow_schema::{DataType, Field};
use csv::ByteRecord;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::InputFormat;

use super::CsvDialect;
use super::layout::{self, CsvLayout};
use super::records::{Records, unquoted};
use super::syntax::{CsvSyntax, EscapeWatch};
use crate::input::cells::evidence::{ColumnEvidence, SpellingEvidence};
use crate::input::formats::cursor::unreadable;
use crate::input::formats::text::{PieceCutter, TextCodec, Utf8Check};
use crate::input::formats::{FileFormat, InspectRequest, InspectedFile, Piece};

/// What a pass over the records finds.
struct CsvScan {
    layout: CsvLayout,
    pieces: Vec<Piece>,
    evidence: Vec<ColumnEvidence>,
    utf8: Utf8Check,
}

/// `kind` is CSV, or a format that the `codec` turns into it.
pub(crate) fn inspect(request: InspectRequest, kind: InputFormat, mut codec: TextCodec) -> Result<InspectedFile> {
    let mut scan = scan_in_either_quoting(request, kind, &codec)?;
    if scan.utf8.is_other_encoding() && request.csv.encoding.is_none() {
        codec.guess_windows_1252();
        scan.evidence = gather_evidence_again(request, &codec, &scan)?;
    }

    let layout = scan.layout;
    let dialect = CsvDialect {
        syntax: layout.syntax,
        given_names: request.csv.columns.clone(),
        has_row_names: layout.has_row_names,
        trailing_separator: layout.width == layout.columns + 1,
        header: layout.header,
    };
    let names = dialect.read_names(request.access(), &codec)?;

    let delimiter = (kind == InputFormat::Csv).then_some(dialect.delimiter());
    let evidence = SpellingEvidence::of_file(delimiter, names.iter().zip(&scan.evidence));
    Ok(InspectedFile {
        format: FileFormat {
            codec,
            dialect,
            ..FileFormat::of(kind)
        },
        fields: names
            .into_iter()
            .map(|name| Field::new(name, DataType::Utf8, true))
            .collect(),
        pieces: scan.pieces,
        evidence,
        ..InspectedFile::default()
    })
}

/// Takes `\"` for an escaped quote only where the file is sound in that reading, and not in the standard one.
fn scan_in_either_quoting(request: InspectRequest, kind: InputFormat, codec: &TextCodec) -> Result<CsvScan> {
    let access = request.access();
    let layout = layout::detect(request, codec, false)?;
    let standard = layout.syntax;
    let mut text = EscapeWatch::new(codec.open(access)?);
    let scanned = scan(request, kind, &mut text, layout);
    if !text.has_seen {
        return scanned;
    }

    let is_whole = request.enough_rows == u64::MAX;
    let bytes = if is_whole { u64::MAX } else { text.bytes_read };
    let is_sound = |syntax: CsvSyntax| {
        let is_sound = syntax.quotes_are_sound(codec.open(access)?.take(bytes), is_whole);
        is_sound.map_err(|error| unreadable(request.file, error))
    };
    let escaping = layout::detect(request, codec, true)?;
    if is_sound(standard)? || !is_sound(escaping.syntax)? {
        return scanned;
    }
    scan(request, kind, codec.open(access)?, escaping)
}

fn observe(evidence: &mut [ColumnEvidence], record: &ByteRecord, kind: InputFormat) {
    for (column, cell) in evidence.iter_mut().zip(record) {
        match kind {
            InputFormat::Csv => column.observe(unquoted(cell)),
            _ => column.observe_date(cell),
        }
    }
}

fn scan(request: InspectRequest, kind: InputFormat, text: impl Read, layout: CsvLayout) -> Result<CsvScan> {
    let mut records = Records::new(request.file, text, layout.syntax);
    let mut cutter = PieceCutter::new(request.piece_bytes);
    let mut evidence = vec![ColumnEvidence::default(); layout.columns];
    let mut utf8 = Utf8Check::default();

    while cutter.rows < request.enough_rows || records.offset() < layout.header.end {
        let start = records.offset();
        let line = records.line();
        if !records.advance(|| format!("near line {line}"))? {
            break;
        }

        if layout.header.contains(&start) {
            utf8.add(records.record.as_slice());
        } else if start >= layout.header.end && !records.is_blank(layout.columns) {
            utf8.add(records.record.as_slice());
            observe(&mut evidence, &records.record, kind);
            cutter.add(start..records.offset(), line);
        }
    }
    Ok(CsvScan {
        layout,
        pieces: cutter.finish(),
        evidence,
        utf8,
    })
}

/// The evidence of the same rows, once they are decoded. A mark between thousands may lie beyond ASCII.
fn gather_evidence_again(request: InspectRequest, codec: &TextCodec, scan: &CsvScan) -> Result<Vec<ColumnEvidence>> {
    let layout = &scan.layout;
    let end = scan.pieces.last().map_or(layout.header.end, |piece| piece.range.end);
    let text = codec.open_decoded(request.access(), layout.header.end..end)?;
    let mut records = Records::new(request.file, text, layout.syntax);

    let mut evidence = vec![ColumnEvidence::default(); layout.columns];
    while records.advance(|| "below the header".into())? {
        observe(&mut evidence, &records.record, InputFormat::Csv);
    }
    Ok(evidence)
}
