//! From an experiment's rows to the labels that effects are fitted on.
//!
//! Where propensities vary, rows are weighted so that every arm stands for the same population. Learning can then go on
//! as in a randomised experiment, on what a cross-fitted baseline leaves of the outcome.

use super::propensity::Propensity;
use crate::boosting::Predictions;
use crate::data::block::Block;
use crate::labels::Labels;

/// The population that the weighted rows stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Population {
    Everyone,
    /// Less weight goes to rows for which some arm is rare, since they say little about effects.
    Overlap,
}

/// The given labels, with inverse propensity weights.
pub fn balanced(block: &Block, shares: &[f64], propensities: &[Propensity], population: Population) -> Labels {
    let given = Labels::given(block);
    let mut weights = Vec::with_capacity(block.len());
    for (row, (propensity, &arm)) in propensities.iter().zip(block.arms()).enumerate() {
        let tilt = match population {
            Population::Everyone => 1.0,
            Population::Overlap => propensity.overlap,
        };
        weights.push((given.weight(row) * tilt * shares[usize::from(arm)] / propensity.own) as f32);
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
