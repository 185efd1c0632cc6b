//! Inspecting a CSV file: its layout, where it may be cut, and how its columns are spelt.

use std::io::Read;

use arrow_schema::{DataType, Field};
use csv::ByteRecord;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::InputFormat;
use policyjob_protocol::wire::{decode, encode};
use serde::{Deserialize, Serialize};

use super::CsvDialect;
use super::layout::{self, CsvLayout};
use super::records::{Records, unquoted};
use super::syntax::{CsvSyntax, EscapeWatch};
use crate::input::cells::evidence::{ColumnEvidence, SpellingEvidence};
use crate::input::formats::cursor::unreadable;
use crate::input::formats::text::stretch::{FileScan, PLANNING_ROWS, Stretch, StretchFindings};
use crate::input::formats::text::{PieceCutter, TextCodec, Utf8Check};
use crate::input::formats::{FileFormat, InspectRequest, InspectedFile, Piece};
use crate::storage::Pinned;

/// What a pass over the records finds.
struct CsvScan {
    layout: CsvLayout,
    pieces: Vec<Piece>,
    cells: CellFindings,
}

#[derive(Serialize, Deserialize)]
struct CellFindings {
    evidence: Vec<ColumnEvidence>,
    utf8: Utf8Check,
}

/// How far to scan which file.
#[derive(Clone, Copy)]
struct ScanRequest<'a> {
    file: &'a Pinned,
    kind: InputFormat,
    enough_rows: u64,
}

impl CellFindings {
    fn new(layout: &CsvLayout) -> Self {
        Self {
            evidence: vec![ColumnEvidence::default(); layout.columns],
            utf8: Utf8Check::default(),
        }
    }

    fn merged(mut self, other: &Self) -> Self {
        for (mine, theirs) in self.evidence.iter_mut().zip(&other.evidence) {
            mine.merge(theirs);
        }
        self.utf8.merge(&other.utf8);
        self
    }
}

/// `kind` is CSV, or a format that the `codec` turns into it.
pub(crate) fn inspect(request: InspectRequest, kind: InputFormat, mut codec: TextCodec) -> Result<InspectedFile> {
    let mut scan = scan_anywhere(request, kind, &codec)?;
    if scan.cells.utf8.is_other_encoding() && request.csv.encoding.is_none() {
        codec.guess_windows_1252();
        scan.cells.evidence = gather_evidence_again(request, &codec, &scan)?;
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
    let evidence = SpellingEvidence::of_file(delimiter, names.iter().zip(&scan.cells.evidence));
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

/// Takes what other workers have found, or else scans the file here.
fn scan_anywhere(mut request: InspectRequest, kind: InputFormat, codec: &TextCodec) -> Result<CsvScan> {
    let layout = layout::detect(request, codec, false)?;
    if kind == InputFormat::Csv {
        match request
            .scans
            .of_file(request, kind, codec, &layout, layout.header.end)?
        {
            FileScan::Here => {}
            FileScan::Planned => request.enough_rows = PLANNING_ROWS,
            FileScan::Found { pieces, columns } => {
                let cells = columns.iter().fold(CellFindings::new(&layout), CellFindings::merged);
                return Ok(CsvScan { layout, pieces, cells });
            }
        }
    }
    scan_in_either_quoting(request, kind, codec, layout)
}

/// Only a whole file can show what a backslash before a quote means.
pub(super) fn scan_stretch(
    stretch: &Stretch,
    cutter: PieceCutter,
    text: &mut dyn Read,
) -> Result<Option<StretchFindings>> {
    let mut layout: CsvLayout = decode(&stretch.settings)?;
    if !stretch.is_first() {
        layout.header = 0..0;
    }
    let request = ScanRequest {
        file: &stretch.file,
        kind: InputFormat::Csv,
        enough_rows: u64::MAX,
    };
    let mut text = EscapeWatch::new(text);
    let CsvScan { pieces, cells, .. } = scan(request, cutter, &mut text, layout)?;
    let columns = encode(&cells)?;
    Ok((!text.has_seen).then_some(StretchFindings { pieces, columns }))
}

/// Takes `\"` for an escaped quote only where the file is sound in that reading, and not in the standard one.
fn scan_in_either_quoting(
    request: InspectRequest,
    kind: InputFormat,
    codec: &TextCodec,
    layout: CsvLayout,
) -> Result<CsvScan> {
    let access = request.access();
    let wanted = ScanRequest {
        file: request.file,
        kind,
        enough_rows: request.enough_rows,
    };
    let standard = layout.syntax;
    let mut text = EscapeWatch::new(codec.open(access)?);
    let cutter = || PieceCutter::new(request.piece_bytes, 0);
    let scanned = scan(wanted, cutter(), &mut text, layout);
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
    scan(wanted, cutter(), codec.open(access)?, escaping)
}

fn observe(evidence: &mut [ColumnEvidence], record: &ByteRecord, kind: InputFormat) {
    for (column, cell) in evidence.iter_mut().zip(record) {
        match kind {
            InputFormat::Csv => column.observe(unquoted(cell)),
            _ => column.observe_date(cell),
        }
    }
}

fn scan(request: ScanRequest, mut cutter: PieceCutter, text: impl Read, layout: CsvLayout) -> Result<CsvScan> {
    let mut records = Records::new(request.file, text, layout.syntax);
    let mut cells = CellFindings::new(&layout);
    let CellFindings { evidence, utf8 } = &mut cells;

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
            observe(evidence, &records.record, request.kind);
            cutter.add(start..records.offset(), line);
        }
    }
    Ok(CsvScan {
        layout,
        pieces: cutter.finish(),
        cells,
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
