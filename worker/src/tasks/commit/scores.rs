//! What a result says of the scored rows, from each input split's receipt.

use policyjob_learn::policy::Policy;
use policyjob_protocol::failure::Result;

use super::summary::decided;
use crate::input::Source;
use crate::output::record::{PolicyOrigin, Record};
use crate::output::scores::{Receipt, ScoreTotals};
use crate::output::work::WorkFile;
use crate::tasks::TaskContext;
use crate::tasks::findings::scores::{Scored, feature_drift, refuse_numbers_for_words};
use crate::threads::overlapped;

/// How many receipts are in memory at a time.
const RECEIPTS_AT_ONCE: usize = 1024;

pub(super) fn add_scores(
    context: &TaskContext,
    policy: &Policy,
    source: &Source,
    origin: Option<&PolicyOrigin>,
    record: &mut Record,
) -> Result<()> {
    let work = context.work();
    let mut totals = ScoreTotals::new(policy);
    let input_splits: Vec<u32> = (0..source.splits()).collect();
    for some_splits in input_splits.chunks(RECEIPTS_AT_ONCE) {
        for receipt in overlapped(some_splits, |&split| work.load::<Receipt>(WorkFile::Receipt(split)))? {
            totals.merge(&receipt.totals);
            record.files.extend(receipt.files);
        }
    }

    let scored_rows = totals.arm_rows.iter().sum();
    if scored_rows == 0 {
        return Err(source.empty());
    }
    refuse_numbers_for_words(policy.contract(), &totals)?;

    let summary = &mut record.summary;
    summary.rows.scored = scored_rows;
    if summary.rows.read == 0 {
        summary.rows.read = scored_rows;
    }
    summary.scores_signature = Some(totals.signature.signature());
    let constraints = context.constraints()?;
    let allocation = context.allocation()?;
    let limits = allocation.as_deref().map(|allocation| (&constraints, allocation));
    summary.decision = Some(decided(policy, &totals, limits));
    record.tied_rows = limits.map(|_| totals.tally.tied_rows);
    record.drift = feature_drift(policy, &totals);
    let scored = Scored {
        job: &context.executor.job,
        policy,
        totals: &totals,
        drift: &record.drift,
        origin,
        ids_repeat: record.ids_repeat,
    };
    record.findings.extend(scored.findings());
    Ok(())
}
