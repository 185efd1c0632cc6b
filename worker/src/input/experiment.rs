//! A batch as the rows of an experiment: each with an arm, an outcome and any id and weighting.

use std::ops::RangeInclusive;

use policyjob_learn::data::table::{Column, ExtraColumn, ExtraValues, Rows};
use policyjob_learn::limits;
use policyjob_protocol::failure::Result;
use policyjob_protocol::job::Train;

use super::{Batch, Decoded, Expected};

impl Batch<'_> {
    /// The used rows' weights or logged chances, each within `range`; all 1 if there is no such column.
    fn factors(
        &self,
        name: Option<&String>,
        what: &str,
        range: RangeInclusive<f64>,
        used: &[usize],
    ) -> Result<Vec<f32>> {
        let Some(name) = name else {
            return Ok(vec![1.0; used.len()]);
        };
        let values = self.numbers(name, what, false)?;
        let factor = |&row: &usize| match values[row] {
            value if range.contains(&value) => Ok(value as f32),
            value => {
                let (found, low, high) = (
                    if value.is_nan() {
                        "missing".into()
                    } else {
                        value.to_string()
                    },
                    range.start(),
                    range.end(),
                );
                Err(self.refuse_in(
                    name,
                    row,
                    format_args!("the {what} is {found}, and must be from {low:e} to {high:e}"),
                ))
            }
        };
        used.iter().map(factor).collect()
    }

    /// Hands `take` the rows that have an arm, an outcome and some weight, and each one's row in the batch.
    pub fn experiment(
        &self,
        train: &Train,
        features: &[Expected],
        take: impl FnOnce(&Rows, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let (arms, outcomes) = (
            self.names(&train.treatment)?,
            self.numbers(&train.outcome, "outcome", false)?,
        );
        let weights = train
            .weight
            .as_ref()
            .map(|name| self.numbers(name, "weight", false))
            .transpose()?;
        let (mut rows, mut used) = (Rows::default(), Vec::new());
        for (row, (arm, outcome)) in arms.iter().zip(outcomes).enumerate() {
            if outcome.abs() > limits::OUTCOME {
                return Err(self.refuse_in(
                    &train.outcome,
                    row,
                    format_args!("the outcome {outcome:e} is beyond ±{:e}", limits::OUTCOME),
                ));
            }
            if let Some(arm) =
                arm.filter(|_| !outcome.is_nan() && weights.as_ref().is_none_or(|weights| weights[row] != 0.0))
            {
                rows.arms.push(arm);
                rows.outcomes.push(outcome);
                used.push(row);
            }
        }
        for column in train.extra_columns() {
            let values = match column {
                ExtraColumn::Weight => self.factors(train.weight.as_ref(), "weight", limits::WEIGHT, &used)?,
                ExtraColumn::Propensity => {
                    self.factors(train.probability.as_ref(), "probability", limits::PROPENSITY, &used)?
                }
            };
            rows.extras.push(ExtraValues { column, values });
        }
        let ids = train
            .id
            .as_ref()
            .map(|name| self.text(name).map(|ids| (name, ids)))
            .transpose()?;
        if let Some((name, ids)) = &ids {
            let ids: Vec<Option<&str>> = ids
                .iter()
                .map(|id| id.map(str::trim).filter(|id| !id.is_empty()))
                .collect();
            let id = |&row: &usize| ids[row].ok_or_else(|| self.refuse_in(name, row, "the id is empty"));
            rows.ids = Some(used.iter().map(id).collect::<Result<_>>()?);
        }
        let decoded: Vec<Decoded> = features
            .iter()
            .map(|&feature| self.feature(feature))
            .collect::<Result<_>>()?;
        let of_used = |values: Vec<f32>| used.iter().map(|&row| values[row]).collect();
        rows.features
            .extend(decoded.iter().map(Decoded::column).map(|column| match column {
                whole if used.len() == self.rows() => whole,
                Column::Numbers(values) => Column::Numbers(of_used(values)),
                Column::Dates(values) => Column::Dates(of_used(values)),
                Column::Texts(cells) => Column::Texts(used.iter().map(|&row| cells[row]).collect()),
            }));
        take(&rows, &used)
    }
}
