//! Findings about the rows that models were fitted on: their features, weights, outcomes and arms.

use policyjob_learn::data::contract::request::Section;
use policyjob_learn::evaluation::checks::design::Design;
use policyjob_learn::evaluation::checks::diagnostics::Diagnostics;
use policyjob_learn::evaluation::checks::{balance, leakage};
use policyjob_learn::finding::{Finding, FindingCode};
use policyjob_learn::labels::stats::LabelStats;
use policyjob_learn::numeric::fixed_point::Outliers;
use policyjob_learn::phrase::{count, list, quote};
use policyjob_learn::policy::Policy;
use policyjob_protocol::job::Train;

use super::design::{even_chances_note, is_evenly_randomised};
use crate::output::experiment::Experiment;

/// An arm with fewer training rows than this has a rough estimate, though it may be chosen.
const FEW_ROWS: u64 = 100;
/// The share of the rows with a clipped propensity from which overlap is warned of.
const POOR_OVERLAP: f64 = 0.01;
/// The share of the variance from which a few extreme outcomes are warned of.
const EXTREME_SHARE: f64 = 0.7;
/// A variance below this share of a typical outcome's square is only rounding.
const NEGLIGIBLE_VARIANCE: f64 = 1e-9;
/// A spread below this share of a typical outcome is only rounding.
const NEGLIGIBLE_SPREAD: f64 = 1e-12;
/// With outcomes this many times their spread, an `f32` has about two digits left for the differences.
const BLURRING_RATIO: f64 = 1e5;

pub(crate) fn of(
    train: &Train,
    experiment: &Experiment,
    design: &Design,
    given_stats: &LabelStats,
    label_stats: &LabelStats,
    diagnostics: &Diagnostics,
    policy: &Policy,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |code: FindingCode, messages: &[String]| {
        findings.extend(messages.iter().map(|message| code.saying(message)));
    };
    let after_treatment = balance::features_after_treatment(diagnostics);
    let mut unbalanced = balance::unbalanced_features(diagnostics);
    unbalanced.retain(|feature| !after_treatment.contains(feature));

    add(FindingCode::DoubtfulValues, &experiment.doubts);
    add(
        FindingCode::Leakage,
        leaked_outcome(train, experiment, diagnostics).as_slice(),
    );
    add(
        FindingCode::AfterTreatment,
        came_after(train, experiment, &after_treatment).as_slice(),
    );
    add(
        FindingCode::Imbalance,
        unbalanced_arms(train, experiment, design, &unbalanced).as_slice(),
    );
    add(FindingCode::Outliers, outliers(train, experiment).as_slice());
    add(
        FindingCode::ExtremeOutcomes,
        extreme_outcomes(train, experiment, label_stats).as_slice(),
    );
    add(
        FindingCode::ExtremeWeights,
        extreme_weights(train, given_stats).as_slice(),
    );
    // The rest bear on the policy, and a log's models are none.
    if train.section == Section::Train {
        add(FindingCode::PoorOverlap, poor_overlap(label_stats).as_slice());
        add(FindingCode::IdFeature, id_like_features(experiment).as_slice());
        add(
            FindingCode::ExtremePropensities,
            extreme_propensities(train, given_stats).as_slice(),
        );
        add(
            FindingCode::BlurredOutcomes,
            blurred_outcomes(experiment, label_stats).as_slice(),
        );
        add(FindingCode::NoSplit, no_split(train, policy).as_slice());
        add(FindingCode::SmallArm, &small_arms(train, label_stats, policy));
    }
    findings
}

/// A list of some features' names, if there are any.
fn feature_list(experiment: &Experiment, features: &[usize]) -> Option<String> {
    let name = |&feature: &usize| quote(&experiment.contract.features[feature].name);
    (!features.is_empty()).then(|| list(features.iter().map(name)))
}

fn leaked_outcome(train: &Train, experiment: &Experiment, diagnostics: &Diagnostics) -> Option<String> {
    let features = feature_list(experiment, &leakage::leaking_features(diagnostics))?;
    Some(format!(
        "The outcome is given away by {features}. If that was measured after the treatment, {}: it leaks the answer. \
         If it was known before, it does no harm.",
        train.section.leave_out()
    ))
}

fn came_after(train: &Train, experiment: &Experiment, features: &[usize]) -> Option<String> {
    let features = feature_list(experiment, features)?;
    Some(format!(
        "The control has only one value of {features}, and the other arms have more, so it seems to have been measured \
         after the treatment. Adjusting for that can flip an effect's sign; {}.",
        train.section.leave_out()
    ))
}

fn unbalanced_arms(train: &Train, experiment: &Experiment, design: &Design, features: &[usize]) -> Option<String> {
    if !is_evenly_randomised(train, design) {
        return None;
    }
    let features = feature_list(experiment, features)?;
    let section = train.section;
    Some(format!(
        "A row's arm can be predicted from {features}, so the arms do not look randomised. The effects may then be \
         confounded. If that was measured after the treatment, {}. If whole groups got one arm, name them in \
         {section}.id. If the chances differed, set {section}.treatment.strata or name a probabilityColumn; if there was \
         no lottery, set assignment: Observational.{}",
        section.leave_out(),
        even_chances_note(train)
    ))
}

fn id_like_features(experiment: &Experiment) -> Option<String> {
    if experiment.id_like.is_empty() {
        return None;
    }
    let features = list(experiment.id_like.iter().map(|name| quote(name)));
    Some(format!(
        "Nearly every row has its own value of {features}, which looks like an id. \
         Name it in train.id, or leave it out with train.exclude."
    ))
}

fn poor_overlap(label_stats: &LabelStats) -> Option<String> {
    let clipped = label_stats.clipped as f64;
    let rows = label_stats.rows() as f64;
    if clipped < POOR_OVERLAP * rows {
        return None;
    }
    let percent = 100.0 * clipped / rows;
    Some(format!(
        "Overlap is poor: for {percent:.1}% of the training rows some arm is hardly ever given, \
         so its effect there is a guess. Say who may get it with decision.eligible, or leave those rows out with where."
    ))
}

fn extreme_weights(train: &Train, given_stats: &LabelStats) -> Option<String> {
    let column = quote(train.weight.as_ref()?);
    let Outliers { cap, rows } = given_stats.extreme_weights?;
    let rows = count(rows);
    Some(format!(
        "Extreme weights: {rows} of the training rows have a weight in {column} that is far above all others. \
         Learning took it as {cap}; the evaluation takes weights as they are."
    ))
}

fn extreme_propensities(train: &Train, given_stats: &LabelStats) -> Option<String> {
    let column = quote(train.probability.as_ref()?);
    let by_arm = || given_stats.extreme_inverse_propensities.iter().flatten();
    let floor = 1.0 / by_arm().map(|extreme| extreme.cap).reduce(f64::max)?;
    let rows = count(by_arm().map(|extreme| extreme.rows).sum());
    Some(format!(
        "Extreme propensities: {rows} of the training rows have a probability in {column} that is far below all others \
         of their arm. Learning took it as at least {floor}; the evaluation takes probabilities as they are."
    ))
}

fn outliers(train: &Train, experiment: &Experiment) -> Option<String> {
    let outliers = experiment.outliers?;
    let rows = count(outliers.rows);
    let mut warning = format!("Outliers: {rows} of the outcomes are over a million times all the others.");
    if train.learner.boosts() {
        let cap = outliers.cap;
        warning += &format!(" Boosting took them as {cap}; the evaluation takes them as they are.");
    }
    Some(warning)
}

fn extreme_outcomes(train: &Train, experiment: &Experiment, label_stats: &LabelStats) -> Option<String> {
    let rows = label_stats.rows();
    let variance = label_stats.variance;
    let varies = variance > NEGLIGIBLE_VARIANCE * experiment.typical * experiment.typical;
    let few_hold_most = label_stats.arm_spread * label_stats.arm_spread > EXTREME_SHARE * variance * rows as f64;
    (rows >= FEW_ROWS && !experiment.binary && varies && few_hold_most).then(|| {
        format!(
            "A few extreme outcomes hold most of the variance, and can hide the effects. \
             Consider capping them with least() in {}.input.derive.",
            train.section
        )
    })
}

fn blurred_outcomes(experiment: &Experiment, label_stats: &LabelStats) -> Option<String> {
    let varies = label_stats.spread > NEGLIGIBLE_SPREAD * experiment.typical;
    let is_large = experiment.typical > BLURRING_RATIO * label_stats.spread;
    let warning = "The outcomes are so large beside their differences that float32 scores blur them. \
                   Subtract a constant in train.input.derive.";
    (varies && is_large).then(|| warning.into())
}

fn no_split(train: &Train, policy: &Policy) -> Option<String> {
    let only_leaves = policy
        .plain_trees()
        .unwrap_or_default()
        .iter()
        .all(|tree| tree.0.len() == 1);
    let warning = "No tree found a split, so every row gets the same arm. With few rows, lower minLeafRows.";
    (!train.learner.boosts() && only_leaves).then(|| warning.into())
}

fn small_arms(train: &Train, label_stats: &LabelStats, policy: &Policy) -> Vec<String> {
    let contract = policy.contract();
    let mut warnings = Vec::new();
    for (arm, (name, &rows)) in contract.arms.iter().zip(&label_stats.arm_rows).enumerate() {
        let too_small = !train.learner.can_split_arm(rows);
        let consequence = if too_small && arm == contract.control.index() {
            "no effect can be told from noise"
        } else if too_small {
            "it is never chosen"
        } else if rows < FEW_ROWS {
            "its estimates are rough"
        } else {
            continue;
        };
        let name = quote(name);
        warnings.push(format!(
            "The arm {name} has only {rows} training rows, so {consequence}."
        ));
    }
    warnings
}
