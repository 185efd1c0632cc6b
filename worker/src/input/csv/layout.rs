//! Finding a CSV file's delimiter, and its header below any title.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use policyjob_learn::data::text::fold;

use super::records::Records;
use crate::storage::Pinned;

/// How many of the first records are looked at.
const RECORDS: usize = 60;

pub struct CsvLayout {
    pub delimiter: u8,
    pub header: Range<u64>,
    /// How many values most rows have.
    pub width: usize,
}

struct LeadingLine {
    bytes: Range<u64>,
    cells: usize,
    filled: usize,
    /// How many of its cells are names that the job uses.
    hits: usize,
}

fn lines(file: &Pinned, start: &[u8], delimiter: u8, hints: &BTreeSet<String>) -> Vec<LeadingLine> {
    let (mut records, mut lines) = (Records::new(file, start, delimiter), Vec::new());
    while let (from, _) = records.position()
        && lines.len() < RECORDS
        && records.advance(String::new) == Ok(true)
    {
        let names = || {
            records
                .record
                .iter()
                .map(|cell| fold(&String::from_utf8_lossy(super::unquoted(cell))))
        };
        let (filled, hits) = (
            names().filter(|name| !name.is_empty()).count(),
            names().filter(|name| hints.contains(name)).count(),
        );
        lines.extend((filled > 0).then(|| LeadingLine {
            bytes: from..records.position().0,
            cells: records.record.len(),
            filled,
            hits,
        }));
    }
    lines
}

/// The layout under which the file's `start` has the job's names, and else the most rows of one width.
pub fn detect(file: &Pinned, start: &[u8], delimiters: &[u8], hints: &[String]) -> Option<CsvLayout> {
    let hints = hints.iter().map(|name| fold(name)).collect();
    let with_delimiter = |&delimiter: &u8| {
        let (lines, mut widths) = (lines(file, start, delimiter, &hints), BTreeMap::<usize, usize>::new());
        lines
            .iter()
            .for_each(|line| *widths.entry(line.cells).or_default() += 1);
        let (width, alike) = widths.into_iter().max_by_key(|&(width, lines)| (lines, width))?;
        let full = |line: &LeadingLine| line.cells + 1 >= width && 2 * line.filled > width;
        // A row of data could hold a name by chance, so one name alone must be in a row that could be the header.
        let first_full = lines.iter().find(|line| full(line)).unwrap_or(&lines[0]);
        let named = lines
            .iter()
            .filter(|line| line.hits > 1)
            .min_by_key(|line| Reverse(line.hits));
        let header = named
            .or(lines.first().filter(|line| line.hits > 0 && line.cells == width))
            .unwrap_or(first_full);
        Some((
            (header.hits, width > 1, alike, width),
            CsvLayout {
                delimiter,
                header: header.bytes.clone(),
                width,
            },
        ))
    };
    delimiters
        .iter()
        .filter_map(with_delimiter)
        .min_by_key(|(rank, _)| Reverse(*rank))
        .map(|(_, layout)| layout)
}
