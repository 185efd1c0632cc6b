//! The warnings of a result, in words.

use policyjob_learn::decision::explore::Exploration;
use policyjob_learn::evaluation::diagnostics::Diagnostics;
use policyjob_learn::evaluation::{balance, drift, leakage};
use policyjob_learn::labels::stats::LabelStats;
use policyjob_learn::numeric::fixed_point::Outliers;
use policyjob_learn::phrase::{count, list, quote};
use policyjob_learn::policy::Policy;
use policyjob_protocol::job::Train;

use crate::input::Source;
use crate::output::scores::ScoreTotals;
use crate::output::work::{Experiment, Manifest};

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

pub(crate) fn of_training(
    train: &Train,
    experiment: &Experiment,
    given_stats: &LabelStats,
    label_stats: &LabelStats,
    diagnostics: &Diagnostics,
    policy: &Policy,
) -> Vec<String> {
    let mut warnings = experiment.doubts.clone();
    warnings.extend(leaked_outcome(experiment, diagnostics));
    warnings.extend(unbalanced_arms(train, experiment, diagnostics));
    warnings.extend(id_like_features(experiment));
    warnings.extend(poor_overlap(label_stats));
    warnings.extend(extreme_weights(train, given_stats));
    warnings.extend(extreme_propensities(train, given_stats));
    warnings.extend(skipped_rows(train, experiment));
    warnings.extend(outliers(train, experiment));
    warnings.extend(extreme_outcomes(experiment, label_stats));
    warnings.extend(blurred_outcomes(experiment, label_stats));
    warnings.extend(no_split(train, policy));
    warnings.extend(small_arms(train, label_stats, policy));
    warnings
}

pub(crate) fn of_scores(policy: &Policy, exploration: Option<&Exploration>, totals: &ScoreTotals) -> Vec<String> {
    let mut warnings = closed_arms(policy, totals);
    warnings.extend(exploration.and_then(|exploration| lopsided_lottery(exploration, totals)));
    warnings.extend(drifted_features(policy, totals));
    warnings.extend(unseen_categories(policy, totals));
    warnings
}

pub(crate) fn of_fallback(policy: &Policy) -> Option<String> {
    let arm = quote(&policy.contract().arms[policy.decision().only_arm?.index()]);
    Some(format!(
        "Fallback: the holdout does not show that personalising pays, so the saved policy gives {arm} to every eligible row."
    ))
}

pub(crate) fn of_files(manifest: &Manifest) -> Vec<String> {
    let guessed = manifest.tables().find_map(Source::guessed_encoding).map(|file| {
        format!("{file} is not UTF-8, and was read as Windows-1252. If it is in another encoding, set csv.encoding.")
    });
    guessed
        .into_iter()
        .chain(manifest.tables().flat_map(Source::spelling_doubts))
        .collect()
}

/// A list of some features' names, if there are any.
fn feature_list(experiment: &Experiment, features: &[usize]) -> Option<String> {
    let name = |&feature: &usize| quote(&experiment.contract.features[feature].name);
    (!features.is_empty()).then(|| list(features.iter().map(name)))
}

fn leaked_outcome(experiment: &Experiment, diagnostics: &Diagnostics) -> Option<String> {
    let features = feature_list(experiment, &leakage::leaking_features(diagnostics))?;
    Some(format!(
        "The outcome is given away by {features}. \
         If that was measured after the treatment, leave it out with train.exclude: it leaks the answer."
    ))
}

fn unbalanced_arms(train: &Train, experiment: &Experiment, diagnostics: &Diagnostics) -> Option<String> {
    if train.observational || train.probability.is_some() {
        return None;
    }
    let features = feature_list(experiment, &balance::unbalanced_features(diagnostics))?;
    Some(format!(
        "A row's arm can be predicted from {features}, so the arms do not look randomised. \
         Set train.treatment.assignment: Observational, or name a probabilityColumn."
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
         so its effect there is a guess."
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

fn skipped_rows(train: &Train, experiment: &Experiment) -> Option<String> {
    if experiment.skipped == 0 {
        return None;
    }
    let rows = count(experiment.skipped);
    let weightless = match train.weight {
        Some(_) => ", or weigh nothing,",
        None => "",
    };
    Some(format!(
        "{rows} rows have no arm or no outcome{weightless} and were skipped."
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

fn extreme_outcomes(experiment: &Experiment, label_stats: &LabelStats) -> Option<String> {
    let rows = label_stats.rows();
    let variance = label_stats.variance;
    let varies = variance > NEGLIGIBLE_VARIANCE * experiment.typical * experiment.typical;
    let few_hold_most = label_stats.arm_spread * label_stats.arm_spread > EXTREME_SHARE * variance * rows as f64;
    let warning = "A few extreme outcomes hold most of the variance, and can hide the effects. \
                   Consider capping them with least() in train.input.derive.";
    (rows >= FEW_ROWS && !experiment.binary && varies && few_hold_most).then(|| warning.into())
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

fn closed_arms(policy: &Policy, totals: &ScoreTotals) -> Vec<String> {
    let names = &policy.contract().arms;
    let closed = totals.tally.arms_open_to_no_row().map(|arm| quote(&names[arm.index()]));
    closed
        .map(|arm| format!("No scored row is eligible for {arm}. Check its condition in decision.eligible."))
        .collect()
}

fn lopsided_lottery(exploration: &Exploration, totals: &ScoreTotals) -> Option<String> {
    let expected = count(totals.tally.expected_if_lopsided(exploration)?);
    let drawn = count(totals.tally.drawn_rows);
    Some(format!(
        "Exploration drew {drawn} rows, where about {expected} were expected. \
         A unit's rows are drawn together, so check that decision.explore.unit has many values."
    ))
}

fn drifted_features(policy: &Policy, totals: &ScoreTotals) -> Option<String> {
    let bin_rows = policy.bin_rows().iter().zip(&totals.bin_rows);
    let mut drifted = Vec::new();
    for (feature, (trained, scored)) in policy.contract().features.iter().zip(bin_rows) {
        if let Some(index) = drift::index_if_drifted(trained, scored) {
            drifted.push(format!("{} (stability index {index:.2})", quote(&feature.name)));
        }
    }
    if drifted.is_empty() {
        return None;
    }
    let features = list(drifted);
    Some(format!(
        "The scored rows have drifted from the training rows in {features}."
    ))
}

fn unseen_categories(policy: &Policy, totals: &ScoreTotals) -> Vec<String> {
    let mut warnings = Vec::new();
    for (feature, unseen) in policy.contract().features.iter().zip(&totals.unseen) {
        if unseen.rows > 0 {
            warnings.push(format!(
                "{} scored rows have a category of {} that training never saw; it was treated as missing.",
                count(unseen.rows),
                quote(&feature.name)
            ));
        }
    }
    warnings
}
