//! Where each value of an additive model lies: by feature, level and column, with the columns' intercepts last.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::bin_matrix::BinMatrix;
use crate::data::contract::Contract;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableLayout {
    columns: usize,
    /// Where each feature's table starts, and then where the intercepts do.
    starts: Vec<usize>,
}

impl TableLayout {
    pub(super) fn new(contract: &Contract, columns: usize) -> Self {
        let mut starts = vec![0];
        let mut end = 0;
        for feature in &contract.features {
            end += feature.levels() * columns;
            starts.push(end);
        }
        Self { columns, starts }
    }

    pub(super) fn features(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn columns(&self) -> usize {
        self.columns
    }

    pub(super) fn cells(&self) -> usize {
        self.intercepts().end
    }

    pub(super) fn table(&self, feature: usize) -> Range<usize> {
        self.starts[feature]..self.starts[feature + 1]
    }

    pub(super) fn intercepts(&self) -> Range<usize> {
        let start = self.starts[self.features()];
        start..start + self.columns
    }

    /// The column of a row that got `arm`.
    #[inline]
    pub(super) fn column(&self, arm: u8) -> usize {
        if self.columns == 1 { 0 } else { arm.into() }
    }

    /// Makes `places` those of some rows within a feature's table.
    pub(super) fn find_places(
        &self,
        bins: &BinMatrix,
        arms: &[u8],
        feature: usize,
        rows: Range<usize>,
        places: &mut Vec<u32>,
    ) {
        bins.levels_into(feature, rows.clone(), places);
        let columns = self.columns as u32;
        if columns > 1 {
            for (place, &arm) in places.iter_mut().zip(&arms[rows]) {
                *place = *place * columns + u32::from(arm);
            }
        }
    }
}
