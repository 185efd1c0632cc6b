//! A look at the columns that a job does not use, for clusters and for shares that change.

use policyjob_learn::data::table::ExtraColumn;
use policyjob_learn::evaluation::checks::audit::{AuditedRow, ColumnAudit};
use policyjob_learn::evaluation::checks::shares::Weigher;
use policyjob_learn::labels::LabelStage;
use policyjob_learn::numeric::hash;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::RowReading;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::input::{Batch, ExperimentReader, parse};
use crate::output::experiment::Experiment;
use crate::output::work::{ArmShares, WorkFile};
use crate::tasks::{TaskContext, TaskResult, expected, findings};

/// The rows of a batch that the experiment uses, each once, with its place in the batch.
fn audited_rows(batch: &Batch, reader: ExperimentReader, experiment: &Experiment) -> Result<Vec<(usize, AuditedRow)>> {
    let counts = batch.counts(reader.train)?;
    let mut audited = Vec::new();
    batch.experiment(reader, |rows, used| {
        let weights = rows.extra(ExtraColumn::Weight);
        for (place, &row) in used.iter().enumerate() {
            let Some(arm) = experiment.contract.arm(rows.arms[place]) else {
                continue;
            };
            let audited_row = AuditedRow {
                arm,
                outcome: rows.outcomes[place],
                weight: weights.get(place).map_or(1.0, |&weight| weight.into()),
                count: counts.as_ref().map_or(1, |counts| counts[row]),
                unit: rows.ids.as_ref().map(|ids| hash::text(ids[place])),
            };
            audited.push((row, audited_row));
        }
        Ok(())
    })?;
    Ok(audited)
}

pub(crate) fn audit(context: &TaskContext, input_split: u32) -> Result<TaskResult> {
    let manifest = context.manifest()?;
    let input = manifest.experiment(context.scope)?;
    let plan = expected(&input.audit)?;
    let experiment = context.experiment()?;
    let weigher = Weigher::new(experiment.contract.control, &*context.label_stats(LabelStage::Given)?);
    let reader = ExperimentReader {
        train: context.train()?,
        reading: RowReading {
            bundle: None,
            ..experiment.reading
        },
        features: &[],
        only_units: &[],
        terms: &[],
    };

    let mut audits = vec![ColumnAudit::default(); plan.columns.len()];
    let joined = context.joined(&input.source, input_split)?;
    let storage = &context.executor.storage;
    let read = input
        .source
        .read_plan(storage, &plan.plan, input_split, &joined, |batch| {
            let rows = audited_rows(batch, reader, &experiment)?;
            for (column, audit) in plan.columns.iter().zip(&mut audits) {
                // The job does not need the column, so one that cannot be read is only passed over.
                let Ok(names) = batch.group_names(&column.name) else {
                    continue;
                };
                let cells: Vec<_> = names.iter().map(parse::feature_cell).collect();
                audit.add(
                    &column.name,
                    weigher,
                    rows.iter().map(|(place, row)| (row, cells[*place])),
                );
            }
            Ok(())
        });
    match read {
        Ok(_) | Err(Failure::Invalid(_)) => Ok(TaskResult::shards(vec![encode(&audits)?])),
        Err(failure) => Err(failure),
    }
}

pub(crate) fn judge_audit(context: &TaskContext) -> Result<TaskResult> {
    let manifest = context.manifest()?;
    let plan = expected(&manifest.experiment(context.scope)?.audit)?;
    let audits: Vec<ColumnAudit> = context.merged()?;
    let audited = findings::design::Audited {
        train: context.train()?,
        columns: plan.columns.iter().zip(&audits).collect(),
        control: context.experiment()?.contract.control,
        arm_shares: &context.file::<ArmShares>(WorkFile::ArmShares)?.of_all_rows,
        design: &context.design()?,
    };
    context.work().save(WorkFile::Audit, &audited.findings())?;
    Ok(TaskOutput::Done.into())
}
