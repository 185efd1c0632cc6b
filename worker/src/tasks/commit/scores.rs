//! What a result says of the scored rows, from each input split's receipt.

use policyjob_learn::data::contract::Contract;
use policyjob_learn::evaluation::checks::drift;
use policyjob_learn::phrase::quote;
use policyjob_learn::policy::Policy;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;

use super::summary::decided;
use crate::input::Source;
use crate::output::record::{FeatureDrift, PolicyOrigin, Record};
use crate::output::scores::{Receipt, ScoreTotals};
use crate::output::work::WorkFile;
use crate::tasks::TaskContext;
use crate::tasks::findings::scores::Scored;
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

fn feature_drift(policy: &Policy, totals: &ScoreTotals) -> Vec<FeatureDrift> {
    let bin_rows = policy.bin_rows().iter().zip(&totals.bin_rows);
    let by_feature = policy.contract().features.iter().zip(bin_rows);
    by_feature
        .map(|(feature, (trained, scored))| FeatureDrift {
            feature: feature.name.clone(),
            stability: drift::stability(trained, scored),
        })
        .collect()
}

/// Refuses a feature whose categories were all words in training, and whose scored values are all numbers.
fn refuse_numbers_for_words(contract: &Contract, totals: &ScoreTotals) -> Result<()> {
    for ((feature, unseen), bin_rows) in contract.features.iter().zip(&totals.unseen).zip(&totals.bin_rows) {
        let Some(known) = feature.categories() else { continue };
        let trained_on_words = known.iter().all(|name| name.parse::<f64>().is_err());
        let unseen_are_numbers = unseen.numbers > 1 && unseen.numbers == unseen.rows;
        // Bin 0 has the missing values and the unseen ones.
        let none_is_known = bin_rows[1..].iter().all(|&rows| rows == 0);
        if trained_on_words && unseen_are_numbers && none_is_known {
            refuse!(
                "score.input: column {} holds only numbers, and the contract has words there",
                quote(&feature.name)
            );
        }
    }
    Ok(())
}
