//! Split criteria: how good it is to divide a node's rows into two sides.
//!
//! To add one, add a variant and its arm in `Criterion::contrast`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How splits are scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Criterion {
    Effect,
    PolicyValue,
    DdpEnvelope,
    KL,
    Euclidean,
    ChiSquared,
}

/// Divergences take rates at least this far from 0 and 1, where they would be infinite.
const LEAST_RATE: f64 = 1e-6;

/// One arm's rows on one side.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ArmMean {
    pub rows: f64,
    pub(crate) inverse_rows: f64,
    pub mean: f64,
}

/// Some rows of a node. The control comes first; arms too small to split are left out.
type ArmMeans<'a> = &'a [ArmMean];

/// A score from the parent, the left side and the right side.
pub(crate) type ContrastScore = fn(ArmMeans, ArmMeans, ArmMeans) -> f64;

#[inline]
fn control_and_treatments(side: ArmMeans<'_>) -> (&ArmMean, ArmMeans<'_>) {
    (&side[0], &side[1..])
}

/// Each treatment's squared difference in effect over its variance.
#[inline]
fn effect(left: ArmMeans, right: ArmMeans) -> f64 {
    let (left_control, left_treatments) = control_and_treatments(left);
    let (right_control, right_treatments) = control_and_treatments(right);
    let term = |(left, right): (&ArmMean, &ArmMean)| {
        let difference = (left.mean - left_control.mean) - (right.mean - right_control.mean);
        let variance =
            (left.inverse_rows + left_control.inverse_rows) + (right.inverse_rows + right_control.inverse_rows);
        difference * difference / variance
    };
    left_treatments.iter().zip(right_treatments).map(term).sum()
}

fn effects(side: ArmMeans<'_>) -> impl Iterator<Item = f64> {
    let (control, treatments) = control_and_treatments(side);
    treatments.iter().map(|treatment| treatment.mean - control.mean)
}

/// The widest gap between an effect on one side and one on the other (Bai, arXiv 2604.25061).
fn envelope(left: ArmMeans, right: ArmMeans) -> f64 {
    let lowest = |side| effects(side).fold(f64::INFINITY, f64::min);
    let highest = |side| effects(side).fold(f64::NEG_INFINITY, f64::max);
    (highest(right) - lowest(left)).max(highest(left) - lowest(right))
}

/// The row-weighted mean of the sides' divergence from control, less the parent's.
fn divergence_gain(parent: ArmMeans, left: ArmMeans, right: ArmMeans, divergence: impl Fn(f64, f64) -> f64) -> f64 {
    let from_control = |side: ArmMeans| {
        let (control, treatments) = control_and_treatments(side);
        treatments
            .iter()
            .map(|treatment| divergence(treatment.mean, control.mean))
            .sum::<f64>()
    };
    let rows = |side: ArmMeans| side.iter().map(|arm| arm.rows).sum::<f64>();
    let before = from_control(parent);
    (rows(left) * (from_control(left) - before) + rows(right) * (from_control(right) - before)) / rows(parent)
}

fn clamped(rate: f64) -> f64 {
    rate.clamp(LEAST_RATE, 1.0 - LEAST_RATE)
}

fn kullback_leibler(treated: f64, control: f64) -> f64 {
    let p = clamped(treated);
    let q = clamped(control);
    p * libm::log(p / q) + (1.0 - p) * libm::log((1.0 - p) / (1.0 - q))
}

fn euclidean(treated: f64, control: f64) -> f64 {
    2.0 * (treated - control) * (treated - control)
}

fn chi_squared(treated: f64, control: f64) -> f64 {
    let p = clamped(treated);
    let q = clamped(control);
    (p - q) * (p - q) * (1.0 / q + 1.0 / (1.0 - q))
}

impl Criterion {
    pub fn needs_binary_outcome(self) -> bool {
        matches!(self, Self::KL | Self::ChiSquared)
    }

    /// Whether it works on outcomes less a fitted baseline.
    pub(crate) fn takes_baseline(self) -> bool {
        matches!(self, Self::Effect | Self::PolicyValue)
    }

    /// The score, for the criteria that compare the arms' means.
    pub(crate) fn contrast(self) -> Option<ContrastScore> {
        match self {
            Self::PolicyValue => None,
            Self::Effect => Some(|_, left, right| effect(left, right)),
            Self::DdpEnvelope => Some(|_, left, right| envelope(left, right)),
            Self::KL => Some(|parent, left, right| divergence_gain(parent, left, right, kullback_leibler)),
            Self::Euclidean => Some(|parent, left, right| divergence_gain(parent, left, right, euclidean)),
            Self::ChiSquared => Some(|parent, left, right| divergence_gain(parent, left, right, chi_squared)),
        }
    }
}
