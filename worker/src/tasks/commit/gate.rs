//! Whether a committed run becomes `latest`.

use policyjob_learn::phrase::count;
use policyjob_protocol::id::RunId;
use policyjob_protocol::publication::Gate;

use crate::output::promotion::{Promotion, PromotionReason};
use crate::output::record::{Record, Summary};

/// `latest` is the run behind it now. Returns none if the job has no gate.
pub(super) fn judge(gate: &Gate, run: RunId, record: &Record, latest: Option<RunId>) -> Option<Promotion> {
    if *gate == Gate::default() {
        return None;
    }
    let missed = closed(gate)
        .or_else(|| too_few_rows(gate, &record.summary))
        .or_else(|| other_verdict(gate, &record.summary))
        .or_else(|| worse_than_latest(gate.margin?, record, latest.filter(|&latest| latest != run)?));
    Some(
        missed.unwrap_or_else(|| PromotionReason::Promoted.saying("the run meets output.promoteIf, and is now latest")),
    )
}

fn closed(gate: &Gate) -> Option<Promotion> {
    gate.is_closed.then(|| {
        PromotionReason::NotWanted.saying("output.promote is false, or the run is for an earlier time of its schedule")
    })
}

fn too_few_rows(gate: &Gate, summary: &Summary) -> Option<Promotion> {
    let rows = summary.rows.read.saturating_sub(summary.rows.skipped);
    let least = gate.min_rows.filter(|&least| rows < least)?;
    Some(PromotionReason::TooFewRows.saying(format!(
        "the run has {} usable rows, and output.promoteIf.minRows is {}",
        count(rows),
        count(least)
    )))
}

fn other_verdict(gate: &Gate, summary: &Summary) -> Option<Promotion> {
    let wanted = gate.verdict?;
    let evaluation = summary.evaluation.as_ref().or(summary.policy_evaluation.as_ref());
    let found = match evaluation.map(|evaluation| evaluation.verdict) {
        Some(verdict) if verdict == wanted => return None,
        Some(verdict) => format!("the verdict is {verdict:?}"),
        None => "the policy has no evaluation".into(),
    };
    Some(PromotionReason::OtherVerdict.saying(format!("{found}, and output.promoteIf.verdict is {wanted:?}")))
}

fn worse_than_latest(margin: f64, record: &Record, latest: RunId) -> Option<Promotion> {
    let compared = record.summary.over_latest.as_ref();
    let Some(compared) = compared.filter(|compared| compared.run == latest.to_string()) else {
        return Some(PromotionReason::LatestMoved.saying(format!(
            "another job has moved latest to {latest}, which this run was not compared with; run the job again"
        )));
    };
    if record.compared_on_one_outcome {
        return Some(PromotionReason::NoOutcomes.saying(format!(
            "all {} rows that compare the policy with the latest run's have the same outcome, so they cannot tell \
             which is better; see whether their outcomes have arrived",
            count(compared.rows)
        )));
    }
    let lead = compared.estimate;
    if lead.low >= -margin {
        return None;
    }
    Some(PromotionReason::WorseThanLatest.saying(format!(
        "against the latest run, {latest}, the policy gains {:.4} for each row, from {:.4} to {:.4}, \
         and {} allows a loss of {margin}",
        lead.value,
        lead.low,
        lead.high,
        Gate::MARGIN_FIELD
    )))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const OWN: RunId = RunId([1; 10]);
    const EARLIER: RunId = RunId([2; 10]);
    const OTHER: RunId = RunId([3; 10]);

    #[test]
    fn the_low_end_decides_and_only_against_the_run_that_is_still_latest() {
        let lead =
            json!({"run": EARLIER.to_string(), "rows": 9, "value": 1, "standardError": 1, "low": -0.5, "high": 2});
        let mut record = Record::default();
        record.summary.over_latest = Some(from_value(lead).unwrap());
        let reason = |margin, latest| {
            let gate = Gate {
                margin: Some(margin),
                ..Gate::default()
            };
            judge(&gate, OWN, &record, latest).unwrap().reason
        };
        assert_eq!(reason(0.5, Some(EARLIER)), PromotionReason::Promoted);
        assert_eq!(reason(0.49, Some(EARLIER)), PromotionReason::WorseThanLatest);
        assert_eq!(reason(9.0, Some(OTHER)), PromotionReason::LatestMoved);
        assert_eq!(reason(0.0, Some(OWN)), PromotionReason::Promoted);
        assert_eq!(reason(0.0, None), PromotionReason::Promoted);
    }
}
