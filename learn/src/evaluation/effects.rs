//! Each arm's mean effect against control, among the eligible. No policy enters, so every row counts.

use serde::{Deserialize, Serialize};

use super::doubly_robust::{ModelledRow, ModelledRows, Quantity, Setting, by_unit};
use super::estimate::Estimate;
use super::interval::{FittedOn, OutcomeShape, ratio};
use super::mean::Mean;
use crate::merge_by_field;
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::merge::Extent;

/// By arm. There is none for control, nor for an arm that no row is eligible for.
pub type ArmEffects = Vec<Option<Estimate>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutcomeEffects {
    /// Those that have the outcome.
    pub rows: u64,
    pub shape: OutcomeShape,
    pub by_arm: ArmEffects,
    /// By arm, the units that are eligible for it, if none of them got control.
    pub units_without_control: Vec<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SegmentEffects {
    pub rows: u64,
    pub by_arm: ArmEffects,
    /// Its units, if none of them got control.
    pub units_without_control: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Effects {
    pub outcome: OutcomeEffects,
    pub other_outcomes: Vec<OutcomeEffects>,
    /// By column, and then by value.
    pub segments: Vec<Vec<SegmentEffects>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct ShapeSums {
    range: Extent,
    weight: ExactSum,
    outcomes: ExactSum,
    squared_residuals: ExactSum,
    cubed_residuals: ExactSum,
}

merge_by_field!(ShapeSums {
    range,
    weight,
    outcomes,
    squared_residuals,
    cubed_residuals,
});

impl ShapeSums {
    fn add(&mut self, row: &ModelledRow, quantity: Quantity) {
        let outcome = row.observed(quantity);
        let residual = outcome - row.expected(quantity, row.given);
        let weight = row.sampled_as.weight;
        self.range.add(outcome);
        self.weight.add(weight);
        self.outcomes.add(weight * outcome);
        self.squared_residuals.add(weight * residual * residual);
        self.cubed_residuals.add(weight * residual * residual * residual);
    }

    fn shape(&self) -> OutcomeShape {
        let weight = self.weight.value();
        if weight == 0.0 {
            return OutcomeShape::default();
        }
        let Extent { lowest, highest } = self.range;
        let squares = self.squared_residuals.value();
        // An outcome that is always 0, or always 1, is an event that has not happened yet.
        let jump = match (lowest, highest) {
            (0.0, 0.0) => 1.0,
            (1.0, 1.0) => -1.0,
            _ => ratio(self.cubed_residuals.value(), squares),
        };
        OutcomeShape {
            lowest,
            mean: self.outcomes.value() / weight,
            highest,
            variance: squares / weight,
            jump,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct EffectMeans {
    rows: ExactSum,
    by_arm: Vec<Mean>,
}

merge_by_field!(EffectMeans { rows, by_arm });

impl EffectMeans {
    fn new(setting: &Setting) -> Self {
        Self {
            rows: ExactSum::default(),
            by_arm: vec![Mean::default(); setting.tried.len()],
        }
    }

    fn add(&mut self, rows: &ModelledRows, row: &ModelledRow, quantity: Quantity) {
        let control = rows.menu.control;
        self.rows.add(row.stands_for);
        for (arm, mean) in rows.menu.decision.arms().zip(&mut self.by_arm) {
            if arm != control && rows.setting.tried[arm.index()] && row.is_open(arm) {
                mean.add(row.sampled_as, row.difference(quantity, arm, control));
            }
        }
    }

    fn rows(&self) -> u64 {
        self.rows.value().round() as u64
    }

    fn units_without_control(&self) -> impl Iterator<Item = f64> {
        self.by_arm.iter().map(|mean| mean.sums().units_without_comparison())
    }

    fn estimates(&self, shape: &OutcomeShape) -> ArmEffects {
        self.by_arm
            .iter()
            .map(|mean| mean.estimate(shape, FittedOn::SameRows))
            .collect()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct OutcomeTotals {
    shape: ShapeSums,
    effects: EffectMeans,
}

merge_by_field!(OutcomeTotals { shape, effects });

impl OutcomeTotals {
    fn add(&mut self, rows: &ModelledRows, row: &ModelledRow, quantity: Quantity) {
        if !row.observed(quantity).is_nan() {
            self.shape.add(row, quantity);
            self.effects.add(rows, row, quantity);
        }
    }

    fn conclude(&self) -> OutcomeEffects {
        let shape = self.shape.shape();
        OutcomeEffects {
            rows: self.effects.rows(),
            by_arm: self.effects.estimates(&shape),
            units_without_control: self.effects.units_without_control().collect(),
            shape,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EffectTotals {
    outcome: OutcomeTotals,
    other_outcomes: Vec<OutcomeTotals>,
    segments: Vec<Vec<EffectMeans>>,
}

merge_by_field!(EffectTotals {
    outcome,
    other_outcomes,
    segments,
});

impl EffectTotals {
    /// Of one block's training rows and holdout.
    pub fn of(parts: [&ModelledRows; 2]) -> Self {
        let rows = parts[0];
        let setting = rows.setting;
        let outcome = OutcomeTotals {
            shape: ShapeSums::default(),
            effects: EffectMeans::new(setting),
        };
        let segment = |&values: &usize| vec![EffectMeans::new(setting); values];
        let mut totals = Self {
            other_outcomes: vec![outcome.clone(); setting.other_means.len()],
            segments: setting.segment_values.iter().map(segment).collect(),
            outcome,
        };

        for row in by_unit(parts) {
            totals.outcome.add(rows, &row, Quantity::Outcome);
            for (place, other) in totals.other_outcomes.iter_mut().enumerate() {
                other.add(rows, &row, Quantity::Other(place));
            }
            for (by_value, value) in totals.segments.iter_mut().zip(row.segments()) {
                by_value[value].add(rows, &row, Quantity::Outcome);
            }
        }
        totals
    }

    pub fn conclude(&self) -> Effects {
        let outcome = self.outcome.conclude();
        let of_value = |means: &EffectMeans| SegmentEffects {
            rows: means.rows(),
            by_arm: means.estimates(&outcome.shape),
            units_without_control: means.units_without_control().fold(0.0, f64::max),
        };
        let of_column = |by_value: &Vec<EffectMeans>| by_value.iter().map(of_value).collect();
        Effects {
            segments: self.segments.iter().map(of_column).collect(),
            other_outcomes: self.other_outcomes.iter().map(OutcomeTotals::conclude).collect(),
            outcome,
        }
    }
}
