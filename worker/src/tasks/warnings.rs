//! The warnings of a result, in words.

use policyjob_learn::data::binning::Unseen;
use policyjob_learn::evaluation::diagnostics::{self, Diagnostics};
use policyjob_learn::labels::stats::LabelStats;
use policyjob_learn::phrase::{count, list, quote};
use policyjob_learn::policy::Policy;
use policyjob_protocol::job::Train;

use crate::input::Source;
use crate::output::scores::ScoreTotals;
use crate::output::work::{Experiment, Manifest};

/// An arm with fewer training rows than this has a rough estimate, though it may be chosen.
const FEW_ROWS: u64 = 100;

/// The share of the rows with a clipped chance from which overlap is warned of.
const POOR_OVERLAP: f64 = 0.01;

fn small_arms(train: &Train, label_stats: &LabelStats, policy: &Policy) -> Vec<String> {
    let contract = policy.contract();
    let warning = |(index, (arm, &rows)): (usize, (&String, &u64))| {
        let effect = match (train.learner.can_split_arm(rows), index == contract.control.index()) {
            (false, true) => "no effect can be told from noise",
            (false, false) => "it is never chosen",
            (true, _) if rows < FEW_ROWS => "its estimates are rough",
            (true, _) => return None,
        };
        Some(format!(
            "The arm {} has only {rows} training rows, so {effect}.",
            quote(arm)
        ))
    };
    contract
        .arms
        .iter()
        .zip(&label_stats.arm_rows)
        .enumerate()
        .filter_map(warning)
        .collect()
}

pub fn of_training(
    train: &Train,
    experiment: &Experiment,
    label_stats: &LabelStats,
    diagnostics: &Diagnostics,
    policy: &Policy,
) -> Vec<String> {
    let mut warnings = experiment.doubts.clone();
    let named = |features: Vec<usize>| {
        features
            .into_iter()
            .map(|feature| experiment.contract.features[feature].name.clone())
            .collect()
    };
    let mut about = |features: Vec<String>, before: &str, after: &str| {
        warnings.extend(
            (!features.is_empty())
                .then(|| format!("{before} {}{after}", list(features.iter().map(|name| quote(name))))),
        );
    };
    about(
        named(diagnostics.leaks()),
        "The outcome is given away by",
        ". If that was measured after the treatment, leave it out with train.exclude: it leaks the answer.",
    );
    if !train.observational && train.probability.is_none() {
        let advice = ", so the arms do not look randomised. Set train.treatment.assignment: Observational, or name a probabilityColumn.";
        about(
            named(diagnostics.predictors()),
            "A row's arm can be predicted from",
            advice,
        );
    }
    about(
        experiment.id_like.clone(),
        "Nearly every row has its own value of",
        ", which looks like an id. Name it in train.id, or leave it out with train.exclude.",
    );
    if label_stats.clipped as f64 >= POOR_OVERLAP * label_stats.rows() as f64 {
        warnings.push(format!(
            "Overlap is poor: for {:.1}% of the training rows some arm is hardly ever given, so its effect there is a guess.",
            100.0 * label_stats.clipped as f64 / label_stats.rows() as f64
        ));
    }
    if experiment.skipped > 0 {
        let weightless = if train.weight.is_some() {
            ", or weigh nothing,"
        } else {
            ""
        };
        warnings.push(format!(
            "{} rows have no arm or no outcome{weightless} and were skipped.",
            count(experiment.skipped)
        ));
    }
    if let Some(outliers) = experiment.outliers {
        let capped = format!(
            " Boosting took them as {}; the evaluation takes them as they are.",
            outliers.cap
        );
        let capped = if train.learner.boosts() { capped.as_str() } else { "" };
        warnings.push(format!(
            "Outliers: {} of the outcomes are over a million times all the others.{capped}",
            count(outliers.rows)
        ));
    }
    if label_stats.rows() >= FEW_ROWS
        && label_stats.arm_spread * label_stats.arm_spread > 0.7 * label_stats.variance * label_stats.rows() as f64
        && label_stats.variance > 1e-9 * experiment.typical * experiment.typical
        && !experiment.binary
    {
        warnings.push("A few extreme outcomes hold most of the variance, and can hide the effects. Consider capping them with least() in train.input.derive.".into());
    }
    if experiment.typical > 1e5 * label_stats.spread && label_stats.spread > 1e-12 * experiment.typical {
        warnings.push("The outcomes are so large beside their differences that float32 scores blur them. Subtract a constant in train.input.derive.".into());
    }
    if !train.learner.boosts() && policy.trees().iter().all(|tree| tree.0.len() == 1) {
        warnings
            .push("No tree found a split, so every row gets the same arm. With few rows, lower minLeafRows.".into());
    }
    warnings.extend(small_arms(train, label_stats, policy));
    warnings
}

pub fn of_scores(policy: &Policy, tally: &ScoreTotals) -> Vec<String> {
    let features = || policy.contract().features.iter().map(|feature| quote(&feature.name));
    let indices = policy
        .bin_rows()
        .iter()
        .zip(&tally.bin_rows)
        .map(|(trained, scored)| diagnostics::drift(trained, scored));
    let drifted = list(
        features()
            .zip(indices)
            .filter_map(|(name, index)| Some(format!("{name} (stability index {:.2})", index?))),
    );
    let drift =
        (!drifted.is_empty()).then(|| format!("The scored rows have drifted from the training rows in {drifted}."));
    let unseen = features()
        .zip(&tally.unseen)
        .filter(|(_, rows)| rows.rows > 0)
        .map(|(name, &Unseen { rows, .. })| {
            format!(
                "{} scored rows have a category of {name} that training never saw; it was treated as missing.",
                count(rows)
            )
        });
    drift.into_iter().chain(unseen).collect()
}

pub fn of_files(manifest: &Manifest) -> Option<String> {
    let file = manifest.sources().find_map(Source::guessed_encoding)?;
    Some(format!(
        "{file} is not UTF-8, and was read as Windows-1252. If it is in another encoding, set csv.encoding."
    ))
}
