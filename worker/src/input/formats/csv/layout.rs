//! Finding a CSV file's delimiter, and its header below any title.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use policyjob_learn::data::text::fold;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;

use super::records::{Records, is_line_break, unquoted};
use crate::input::formats::InspectRequest;
use crate::input::formats::text::TextCodec;
use crate::storage::Pinned;

/// In the order of preference, where they fit alike.
const DELIMITERS: &[u8] = b",;\t|";
/// How many of the first records are looked at.
const SAMPLE_RECORDS: usize = 60;
/// How much of the file is read for them. The longer sample is for a file with few line breaks in the shorter.
const SHORT_SAMPLE_BYTES: u64 = 16 << 10;
const LONG_SAMPLE_BYTES: u64 = 4 << 20;
const MIN_SAMPLE_LINE_BREAKS: usize = 40;

pub(crate) struct CsvLayout {
    pub delimiter: u8,
    pub header: Range<u64>,
    /// How many values most rows have.
    pub width: usize,
}

/// One of the first records that are not blank.
struct LeadingLine {
    bytes: Range<u64>,
    cells: usize,
    filled_cells: usize,
    /// How many of its cells are names that the job uses.
    hinted_cells: usize,
}

/// How well a delimiter fits. An earlier field outweighs the later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DelimiterFit {
    hinted_names: usize,
    has_several_columns: bool,
    lines_of_width: usize,
    width: usize,
}

/// The layout under which the file's start has the job's names, and else the most rows of one width.
pub(crate) fn detect(request: InspectRequest, codec: &TextCodec) -> Result<CsvLayout> {
    let InspectRequest { storage, file, .. } = request;
    let mut sample = codec.read(storage, file, 0..SHORT_SAMPLE_BYTES)?;
    let line_breaks = sample.iter().filter(|&&byte| is_line_break(byte)).count();
    if sample.len() as u64 == SHORT_SAMPLE_BYTES && line_breaks < MIN_SAMPLE_LINE_BREAKS {
        sample = codec.read(storage, file, 0..LONG_SAMPLE_BYTES)?;
    }

    let hints = request.hints.iter().map(|name| fold(name)).collect();
    let delimiters = request.csv.delimiter.as_ref().map_or(DELIMITERS, String::as_bytes);
    let candidates = delimiters
        .iter()
        .filter_map(|&delimiter| layout_with(delimiter, &leading_lines(file, &sample, delimiter, &hints)));
    // Unlike `max_by_key`, this takes the first of equals.
    match candidates.min_by_key(|&(fit, _)| Reverse(fit)) {
        Some((_, layout)) => Ok(layout),
        None => refuse!(
            "{} is empty, or its first line opens a quote that is never closed",
            file.address
        ),
    }
}

fn leading_lines(file: &Pinned, sample: &[u8], delimiter: u8, hints: &BTreeSet<String>) -> Vec<LeadingLine> {
    let mut records = Records::new(file, sample, delimiter);
    let mut lines = Vec::new();
    while lines.len() < SAMPLE_RECORDS {
        let start = records.offset();
        // The sample may end inside quotes, which is no fault of the file.
        if records.advance(String::new) != Ok(true) {
            break;
        }

        let cells = records.record.iter();
        let names: Vec<String> = cells
            .map(|cell| fold(&String::from_utf8_lossy(unquoted(cell))))
            .collect();
        let filled_cells = names.iter().filter(|name| !name.is_empty()).count();
        if filled_cells > 0 {
            lines.push(LeadingLine {
                bytes: start..records.offset(),
                cells: names.len(),
                filled_cells,
                hinted_cells: names.iter().filter(|name| hints.contains(*name)).count(),
            });
        }
    }
    lines
}

fn layout_with(delimiter: u8, lines: &[LeadingLine]) -> Option<(DelimiterFit, CsvLayout)> {
    let mut lines_by_width = BTreeMap::<usize, usize>::new();
    for line in lines {
        *lines_by_width.entry(line.cells).or_default() += 1;
    }
    let (width, lines_of_width) = lines_by_width
        .into_iter()
        .max_by_key(|&(width, lines)| (lines, width))?;

    let header = header_line(lines, width)?;
    let fit = DelimiterFit {
        hinted_names: header.hinted_cells,
        has_several_columns: width > 1,
        lines_of_width,
        width,
    };
    let layout = CsvLayout {
        delimiter,
        header: header.bytes.clone(),
        width,
    };
    Some((fit, layout))
}

/// The first line with the most of the job's names, and else the first that is mostly filled.
fn header_line(lines: &[LeadingLine], width: usize) -> Option<&LeadingLine> {
    let with_several_names = lines.iter().filter(|line| line.hinted_cells > 1);
    if let Some(line) = with_several_names.min_by_key(|line| Reverse(line.hinted_cells)) {
        return Some(line);
    }

    // A row of data could hold a name by chance, so one name alone must be in a row that could be the header.
    let first = lines.first()?;
    if first.hinted_cells > 0 && first.cells == width {
        return Some(first);
    }

    // The rows may end in a separator that the header lacks.
    let is_full = |line: &&LeadingLine| line.cells + 1 >= width && 2 * line.filled_cells > width;
    Some(lines.iter().find(is_full).unwrap_or(first))
}
