//! How a command that followed a job ends: its status as JSON, or its result for a person to read.

use anyhow::anyhow;
use policyjob_learn::evaluation::summary::{Estimate, Evaluation, Verdict};
use policyjob_learn::phrase::{count, list, quote};
use policyjob_worker::output::record::{Decided, RoleColumns, RootSplit, RowCounts, Summary};

use super::{CommandError, print, warn};
use crate::api::status::PolicyJobStatus;

const MAX_DECIMALS: f64 = 8.0;
/// The room for an estimate's sign, whole part and point.
const WHOLE_PART_WIDTH: usize = 5;

#[derive(Clone, Copy)]
pub(crate) enum ResultStyle {
    /// The result, for a person to read.
    Summary,
    /// The whole status.
    Json,
}

/// Prints a job's result and its warnings, and fails if the job did.
pub(crate) fn conclude(name: &str, status: &PolicyJobStatus, style: ResultStyle) -> Result<(), CommandError> {
    match (style, &status.result) {
        (ResultStyle::Json, _) => print(serde_json::to_string_pretty(status)? + "\n")?,
        (ResultStyle::Summary, Some(result)) => {
            let ending = if result.reused {
                "reused its committed result"
            } else {
                "succeeded"
            };
            print(format!(
                "{} {ending}\n{}\n",
                printable(name),
                describe(result).join("\n")
            ))?;
        }
        (ResultStyle::Summary, None) => {}
    }

    for warning in &status.warnings {
        warn(warning);
    }
    match status.holds("Failed") {
        Some(failed) => Err(CommandError::Job(anyhow!("{}", failed.message))),
        None => Ok(()),
    }
}

/// A name from the data, with nothing in it that a terminal would obey.
pub(crate) fn printable(name: &str) -> String {
    let mut text = String::new();
    for character in name.chars() {
        if character.is_control() {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

/// Lines of a label and some text, with the texts aligned.
#[derive(Default)]
struct AlignedTable {
    rows: Vec<(String, String)>,
}

impl AlignedTable {
    fn push(&mut self, label: impl Into<String>, text: impl Into<String>) {
        self.rows.push((label.into(), text.into()));
    }

    fn lines(&self) -> Vec<String> {
        let width = self
            .rows
            .iter()
            .map(|(label, _)| label.chars().count())
            .max()
            .unwrap_or(0);
        self.rows
            .iter()
            .map(|(label, text)| format!("  {label:width$}  {text}"))
            .collect()
    }
}

/// A result's summary, line by line.
pub(crate) fn describe(result: &Summary) -> Vec<String> {
    let mut facts = AlignedTable::default();
    facts.push("Result", printable(&result.path));
    facts.push("Rows", describe_rows(&result.rows));
    if let Some(RoleColumns {
        treatment,
        control,
        outcome,
    }) = &result.columns
    {
        let [treatment, control, outcome] = [treatment, control, outcome].map(|name| printable(&quote(name)));
        facts.push("Effect", format!("of {treatment}, against {control}, on {outcome}"));
    }
    for table in &result.delta_tables {
        facts.push(
            "Delta table",
            format!("{}, version {}", printable(&table.path), table.version),
        );
    }
    for join in &result.joins {
        let [unmatched, rows] = [join.unmatched, join.rows].map(count);
        facts.push(
            "No match",
            format!("{unmatched} of {rows} rows, in {}", printable(&join.join)),
        );
    }
    if let Some(split) = &result.root_split {
        facts.push("First split", describe_split(split));
    }
    facts.push("Policy signature", &result.policy_signature);
    if let Some(signature) = &result.scores_signature {
        facts.push("Scores signature", signature);
    }

    let mut lines = facts.lines();
    if let Some(evaluation) = &result.evaluation {
        lines.extend(describe_evaluation(evaluation, result.limits_name()));
    }
    if let Some(decided) = &result.decision {
        lines.extend(describe_actions(decided, result.rows.scored));
    }
    lines
}

fn describe_rows(rows: &RowCounts) -> String {
    let counts = [
        (rows.read, "read"),
        (rows.skipped, "skipped"),
        (rows.trained, "trained on"),
        (rows.held_out, "held out"),
        (rows.scored, "scored"),
    ];
    let nonzero = counts.into_iter().filter(|(rows, _)| *rows > 0);
    list(nonzero.map(|(rows, label)| format!("{} {label}", count(rows))))
}

fn describe_split(split: &RootSplit) -> String {
    let feature = printable(&split.feature);
    match (split.threshold, &split.date) {
        (Some(_), Some(date)) => format!("{feature} <= {}", printable(date)),
        (Some(threshold), None) => format!("{feature} <= {threshold}"),
        (None, _) if split.categories.is_empty() => format!("{feature} is present"),
        (None, _) => {
            let categories = list(split.categories.iter().map(|category| quote(category)));
            format!("{feature} is one of {categories}")
        }
    }
}

/// The decimals that show two digits of a standard error, which are all that mean anything.
fn meaningful_decimals(standard_error: f64) -> usize {
    let leading_digit = standard_error.log10().floor();
    (1.0 - leading_digit).clamp(0.0, MAX_DECIMALS) as usize
}

fn describe_estimate(estimate: &Estimate, decimals: usize) -> String {
    let width = WHOLE_PART_WIDTH + decimals;
    format!(
        "{:>width$.decimals$} ± {:.decimals$}",
        estimate.value, estimate.standard_error
    )
}

fn describe_evaluation(evaluation: &Evaluation, limits: &str) -> Vec<String> {
    let decimals = meaningful_decimals(evaluation.policy.standard_error);

    let mut values = AlignedTable::default();
    values.push("the policy", describe_estimate(&evaluation.policy, decimals));
    for (arm, estimate) in &evaluation.arms {
        let mut text = describe_estimate(estimate, decimals);
        if evaluation.over_budget.contains(arm) {
            text += &format!("  (over {limits})");
        }
        values.push(format!("{} for all", printable(arm)), text);
    }

    let best = &evaluation.over_best_arm;
    let difference = format!(
        "{} for all ({:+.decimals$} ± {:.decimals$})",
        printable(&best.arm),
        best.value,
        best.standard_error
    );
    let verdict = match evaluation.verdict {
        Verdict::Personalize => format!("Personalize: the policy beats {difference}."),
        Verdict::SingleArm => format!("SingleArm: the holdout does not show that the policy beats {difference}."),
    };

    let mut lines = vec![
        String::new(),
        "Net value per row on the holdout, ± one standard error".into(),
    ];
    lines.extend(values.lines());
    lines.push(verdict);
    lines
}

fn describe_actions(decided: &Decided, scored_rows: u64) -> Vec<String> {
    let mut title = String::from("Actions");
    if decided.spend > 0.0 {
        title += &format!(", which cost {:.2} in all", decided.spend);
    }
    if let Some(price) = decided.shadow_price {
        title += &format!(", at a shadow price of {price}");
    }

    let mut shares = AlignedTable::default();
    for (arm, &rows) in &decided.actions {
        let percent = 100.0 * rows as f64 / scored_rows as f64;
        let mut text = format!("{:>13}  {percent:>5.1}%", count(rows));
        if let Some(price) = decided.capacity_prices.get(arm) {
            text += &format!("  at a price of {price} for its capacity");
        }
        shares.push(printable(arm), text);
    }

    let mut lines = vec![String::new(), title];
    lines.extend(shares.lines());
    lines
}
