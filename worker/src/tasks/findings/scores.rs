//! Findings about the scored rows, and about what the policy did with them.

use policyjob_learn::data::contract::Contract;
use policyjob_learn::decision::explore::Exploration;
use policyjob_learn::evaluation::checks::drift;
use policyjob_learn::finding::{Finding, FindingCode};
use policyjob_learn::phrase::{count, list, percent, quote};
use policyjob_learn::policy::Policy;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::job::Job;

use crate::output::record::{FeatureDrift, PolicyOrigin};
use crate::output::scores::ScoreTotals;

/// Under other limits than it was trained with, a policy may spend this many times as much on a row.
const MAX_SPEND_RATIO: f64 = 1.5;

/// What a job's scoring came to.
pub(crate) struct Scored<'a> {
    pub job: &'a Job,
    pub policy: &'a Policy,
    pub totals: &'a ScoreTotals,
    pub drift: &'a [FeatureDrift],
    pub origin: Option<&'a PolicyOrigin>,
    /// Whether an id had several rows in training too.
    pub ids_repeat: bool,
}

impl Scored<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let &Self { policy, totals, .. } = self;
        let mut findings = Vec::new();
        let mut add = |code: FindingCode, messages: &[String]| {
            findings.extend(messages.iter().map(|message| code.saying(message)));
        };
        let lopsided = self
            .job
            .explore
            .as_ref()
            .and_then(|explore| lopsided_lottery(explore, totals));
        add(
            FindingCode::Overspend,
            overspend(totals, self.origin, self.job.limits.any()).as_slice(),
        );
        add(FindingCode::RepeatedIds, self.repeated_ids().as_slice());
        add(FindingCode::ClosedArm, &closed_arms(policy, totals));
        add(FindingCode::LopsidedLottery, lopsided.as_slice());
        add(FindingCode::Drift, drifted_features(self.drift).as_slice());
        add(FindingCode::UnseenCategories, &unseen_categories(policy, totals));
        findings
    }

    fn repeated_ids(&self) -> Option<String> {
        let has_stakes = self.job.limits.any() || self.totals.spend.amount() > 0.0;
        let share = self.totals.repeated_id_share();
        let id = quote(self.policy.contract().id.as_ref()?);
        (has_stakes && !self.ids_repeat && share > 0.0).then(|| {
            format!(
                "About {} of the scored rows repeat a value of {id}, which no training row did. Each row gets an arm of \
                 its own and is paid for again. Keep one row for each, as with score.input.where.",
                percent(share)
            )
        })
    }
}

/// The findings on a frame that was scored with no job. It may be one row of many, so it says nothing of rare events.
pub(crate) fn of_frame(policy: &Policy, totals: &ScoreTotals, origin: Option<&PolicyOrigin>) -> Result<Vec<Finding>> {
    refuse_numbers_for_words(policy.contract(), totals)?;
    let rows: u64 = totals.arm_rows.iter().sum();
    let mut findings = Vec::new();
    if rows as f64 >= drift::MIN_ROWS {
        let has_limits = false;
        findings.extend(overspend(totals, origin, has_limits).map(|message| FindingCode::Overspend.saying(message)));
        let drifted = drifted_features(&feature_drift(policy, totals));
        findings.extend(drifted.map(|message| FindingCode::Drift.saying(message)));
    }
    let unseen = unseen_categories(policy, totals).into_iter();
    findings.extend(unseen.map(|message| FindingCode::UnseenCategories.saying(message)));
    Ok(findings)
}

fn overspend(totals: &ScoreTotals, origin: Option<&PolicyOrigin>, has_limits: bool) -> Option<String> {
    let evaluated_spend = origin?.limited_spend?;
    let rows: u64 = totals.arm_rows.iter().sum();
    let ratio = totals.spend.amount() / rows as f64 / evaluated_spend;
    if has_limits && !(ratio.is_finite() && ratio > MAX_SPEND_RATIO) {
        return None;
    }
    let limits = if has_limits { "looser ones" } else { "none" };
    let spend = if ratio.is_finite() {
        format!(", and spends {ratio:.1} times as much on a row")
    } else {
        String::new()
    };
    Some(format!(
        "The policy was evaluated under limits that held it back. This job has {limits}{spend}, so that evaluation \
             does not hold for these scores. Limits are never inherited: set decision.budget or decision.capacity."
    ))
}

fn closed_arms(policy: &Policy, totals: &ScoreTotals) -> Vec<String> {
    let names = &policy.contract().arms;
    let closed = totals.tally.arms_open_to_no_row().map(|arm| quote(&names[arm.index()]));
    closed
        .map(|arm| format!("No scored row is eligible for {arm}. Check its condition in decision.eligible."))
        .collect()
}

fn lopsided_lottery(exploration: &Exploration, totals: &ScoreTotals) -> Option<String> {
    let expected = count(totals.tally.expected_if_lopsided(exploration)?);
    let drawn = count(totals.tally.drawn_rows);
    Some(format!(
        "Exploration drew {drawn} rows, where about {expected} were expected. \
         A unit's rows are drawn together, so check that decision.explore.unit has many values."
    ))
}

fn drifted_features(drift: &[FeatureDrift]) -> Option<String> {
    let drifted = drift.iter().filter(|feature| feature.stability.drifted);
    let describe = |drift: &FeatureDrift| {
        format!(
            "{} (stability index {:.2})",
            quote(&drift.feature),
            drift.stability.index
        )
    };
    let features = list(drifted.map(describe));
    (!features.is_empty()).then(|| {
        format!(
            "The scored rows have drifted from the training rows in {features}. The evaluation may not hold for them; \
             check that the column is made as it was, or train on newer rows."
        )
    })
}

fn unseen_categories(policy: &Policy, totals: &ScoreTotals) -> Vec<String> {
    let mut warnings = Vec::new();
    for (feature, unseen) in policy.contract().features.iter().zip(&totals.unseen) {
        if unseen.rows > 0 {
            warnings.push(format!(
                "{} scored rows have a category of {} that training never saw; it was treated as missing.",
                count(unseen.rows),
                quote(&feature.name)
            ));
        }
    }
    warnings
}

pub(crate) fn feature_drift(policy: &Policy, totals: &ScoreTotals) -> Vec<FeatureDrift> {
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
pub(crate) fn refuse_numbers_for_words(contract: &Contract, totals: &ScoreTotals) -> Result<()> {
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
