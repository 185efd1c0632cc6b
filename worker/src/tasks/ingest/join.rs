//! The tasks of a join, and of a limit that comes after one.

use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::InputRole;
use policyjob_protocol::task::{JoinId, TaskOutput};
use policyjob_protocol::wire::encode;
use serde::{Deserialize, Serialize};

use crate::input::join::{self, JoinedRows, Matcher};
use crate::input::plan::PlanStep;
use crate::input::{Joined, JoinedTable, Source};
use crate::output::record::JoinMatches;
use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult};

/// Of one input split.
#[derive(Serialize, Deserialize)]
struct MatchCount {
    rows: u64,
    unmatched: u64,
}

fn table(source: &Source, join: JoinId) -> Result<&JoinedTable> {
    let table = source.joins.get(usize::from(join.place));
    table.ok_or_else(|| Failure::bug("no such join"))
}

impl TaskContext<'_> {
    /// What the first `joins` of a source found for an input split.
    fn first_joined(&self, source: &Source, input_split: u32, joins: usize) -> Result<Joined> {
        let mut joined = Joined::default();
        for (join, _) in source.numbered_joins().take(joins) {
            let values = self.work().load_bytes(WorkFile::JoinValues(join, input_split))?;
            let positions = self.work().load_bytes(WorkFile::JoinPositions(join, input_split))?;
            joined.rows.push(JoinedRows::new(&values, &positions)?);
        }
        Ok(joined)
    }

    /// All that reading an input split needs of the Join stage.
    pub(in crate::tasks) fn joined(&self, source: &Source, input_split: u32) -> Result<Joined> {
        let mut joined = self.first_joined(source, input_split, source.joins.len())?;
        if source.plan.late_limit().is_some() {
            let shares = self.file::<Vec<u64>>(WorkFile::LimitShares(source.role))?;
            joined.rows_within_limit = shares.get(input_split as usize).copied().unwrap_or(0);
        }
        Ok(joined)
    }
}

pub(crate) fn scatter_joined(
    context: &TaskContext,
    join: JoinId,
    input_split: u32,
    partitions: u32,
) -> Result<TaskResult> {
    let manifest = context.manifest()?;
    let table = table(manifest.source(join.input)?, join)?;
    let scattered = table.scatter(&context.executor.storage, input_split, partitions)?;
    Ok(TaskResult {
        rows: context.record_read(&scattered.usage),
        ..TaskResult::shards(scattered.shards)
    })
}

/// Saves each row's position, and gives that too.
fn cut_keys(context: &TaskContext, join: JoinId, input_split: u32, partitions: u32) -> Result<(TaskResult, Vec<u8>)> {
    let manifest = context.manifest()?;
    let source = manifest.source(join.input)?;
    let earlier = context.first_joined(source, input_split, join.place.into())?;
    let (scattered, positions) = source.scatter_keys(&context.executor.storage, input_split, &earlier, partitions)?;
    context
        .work()
        .save_bytes(WorkFile::JoinPositions(join, input_split), positions.clone())?;
    let result = TaskResult {
        rows: context.record_read(&scattered.usage),
        ..TaskResult::shards(scattered.shards)
    };
    Ok((result, positions))
}

pub(crate) fn scatter_keys(
    context: &TaskContext,
    join: JoinId,
    input_split: u32,
    partitions: u32,
) -> Result<TaskResult> {
    let (result, _) = cut_keys(context, join, input_split, partitions)?;
    Ok(result)
}

pub(crate) fn match_keys(context: &TaskContext, join: JoinId, partition: u32) -> Result<TaskResult> {
    let manifest = context.manifest()?;
    let source = manifest.source(join.input)?;
    let Some((left, right)) = context.assignment.inputs.split_at_checked(source.splits() as usize) else {
        return Err(Failure::bug("a join lacks some of its inputs"));
    };

    let keys = context.get_shards(left.iter().map(|input| (input, partition)))?;
    let mut matcher = Matcher::new(table(source, join)?, &context.executor.storage, keys)?;
    context.for_each_shard(right, partition, |shard| matcher.add_right(&shard))?;
    Ok(TaskResult {
        shuffled_rows: matcher.rows,
        ..TaskResult::shards(matcher.finish()?)
    })
}

/// Saves an input split's values, and puts its counts.
fn save_values(context: &TaskContext, name: WorkFile, values: Vec<u8>, positions: &[u8]) -> Result<TaskResult> {
    let rows = JoinedRows::new(&values, positions)?;
    let count = MatchCount {
        rows: rows.rows(),
        unmatched: rows.unmatched_rows(),
    };
    context.work().save_bytes(name, values)?;
    Ok(TaskResult::shards(vec![encode(&count)?]))
}

pub(crate) fn collect_joined(context: &TaskContext, join: JoinId, input_split: u32) -> Result<TaskResult> {
    let manifest = context.manifest()?;
    let shards = context.get_shards(context.assignment.inputs.iter().map(|input| (input, input_split)))?;
    let values = join::collect(table(manifest.source(join.input)?, join)?, &shards)?;
    let positions = context.work().load_bytes(WorkFile::JoinPositions(join, input_split))?;
    save_values(context, WorkFile::JoinValues(join, input_split), values, &positions)
}

pub(crate) fn broadcast_join(context: &TaskContext, join: JoinId, input_split: u32) -> Result<TaskResult> {
    let manifest = context.manifest()?;
    let table = table(manifest.source(join.input)?, join)?;
    let (keys, positions) = cut_keys(context, join, input_split, 1)?;
    let mut matcher = Matcher::new(table, &context.executor.storage, keys.shards)?;
    context.for_each_shard(&context.assignment.inputs, 0, |shard| matcher.add_right(&shard))?;

    let values = join::collect(table, &matcher.finish()?)?;
    Ok(TaskResult {
        rows: keys.rows,
        ..save_values(context, WorkFile::JoinValues(join, input_split), values, &positions)?
    })
}

pub(crate) fn count_matches(context: &TaskContext, join: JoinId) -> Result<TaskResult> {
    let manifest = context.manifest()?;
    let mut matches = JoinMatches {
        join: table(manifest.source(join.input)?, join)?.source.plan.field.clone(),
        rows: 0,
        unmatched: 0,
    };
    context.merge_shards(0, |count: MatchCount| {
        matches.rows += count.rows;
        matches.unmatched += count.unmatched;
    })?;
    context.work().save(WorkFile::JoinMatches(join), &matches)?;
    Ok(TaskOutput::Done.into())
}

pub(crate) fn count_passing(context: &TaskContext, input: InputRole, input_split: u32) -> Result<TaskResult> {
    let manifest = context.manifest()?;
    let source = manifest.source(input)?;
    let before_limit = source
        .plan
        .steps
        .iter()
        .take_while(|step| !matches!(step, PlanStep::Limit(_)));
    // Some column must be read for the rows to be counted.
    let keys = source.joins.first().map(JoinedTable::left_columns).unwrap_or_default();
    let plan = source.plan.up_to(before_limit.count(), &keys);

    let joined = context.first_joined(source, input_split, source.joins.len())?;
    let usage = source.read_plan(&context.executor.storage, &plan, input_split, &joined, |_| Ok(()))?;
    Ok(TaskResult::shards(vec![encode(&context.record_read(&usage))?]))
}

pub(crate) fn share_limit(context: &TaskContext, input: InputRole) -> Result<TaskResult> {
    let mut rows_left = context.manifest()?.source(input)?.plan.late_limit().unwrap_or(u64::MAX);
    let mut shares = Vec::new();
    context.merge_shards(0, |passing: u64| {
        let share = passing.min(rows_left);
        rows_left -= share;
        shares.push(share);
    })?;
    context.work().save(WorkFile::LimitShares(input), &shares)?;
    Ok(TaskOutput::Done.into())
}
