//! From a spec's `train`, `evaluate` and `report` to the experiments that a job reads.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_learn::data::contract::request::Section;
use policyjob_learn::decision::supply::JobLimits;
use policyjob_learn::phrase::quote;
use policyjob_learn::tree::learner::Learner;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::input::Input;
use policyjob_protocol::job::{Evaluate, Holdout, Job, PolicySource, TRAINED, Train};
use serde_json::Value;

use super::{BaseFolder, address, input, optional_address};
use crate::spec::evaluate::{EvaluateSpec, ReportSpec};
use crate::spec::train::{AssignmentSpec, LearnerSpec, OutcomeSpec, TrainSpec, TreatmentSpec};

const DEFAULT_HOLDOUT: f64 = 0.2;
const DEFAULT_MAX_BINS: usize = 64;
/// What a confounder does within a bin is bias, which falls with the square of the bins.
const OBSERVATIONAL_MAX_BINS: usize = 128;
/// A policy's name is part of a status, which must stay small.
const MAX_NAME_CHARS: usize = 63;

/// A name that YAML may have read as a number or a boolean.
fn scalar_name(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().into()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// An experiment with only the fields that every one has.
fn plain(section: Section, input: Input, treatment: &TreatmentSpec, outcome: &OutcomeSpec) -> Result<Train, Invalid> {
    let Some(control) = scalar_name(&treatment.control) else {
        refuse!("{section}.treatment.control: must name one arm");
    };
    let observational = treatment.assignment == Some(AssignmentSpec::Observational);
    Ok(Train {
        section,
        input,
        id: None,
        features: Vec::new(),
        exclude: Vec::new(),
        treatment: treatment.column.clone(),
        control,
        outcome: outcome.column.clone(),
        weight: None,
        count: None,
        probability: treatment.probability_column.clone(),
        strata: treatment.strata.clone().unwrap_or_default(),
        observational,
        goal: outcome.goal,
        holdout: Holdout::Nothing,
        segments: Vec::new(),
        other_outcomes: Vec::new(),
        contract: None,
        boundaries: BTreeMap::new(),
        max_bins: if observational {
            OBSERVATIONAL_MAX_BINS
        } else {
            DEFAULT_MAX_BINS
        },
        learner: default_learner(),
    })
}

pub(super) fn train(spec: &TrainSpec, base: BaseFolder) -> Result<Train, Invalid> {
    let input = input::resolve("train.input", &spec.input, base)?;
    let learner_spec = spec.learner.clone().unwrap_or_default();
    let plain = plain(Section::Train, input, &spec.treatment, &spec.outcome)?;
    Ok(Train {
        id: spec.id.clone(),
        features: spec.features.clone(),
        exclude: spec.exclude.clone().unwrap_or_default(),
        weight: spec.weight.clone(),
        count: spec.count.clone(),
        goal: Some(spec.outcome.goal.unwrap_or_default()),
        holdout: holdout(spec),
        contract: optional_address("train.contract", spec.contract.as_ref(), base)?,
        boundaries: boundaries(spec),
        max_bins: learner_spec.max_bins.map_or(plain.max_bins, |bins| bins as usize),
        learner: learner(&learner_spec),
        ..plain
    })
}

fn holdout(spec: &TrainSpec) -> Holdout {
    match (spec.folds, &spec.holdout_where, spec.holdout.unwrap_or(DEFAULT_HOLDOUT)) {
        (Some(folds), ..) => Holdout::Folds(folds),
        (_, Some(sql), _) => Holdout::Where(sql.trim().into()),
        (.., 0.0) => Holdout::Nothing,
        (.., share) => Holdout::Share(share),
    }
}

fn boundaries(spec: &TrainSpec) -> BTreeMap<String, Vec<f32>> {
    let mut by_feature = BTreeMap::new();
    for (feature, boundaries) in spec.boundaries.iter().flatten() {
        let values = boundaries.0.iter().map(|boundary| boundary.0 as f32).collect();
        by_feature.insert(feature.clone(), values);
    }
    by_feature
}

pub(super) fn default_learner() -> Learner {
    learner(&LearnerSpec::default())
}

fn learner(spec: &LearnerSpec) -> Learner {
    let default = Learner::new(spec.kind.unwrap_or_default());
    Learner {
        kind: default.kind,
        criterion: spec.criterion.unwrap_or(default.criterion),
        trees: spec.trees.unwrap_or(default.trees),
        max_depth: spec.max_depth.unwrap_or(default.max_depth),
        min_leaf_rows: spec.min_leaf_rows.map_or(default.min_leaf_rows, u64::from),
        min_arm_rows: spec.min_arm_rows.map_or(default.min_arm_rows, u64::from),
        leaf_rows_are_default: spec.min_leaf_rows.is_none(),
        arm_rows_are_default: spec.min_arm_rows.is_none(),
        row_share: spec.row_share.unwrap_or(default.row_share),
        feature_share: spec.feature_share.unwrap_or(default.feature_share),
        random_roots: default.random_roots,
        honest: spec.honest.unwrap_or(default.honest),
        seed: spec.seed.map_or(default.seed, u64::from),
    }
}

fn policies(spec: &EvaluateSpec, trains: bool, base: BaseFolder) -> Result<BTreeMap<String, PolicySource>, Invalid> {
    let mut policies = BTreeMap::new();
    for (name, policy) in spec.policies.iter().flatten() {
        if name.trim().is_empty() || name.chars().count() > MAX_NAME_CHARS {
            refuse!(
                "evaluate.policies: the name {} must have 1 to {MAX_NAME_CHARS} characters",
                quote(name)
            );
        }
        let source = match &policy.path {
            Some(path) => PolicySource::Saved(address(&format!("evaluate.policies.{name}.path"), path, base)?),
            None => PolicySource::Rule(policy.sql.as_deref().unwrap_or_default().trim().into()),
        };
        policies.insert(name.clone(), source);
    }
    if trains && policies.insert(TRAINED.into(), PolicySource::Trained).is_some() {
        refuse!("evaluate.policies: {TRAINED} is the name of the policy that this job trains; give yours another");
    }
    Ok(policies)
}

pub(super) fn evaluate(
    spec: &EvaluateSpec,
    trains: bool,
    limits: JobLimits,
    base: BaseFolder,
) -> Result<Evaluate, Invalid> {
    let input = input::resolve("evaluate.input", &spec.input, base)?;
    let baseline = match spec.baseline.as_ref().map(scalar_name) {
        Some(None) => refuse!("evaluate.baseline: must name one policy or one arm"),
        name => name.flatten(),
    };
    Ok(Evaluate {
        log: Train {
            id: spec.id.clone(),
            features: spec.features.clone().unwrap_or_default(),
            weight: spec.weight.clone(),
            count: spec.count.clone(),
            ..plain(Section::Evaluate, input, &spec.treatment, &spec.outcome)?
        },
        policies: policies(spec, trains, base)?,
        baseline,
        limits,
        is_holdout: false,
    })
}

fn listed_once(field: &str, columns: Option<&Vec<String>>) -> Result<Vec<String>, Invalid> {
    let columns = columns.cloned().unwrap_or_default();
    let mut seen = BTreeSet::new();
    if let Some(column) = columns.iter().find(|&column| !seen.insert(column)) {
        refuse!("{field}: {} is listed twice", quote(column));
    }
    Ok(columns)
}

/// A report is about the training rows, unless a policy is evaluated only on a log.
pub(super) fn add_report(job: &mut Job, report: &ReportSpec) -> Result<(), Invalid> {
    let log = job.evaluate.as_mut().map(|evaluate| &mut evaluate.log);
    let train = job.train.as_mut().filter(|train| train.is_evaluated() || log.is_none());
    if let Some(rows) = train.or(log) {
        rows.segments = listed_once("report.segments", report.segments.as_ref())?;
        rows.other_outcomes = listed_once("report.outcomes", report.outcomes.as_ref())?;
    }
    Ok(())
}

/// A job that only evaluates saves no policy, so it must not become the latest run of a folder that others score from.
pub(super) fn check_latest_keeps_a_policy(job: &Job) -> Result<(), Invalid> {
    let only_evaluation = job
        .evaluate
        .iter()
        .filter(|_| job.train.is_none() && job.score.is_none());
    let is_in_output = |path: &str| path == job.output || path.starts_with(&format!("{}/runs/", job.output));
    for (name, source) in only_evaluation.flat_map(|evaluate| &evaluate.policies) {
        if matches!(source, PolicySource::Saved(path) if is_in_output(path)) {
            refuse!(
                "output.path: it holds the policy {}, and an evaluation would become its latest run; name another folder",
                quote(name)
            );
        }
    }
    Ok(())
}
