//! Finding a CSV file's delimiter, and its header below any title.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use policyjob_learn::data::text::fold;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use serde::{Deserialize, Serialize};

use super::records::{Records, unquoted};
use super::syntax::{CsvSyntax, is_line_break};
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

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CsvLayout {
    pub syntax: CsvSyntax,
    /// Empty if there is none.
    pub header: Range<u64>,
    /// Whether rows start with a name that the header lacks.
    pub has_row_names: bool,
    /// How many columns the header gives, with any of row names.
    pub columns: usize,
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
    /// Whether it starts with a quote and ends with a value, as a named row of R does.
    may_be_named: bool,
}

/// How well a delimiter fits. An earlier field outweighs the later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DelimiterFit {
    /// Whether rows have a value for each of `csv.columns`.
    fits_given_names: bool,
    hinted_names: usize,
    has_several_columns: bool,
    lines_of_width: usize,
    width: usize,
}

/// One way to read the file's start.
struct LayoutCandidate {
    fit: DelimiterFit,
    layout: CsvLayout,
    header_has_gaps: bool,
}

/// The layout under which the file's start has the job's names, and else the most rows of one width.
pub(crate) fn detect(request: InspectRequest, codec: &TextCodec, has_backslashes: bool) -> Result<CsvLayout> {
    let InspectRequest { file, csv, .. } = request;
    let mut sample = codec.read(request.access(), 0..SHORT_SAMPLE_BYTES)?;
    let line_breaks = sample.iter().filter(|&&byte| is_line_break(byte)).count();
    if sample.len() as u64 == SHORT_SAMPLE_BYTES && line_breaks < MIN_SAMPLE_LINE_BREAKS {
        sample = codec.read(request.access(), 0..LONG_SAMPLE_BYTES)?;
    }

    let given = csv.columns.as_deref();
    let hints = given.unwrap_or(request.hints).iter().map(|name| fold(name)).collect();
    let candidate = |delimiter: u8, is_aligned: bool| {
        let syntax = CsvSyntax {
            delimiter,
            is_aligned,
            has_backslashes,
        };
        layout_with(syntax, &leading_lines(file, &sample, syntax, &hints), given)
    };
    let spaced = || Some(spaced_layout(candidate(b' ', false)?, candidate(b' ', true)?));

    let best = match csv.delimiter.as_ref().map(String::as_bytes) {
        Some(b" ") => spaced(),
        Some(&[delimiter, ..]) => candidate(delimiter, false),
        _ => {
            let usual = DELIMITERS.iter().filter_map(|&delimiter| candidate(delimiter, false));
            // Unlike `max_by_key`, this takes the first of equals.
            let usual = usual.min_by_key(|candidate| Reverse(candidate.fit));
            usual.map(|usual| {
                spaced()
                    .filter(|spaced| spaces_fit_better(spaced.fit, usual.fit))
                    .unwrap_or(usual)
            })
        }
    };
    match best {
        Some(best) => Ok(best.layout),
        None => refuse!(
            "{} is empty, or its first line opens a quote that is never closed",
            file.address
        ),
    }
}

/// Between single spaces a value may be empty; where they align the columns, none can be.
fn spaced_layout(single: LayoutCandidate, aligned: LayoutCandidate) -> LayoutCandidate {
    let is_aligned = match aligned.fit.lines_of_width.cmp(&single.fit.lines_of_width) {
        Ordering::Equal => single.header_has_gaps,
        unequal => unequal.is_gt(),
    };
    if is_aligned { aligned } else { single }
}

/// Words are set apart by spaces too, so those must find the job's names, or columns where nothing else does.
fn spaces_fit_better(spaces: DelimiterFit, usual: DelimiterFit) -> bool {
    if spaces.fits_given_names != usual.fits_given_names || spaces.hinted_names != usual.hinted_names {
        return spaces > usual;
    }
    // The header may lack a name, and the sample may end within a line.
    let is_regular = spaces.lines_of_width + 2 >= usual.lines_of_width;
    !usual.has_several_columns && spaces.has_several_columns && is_regular
}

fn leading_lines(file: &Pinned, sample: &[u8], syntax: CsvSyntax, hints: &BTreeSet<String>) -> Vec<LeadingLine> {
    let mut records = Records::new(file, sample, syntax);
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
                may_be_named: sample[start as usize..].trim_ascii_start().starts_with(b"\"")
                    && names.last().is_some_and(|last| !last.is_empty()),
            });
        }
    }
    lines
}

fn layout_with(syntax: CsvSyntax, lines: &[LeadingLine], given: Option<&[String]>) -> Option<LayoutCandidate> {
    let mut lines_by_width = BTreeMap::<usize, usize>::new();
    for line in lines {
        *lines_by_width.entry(line.cells).or_default() += 1;
    }
    let (width, lines_of_width) = lines_by_width
        .into_iter()
        .max_by_key(|&(width, lines)| (lines, width))?;

    let (header, columns) = match given {
        // A file may have the given names as its header after all.
        Some(names) => (
            lines.first().filter(|first| first.hinted_cells == names.len()),
            names.len(),
        ),
        None => header_line(lines, width).map(|header| (Some(header), header.cells))?,
    };
    let mut full_rows = lines.iter().filter(|line| line.cells == width);
    let has_row_names = given.is_none() && width == columns + 1 && full_rows.all(|line| line.may_be_named);

    Some(LayoutCandidate {
        fit: DelimiterFit {
            fits_given_names: given.is_some() && width == columns,
            hinted_names: header.map_or(0, |header| header.hinted_cells),
            has_several_columns: width > 1,
            lines_of_width,
            width,
        },
        layout: CsvLayout {
            syntax,
            header: header.map_or(0..0, |header| header.bytes.clone()),
            has_row_names,
            columns: columns + usize::from(has_row_names),
            width,
        },
        header_has_gaps: header.is_some_and(|header| header.filled_cells < header.cells),
    })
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
