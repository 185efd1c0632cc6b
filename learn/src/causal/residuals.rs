//! From an experiment's rows to the labels that effects are fitted on.
//!
//! Where propensities vary, rows are weighted so that every arm stands for the same population. Learning can then go on
//! as in a randomised experiment, on what a cross-fitted baseline leaves of the outcome.

use super::nuisance::Predictions;
use super::propensity::Propensity;
use crate::data::block::Block;
use crate::labels::Labels;
use crate::labels::stats::LabelStats;

/// The population that the weighted rows stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Population {
    Everyone,
    /// Less weight goes to rows for which some arm is rare, since they say little about effects.
    Overlap,
}

/// The given labels, with extreme weights held down so that no few rows can take the policy over.
pub fn bounded(block: &Block, given: &LabelStats) -> Labels {
    let mut labels = Labels::given(block);
    if let Some(extreme) = given.extreme_weights {
        for weight in &mut labels.weights {
            *weight = weight.min(extreme.cap as f32);
        }
    }
    labels
}

/// Those labels with inverse propensity weights, which are held down likewise. `shares` are by the bounded weights.
pub fn balanced(
    block: &Block,
    given: &LabelStats,
    shares: &[f64],
    propensities: &[Propensity],
    population: Population,
) -> Labels {
    let bounded = bounded(block, given);
    let mut weights = Vec::with_capacity(block.len());
    for (row, (propensity, &arm)) in propensities.iter().zip(block.arms()).enumerate() {
        let tilt = match population {
            Population::Everyone => 1.0,
            Population::Overlap => propensity.overlap,
        };
        let floor = given.extreme_inverse_propensities[usize::from(arm)].map_or(0.0, |extreme| 1.0 / extreme.cap);
        weights.push((bounded.weight(row) * tilt * shares[usize::from(arm)] / propensity.own.max(floor)) as f32);
    }
    let clipped = propensities.iter().filter(|propensity| propensity.clipped).count() as u64;
    Labels {
        weights,
        clipped,
        ..Labels::default()
    }
}

/// The labels, less a baseline.
pub fn less_baseline(labels: Labels, baseline: Predictions) -> Labels {
    Labels {
        intercept: baseline.intercept,
        baseline: baseline.own_parts,
        ..labels
    }
}
