//! Additive models: sum each block by feature and level, and work out the next tables where the sums meet.

use policyjob_learn::additive::{AdditiveModel, AdditiveProblem, LevelSums, Solver, SolverProgress};
use policyjob_learn::objective::Target;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::encode;

use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult};

fn with_problem<T>(context: &TaskContext, id: u16, take: impl FnOnce(&AdditiveProblem) -> Result<T>) -> Result<T> {
    let plan = context.plan()?;
    let settings = plan.additive(id);
    let baseline_tables = plan
        .baseline()
        .and_then(|baseline| plan.booster(baseline).start)
        .filter(|_| settings.aim.target == Target::Effects);
    let guide = baseline_tables
        .map(|tables| context.file(WorkFile::Tables(tables)))
        .transpose()?;
    take(&AdditiveProblem {
        settings,
        guide: guide.as_deref(),
        contract: &context.experiment()?.contract,
        stats: &*context.label_stats(settings.aim.stage)?,
    })
}

pub(crate) fn sum_levels(context: &TaskContext, id: u16, pass: u32) -> Result<TaskResult> {
    let sums = with_problem(context, id, |problem| {
        let model = match pass {
            0 => AdditiveModel::zero(problem),
            _ => context.work().load(WorkFile::TrialTables(id, pass))?,
        };
        let cap = context.experiment()?.cap();
        let add = |sums: &mut LevelSums, block: &TaskContext| {
            let labels = block.labels(problem.settings.aim.stage)?;
            sums.add(problem, &model, &*block.training_rows()?, &labels, cap);
            Ok(())
        };
        context.fold_blocks(|| LevelSums::new(problem), add, |sums, other| sums.merge(&other))
    })?;
    Ok(TaskResult::shards(vec![encode(&sums)?]))
}

pub(crate) fn update_tables(context: &TaskContext, id: u16, pass: u32) -> Result<TaskResult> {
    let work = context.work();
    let mut solver = match pass {
        0 => Solver::default(),
        _ => work.load(WorkFile::Solver(id, pass))?,
    };
    let progress = with_problem(context, id, |problem| {
        let mut sums = LevelSums::new(problem);
        context.merge_shards(0, |part| sums.merge(&part))?;
        Ok(solver.advance(problem, &sums))
    })?;

    match progress {
        SolverProgress::Measure(model) => {
            work.save(WorkFile::Solver(id, pass + 1), &solver)?;
            work.save(WorkFile::TrialTables(id, pass + 1), &model)?;
            Ok(TaskOutput::AnotherPass.into())
        }
        SolverProgress::Fitted(model) => {
            work.save(WorkFile::Tables(id), &model)?;
            Ok(TaskOutput::Done.into())
        }
    }
}
