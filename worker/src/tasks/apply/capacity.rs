//! The passes that find the moves and the prices under capacities.

use policyjob_learn::decision::capacity::groups::{PassSums, Positions, SplitOffers};
use policyjob_learn::decision::capacity::offers::OfferLayout;
use policyjob_learn::decision::capacity::rule::{GroupKey, PassMoves};
use policyjob_learn::decision::capacity::search::PriceSearch;
use policyjob_learn::decision::choice::Allocation;
use policyjob_learn::decision::supply::Supply;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::{decode, encode};

use super::allocate::OFFERS;
use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult};

/// The shards of a `SumMoves`.
const SUMS: u32 = 0;
const GROUPS: u32 = 1;

fn search_before(context: &TaskContext, supply: &Supply, pass: u32) -> Result<PriceSearch> {
    if pass == 0 {
        return Ok(PriceSearch::new(supply.left.capacities.len()));
    }
    Ok(PriceSearch::clone(&*context.file(WorkFile::PriceSearch(pass))?))
}

fn moves_before(context: &TaskContext, pass: u32) -> Result<Vec<PassMoves>> {
    let moves = |pass: u32| Ok(PassMoves::clone(&*context.file(WorkFile::Moves(pass))?));
    (0..pass).map(moves).collect()
}

pub(crate) fn sum_moves(context: &TaskContext, input_split: u32, pass: u32) -> Result<TaskResult> {
    let policy = &context.policy()?.policy;
    let supply = context.file::<Supply>(WorkFile::Supply)?;
    let search = search_before(context, &supply, pass)?;
    let offers = SplitOffers {
        layout: &OfferLayout::new(policy.decision(), &supply.left),
        stored: &context.get_shard(OFFERS)?,
        input_split,
    };

    let pass_before = context.assignment.inputs.get(1).map(|input| (input, GROUPS));
    let (sums, groups) = match context.get_shards(pass_before)?.first() {
        Some(groups) => {
            let moves = context.file::<PassMoves>(WorkFile::Moves(pass - 1))?;
            let groups: Vec<GroupKey> = decode(groups)?;
            search.sum(&supply, &offers, Positions::After(&moves, &groups))
        }
        None => search.sum(&supply, &offers, Positions::Replayed(&moves_before(context, pass)?)),
    };
    Ok(TaskResult::shards(vec![encode(&sums)?, encode(&groups)?]))
}

pub(crate) fn plan_moves(context: &TaskContext, pass: u32) -> Result<TaskResult> {
    let supply = context.file::<Supply>(WorkFile::Supply)?;
    let mut sums = PassSums::default();
    context.merge_shards(SUMS, |part| sums.merge(part))?;
    let mut outcome = search_before(context, &supply, pass)?.conclude(&supply, sums);
    if outcome.has_open_cuts() {
        context.merge_shards(SUMS, |part| outcome.place_cuts(&part))?;
    }

    let work = context.work();
    if !outcome.is_last {
        work.save(WorkFile::Moves(pass), &outcome.moves)?;
        work.save(WorkFile::PriceSearch(pass + 1), &outcome.next)?;
        return Ok(TaskOutput::AnotherPass.into());
    }
    let mut passes = moves_before(context, pass)?;
    passes.push(outcome.moves);
    let rule = outcome.next.into_rule(&supply, passes);
    work.save(WorkFile::Allocation, &Allocation::Capacities(rule))?;
    Ok(TaskOutput::Done.into())
}
