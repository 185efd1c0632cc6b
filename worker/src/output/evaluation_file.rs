//! The content of `evaluation.json`: what was estimated by place, under the names that the job knows.

use std::collections::BTreeMap;

use policyjob_learn::evaluation::curves::frontier::SpendPoint;
use policyjob_learn::evaluation::curves::qini::Curves;
use policyjob_learn::evaluation::effects::Effects;
use policyjob_learn::evaluation::estimate::Estimate;
use policyjob_learn::evaluation::summary::{Comparison, Evaluation};
use policyjob_learn::evaluation::values::PolicyValues;
use policyjob_protocol::job::Train;
use serde::{Serialize, Serializer};

use super::experiment::Experiment;

/// A JSON object whose fields keep their order.
#[derive(Clone, Debug)]
pub(crate) struct InOrder<T>(pub Vec<(String, T)>);

impl<T> Default for InOrder<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> InOrder<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: Serialize> Serialize for InOrder<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

/// One treatment against control.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct TreatmentEffect {
    /// The mean difference in the outcome itself, over all rows that are eligible.
    pub effect: Estimate,
    /// With `Minimize`, they count a fall in the outcome as a gain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub curves: Option<Curves>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct SegmentEstimates {
    pub rows: u64,
    pub effects: BTreeMap<String, Estimate>,
    /// The net value over control of the trained policy, or on a log of the leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gain: Option<Estimate>,
    /// On a log, the same for each policy.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub policies: BTreeMap<String, Estimate>,
}

/// What is done to another outcome, against control.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct OtherOutcome {
    /// Those that have it.
    pub rows: u64,
    /// By the trained policy, or on a log by the leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Estimate>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub policies: BTreeMap<String, Estimate>,
    pub arms: BTreeMap<String, Estimate>,
}

/// What only a trained policy's holdout or folds give.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HoldoutDetails {
    #[serde(flatten)]
    pub evaluation: Evaluation,
    /// Per row, if it does not follow from the arms alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spend: Option<Estimate>,
    pub effective_sample_size: f64,
    /// Where no arm costs anything, the spend is the share of the rows that are treated.
    pub value_by_spend: Vec<SpendPoint>,
    /// Each feature's share of the splits' scores, highest first.
    pub importance: Vec<(String, f64)>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct EvaluationFile {
    #[serde(flatten)]
    pub holdout: Option<HoldoutDetails>,
    #[serde(flatten)]
    pub comparison: Option<Comparison>,
    /// With no holdout, each arm's net value on the log.
    #[serde(rename = "arms", skip_serializing_if = "BTreeMap::is_empty")]
    pub logged_arms: BTreeMap<String, Estimate>,
    pub treatments: BTreeMap<String, TreatmentEffect>,
    /// By column, and then by value.
    #[serde(skip_serializing_if = "InOrder::is_empty")]
    pub segments: InOrder<InOrder<SegmentEstimates>>,
    #[serde(skip_serializing_if = "InOrder::is_empty")]
    pub outcomes: InOrder<OtherOutcome>,
}

/// The estimates that there are, each under the name at its place.
pub(crate) fn named(
    names: &[String],
    estimates: impl IntoIterator<Item = Option<Estimate>>,
) -> BTreeMap<String, Estimate> {
    let pairs = names.iter().zip(estimates);
    pairs
        .filter_map(|(name, estimate)| Some((name.clone(), estimate?)))
        .collect()
}

/// What one experiment says of the columns of `report`.
pub(crate) struct Reported<'a> {
    pub train: &'a Train,
    pub experiment: &'a Experiment,
    pub effects: &'a Effects,
    /// The trained policy, or the leader.
    pub policy: Option<&'a PolicyValues>,
    /// On a log, all policies and their names.
    pub policies: &'a [PolicyValues],
    pub names: &'a [String],
}

impl Reported<'_> {
    fn segment(&self, column: usize, value: usize) -> SegmentEstimates {
        let effects = &self.effects.segments[column][value];
        let gain = |policy: &PolicyValues| policy.segment_gains[column][value];
        SegmentEstimates {
            rows: effects.rows,
            effects: named(&self.experiment.contract.arms, effects.by_arm.clone()),
            gain: self.policy.and_then(gain),
            policies: named(self.names, self.policies.iter().map(gain)),
        }
    }

    /// Adds its segments and its other outcomes.
    pub fn add_to(&self, file: &mut EvaluationFile) {
        let columns = self.train.segments.iter().zip(&self.experiment.groups.segments);
        for (column, (name, segmentation)) in columns.enumerate() {
            let labels = segmentation.labels().into_iter().enumerate();
            let segments = labels.map(|(value, label)| (label, self.segment(column, value)));
            let with_rows = segments.filter(|(_, segment)| segment.rows > 0).collect();
            file.segments.0.push((name.clone(), InOrder(with_rows)));
        }

        let outcomes = self.train.other_outcomes.iter().zip(&self.effects.other_outcomes);
        for (place, (name, effects)) in outcomes.enumerate() {
            let effect = |policy: &PolicyValues| policy.other_outcomes[place];
            let outcome = OtherOutcome {
                rows: effects.rows,
                policy: self.policy.and_then(effect),
                policies: named(self.names, self.policies.iter().map(effect)),
                arms: named(&self.experiment.contract.arms, effects.by_arm.clone()),
            };
            file.outcomes.0.push((name.clone(), outcome));
        }
    }
}
