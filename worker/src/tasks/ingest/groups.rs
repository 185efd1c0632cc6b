//! The strata, the holdout's condition and the report's columns: what a profile learns of them, and what they then
//! add to each row of a block.

use std::collections::BTreeMap;

use policyjob_learn::data::contract::Contract;
use policyjob_learn::data::table::{ExtraColumn, ExtraValues, Rows};
use policyjob_learn::evaluation::checks::attrition::ArmOutcomes;
use policyjob_learn::evaluation::segments::{SegmentProfile, Segmentation};
use policyjob_learn::numeric::exact_sum::ExactSum;
use policyjob_learn::phrase::{count, quote};
use policyjob_learn::{limits, merge_by_field, refuse};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::job::{Holdout, Train};
use serde::{Deserialize, Serialize};

use crate::input::{Batch, parse};
use crate::output::experiment::RowGroups;

/// Something for each arm, by its name. It stops taking new arms past their limit, which the profile refuses.
type ByArm<T> = BTreeMap<String, T>;

fn of_arm<'a, T: Default>(by_arm: &'a mut ByArm<T>, arm: &str) -> Option<&'a mut T> {
    if !by_arm.contains_key(arm) && by_arm.len() <= limits::ARMS {
        by_arm.insert(arm.into(), T::default());
    }
    by_arm.get_mut(arm)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct WeightedSum {
    weight: ExactSum,
    total: ExactSum,
    rows: ArmOutcomes,
}

merge_by_field!(WeightedSum { weight, total, rows });

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct GroupProfile {
    /// The weights, by a hash of the stratum.
    strata: BTreeMap<u64, ByArm<ExactSum>>,
    marked_rows: u64,
    segments: Vec<SegmentProfile>,
    other_outcomes: Vec<ByArm<WeightedSum>>,
}

merge_by_field!(GroupProfile {
    strata,
    marked_rows,
    segments,
    other_outcomes,
});

fn is_marked(train: &Train) -> bool {
    matches!(train.holdout, Holdout::Where(_))
}

impl GroupProfile {
    pub fn new(train: &Train) -> Self {
        Self {
            segments: vec![SegmentProfile::default(); train.segments.len()],
            other_outcomes: vec![ByArm::new(); train.other_outcomes.len()],
            ..Self::default()
        }
    }

    /// Takes in a batch's `rows`, which are those at `used`.
    pub fn add(&mut self, train: &Train, batch: &Batch, rows: &Rows, used: &[usize]) -> Result<()> {
        let weights = rows.extra(ExtraColumn::Weight);
        let weighted_rows = || {
            let weight = |place: usize| weights.get(place).map_or(1.0, |&weight| f64::from(weight));
            (0..used.len()).map(move |place| (used[place], rows.arms[place], weight(place)))
        };
        if !train.strata.is_empty() {
            let strata = batch.strata(&train.strata)?;
            for (row, arm, weight) in weighted_rows() {
                if let Some(sum) = of_arm(self.strata.entry(strata[row]).or_default(), arm) {
                    sum.add(weight);
                }
            }
            self.check_strata(train)?;
        }
        if is_marked(train) {
            let marks = batch.meets(Holdout::CONDITION)?;
            self.marked_rows += used.iter().filter(|&&row| marks[row]).count() as u64;
        }
        for (column, profile) in train.segments.iter().zip(&mut self.segments) {
            let names = batch.group_names(column)?;
            let cells: Vec<_> = names.iter().map(parse::feature_cell).collect();
            for &row in used {
                profile.add(&cells[row]);
            }
        }
        for (column, by_arm) in train.other_outcomes.iter().zip(&mut self.other_outcomes) {
            let outcomes = batch.outcomes(column)?;
            for (row, arm, weight) in weighted_rows() {
                let Some(sum) = of_arm(by_arm, arm) else { continue };
                if outcomes[row].is_nan() {
                    sum.rows.missing += 1;
                } else {
                    sum.rows.present += 1;
                    sum.weight.add(weight);
                    sum.total.add(weight * outcomes[row]);
                }
            }
        }
        Ok(())
    }

    pub fn check_strata(&self, train: &Train) -> Result<()> {
        if self.strata.len() > limits::STRATA {
            refuse!(
                "{}.treatment.strata: the rows fall in more than {} groups; derive a coarser column, such as a day",
                train.section,
                count(limits::STRATA as u64)
            );
        }
        Ok(())
    }

    /// `rows` are all that were profiled. `policies` is how many will be evaluated.
    pub fn conclude(
        &self,
        train: &Train,
        contract: &Contract,
        segment_is_category: &[bool],
        rows: u64,
        policies: usize,
    ) -> Result<RowGroups> {
        self.check_strata(train)?;
        if is_marked(train) && (self.marked_rows == 0 || self.marked_rows == rows) {
            let which = if self.marked_rows == 0 { "no" } else { "every" };
            refuse!(
                "{}: {which} row meets the condition; some must be left to learn from, and some to evaluate on",
                Holdout::CONDITION
            );
        }

        let mut segments = Vec::new();
        for ((profile, column), &is_category) in self.segments.iter().zip(&train.segments).zip(segment_is_category) {
            segments.push(profile.conclude(column, is_category)?);
        }
        let estimates = segments.iter().map(Segmentation::segments).sum::<usize>() * (contract.arms.len() + policies);
        if estimates > limits::SEGMENT_ESTIMATES {
            refuse!(
                "report.segments: their values, times the arms and the policies, are {}, and the limit is {}",
                count(estimates as u64),
                count(limits::SEGMENT_ESTIMATES as u64)
            );
        }

        let mut other_means = Vec::new();
        let mut other_rows = Vec::new();
        for (by_arm, column) in self.other_outcomes.iter().zip(&train.other_outcomes) {
            if by_arm.values().all(|sum| sum.rows.present == 0) {
                refuse!("report.outcomes: column {} has no value in any row", quote(column));
            }
            other_means.push(arm_means(by_arm, contract));
            other_rows.push(by_arm.iter().map(|(arm, sum)| (arm.clone(), sum.rows)).collect());
        }
        let shares = |(&stratum, weights): (&u64, &ByArm<ExactSum>)| (stratum, arm_shares(weights, contract));
        Ok(RowGroups {
            stratum_shares: self.strata.iter().map(shares).collect(),
            marked_rows: self.marked_rows,
            segments,
            other_means,
            other_rows,
        })
    }
}

fn arm_shares(weights: &ByArm<ExactSum>, contract: &Contract) -> Vec<f32> {
    let total: f64 = weights.values().map(ExactSum::value).sum();
    let share = |arm: &String| weights.get(arm).map_or(0.0, |weight| weight.value() / total);
    let least = *limits::PROPENSITY.start();
    contract.arms.iter().map(|arm| share(arm).max(least) as f32).collect()
}

/// An arm with no rows takes the mean of all.
fn arm_means(sums: &ByArm<WeightedSum>, contract: &Contract) -> Vec<f64> {
    let total: f64 = sums.values().map(|sum| sum.total.value()).sum();
    let overall = total / sums.values().map(|sum| sum.weight.value()).sum::<f64>();
    let mean = |arm: &String| {
        sums.get(arm)
            .filter(|sum| sum.rows.present > 0)
            .map_or(overall, |sum| sum.total.value() / sum.weight.value())
    };
    contract.arms.iter().map(mean).collect()
}

/// The columns that [`add_to_rows`] adds.
pub(super) fn extra_columns(train: &Train) -> impl Iterator<Item = ExtraColumn> {
    let mark = is_marked(train).then_some(ExtraColumn::HeldOut);
    let segments = (0..train.segments.len() as u8).map(ExtraColumn::Segment);
    let other_outcomes = (0..train.other_outcomes.len() as u8).map(ExtraColumn::OtherOutcome);
    mark.into_iter().chain(segments).chain(other_outcomes)
}

/// Adds those columns to a batch's `rows`, which are those at `used`, and gives each its stratum's propensity.
pub(super) fn add_to_rows(
    train: &Train,
    contract: &Contract,
    groups: &RowGroups,
    batch: &Batch,
    rows: &mut Rows,
    used: &[usize],
) -> Result<()> {
    if !train.strata.is_empty() {
        let strata = batch.strata(&train.strata)?;
        let share = |(&row, arm): (&usize, &&str)| {
            let shares = groups.stratum_shares.get(&strata[row])?;
            Some(shares[contract.arm(arm)?.index()])
        };
        let values: Option<Vec<f32>> = used.iter().zip(&rows.arms).map(share).collect();
        let values = values.ok_or_else(|| Failure::Fault("a row's stratum is not one that the profile saw".into()))?;
        rows.extras.retain(|extra| extra.column != ExtraColumn::Propensity);
        let column = ExtraColumn::Propensity;
        rows.extras.push(ExtraValues { column, values });
    }

    for column in extra_columns(train) {
        let of_batch: Vec<f32> = match column {
            ExtraColumn::Segment(place) => {
                let names = batch.group_names(&train.segments[usize::from(place)])?;
                let segmentation = &groups.segments[usize::from(place)];
                let segment = |name| segmentation.place(&parse::feature_cell(name)) as f32;
                names.iter().map(segment).collect()
            }
            ExtraColumn::OtherOutcome(place) => {
                let outcomes = batch.outcomes(&train.other_outcomes[usize::from(place)])?;
                // Rows are sorted by their bytes, so there must be one NaN and one zero.
                let stored = |outcome: f64| {
                    if outcome.is_nan() {
                        f32::NAN
                    } else {
                        outcome as f32 + 0.0
                    }
                };
                outcomes.into_iter().map(stored).collect()
            }
            _ => batch.meets(Holdout::CONDITION)?.into_iter().map(f32::from).collect(),
        };
        let values = used.iter().map(|&row| of_batch[row]).collect();
        rows.extras.push(ExtraValues { column, values });
    }
    Ok(())
}
