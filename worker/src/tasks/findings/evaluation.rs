//! Findings about an evaluation: how little it may rest on, and what it says against a policy.

use policyjob_learn::data::contract::request::Section;
use policyjob_learn::evaluation::effects::Effects;
use policyjob_learn::evaluation::summary::{Evaluation, Standing, Verdict};
use policyjob_learn::evaluation::usage::Excess;
use policyjob_learn::evaluation::values::{NetValues, OutcomeCounts, PolicyValues};
use policyjob_learn::finding::{Finding, FindingCode};
use policyjob_learn::phrase::{count, list, percent, quote, suggestion};
use policyjob_learn::policy::Policy;
use policyjob_protocol::job::{Holdout, Job, Train};

use crate::output::experiment::Experiment;

const FEW_UNITS: u64 = 30;
const FEW_EVENTS: u64 = 5;
/// Weights are uneven if they leave a policy fewer effective rows than this, and than this share of all.
const FEW_EFFECTIVE_ROWS: f64 = 30.0;
const SMALL_EFFECTIVE_SHARE: f64 = 0.02;
/// The share of the rows from which it is said that the log never tried a policy's arm there.
const POOR_OVERLAP: f64 = 0.001;
/// It is no accident that no unit of a group got an arm, if this many were expected to.
const EXPECTED_UNITS: f64 = 20.0;

/// Policies' values, with the experiment that they come from.
pub(crate) struct Judged<'a> {
    pub train: &'a Train,
    pub experiment: &'a Experiment,
    pub values: &'a NetValues,
    /// How a sentence names each policy.
    pub names: Vec<String>,
}

impl Judged<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::from_iter(self.few_units());
        findings.extend(self.few_events());
        for (name, policy) in self.names.iter().zip(&self.values.policies) {
            findings.extend(
                self.unsupported(name, policy)
                    .or_else(|| self.never_met_baseline(name, policy))
                    .or_else(|| self.uneven_weights(name, policy)),
            );
        }
        findings
    }

    fn advice_for_more_rows(&self) -> &'static str {
        match self.train.holdout {
            Holdout::Share(_) => " Set train.folds: 5 in place of any holdout, to evaluate on all rows.",
            _ => "",
        }
    }

    fn few_units(&self) -> Option<Finding> {
        let units = self.values.units;
        let what = match &self.train.id {
            Some(id) => format!("values of {}", quote(id)),
            None => "rows".into(),
        };
        (units < FEW_UNITS).then(|| {
            FindingCode::FewUnits.saying(format!(
                "The evaluation rests on only {units} {what}, so its intervals are wide and approximate.{}",
                self.advice_for_more_rows()
            ))
        })
    }

    fn few_events(&self) -> Option<Finding> {
        let counts = &self.values.outcome_counts;
        let zeros: u64 = counts.iter().map(|arm| arm.zero).sum();
        let is_mostly_zero = zeros > counts.iter().map(|arm| arm.other).sum();
        let events = |arm: &OutcomeCounts| if is_mostly_zero { arm.other } else { arm.zero };
        let by_arm = self
            .experiment
            .contract
            .arms
            .iter()
            .zip(counts)
            .zip(&self.experiment.arm_rows);
        let few = by_arm.filter(|&((_, arm), &rows)| rows > 0 && events(arm) < FEW_EVENTS);
        let few = list(few.map(|((name, arm), _)| format!("{} in {}", events(arm), quote(name))));
        let kind = if is_mostly_zero { "other than 0" } else { "of 0" };
        (!few.is_empty() && (is_mostly_zero || self.experiment.binary)).then(|| {
            FindingCode::FewEvents.saying(format!(
                "Few of the evaluated rows have an outcome {kind} in {}: {few}. The intervals allow for that, and say \
                 little.{}",
                quote(&self.train.outcome),
                self.advice_for_more_rows()
            ))
        })
    }

    fn uneven_weights(&self, name: &str, policy: &PolicyValues) -> Option<Finding> {
        let columns = list(
            self.train
                .weight
                .iter()
                .chain(&self.train.probability)
                .map(|column| quote(column)),
        );
        let rows = self.values.rows;
        let is_uneven = policy.effective_rows < FEW_EFFECTIVE_ROWS.min(SMALL_EFFECTIVE_SHARE * rows as f64);
        (is_uneven && !columns.is_empty()).then(|| {
            FindingCode::UnevenWeights.saying(format!(
                "By {columns}, the value of {name} rests on a few rows: the {} that were evaluated tell as much as {:.0} \
                 would, so its interval is wide. Cap the weights with least() in {}.input.derive, or explore more.",
                count(rows),
                policy.effective_rows,
                self.train.section
            ))
        })
    }

    fn unsupported(&self, name: &str, policy: &PolicyValues) -> Option<Finding> {
        let arms = &self.experiment.contract.arms;
        let by_arm = || arms.iter().zip(&self.experiment.arm_rows).zip(&policy.usage.shares);
        let untried = by_arm().filter(|&((_, &rows), &share)| rows == 0 && share > 0.0);
        let untried: Vec<&String> = untried.map(|((arm, _), _)| arm).collect();
        if self.train.section == Section::Train || (untried.is_empty() && policy.unsupported < POOR_OVERLAP) {
            return None;
        }
        let cause = match untried.first() {
            Some(first) => {
                let tried = by_arm()
                    .filter(|&((_, &rows), _)| rows > 0)
                    .map(|((arm, _), _)| arm.as_str());
                let hint = suggestion(first, tried).replace("\n  d", " D");
                format!("No row got {}.{hint}", list(untried.iter().map(|arm| quote(arm))))
            }
            None => "Rows like those had no chance of it.".into(),
        };
        Some(FindingCode::PoorOverlap.saying(format!(
            "The log cannot tell what {name} is worth: for about {} of the rows it picks an arm that the log never tried \
             there. {cause} Its intervals allow any outcome on those rows. Log with decision.explore.uniform, or close \
             the arm to them with decision.eligible.",
            percent(policy.unsupported)
        )))
    }

    fn never_met_baseline(&self, name: &str, policy: &PolicyValues) -> Option<Finding> {
        let rarest_arm = self.experiment.arm_rows.iter().filter(|&&rows| rows > 0).min()?;
        let expected = policy.units_without_baseline * *rarest_arm as f64 / self.experiment.rows() as f64;
        (self.train.section == Section::Evaluate && expected >= EXPECTED_UNITS).then(|| {
            FindingCode::PoorOverlap.saying(format!(
                "Where {name} differs from the baseline, no row got the baseline's arm, so the interval between them \
                 allows any outcome. If it reads a column that was measured after the treatment, take that out."
            ))
        })
    }
}

/// Of the conditions of `eligible` and the segments whose rows never got control.
pub(crate) fn without_control(train: &Train, experiment: &Experiment, effects: &Effects) -> Vec<Finding> {
    let is_no_accident = |units: f64| units * experiment.control_share() >= EXPECTED_UNITS;
    let mut groups = Vec::new();
    for (arm, &units) in experiment
        .contract
        .arms
        .iter()
        .zip(&effects.outcome.units_without_control)
    {
        if is_no_accident(units) {
            groups.push(format!("decision.eligible: no row that is open to {}", quote(arm)));
        }
    }
    let columns = train.segments.iter().zip(&experiment.groups.segments);
    for ((column, segmentation), by_value) in columns.zip(&effects.segments) {
        let mut segments = segmentation.labels().into_iter().zip(by_value);
        if let Some((label, _)) = segments.find(|(_, segment)| is_no_accident(segment.units_without_control)) {
            groups.push(format!(
                "report.segments: no row with {} in {}",
                quote(&label),
                quote(column)
            ));
        }
    }
    let finding = |group: String| {
        FindingCode::AfterTreatment.saying(format!(
            "{group} got the control, so the effects among those rows cannot be told. If that follows from the \
             treatment, use a column that was fixed before it."
        ))
    };
    groups.into_iter().map(finding).collect()
}

/// Of a policy, or of an arm that is the baseline. `arms` are the arms' names.
pub(crate) fn over_limits(name: &str, excesses: &[Excess], arms: &[String]) -> Finding {
    let limit = |excess: &Excess| match excess {
        Excess::Budget => "decision.budget".to_owned(),
        Excess::Capacity(arm) => format!("the capacity of {}", quote(&arms[arm.index()])),
    };
    FindingCode::OverLimits.saying(format!(
        "{} takes more than {} allows, so it is not compared on equal terms. A rule or an arm is valued as it is \
         written, and a policy keeps to the limits by its own saved costs.",
        quote(name),
        list(excesses.iter().map(limit))
    ))
}

pub(crate) fn of_loss(job: &Job, evaluation: &Evaluation) -> Option<Finding> {
    if evaluation.standing() != Standing::Worse || job.falls_back() {
        return None;
    }
    let arm = quote(&evaluation.over_best_arm.arm);
    let limits = if job.limits.any() { ", without the limits," } else { "" };
    Some(FindingCode::PolicyLoses.saying(format!(
        "The policy does worse than giving {arm} to every eligible row. Set decision.fallback: BestArm{limits} to save \
         that arm in its place."
    )))
}

/// Of a run that is compared with the one behind `latest`, whose verdict was `earlier`.
pub(crate) fn lost_verdict(earlier: Verdict, own: Verdict) -> Option<Finding> {
    (earlier == Verdict::Personalize && own != earlier).then(|| {
        FindingCode::LostVerdict.saying(format!(
            "The latest run's verdict is Personalize, and this run's is {own:?}. If the outcomes have been scrambled, \
             rows from the same source cannot show that this policy is worse. Set output.promoteIf.verdict: Personalize \
             to hold such a run back."
        ))
    })
}

pub(crate) fn of_fallback(policy: &Policy) -> Option<Finding> {
    let arm = quote(&policy.contract().arms[policy.decision().only_arm?.index()]);
    Some(FindingCode::Fallback.saying(format!(
        "Fallback: the holdout does not show that personalising pays, so the saved policy gives {arm} to every eligible row."
    )))
}

/// Of an evaluation with no prices, in which the policy with this name has some of its own.
pub(crate) fn unpriced(name: &str) -> Finding {
    FindingCode::Unpriced.saying(format!(
        "{} chooses by saved costs, and this job has none, so every policy is valued by the outcome alone. Copy the \
         policy's decision to this job, to value them net of cost.",
        quote(name)
    ))
}

pub(crate) fn seen_rows(name: &str) -> Finding {
    FindingCode::SeenRows.saying(format!(
        "{} was trained on the very rows of evaluate.input, so it looks better there than it is. Evaluate on other \
         rows, or go by its training's own evaluation.",
        quote(name)
    ))
}
