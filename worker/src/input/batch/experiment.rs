//! A batch as the rows of an experiment: each with an arm, an outcome and any id, weight and propensity.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use arrow_array::{Array, StringArray};
use policyjob_learn::data::block::HoldoutDraw;
use policyjob_learn::data::table::{ExtraColumn, ExtraValues, Rows};
use policyjob_learn::decision::terms::Term;
use policyjob_learn::{limits, merge_by_field};
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::{ArmSpelling, RowReading};
use policyjob_protocol::job::Train;
use serde::{Deserialize, Serialize};

use super::Batch;
use super::columns::without_zero_fraction;
use super::features::{Decoded, Expected};
use super::tidy::Respell;

/// Counted rows are handed on in parts of about this many cells.
const CELLS_AT_ONCE: usize = 1 << 22;
/// From this count, a row whose outcome is a fraction may hold a group's mean.
const GROUP_COUNT: u64 = 10;

/// What became of some rows. Each counts as the rows that it stands for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RowCensus {
    pub used: u64,
    pub skipped: u64,
    /// By arm, those of the skipped rows that lack only an outcome.
    pub without_outcome: BTreeMap<String, u64>,
    /// Those of the used rows that are counted in a large group, whose outcome is a fraction.
    pub in_fractional_groups: u64,
}

merge_by_field!(RowCensus {
    used,
    skipped,
    without_outcome,
    in_fractional_groups,
});

/// How a batch is read as an experiment.
#[derive(Clone, Copy)]
pub(crate) struct ExperimentReader<'a> {
    pub train: &'a Train,
    pub reading: RowReading,
    pub features: &'a [Expected<'a>],
    pub terms: &'a [Term],
    /// A unit that one of these does not draw is passed over, as if it were not there.
    pub only_units: &'a [HoldoutDraw],
}

/// The columns that say whether a row is used.
struct RoleValues {
    arms: StringArray,
    outcomes: Vec<f64>,
    weights: Option<Vec<f64>>,
    counts: Option<Vec<u64>>,
}

/// How many times a row with this count is repeated.
fn repeats(count: u64, reading: RowReading) -> u64 {
    reading.bundle.map_or(1, |bundle| count.div_ceil(bundle))
}

fn spelt(arm: &str, spelling: ArmSpelling) -> &str {
    match spelling {
        ArmSpelling::AsWritten => arm,
        ArmSpelling::Whole => without_zero_fraction(arm),
    }
}

fn described(value: f64) -> String {
    if value.is_nan() {
        "missing".into()
    } else {
        value.to_string()
    }
}

impl RowCensus {
    pub fn missing_outcomes(&self) -> u64 {
        self.without_outcome
            .values()
            .fold(0, |all, &rows| all.saturating_add(rows))
    }

    fn skip_for_outcome(&mut self, arm: &str, count: u64) {
        self.skipped = self.skipped.saturating_add(count);
        if let Some(rows) = self.without_outcome.get_mut(arm) {
            *rows = rows.saturating_add(count);
        } else if self.without_outcome.len() <= limits::ARMS {
            self.without_outcome.insert(arm.into(), count);
        }
    }
}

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

    /// How many rows each stands for, if the experiment says.
    pub(crate) fn counts(&self, train: &Train) -> Result<Option<Vec<u64>>> {
        let Some(name) = &train.count else { return Ok(None) };
        let counts = self.strict_numbers(name, "count")?;
        let is_valid = |count: &f64| (0.0..=limits::COUNT).contains(count) && count.fract() == 0.0;
        if let Some(row) = counts.iter().position(|count| !is_valid(count)) {
            let cause = format!(
                "the count is {}, and must be a whole number from 0 to {:e}",
                described(counts[row]),
                limits::COUNT
            );
            return Err(self.refuse_in(name, row, cause));
        }
        Ok(Some(counts.into_iter().map(|count| count as u64).collect()))
    }

    /// Hands `take` the rows that have an arm, an outcome and some weight, and each one's row in the batch.
    ///
    /// A row with a count comes several times, and then the rows may come in several parts.
    pub(crate) fn experiment(
        &self,
        reader: ExperimentReader,
        mut take: impl FnMut(Rows, &[usize]) -> Result<()>,
    ) -> Result<RowCensus> {
        let train = reader.train;
        let weights = train.weight.as_ref().map(|name| self.strict_numbers(name, "weight"));
        let roles = RoleValues {
            arms: self.arms(&train.treatment)?,
            outcomes: self.outcomes(&train.outcome)?,
            weights: weights.transpose()?,
            counts: self.counts(train)?,
        };
        let decode = |&feature: &Expected| self.feature(feature);
        let features: Vec<Decoded> = reader.features.iter().map(decode).collect::<Result<_>>()?;
        let rows_at_once = (CELLS_AT_ONCE / (features.len() + 1)).max(self.rows());

        let drawn_by = train.id.as_ref().filter(|_| !reader.only_units.is_empty());
        let ids = drawn_by.map(|name| self.id_texts(name)).transpose()?;
        let is_drawn = |id: &str| reader.only_units.iter().all(|draw| draw.draws_unit(id.trim()));

        let mut census = RowCensus::default();
        let mut used = Vec::new();
        for (row, (arm, outcome)) in roles.arms.iter().zip(&roles.outcomes).enumerate() {
            if ids.as_ref().is_some_and(|ids| !is_drawn(ids.value(row))) {
                continue;
            }
            let count = roles.counts.as_ref().map_or(1, |counts| counts[row]);
            let has_weight = count > 0 && roles.weights.as_ref().is_none_or(|weights| weights[row] != 0.0);
            let Some(arm) = arm.filter(|_| has_weight) else {
                census.skipped = census.skipped.saturating_add(count);
                continue;
            };
            if outcome.is_nan() {
                census.skip_for_outcome(spelt(arm, reader.reading.arm_spelling), count);
                continue;
            }
            census.used = census.used.saturating_add(count);
            if count >= GROUP_COUNT && outcome.fract() != 0.0 {
                census.in_fractional_groups = census.in_fractional_groups.saturating_add(count);
            }
            for _ in 0..repeats(count, reader.reading) {
                if used.len() == rows_at_once {
                    self.hand_on(reader, &roles, &features, &used, &mut take)?;
                    used.clear();
                }
                used.push(row);
            }
        }
        self.hand_on(reader, &roles, &features, &used, &mut take)?;
        Ok(census)
    }

    /// Each row's outcome, or NaN.
    pub(crate) fn outcomes(&self, name: &str) -> Result<Vec<f64>> {
        let outcomes = self.strict_numbers(name, "outcome")?;
        if let Some(row) = outcomes.iter().position(|outcome| outcome.abs() > limits::OUTCOME) {
            let cause = format!("the outcome {:e} is beyond ±{:e}", outcomes[row], limits::OUTCOME);
            return Err(self.refuse_in(name, row, cause));
        }
        Ok(outcomes)
    }

    fn hand_on(
        &self,
        reader: ExperimentReader,
        roles: &RoleValues,
        features: &[Decoded],
        used: &[usize],
        take: &mut impl FnMut(Rows, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let arm = |&row: &usize| spelt(roles.arms.value(row), reader.reading.arm_spelling);
        let mut rows = Rows {
            arms: used.iter().map(arm).collect(),
            outcomes: used.iter().map(|&row| roles.outcomes[row]).collect(),
            extras: self.weights_and_propensities(reader, roles, used)?,
            ..Rows::default()
        };
        for (place, values) in (0..).zip(self.terms_of_rows(reader.terms, used)?.values()) {
            rows.extras.push(ExtraValues {
                column: ExtraColumn::Term(place),
                values: values.iter().map(|&value| value as f32).collect(),
            });
        }

        let id_texts;
        if let Some(name) = &reader.train.id {
            id_texts = self.id_texts(name)?;
            rows.ids = Some(self.ids(name, &id_texts, used)?);
        }

        let all_are_used = used.len() == self.rows() && roles.counts.is_none();
        for feature in features {
            let column = feature.column();
            rows.features
                .push(if all_are_used { column } else { column.select(used) });
        }
        take(rows, used)
    }

    fn weights_and_propensities(
        &self,
        reader: ExperimentReader,
        roles: &RoleValues,
        used: &[usize],
    ) -> Result<Vec<ExtraValues>> {
        let ExperimentReader { train, reading, .. } = reader;
        if !train.has_weights(reading.is_bundled()) {
            return Ok(Vec::new());
        }
        let mut weights = self.extra_values(train.weight.as_deref(), "weight", limits::WEIGHT, used)?;
        let propensities = self.extra_values(train.probability.as_deref(), "probability", limits::PROPENSITY, used)?;

        let mut extras = Vec::new();
        let mut add = |column, values| extras.push(ExtraValues { column, values });
        if let Some(counts) = roles.counts.as_ref().filter(|_| reading.is_bundled()) {
            let per_repeat = |&row: &usize| (counts[row] as f64 / repeats(counts[row], reading) as f64) as f32;
            let copies: Vec<f32> = used.iter().map(per_repeat).collect();
            for (weight, copies) in weights.iter_mut().zip(&copies) {
                *weight *= copies;
            }
            add(ExtraColumn::Copies, copies);
        }
        add(ExtraColumn::Weight, weights);
        add(ExtraColumn::Propensity, propensities);
        Ok(extras)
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
            let found = described(values[row]);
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
