//! How a command that followed a job ends: its status as JSON, or its result for a person to read.

use std::io::IsTerminal;

use anyhow::anyhow;
use policyjob_learn::evaluation::estimate::Estimate;
use policyjob_learn::phrase::{count, list, quote};
use policyjob_worker::output::record::{Decided, LeadOverLatest, RoleColumns, RootSplit, RowCounts, Summary};

use super::text::{AlignedTable, printable};
use super::{CommandError, estimates, print, warn};
use crate::api::status::PolicyJobStatus;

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

    if let Some(gate) = status.condition("Promoted").filter(|gate| gate.status == "False") {
        warn(format_args!("latest was not moved: {}", gate.message));
    }
    warn_of(
        &status.warnings,
        status.result.as_ref().filter(|_| matches!(style, ResultStyle::Summary)),
    );
    match status.holds("Failed") {
        Some(failed) => Err(CommandError::Job(anyhow!("{}", failed.message))),
        None => Ok(()),
    }
}

/// Prints warnings. On a terminal, those that lead a summary which was `shown` are not said again.
pub(crate) fn warn_of(warnings: &[String], shown: Option<&Summary>) {
    let shown = shown.filter(|_| std::io::stdout().is_terminal() && std::io::stderr().is_terminal());
    let doubts = shown.map_or(&[][..], |summary| &summary.doubts);
    for warning in warnings {
        if !doubts.iter().any(|doubt| doubt.message == *warning) {
            warn(warning);
        }
    }
}

/// A result's summary, line by line. What puts it in doubt comes first.
pub fn describe(result: &Summary) -> Vec<String> {
    let mut lines = Vec::new();
    for doubt in &result.doubts {
        lines.push(format!("In doubt ({:?}): {}", doubt.code, printable(&doubt.message)));
    }
    lines.extend(describe_facts(result));
    lines.extend(estimates::describe(result));
    if let Some(decided) = &result.decision {
        lines.extend(describe_actions(decided, result.rows.scored));
    }
    lines
}

fn describe_facts(result: &Summary) -> Vec<String> {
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
    if let Some(LeadOverLatest { run, rows, estimate }) = &result.over_latest {
        let Estimate { value, low, high, .. } = estimate;
        let rows = count(*rows);
        let lead = format!("{value:+.4} for each row ({low:+.4} to {high:+.4}) against {run}, on {rows} rows");
        facts.push("Over latest", printable(&lead));
    }
    if !result.policy_signature.is_empty() {
        facts.push("Policy signature", &result.policy_signature);
    }
    if let Some(signature) = &result.scores_signature {
        facts.push("Scores signature", signature);
    }
    facts.lines()
}

fn describe_rows(rows: &RowCounts) -> String {
    let counts = [
        (rows.read, "read"),
        (rows.skipped, "skipped"),
        (rows.trained, "trained on"),
        (rows.held_out, "held out"),
        (rows.evaluated, "evaluated"),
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

fn describe_actions(decided: &Decided, scored_rows: u64) -> Vec<String> {
    let mut title = String::from("Actions");
    if decided.spend > 0.0 {
        title += &format!(", which cost {:.2} in all", decided.spend);
    }
    if let Some(price) = decided.shadow_price {
        title += &format!(", at a shadow price of {price} by the model's own scores");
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
