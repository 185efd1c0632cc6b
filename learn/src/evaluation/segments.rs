//! The groups into which a column divides the rows for a report: its values, or the quarters of a number.

use std::collections::BTreeSet;
use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::ranking::Ranking;
use crate::data::date;
use crate::data::table::{CellValue, ParsedCell};
use crate::numeric::merge::Merge;
use crate::phrase::{count, quote, shorten};
use crate::{Invalid, limits, refuse};

/// A number with no more values than this is taken by value.
const MAX_NUMBER_VALUES: usize = 10;
const QUARTERS: u64 = 4;
const MISSING_LABEL: &str = "(missing)";

/// The rows with about one number.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct NumberGroup {
    rows: u64,
    lowest: Option<f32>,
}

impl Add for NumberGroup {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            lowest: self.lowest.into_iter().chain(other.lowest).reduce(f32::min),
        }
    }
}

/// What a pass over the rows learns of one column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SegmentProfile {
    /// Up to one past the limit.
    names: BTreeSet<String>,
    has_words: bool,
    has_dates: bool,
    numbers: Ranking<NumberGroup>,
}

fn name_of(cell: &ParsedCell) -> String {
    match cell.value {
        CellValue::Boolean(value) => value.to_string(),
        CellValue::Date(days) => date::format(days.into()),
        _ => shorten(cell.text, limits::NAME_BYTES),
    }
}

impl SegmentProfile {
    pub fn add(&mut self, cell: &ParsedCell) {
        match cell.value {
            CellValue::Missing => return,
            CellValue::Word | CellValue::Boolean(_) => self.has_words = true,
            CellValue::Number(number) | CellValue::Date(number) => {
                self.has_dates |= matches!(cell.value, CellValue::Date(_));
                let lowest = Some(number + 0.0);
                self.numbers.add(number, NumberGroup { rows: 1, lowest });
            }
        }
        if self.names.len() <= limits::SEGMENT_VALUES && !self.names.contains(cell.text) {
            self.names.insert(name_of(cell));
        }
    }

    /// The lowest number of each quarter but the first. Ties can leave fewer than three.
    fn quarter_starts(&self) -> Vec<f32> {
        let from_the_top: Vec<NumberGroup> = self.numbers.cumulative().collect();
        let Some((all, above_lowest)) = from_the_top.split_last() else {
            return Vec::new();
        };
        let nearest = |quarters: u64| {
            let miss = |group: &&NumberGroup| (group.rows * QUARTERS).abs_diff(all.rows * quarters);
            above_lowest.iter().min_by_key(miss)?.lowest
        };
        let mut starts: Vec<f32> = (1..QUARTERS).rev().filter_map(nearest).collect();
        starts.dedup();
        starts
    }

    pub fn conclude(&self, column: &str, is_category: bool) -> Result<Segmentation, Invalid> {
        if !self.has_words && !is_category && self.names.len() > MAX_NUMBER_VALUES {
            return Ok(Segmentation::Quarters {
                starts: self.quarter_starts(),
                are_dates: self.has_dates,
            });
        }
        if self.names.len() > limits::SEGMENT_VALUES {
            refuse!(
                "report.segments: column {} has more than {} values; derive a coarser one",
                quote(column),
                count(limits::SEGMENT_VALUES as u64)
            );
        }
        Ok(Segmentation::Values(self.names.iter().cloned().collect()))
    }
}

impl Merge for SegmentProfile {
    fn merge(&mut self, other: Self) {
        let room = (limits::SEGMENT_VALUES + 1).saturating_sub(self.names.len());
        let new: Vec<String> = other.names.difference(&self.names).take(room).cloned().collect();
        self.names.extend(new);
        self.has_words |= other.has_words;
        self.has_dates |= other.has_dates;
        self.numbers.merge(other.numbers);
    }
}

/// A column's segments. Missing values are one more, after the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Segmentation {
    /// In name order.
    Values(Vec<String>),
    Quarters {
        starts: Vec<f32>,
        are_dates: bool,
    },
}

impl Segmentation {
    pub fn segments(&self) -> usize {
        match self {
            Self::Values(names) => names.len() + 1,
            Self::Quarters { starts, .. } => starts.len() + 2,
        }
    }

    pub fn place(&self, cell: &ParsedCell) -> usize {
        let missing = self.segments() - 1;
        match self {
            _ if cell.value == CellValue::Missing => missing,
            Self::Values(names) => names.binary_search(&name_of(cell)).unwrap_or(missing),
            Self::Quarters { starts, .. } => starts.partition_point(|&start| start <= cell.value.number()),
        }
    }

    /// Each segment's name.
    pub fn labels(&self) -> Vec<String> {
        let mut labels = match self {
            Self::Values(names) => names.clone(),
            Self::Quarters { starts, are_dates } => quarter_labels(starts, *are_dates),
        };
        let mut missing = MISSING_LABEL.to_owned();
        while labels.contains(&missing) {
            missing = format!("({missing})");
        }
        labels.push(missing);
        labels
    }
}

fn quarter_labels(starts: &[f32], are_dates: bool) -> Vec<String> {
    let spell = |&start: &f32| {
        if are_dates {
            date::format(start.into())
        } else {
            start.to_string()
        }
    };
    let label = |quarter: usize| {
        let from = quarter.checked_sub(1).map(|before| spell(&starts[before]));
        match (from, starts.get(quarter).map(spell)) {
            (None, None) => "any".into(),
            (None, Some(end)) if are_dates => format!("before {end}"),
            (Some(from), Some(end)) if are_dates => format!("{from} to before {end}"),
            (Some(from), None) if are_dates => format!("from {from}"),
            (None, Some(end)) => format!("under {end}"),
            (Some(from), Some(end)) => format!("{from} to under {end}"),
            (Some(from), None) => format!("{from} or more"),
        }
    };
    (0..=starts.len()).map(label).collect()
}
