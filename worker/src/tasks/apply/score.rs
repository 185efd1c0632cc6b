//! Score: give each row of an input split its arm, and write them to a file.

use policyjob_learn::data::text::fold;
use policyjob_learn::decision::choice::{ArmChooser, ClosedForm};
use policyjob_learn::policy::Policy;
use policyjob_learn::policy::reasons::Explainer;
use policyjob_protocol::failure::Result;
use policyjob_protocol::job::OutputFormat;
use policyjob_protocol::task::TaskOutput;

use crate::input::select::PassThrough;
use crate::output::score_columns::ScoredRows;
use crate::output::score_file::ScoreFile;
use crate::output::scores::{Receipt, ScoreTotals};
use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult, expected};

pub fn score(context: &TaskContext, input_split: u32) -> Result<TaskResult> {
    let manifest = context.manifest()?;
    let policy = &context.policy()?.policy;
    let job = &context.executor.job;
    let allocation = context.allocation()?;
    let mut chooser = ArmChooser::new(allocation.as_deref());
    let contract = policy.contract();
    let prices = allocation
        .as_deref()
        .map(|allocation| allocation.prices(contract.arms.len()));
    let by_prices = prices.map(|prices| ClosedForm::new(policy.decision(), contract.control, Some(&prices)));
    let reason_count = expected(&job.score)?.reasons;
    let explainer = (reason_count > 0).then(|| Explainer::new(policy));
    let kept = &expected(&manifest.score)?.kept;
    let id = kept_id(policy, kept);

    let mut file = ScoreFile::new(job, policy, kept);
    let mut files = Vec::new();
    let mut save = |file: &mut ScoreFile| -> Result<()> {
        if let Some(content) = file.finish()? {
            let path = file_path(input_split, files.len(), job.output_format);
            files.push(context.results().add(&path, content)?);
        }
        Ok(())
    };
    let mut totals = ScoreTotals::new(policy);
    let rows = context.score_batches(input_split, |batch, scored, candidates| {
        let actions = candidates.act(&mut chooser, |row| scored.identity(row));
        let ids = id.map(|id| batch.id_texts(&id.column)).transpose()?;
        totals.add(ids, scored, &actions, actions.spend(candidates.menu));
        totals.tally.add(candidates, &actions, by_prices.as_ref());

        let reasons = explainer.as_ref().map(|explainer| {
            let arms = actions.recommended();
            explainer.reasons(reason_count, &scored.bins, candidates.menu, &scored.scores, arms)
        });
        let rows = ScoredRows {
            scores: &scored.scores,
            actions,
            reasons,
        };
        file.add(batch, rows)?;
        if file.is_full() { save(&mut file) } else { Ok(()) }
    })?;
    save(&mut file)?;

    let receipt = Receipt { files, totals };
    context.work().save(WorkFile::Receipt(input_split), &receipt)?;
    Ok(TaskResult {
        rows,
        ..TaskOutput::Done.into()
    })
}

/// The policy's id column, if it is among the kept ones.
fn kept_id<'a>(policy: &Policy, kept: &'a [PassThrough]) -> Option<&'a PassThrough> {
    let id = fold(policy.contract().id.as_deref()?);
    kept.iter().find(|kept| fold(&kept.name) == id)
}

/// The names sort in the order of the rows.
fn file_path(input_split: u32, earlier_files: usize, format: OutputFormat) -> String {
    let extension = match format {
        OutputFormat::Parquet => "parquet",
        OutputFormat::Csv => "csv",
    };
    match earlier_files {
        0 => format!("scores/part-{input_split:05}.{extension}"),
        _ => format!("scores/part-{input_split:05}_{earlier_files:04}.{extension}"),
    }
}
