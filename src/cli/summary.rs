//! How a command that followed a job ends: its status as JSON, or its result for a person to read.

use policyjob_learn::evaluation::summary::{Estimate, Evaluation, Verdict};
use policyjob_learn::phrase::{count, list, quote};
use policyjob_worker::output::record::{Decided, RootSplit, RowCounts, Summary};

use super::{CommandError, note, print};
use crate::api::status::PolicyJobStatus;

pub fn conclude(name: &str, status: &PolicyJobStatus, json: bool) -> Result<(), CommandError> {
    if json {
        print(serde_json::to_string_pretty(status)? + "\n")?;
    } else if let Some(result) = &status.result {
        let ending = if result.reused {
            "reused its committed result"
        } else {
            "succeeded"
        };
        print(format!("{} {ending}\n{}\n", plain(name), describe(result).join("\n")))?;
    }
    status
        .warnings
        .iter()
        .for_each(|warning| note(format_args!("warning: {warning}")));
    status.holds("Failed").map_or(Ok(()), |failed| {
        Err(CommandError::Job(anyhow::anyhow!("{}", failed.message)))
    })
}

/// A name from the data, with nothing in it that a terminal would obey.
pub fn plain(name: &str) -> String {
    name.chars()
        .flat_map(|character| {
            if character.is_control() {
                character.escape_default().collect()
            } else {
                vec![character]
            }
        })
        .collect()
}

/// Lines of a name and some text, with the texts aligned.
fn table(rows: Vec<(String, String)>) -> impl Iterator<Item = String> {
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    rows.into_iter()
        .map(move |(name, text)| format!("  {name:width$}  {text}"))
}

fn row_counts(rows: &RowCounts) -> String {
    let counts = [
        (rows.read, "read"),
        (rows.skipped, "skipped"),
        (rows.trained, "trained on"),
        (rows.held_out, "held out"),
        (rows.scored, "scored"),
    ];
    list(
        counts
            .into_iter()
            .filter(|(rows, _)| *rows > 0)
            .map(|(rows, what)| format!("{} {what}", count(rows))),
    )
}

fn split(split: &RootSplit) -> String {
    let feature = plain(&split.feature);
    match split.threshold {
        Some(threshold) => format!(
            "{feature} <= {}",
            split.date.as_deref().map_or(threshold.to_string(), plain)
        ),
        None if split.categories.is_empty() => format!("{feature} is present"),
        None => format!(
            "{feature} is one of {}",
            list(split.categories.iter().map(|category| quote(category)))
        ),
    }
}

fn values(evaluation: &Evaluation) -> Vec<String> {
    // Two digits of the standard error are all that mean anything.
    let digits = (1.0 - evaluation.policy.standard_error.log10().floor()).clamp(0.0, 8.0) as usize;
    let show = |estimate: &Estimate| {
        format!(
            "{:>width$.digits$} ± {:.digits$}",
            estimate.value,
            estimate.standard_error,
            width = digits + 5
        )
    };
    let mut rows = vec![("the policy".into(), show(&evaluation.policy))];
    let remark = |arm| {
        if evaluation.over_budget.contains(arm) {
            "  (over budget)"
        } else {
            ""
        }
    };
    rows.extend(
        evaluation
            .arms
            .iter()
            .map(|(arm, estimate)| (format!("{} for all", plain(arm)), show(estimate) + remark(arm))),
    );
    let best = &evaluation.over_best_arm;
    let difference = format!(
        "{} for all ({:+.digits$} ± {:.digits$})",
        plain(&best.arm),
        best.value,
        best.standard_error
    );
    let verdict = match evaluation.verdict {
        Verdict::Personalize => format!("Personalize: the policy beats {difference}."),
        Verdict::SingleArm => format!("SingleArm: the holdout does not show that the policy beats {difference}."),
    };
    [
        String::new(),
        "Net value per row on the holdout, ± one standard error".into(),
    ]
    .into_iter()
    .chain(table(rows))
    .chain([verdict])
    .collect()
}

fn actions(decided: &Decided, scored: u64) -> Vec<String> {
    let share = |rows: u64| format!("{:>13}  {:>5.1}%", count(rows), 100.0 * rows as f64 / scored as f64);
    let title = if decided.spend > 0.0 {
        format!("Actions, which cost {:.2} in all", decided.spend)
    } else {
        "Actions".into()
    };
    let price = decided
        .shadow_price
        .map(|price| format!(", at a shadow price of {price}"));
    [String::new(), title + &price.unwrap_or_default()]
        .into_iter()
        .chain(table(
            decided
                .actions
                .iter()
                .map(|(arm, &rows)| (plain(arm), share(rows)))
                .collect(),
        ))
        .collect()
}

pub fn describe(result: &Summary) -> Vec<String> {
    let mut facts = vec![
        ("Result".into(), plain(&result.path)),
        ("Rows".into(), row_counts(&result.rows)),
    ];
    facts.extend(result.root_split.iter().map(|root| ("First split".into(), split(root))));
    let signatures = [
        ("Policy", Some(&result.policy_signature)),
        ("Scores", result.scores_signature.as_ref()),
    ];
    facts.extend(
        signatures
            .into_iter()
            .filter_map(|(what, signature)| Some((format!("{what} signature"), signature?.clone()))),
    );
    let mut lines: Vec<String> = table(facts).collect();
    lines.extend(result.evaluation.iter().flat_map(values));
    lines.extend(
        result
            .decision
            .iter()
            .flat_map(|decided| actions(decided, result.rows.scored)),
    );
    lines
}
