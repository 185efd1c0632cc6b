//! Applying a contract: each cell of a feature's column becomes a bin.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;
mod scalar;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::contract::{Binning, Feature, MISSING, Values};
use super::table::{BadCell, Column, category_bits, extend_hashes, number_bits};
use super::text::{self, Reading};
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
        *self = Self {
            rows: self.rows + other.rows,
            numbers: self.numbers + other.numbers,
        };
    }
}

/// Writes each value's bin: 0 for NaN, and else 1 plus the number of boundaries below it.
pub fn bin_numbers(kernel: Kernel, boundaries: &[f32], values: &[f32], bins: &mut [u8]) {
    let done = match kernel {
        #[cfg(target_arch = "x86_64")]
        Kernel::Vector => avx2::bin(boundaries, values, bins),
        _ => 0,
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
                let not_text = || BadCell {
                    row: 0,
                    message: format!("column {}: categories must be text", quote(&self.name)),
                };
                let (names, mut unseen) = (column.categories().ok_or_else(not_text)?, Unseen::default());
                for (bin, name) in bins.iter_mut().zip(names) {
                    let find = |names: &[String]| names.binary_search_by(|known| Some(known.as_str()).cmp(name)).ok();
                    let place = find(categories).or_else(|| find(rare).map(|_| categories.len()));
                    if let (Some(name), None) = (name, place) {
                        unseen += Unseen {
                            rows: 1,
                            numbers: name.parse::<f64>().is_ok().into(),
                        };
                    }
                    *bin = place.map_or(MISSING, |place| place as u8 + 1);
                }
                extend_hashes(hashes, names.iter().copied().map(category_bits));
                Ok(unseen)
            }
        }
    }

    fn numbers<'a>(&self, column: &'a Column, wanted: Values) -> Result<Cow<'a, [f32]>, BadCell> {
        let dates = wanted == Values::Dates;
        let refuse = |row: usize, cell: String| {
            let (name, kind) = (quote(&self.name), if dates { "date" } else { "number" });
            Err(BadCell {
                row,
                message: format!("column {name}: {cell} is not a {kind}, and the contract has {kind}s there"),
            })
        };
        let number = |(row, &cell): (usize, &Option<&str>)| match (text::read(cell), wanted) {
            (reading @ Reading::Missing, _)
            | (reading @ Reading::Number(_), Values::Numbers | Values::Binary)
            | (reading @ Reading::Boolean(_), Values::Binary)
            | (reading @ Reading::Date(_), Values::Dates) => Ok(reading.number()),
            _ => refuse(row, quote(cell.unwrap_or_default())),
        };
        let (values, is_date) = match column {
            Column::Numbers(values) => (values, false),
            Column::Dates(values) => (values, true),
            Column::Texts(cells) => return cells.iter().enumerate().map(number).collect(),
        };
        if is_date != dates
            && let Some(row) = values.iter().position(|value| !value.is_nan())
        {
            refuse(
                row,
                if is_date {
                    super::date::format(values[row].into())
                } else {
                    values[row].to_string()
                },
            )?;
        }
        Ok(Cow::Borrowed(values))
    }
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
        let column = Column::Texts(vec![Some("a"), Some("b"), Some("c"), Some("new"), None]);
        let mut bins = [9; 5];
        assert_eq!(
            Feature {
                name: "f".into(),
                binning
            }
            .bin(Kernel::Scalar, &column, &mut bins, &mut []),
            Ok(Unseen { rows: 1, numbers: 0 })
        );
        assert_eq!(bins, [1, 2, 2, MISSING, MISSING]);
    }
}
