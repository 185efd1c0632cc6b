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

/// One arm's rows on one side.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arm {
    pub rows: f64,
    pub inverse_rows: f64,
    pub mean: f64,
}

/// Some rows of a node. The control comes first; arms too small to split are left out.
pub(crate) type Arms<'a> = &'a [Arm];

/// A score from the parent, the left side and the right side.
pub(crate) type ContrastScore = fn(Arms, Arms, Arms) -> f64;

fn effects(side: Arms<'_>) -> impl Iterator<Item = f64> {
    side[1..].iter().map(|arm| arm.mean - side[0].mean)
}

/// Each treatment's squared difference in effect over its variance.
#[inline]
fn effect(left: Arms, right: Arms) -> f64 {
    let term = |(l, r): (&Arm, &Arm)| {
        let difference = (l.mean - left[0].mean) - (r.mean - right[0].mean);
        difference * difference / ((l.inverse_rows + left[0].inverse_rows) + (r.inverse_rows + right[0].inverse_rows))
    };
    left[1..].iter().zip(&right[1..]).map(term).sum()
}

/// The widest gap between an effect on one side and one on the other (Bai, arXiv 2604.25061).
fn envelope(left: Arms, right: Arms) -> f64 {
    let range = |side| {
        effects(side).fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), u| {
            (low.min(u), high.max(u))
        })
    };
    let ((left_low, left_high), (right_low, right_high)) = (range(left), range(right));
    (right_high - left_low).max(left_high - right_low)
}

/// The row-weighted mean of the sides' divergence from control, less the parent's.
fn divergence_gain(parent: Arms, left: Arms, right: Arms, divergence: impl Fn(f64, f64) -> f64) -> f64 {
    let of = |side: Arms| {
        side[1..]
            .iter()
            .map(|arm| divergence(arm.mean, side[0].mean))
            .sum::<f64>()
    };
    let rows = |side: Arms| side.iter().map(|arm| arm.rows).sum::<f64>();
    let before = of(parent);
    (rows(left) * (of(left) - before) + rows(right) * (of(right) - before)) / rows(parent)
}

fn clamped(divergence: impl Fn(f64, f64) -> f64) -> impl Fn(f64, f64) -> f64 {
    move |p, q| divergence(p.clamp(1e-6, 1.0 - 1e-6), q.clamp(1e-6, 1.0 - 1e-6))
}

fn kl(p: f64, q: f64) -> f64 {
    p * libm::log(p / q) + (1.0 - p) * libm::log((1.0 - p) / (1.0 - q))
}

fn chi_squared(p: f64, q: f64) -> f64 {
    (p - q) * (p - q) * (1.0 / q + 1.0 / (1.0 - q))
}

impl Criterion {
    pub fn needs_binary_outcome(self) -> bool {
        matches!(self, Self::KL | Self::ChiSquared)
    }

    /// Whether it works on outcomes less a fitted baseline.
    pub fn takes_baseline(self) -> bool {
        matches!(self, Self::Effect | Self::PolicyValue)
    }

    /// The score, for the criteria that compare the arms' means.
    pub(crate) fn contrast(self) -> Option<ContrastScore> {
        Some(match self {
            Self::PolicyValue => return None,
            Self::Effect => |_, left, right| effect(left, right),
            Self::DdpEnvelope => |_, left, right| envelope(left, right),
            Self::KL => |parent, left, right| divergence_gain(parent, left, right, clamped(kl)),
            Self::Euclidean => {
                |parent, left, right| divergence_gain(parent, left, right, |p, q| 2.0 * (p - q) * (p - q))
            }
            Self::ChiSquared => |parent, left, right| divergence_gain(parent, left, right, clamped(chi_squared)),
        })
    }
}
