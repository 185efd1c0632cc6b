//! A batch as the rows of an experiment: each with an arm, an outcome and any id, weight and propensity.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use arrow_array::{Array, StringArray};
use policyjob_learn::data::table::{ExtraColumn, ExtraValues, Rows};
use policyjob_learn::decision::terms::Term;
use policyjob_learn::limits;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::ArmSpelling;
use policyjob_protocol::job::Train;

use super::Batch;
use super::columns::without_zero_fraction;
use super::features::{Decoded, Expected};
use super::tidy::Respell;

/// Whether two of the arms are one whole number, as `1` and `1.0` are.
pub(crate) fn has_arm_spelt_twice<'a>(arms: impl Iterator<Item = &'a String>) -> bool {
    let mut seen = BTreeSet::new();
    arms.map(|arm| without_zero_fraction(arm)).any(|arm| !seen.insert(arm))
}

impl Batch<'_> {
    /// The cells as names of arms.
    pub fn arms(&self, name: &str) -> Result<StringArray> {
        self.unpadded(name, self.labels(name, &[], Respell::Nothing)?)
    }

    /// Hands `take` the rows that have an arm, an outcome and some weight, and each one's row in the batch.
    pub fn experiment(
        &self,
        train: &Train,
        arm_spelling: ArmSpelling,
        features: &[Expected],
        terms: &[Term],
        take: impl FnOnce(&Rows, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let arms = self.arms(&train.treatment)?;
        let outcomes = self.strict_numbers(&train.outcome, "outcome")?;
        let weights = match &train.weight {
            Some(name) => Some(self.strict_numbers(name, "weight")?),
            None => None,
        };

        let mut rows = Rows::default();
        let mut used = Vec::new();
        for (row, (arm, outcome)) in arms.iter().zip(outcomes).enumerate() {
            if outcome.abs() > limits::OUTCOME {
                let cause = format!("the outcome {outcome:e} is beyond ±{:e}", limits::OUTCOME);
                return Err(self.refuse_in(&train.outcome, row, cause));
            }
            let has_weight = weights.as_ref().is_none_or(|weights| weights[row] != 0.0);
            if let Some(arm) = arm
                && !outcome.is_nan()
                && has_weight
            {
                rows.arms.push(match arm_spelling {
                    ArmSpelling::AsWritten => arm,
                    ArmSpelling::Whole => without_zero_fraction(arm),
                });
                rows.outcomes.push(outcome);
                used.push(row);
            }
        }

        for column in train.extra_columns() {
            let values = match column {
                // A level follows from the contract, and the terms come next.
                ExtraColumn::Level(_) | ExtraColumn::Term(_) => continue,
                ExtraColumn::Weight => self.extra_values(train.weight.as_deref(), "weight", limits::WEIGHT, &used)?,
                ExtraColumn::Propensity => {
                    self.extra_values(train.probability.as_deref(), "probability", limits::PROPENSITY, &used)?
                }
            };
            rows.extras.push(ExtraValues { column, values });
        }

        for (place, values) in (0..).zip(self.terms_of_rows(terms, &used)?.values()) {
            rows.extras.push(ExtraValues {
                column: ExtraColumn::Term(place),
                values: values.iter().map(|&value| value as f32).collect(),
            });
        }

        let id_texts;
        if let Some(name) = &train.id {
            id_texts = self.id_texts(name)?;
            rows.ids = Some(self.ids(name, &id_texts, &used)?);
        }

        let decoded: Vec<Decoded> = features
            .iter()
            .map(|&feature| self.feature(feature))
            .collect::<Result<_>>()?;
        for feature in &decoded {
            let column = feature.column();
            let all_are_used = used.len() == self.rows();
            rows.features
                .push(if all_are_used { column } else { column.select(&used) });
        }
        take(&rows, &used)
    }

    /// The used rows' weights or logged propensities, each within `range`; all 1 if there is no such column.
    fn extra_values(
        &self,
        name: Option<&str>,
        role: &str,
        range: RangeInclusive<f64>,
        used: &[usize],
    ) -> Result<Vec<f32>> {
        let Some(name) = name else {
            return Ok(vec![1.0; used.len()]);
        };
        let values = self.strict_numbers(name, role)?;

        if let Some(&row) = used.iter().find(|&&row| !range.contains(&values[row])) {
            let value = values[row];
            let found = if value.is_nan() {
                "missing".into()
            } else {
                value.to_string()
            };
            let (low, high) = range.into_inner();
            let cause = format!("the {role} is {found}, and must be from {low:e} to {high:e}");
            return Err(self.refuse_in(name, row, cause));
        }
        Ok(used.iter().map(|&row| values[row] as f32).collect())
    }

    /// The used rows' ids, without padding.
    fn ids<'t>(&self, name: &str, texts: &'t StringArray, used: &[usize]) -> Result<Vec<&'t str>> {
        let mut ids = Vec::with_capacity(used.len());
        for &row in used {
            let id = if texts.is_valid(row) {
                texts.value(row).trim()
            } else {
                ""
            };
            if id.is_empty() {
                return Err(self.refuse_in(name, row, "the id is empty"));
            }
            ids.push(id);
        }
        Ok(ids)
    }
}
