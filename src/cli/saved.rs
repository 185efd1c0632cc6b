//! Opening a saved result, and `policyjob show`.

use policyjob_learn::decision::supply::ShadowPrices;
use policyjob_learn::evaluation::surrogate::SurrogateTree;
use policyjob_learn::phrase::{count, list};
use policyjob_learn::policy::Policy;
use policyjob_worker::output::export::Exporter;
use policyjob_worker::output::record::Record;
use policyjob_worker::output::results::{find_evaluation, find_policy};
use policyjob_worker::storage::Storage;

use super::summary::{describe, warn_of};
use super::text::printable;
use super::{CommandError, argument_address, print};

#[derive(clap::Args)]
pub(crate) struct ResultArguments {
    /// An output folder, a run folder or a policy.json
    #[arg(value_name = "RESULT")]
    result: String,
}

pub(super) struct OpenedResult {
    policy: Policy,
    /// The record of the result, if the policy lies in one.
    record: Option<Record>,
}

impl OpenedResult {
    pub fn open(arguments: &ResultArguments) -> anyhow::Result<Self> {
        let address = argument_address("RESULT", &arguments.result)?;
        let storage = Storage::default();
        let saved = find_policy(&storage, &address)?;

        let mut record = saved.record(&storage)?;
        if let Some(record) = &mut record {
            // The result may have been moved since it was written.
            record.summary.path.clone_from(&saved.folder);
        }
        Ok(Self {
            policy: saved.policy,
            record,
        })
    }

    pub fn exporter(&self) -> Exporter<'_> {
        Exporter {
            policy: &self.policy,
            record: self.record.as_ref(),
        }
    }
}

/// The limits that have a price.
fn binding_limits(prices: &ShadowPrices) -> Option<&'static str> {
    match (prices.budget > 0.0, prices.capacities.iter().any(|&price| price > 0.0)) {
        (true, true) => Some("the budget and the capacities"),
        (true, false) => Some("the budget"),
        (false, true) => Some("the capacities"),
        (false, false) => None,
    }
}

/// What a decision rule says, unless that is the same for every row.
fn terms(policy: &Policy) -> Vec<String> {
    if policy.decision().flat().is_some() {
        return Vec::new();
    }
    let mut lines = vec![String::new(), "Terms, which apply to each row".into()];
    let terms = policy.decision().prices(&policy.contract().arms).describe();
    lines.extend(terms.iter().map(|term| format!("  {}", printable(term))));
    lines
}

/// Shows a result that has no policy, if that is what the arguments name, and else fails with `no_policy`.
fn show_evaluation(arguments: &ResultArguments, no_policy: anyhow::Error) -> Result<(), CommandError> {
    let address = argument_address("RESULT", &arguments.result).map_err(CommandError::Usage)?;
    let Ok(Some(record)) = find_evaluation(&Storage::default(), &address) else {
        return Err(CommandError::Usage(no_policy));
    };
    print(format!("An evaluation\n{}\n", describe(&record.summary).join("\n")))?;
    warn_of(&record.warnings, Some(&record.summary));
    Ok(())
}

pub(crate) fn show(arguments: &ResultArguments) -> Result<(), CommandError> {
    let result = match OpenedResult::open(arguments) {
        Ok(result) => result,
        Err(no_policy) => return show_evaluation(arguments, no_policy),
    };
    let record = result.record.as_ref();

    let mut lines = vec![headline(&result.policy)];
    if let Some(record) = record {
        lines.extend(describe(&record.summary));
    }
    lines.extend(terms(&result.policy));
    match record.and_then(|record| record.outline.as_ref()) {
        Some(surrogate) => {
            lines.extend(rules(surrogate));
            if let Some(limits) = result.exporter().prices().as_ref().and_then(binding_limits) {
                lines.push(if record.is_some_and(|record| record.outline_within_limits) {
                    format!("These rules keep within {limits}.")
                } else {
                    format!("These rules ignore {limits}, and would take more; the scores keep within.")
                });
            }
        }
        None => lines.push("The result that trained it has its rules.".into()),
    }
    print(lines.join("\n") + "\n")?;

    if let Some(record) = record {
        warn_of(&record.warnings, Some(&record.summary));
    }
    Ok(())
}

pub fn headline(policy: &Policy) -> String {
    let contract = policy.contract();
    let counted = |number: usize, noun: &str| match number {
        1 => format!("1 {noun}"),
        _ => format!("{} {noun}s", count(number as u64)),
    };
    let trees = counted(policy.model().tree_count(), "tree");
    let tables = match policy.model().table_count() {
        0 => String::new(),
        tables => format!(" and {}", counted(tables, "table")),
    };
    let arms = list(contract.arms.iter().map(|arm| printable(arm)));
    let features = list(contract.features.iter().map(|feature| printable(&feature.name)));
    format!("A policy of {trees}{tables} that chooses among {arms}, by {features}")
}

fn rules(surrogate: &SurrogateTree) -> Vec<String> {
    let title = if surrogate.agreement == 1.0 {
        "Rules, with their shares of the training rows".into()
    } else {
        let percent = 100.0 * surrogate.agreement;
        format!("Rules that give the policy's arm to {percent:.1}% of the training rows, with their shares")
    };

    let mut lines = vec![String::new(), title];
    for rule in &surrogate.rules {
        let percent = 100.0 * rule.share;
        let indent = "  ".repeat(rule.depth as usize);
        let condition = printable(&rule.condition);
        let action = match &rule.action {
            Some(arm) => format!(" {}", printable(arm)),
            None => String::new(),
        };
        let part = match rule.served {
            Some(share) => format!(", for {:.0}% of them", 100.0 * share),
            None => String::new(),
        };
        lines.push(format!("  {percent:>5.1}%  {indent}{condition}:{action}{part}"));
    }
    lines
}
