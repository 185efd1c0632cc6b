//! Split criteria: how good it is to divide a node's rows into two sides.
//!
//! To add one, add a variant and its arm in `Criterion::contrast`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::footing::Units;
use crate::histogram::Cell;
use crate::search::{Judge, Searcher};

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
    rows: f64,
    inverse_rows: f64,
    mean: f64,
}

/// Some rows of a node. The control comes first; arms too small to split are left out.
type Arms<'a> = &'a [Arm];

/// A score from the parent, the left side and the right side.
type Score = fn(Arms, Arms, Arms) -> f64;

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
    let range =
        |side| effects(side).fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), u| (low.min(u), high.max(u)));
    let ((left_low, left_high), (right_low, right_high)) = (range(left), range(right));
    (right_high - left_low).max(left_high - right_low)
}

/// The row-weighted mean of the sides' divergence from control, less the parent's.
fn divergence_gain(parent: Arms, left: Arms, right: Arms, divergence: impl Fn(f64, f64) -> f64) -> f64 {
    let of = |side: Arms| side[1..].iter().map(|arm| divergence(arm.mean, side[0].mean)).sum::<f64>();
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
    pub(crate) fn contrast(self) -> Option<Score> {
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

/// Several cells at once, so that their divisions share instructions.
#[inline]
fn summarise<const N: usize>(units: &Units, cells: [Cell; N]) -> [Arm; N] {
    let (rows, totals) = (cells.map(|cell| units.mass(cell)), cells.map(|cell| units.total(cell)));
    let (inverse_rows, means): (_, [f64; N]) =
        (rows.map(|rows| 1.0 / rows), std::array::from_fn(|side| totals[side] / rows[side]));
    std::array::from_fn(|side| Arm { rows: rows[side], inverse_rows: inverse_rows[side], mean: means[side] })
}

/// Judges a node's splits by the arms' means on each side.
pub(crate) struct Contrast {
    score: Score,
    units: Units,
    min_arm_rows: u64,
    totals: Vec<Cell>,
    active: Vec<usize>,
    parent: Vec<Arm>,
    left: Vec<Arm>,
    right: Vec<Arm>,
}

impl Contrast {
    pub fn new(searcher: &Searcher, score: Score, totals: Vec<Cell>, active: Vec<usize>) -> Self {
        let (units, min_arm_rows) = (searcher.footing.units, searcher.learner.min_arm_rows);
        let parent: Vec<Arm> = active.iter().map(|&arm| summarise(&units, [totals[arm]])[0]).collect();
        Self { score, units, min_arm_rows, totals, active, left: parent.clone(), right: parent.clone(), parent }
    }
}

impl Judge for Contrast {
    #[inline]
    fn score(&mut self, left: &[Cell]) -> Option<f64> {
        for ((&arm, left_arm), right_arm) in self.active.iter().zip(&mut self.left).zip(&mut self.right) {
            let (left, right) = (left[arm], self.totals[arm] - left[arm]);
            if left.rows.min(right.rows) < self.min_arm_rows {
                return None;
            }
            [*left_arm, *right_arm] = summarise(&self.units, [left, right]);
        }
        Some((self.score)(&self.parent, &self.left, &self.right))
    }

    fn orders(&self) -> usize {
        self.active.len() - 1
    }

    /// A treatment's effect. An arm with no row in the category takes its mean at the node.
    fn rank(&self, order: usize, cells: &[Cell]) -> f64 {
        let mean = |place: usize| match cells[self.active[place]] {
            Cell { rows: 0, .. } => self.parent[place].mean,
            cell => summarise(&self.units, [cell])[0].mean,
        };
        mean(order + 1) - mean(0)
    }
}
