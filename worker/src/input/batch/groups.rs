//! A batch's columns as the groups that its rows fall in: strata, segments, the holdout, and the arms of a rule.

use arrow_array::cast::AsArray;
use arrow_array::{Array, StringArray};
use arrow_schema::DataType;
use policyjob_learn::numeric::hash;
use policyjob_protocol::failure::Result;

use super::Batch;
use super::columns::without_zero_fraction;
use super::tidy::Respell;

fn without_zero_fractions(texts: &StringArray) -> StringArray {
    texts.iter().map(|cell| cell.map(without_zero_fraction)).collect()
}

impl Batch<'_> {
    /// A hash of each row's values in some columns. A missing value is a value.
    pub(crate) fn strata(&self, columns: &[String]) -> Result<Vec<u64>> {
        let mut strata = vec![0; self.rows()];
        for column in columns {
            for (stratum, cell) in strata.iter_mut().zip(&self.canonical_texts(column)?) {
                *stratum = hash::chain(*stratum, cell.map_or(hash::MISSING, hash::text));
            }
        }
        Ok(strata)
    }

    /// The cells in the usual spelling, with a whole number the same in every type.
    pub(crate) fn group_names(&self, column: &str) -> Result<StringArray> {
        let texts = self.sql_texts(column, Respell::NumbersAndDates)?;
        Ok(without_zero_fractions(&self.unpadded(column, texts)?))
    }

    /// Whether each row meets the condition of a job's field. One for which it is NULL does not.
    pub(crate) fn meets(&self, field: &str) -> Result<Vec<bool>> {
        let holds = self.cast(field, &DataType::Boolean)?;
        Ok(holds.as_boolean().iter().map(|holds| holds == Some(true)).collect())
    }

    /// The arm that the rule of a job's field gives to each row. Those that are `used` all have one.
    pub(crate) fn rule_arms(&self, field: &str, used: &[usize]) -> Result<StringArray> {
        let arms = self.arms(field)?;
        if let Some(&row) = used.iter().find(|&&row| arms.is_null(row)) {
            let cause = "the rule gives no arm; give every row one, as with ELSE or coalesce()";
            return Err(self.refuse_in(field, row, cause));
        }
        Ok(without_zero_fractions(&arms))
    }
}
