//! Applying a contract: each cell of a feature's column becomes a bin.

mod scalar;
mod vector;

use std::borrow::Cow;

use fearless_simd::dispatch;
use serde::{Deserialize, Serialize};

use super::contract::{Binning, Feature, MISSING, Values};
use super::date;
use super::table::{BadCell, CellValue, Column, ParsedCell, category_bits, extend_hashes, number_bits};
use crate::numeric::kernel::Kernel;
use crate::phrase::quote;

/// Cells of a category feature that training never saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unseen {
    pub rows: u64,
    /// Those of them that are numbers.
    pub numbers: u64,
}

impl std::ops::AddAssign for Unseen {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.numbers += other.numbers;
    }
}

/// Writes each value's bin: 0 for NaN, and else 1 plus the number of boundaries below it.
pub fn bin_numbers(kernel: Kernel, boundaries: &[f32], values: &[f32], bins: &mut [u8]) {
    let done = match kernel {
        Kernel::Vector(level) => dispatch!(level, simd => vector::bin(simd, boundaries, values, bins)),
        Kernel::Scalar => 0,
    };
    scalar::bin(boundaries, &values[done..], &mut bins[done..]);
}

impl Feature {
    /// Writes each cell's bin, extends the rows' `hashes` if any are given, and counts the unseen categories.
    pub fn bin(&self, kernel: Kernel, column: &Column, bins: &mut [u8], hashes: &mut [u64]) -> Result<Unseen, BadCell> {
        match &self.binning {
            Binning::Number { boundaries, values } => {
                let values = self.numbers(column, *values)?;
                bin_numbers(kernel, boundaries, &values, bins);
                extend_hashes(hashes, values.iter().copied().map(number_bits));
                Ok(Unseen::default())
            }
            Binning::Category { categories, rare } => {
                // Numbers have no spelling of their own, so the reader supplies text.
                let Column::Categories(names) = column else {
                    let message = format!("column {}: categories must be text", quote(&self.name));
                    return Err(BadCell { row: 0, message });
                };
                let unseen = bin_categories(categories, rare, names, bins);
                extend_hashes(hashes, names.iter().copied().map(category_bits));
                Ok(unseen)
            }
        }
    }

    /// Each cell's level, for a column of categories that [`Self::bin`] has taken.
    pub fn row_levels(&self, column: &Column) -> Vec<u32> {
        let (Some(known), Column::Categories(names)) = (self.categories(), column) else {
            return Vec::new();
        };
        let level = |name: &Option<&str>| {
            name.and_then(|name| known.position(name))
                .map_or(MISSING.into(), |place| place as u32 + 1)
        };
        names.iter().map(level).collect()
    }

    /// The column's values, if all are of the kind that the contract has.
    fn numbers<'a>(&self, column: &'a Column, wanted: Values) -> Result<Cow<'a, [f32]>, BadCell> {
        let wants_dates = wanted == Values::Dates;
        let first_present = |values: &[f32]| values.iter().position(|value| !value.is_nan());
        match column {
            Column::Numbers(values) if wants_dates && let Some(row) = first_present(values) => {
                Err(self.wrong_kind(row, &values[row].to_string(), wanted))
            }
            Column::Dates(days) if !wants_dates && let Some(row) = first_present(days) => {
                Err(self.wrong_kind(row, &date::format(days[row].into()), wanted))
            }
            Column::Numbers(values) | Column::Dates(values) => Ok(Cow::Borrowed(&values[..])),
            Column::Parsed(cells) => self.parsed_numbers(cells, wanted).map(Cow::Owned),
            Column::Categories(names) => self.parsed_numbers(&ParsedCell::words(names), wanted).map(Cow::Owned),
        }
    }

    fn parsed_numbers(&self, cells: &[ParsedCell], wanted: Values) -> Result<Vec<f32>, BadCell> {
        let mut numbers = Vec::with_capacity(cells.len());
        for (row, cell) in cells.iter().enumerate() {
            let fits = match cell.value {
                CellValue::Missing => true,
                CellValue::Number(_) => wanted != Values::Dates,
                CellValue::Boolean(_) => wanted == Values::Binary,
                CellValue::Date(_) => wanted == Values::Dates,
                CellValue::Word => false,
            };
            if !fits {
                return Err(self.wrong_kind(row, &quote(cell.text), wanted));
            }
            numbers.push(cell.value.number());
        }
        Ok(numbers)
    }

    fn wrong_kind(&self, row: usize, cell: &str, wanted: Values) -> BadCell {
        let name = quote(&self.name);
        let kind = if wanted == Values::Dates { "date" } else { "number" };
        let message = format!("column {name}: {cell} is not a {kind}, and the contract has {kind}s there");
        BadCell { row, message }
    }
}

/// Writes each name's bin: 1 plus its place among the `frequent` ones, the bin after those if it is `rare`, and else 0.
fn bin_categories(frequent: &[String], rare: &[String], names: &[Option<&str>], bins: &mut [u8]) -> Unseen {
    let mut unseen = Unseen::default();
    for (bin, &name) in bins.iter_mut().zip(names) {
        let Some(name) = name else {
            *bin = MISSING;
            continue;
        };
        let place_in = |known: &[String]| known.binary_search_by(|known| known.as_str().cmp(name)).ok();
        if let Some(place) = place_in(frequent) {
            *bin = place as u8 + 1;
        } else if place_in(rare).is_some() {
            *bin = frequent.len() as u8 + 1;
        } else {
            *bin = MISSING;
            unseen.rows += 1;
            unseen.numbers += u64::from(name.parse::<f64>().is_ok());
        }
    }
    unseen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_categories_share_a_bin_and_unseen_ones_are_missing() {
        let binning = Binning::Category {
            categories: vec!["a".into()],
            rare: vec!["b".into(), "c".into()],
        };
        let column = Column::Categories(vec![Some("a"), Some("b"), Some("c"), Some("new"), None]);
        let mut bins = [9; 5];
        let feature = Feature {
            name: "f".into(),
            binning,
        };
        let unseen = feature.bin(Kernel::Scalar, &column, &mut bins, &mut []);
        assert_eq!(unseen, Ok(Unseen { rows: 1, numbers: 0 }));
        assert_eq!(bins, [1, 2, 2, MISSING, MISSING]);
    }
}
