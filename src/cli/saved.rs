//! `policyjob show` and `policyjob export`, which read a saved result.

use policyjob_engine::spec::input::PathSpec;
use policyjob_learn::evaluation::surrogate::SurrogateTree;
use policyjob_learn::export::sql;
use policyjob_learn::phrase::{count, list};
use policyjob_learn::policy::Policy;
use policyjob_worker::output::record::Record;
use policyjob_worker::output::results::find_policy;
use policyjob_worker::storage::Storage;

use super::summary::{describe, plain};
use super::{CommandError, note, print};

#[derive(clap::Args)]
pub struct ResultArguments {
    /// An output folder, a run folder or a policy.json
    #[arg(value_name = "RESULT")]
    result: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExportFormat {
    /// One expression, whose value is the row's arm
    Sql,
}

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    place: ResultArguments,
    #[arg(long, value_enum, default_value = "sql")]
    format: ExportFormat,
}

impl ResultArguments {
    /// The policy, and the record of its result if it lies in one.
    fn open(&self) -> Result<(Policy, Option<Record>), CommandError> {
        let open = || {
            let address = policyjob_engine::plan::address(
                "RESULT",
                &PathSpec(self.result.clone()),
                Some(&std::env::current_dir()?),
            )?;
            let storage = Storage::default();
            let saved = find_policy(&storage, &address)?;
            let mut record = saved.record(&storage)?;
            // The result may have been moved since it was written.
            record
                .iter_mut()
                .for_each(|record| record.summary.path.clone_from(&saved.folder));
            anyhow::Ok((saved.policy, record))
        };
        open().map_err(CommandError::Usage)
    }
}

fn rules(outline: &SurrogateTree) -> Vec<String> {
    let title = match outline.agreement {
        1.0 => "Rules, with their shares of the training rows".into(),
        share => {
            format!(
                "Rules that give the policy's arm to {:.1}% of the training rows, with their shares",
                100.0 * share
            )
        }
    };
    let lines = outline.rules.iter().map(|rule| {
        let action = rule
            .action
            .as_ref()
            .map_or(String::new(), |arm| format!(" {}", plain(arm)));
        let indent = "  ".repeat(rule.depth as usize);
        format!(
            "  {:>5.1}%  {indent}{}:{action}",
            100.0 * rule.share,
            plain(&rule.condition)
        )
    });
    [String::new(), title].into_iter().chain(lines).collect()
}

pub fn show(place: &ResultArguments) -> Result<(), CommandError> {
    let (policy, record) = place.open()?;
    let contract = policy.contract();
    let mut lines = vec![format!(
        "A policy of {} trees that chooses among {}, by {}",
        count(policy.trees().len() as u64),
        list(contract.arms.iter().map(|arm| plain(arm))),
        list(contract.features.iter().map(|feature| plain(&feature.name)))
    )];
    lines.extend(record.iter().flat_map(|record| describe(&record.summary)));
    let outline = record.as_ref().and_then(|record| record.outline.as_ref());
    lines.extend(outline.map_or_else(|| vec!["The result that trained it has its rules.".into()], rules));
    let price = record
        .as_ref()
        .and_then(|record| record.summary.decision.as_ref()?.shadow_price);
    if outline.is_some() && price.is_some_and(|price| price > 0.0) {
        lines.push("These rules ignore the budget, and spend more than it; the scores keep within it.".into());
    }
    print(lines.join("\n") + "\n")?;
    record
        .iter()
        .flat_map(|record| &record.warnings)
        .for_each(|warning| note(format_args!("warning: {warning}")));
    Ok(())
}

pub fn export(
    Export {
        place,
        format: ExportFormat::Sql,
    }: &Export,
) -> Result<(), CommandError> {
    let (policy, record) = place.open()?;
    let price = record.and_then(|record| record.summary.decision?.shadow_price);
    let mut text = String::new();
    if let Some(price) = price {
        let limit = format!(
            "This applies the budget's shadow price of {price}. SQL cannot cap the spend, and leaves out all rows tied at that price, which in a single tree is a whole leaf."
        );
        note(format_args!("warning: {limit}"));
        text = format!("/* {limit} */\n");
    }
    Ok(print(
        text + &sql::expression(&policy, price.map(|price| price as f32))? + "\n",
    )?)
}
