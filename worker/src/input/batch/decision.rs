//! What a decision needs of a batch beside its scores: its terms' values, and each row's unit.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType;
use policyjob_learn::data::table::BadCell;
use policyjob_learn::decision::terms::{Term, TermColumns};
use policyjob_learn::numeric::hash;
use policyjob_protocol::failure::Result;

use super::Batch;

impl Batch<'_> {
    /// What a term's step of the plan gave, with NaN for NULL.
    fn term_values(&self, term: &Term) -> Result<Vec<f64>> {
        let values = self.cast(&term.field, &DataType::Float64)?;
        let values = values.as_primitive::<Float64Type>();
        Ok(values.iter().map(|value| value.unwrap_or(f64::NAN)).collect())
    }

    pub(crate) fn terms<'t>(&self, terms: &'t [Term]) -> Result<TermColumns<'t>> {
        let values = terms.iter().map(|term| self.term_values(term)).collect::<Result<_>>()?;
        TermColumns::checked(terms, values).map_err(|cell| self.refuse(cell))
    }

    /// The same for some of the rows. The others may have any values.
    pub(crate) fn terms_of_rows<'t>(&self, terms: &'t [Term], rows: &[usize]) -> Result<TermColumns<'t>> {
        let mut columns = Vec::new();
        for term in terms {
            let values = self.term_values(term)?;
            columns.push(rows.iter().map(|&row| values[row]).collect());
        }
        TermColumns::checked(terms, columns).map_err(|cell| {
            let row = rows[cell.row];
            self.refuse(BadCell { row, ..cell })
        })
    }

    /// If there is a column of units, a hash of each that is the same in every file format.
    pub(crate) fn unit_hashes(&self, column: Option<&str>) -> Result<Option<Vec<u64>>> {
        let Some(column) = column else { return Ok(None) };
        let units = self.canonical_texts(column)?;
        let mut hashes = Vec::with_capacity(self.rows());
        for (row, unit) in units.iter().enumerate() {
            let Some(unit) = unit else {
                return Err(self.refuse_in(column, row, "decision.explore.unit: the unit is missing"));
            };
            hashes.push(hash::text(unit));
        }
        Ok(Some(hashes))
    }
}
