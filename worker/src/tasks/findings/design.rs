//! Findings about how an experiment was run: lost outcomes, arms that some rows could not get, clusters, and shares.

use std::collections::BTreeMap;

use policyjob_learn::causal::propensity::PropensitySource;
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::evaluation::checks::attrition::{self, ArmOutcomes};
use policyjob_learn::evaluation::checks::audit::ColumnAudit;
use policyjob_learn::evaluation::checks::design::Design;
use policyjob_learn::finding::{Finding, FindingCode};
use policyjob_learn::phrase::{count, list, percent, quote};
use policyjob_protocol::job::Train;

use crate::input::select::AuditedColumn;
use crate::output::experiment::Experiment;

/// From this share of the rows with an arm, missing outcomes put the whole answer in doubt.
const MANY_MISSING: f64 = 0.5;
/// The share of an arm's eligible rows from which it is said that they had no chance of it.
const POOR_OVERLAP: f64 = 0.01;
/// Whole weights of this mean, on so few rows, look like the counts of a summed-up table.
const MIN_COUNT: f64 = 10.0;
const MAX_COUNTED_ROWS: u64 = 1_000;
/// With this share of the counted rows in groups whose outcome is a fraction, the outcomes look like means.
const MOSTLY_FRACTIONS: f64 = 0.75;

pub(crate) fn of(train: &Train, experiment: &Experiment, design: &Design) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(missing_outcomes(train, experiment).or_else(|| skipped_rows(train, experiment)));
    findings.extend(uneven_attrition(train, experiment, design));
    findings.extend(other_attrition(train, experiment, design));
    findings.extend(arms_out_of_reach(train, experiment, design));
    findings.extend(counts_as_weights(train, experiment, design));
    findings.extend(counted_means(train, experiment));
    findings
}

/// Whether every row is said to have had the same chances, so that no column should tell its arm.
pub(super) fn is_evenly_randomised(train: &Train, design: &Design) -> bool {
    train.propensities() == PropensitySource::Shares || design.has_even_chances
}

/// What to add to a finding of imbalance, if logged chances have been of no help.
pub(super) fn even_chances_note(train: &Train) -> String {
    let note = |column: &String| {
        format!(
            " {} has one value for each arm, so it does not correct for this: remove probabilityColumn first, or log \
             each row's own chance.",
            quote(column)
        )
    };
    train.probability.as_ref().map(note).unwrap_or_default()
}

fn coalesce_advice(train: &Train) -> String {
    format!(
        "If no value means that nothing happened, as after a left join, derive coalesce({}, 0) in {}.input.derive and \
         name that as the outcome.",
        quote(&train.outcome),
        train.section
    )
}

fn missing_outcomes(train: &Train, experiment: &Experiment) -> Option<Finding> {
    let missing = experiment.census.missing_outcomes();
    let share = missing as f64 / (missing as f64 + experiment.census.used as f64);
    (share >= MANY_MISSING).then(|| {
        FindingCode::MissingOutcomes.saying(format!(
            "{} rows, {} of those with an arm, have no outcome in {} and were skipped, so the estimates hold only for \
             the rest. {}",
            count(missing),
            percent(share),
            quote(&train.outcome),
            coalesce_advice(train)
        ))
    })
}

fn skipped_rows(train: &Train, experiment: &Experiment) -> Option<Finding> {
    if experiment.census.skipped == 0 {
        return None;
    }
    let rows = count(experiment.census.skipped);
    let weightless = match train.weight {
        Some(_) => ", or weigh nothing,",
        None => "",
    };
    let message = format!("{rows} rows have no arm or no outcome{weightless} and were skipped.");
    Some(FindingCode::SkippedRows.saying(message))
}

/// Each arm's share of missing outcomes in words, if they differ by more than chance.
fn uneven_losses(by_arm: &BTreeMap<String, ArmOutcomes>, design: &Design) -> Option<String> {
    let arms: Vec<ArmOutcomes> = by_arm.values().copied().collect();
    let share = |(name, arm): (&String, &ArmOutcomes)| format!("{} of {}", percent(arm.missing_share()), quote(name));
    attrition::is_uneven(&arms, design.rows_per_unit).then(|| list(by_arm.iter().map(share)))
}

fn uneven_attrition(train: &Train, experiment: &Experiment, design: &Design) -> Option<Finding> {
    let without_outcome = &experiment.census.without_outcome;
    let contract = &experiment.contract;
    // An arm that has lost all its outcomes is not in the contract.
    let wholly_lost = without_outcome.keys().filter(|name| contract.arm(name).is_none());
    let outcomes = |name: &String| ArmOutcomes {
        present: contract
            .arm(name)
            .map_or(0, |arm| experiment.counted(experiment.arm_rows[arm.index()])),
        missing: without_outcome.get(name).copied().unwrap_or(0),
    };
    let names = contract.arms.iter().chain(wholly_lost);
    let by_arm = names.map(|name| (name.clone(), outcomes(name)));
    let shares = uneven_losses(&by_arm.filter(|(_, arm)| arm.rows() > 0.0).collect(), design)?;
    Some(FindingCode::Attrition.saying(format!(
        "The arms lose their outcomes unevenly: {} is missing for {shares}. The rows that remain may not be alike, \
         which biases every effect. {}",
        quote(&train.outcome),
        coalesce_advice(train)
    )))
}

fn other_attrition(train: &Train, experiment: &Experiment, design: &Design) -> Vec<Finding> {
    let of_column = |(column, by_arm): (&String, _)| {
        let shares = uneven_losses(by_arm, design)?;
        let column = quote(column);
        Some(FindingCode::Attrition.saying(format!(
            "report.outcomes: {column} is missing for {shares}. The rows that remain may not be alike, which biases the \
             effects on it, and on it alone. If no value means that nothing happened, derive coalesce({column}, 0) in \
             {}.input.derive and name that.",
            train.section
        )))
    };
    let columns = train.other_outcomes.iter().zip(&experiment.groups.other_rows);
    columns.filter_map(of_column).collect()
}

fn arms_out_of_reach(train: &Train, experiment: &Experiment, design: &Design) -> Option<Finding> {
    let by_arm = experiment
        .contract
        .arms
        .iter()
        .zip(&experiment.arm_rows)
        .zip(&design.lacking);
    let lacking = by_arm.filter(|&((_, &rows), &share)| rows > 0 && share >= POOR_OVERLAP);
    let lacking: Vec<_> = lacking
        .map(|((name, _), &share)| (quote(name), percent(share)))
        .collect();
    let control = quote(&experiment.contract.arms[experiment.contract.control.index()]);
    if lacking.is_empty() {
        return None;
    }
    let advice = match lacking.iter().find(|(arm, _)| *arm != control) {
        Some((arm, _)) => format!("Say who may get it, as in decision.eligible: {{{arm}: \"CONDITION\"}}"),
        None => format!("Leave those rows out with {}.input.where", train.section),
    };
    let other_cause = match train.probability {
        Some(_) => " If every row had a chance, the logged ones are too large.",
        None => "",
    };
    let source = match &train.probability {
        Some(column) => quote(column),
        None => format!(
            "the strata of {}",
            list(train.strata.iter().map(|column| quote(column)))
        ),
    };
    let arms = list(lacking.iter().map(|(arm, share)| format!("{arm} for about {share}")));
    Some(FindingCode::PoorOverlap.saying(format!(
        "By {source}, some rows had next to no chance of an arm: {arms} of them. Its effect there is a guess, so the \
         intervals allow any outcome. {advice}.{other_cause}"
    )))
}

fn counts_as_weights(train: &Train, experiment: &Experiment, design: &Design) -> Option<Finding> {
    let column = quote(train.weight.as_ref().filter(|_| train.count.is_none())?);
    let is_summed_up = design.whole_weight? >= MIN_COUNT && experiment.rows() <= MAX_COUNTED_ROWS;
    (is_summed_up && experiment.binary).then(|| {
        FindingCode::CountsAsWeights.saying(format!(
            "The weights in {column} look like counts. As weights they leave only {} rows to learn from and to \
             evaluate on. If a row stands for that many, set {}.count: {column} in place of weight.",
            count(experiment.rows()),
            train.section
        ))
    })
}

fn counted_means(train: &Train, experiment: &Experiment) -> Option<Finding> {
    let column = quote(train.count.as_ref()?);
    let census = &experiment.census;
    (census.in_fractional_groups as f64 >= MOSTLY_FRACTIONS * census.used as f64).then(|| {
        FindingCode::CountedMeans.saying(format!(
            "{} looks like the mean or the rate of each group that {column} counts. If so, its spread within the groups \
             is lost, and the intervals are far too narrow. Give each value of the outcome a row and a count of its own, \
             such as one for 1 and one for 0.",
            quote(&train.outcome)
        ))
    })
}

/// Of an observational log for which the job names no features.
pub(crate) fn unadjusted() -> Finding {
    FindingCode::Unadjusted.saying(
        "The log is observational, and its effects are adjusted only for the columns that the policies read. Any other \
         cause of both the arm and the outcome biases them. List all such columns in evaluate.features.",
    )
}

/// What an audit has summed.
pub(crate) struct Audited<'a> {
    pub train: &'a Train,
    pub columns: Vec<(&'a AuditedColumn, &'a ColumnAudit)>,
    pub control: ArmId,
    pub arm_shares: &'a [f64],
    pub design: &'a Design,
}

impl Audited<'_> {
    /// Clusters make shares differ too, so they are named alone.
    pub fn findings(&self) -> Vec<Finding> {
        Vec::from_iter(self.clusters().or_else(|| self.changing_shares()))
    }

    fn clusters(&self) -> Option<Finding> {
        let fits = self.columns.iter().filter_map(|(column, audit)| {
            let fit = audit.as_cluster(self.control, self.arm_shares, self.design.rows_per_unit)?;
            Some((column, fit))
        });
        let (column, _) = fits.reduce(|best, other| if other.1 < best.1 { other } else { best })?;
        let name = quote(&column.name);
        Some(FindingCode::Clusters.saying(format!(
            "Rows that share a value of {name} share their arm, so the arms seem to have gone to whole groups. Taking \
             the rows as independent makes the intervals too narrow, and can make a false Personalize. Set {}.id: {name}.",
            self.train.section
        )))
    }

    fn changing_shares(&self) -> Option<Finding> {
        if !is_evenly_randomised(self.train, self.design) {
            return None;
        }
        let (column, audit) = self.columns.iter().find(|(column, audit)| {
            !column.is_feature && audit.shares_change(&column.name, self.design.rows_per_unit, self.columns.len())
        })?;
        let name = quote(&column.name);
        let section = self.train.section;
        let advice = if audit.is_of_moments() {
            format!(
                "Derive the periods in which the split stayed the same, or each row's day, in {section}.input.derive, \
                 and name that column in {section}.treatment.strata"
            )
        } else {
            format!("Set {section}.treatment.strata: [{name}]")
        };
        Some(FindingCode::ChangingShares.saying(format!(
            "The arms' shares change with {name}, as when a test is ramped up. Whatever else changes with it is then \
             taken for an effect, and can flip its sign. {advice}, if {name} was fixed before the treatment.{}",
            even_chances_note(self.train)
        )))
    }
}
