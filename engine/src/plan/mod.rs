//! From a spec to the job that workers run: defaults filled in, and paths made absolute.

mod decision;
pub mod explain;
pub mod guess;
mod input;
pub mod layout;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use policyjob_learn::tree::learner::Learner;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::{Job, Score, Train};
use policyjob_worker::storage::is_local;
use serde_json::Value;

use self::layout::Tuning;
use crate::spec::input::PathSpec;
use crate::spec::train::{AssignmentSpec, LearnerSpec, TrainSpec};
use crate::spec::{Computation, ScoreSpec};

const DEFAULT_HOLDOUT: f64 = 0.2;
const DEFAULT_MAX_BINS: u32 = 64;

/// Where relative paths start. A cluster has no such place.
type BaseFolder<'a> = Option<&'a Path>;

/// The job that a spec describes. The spec must have passed the checks of the CRD's schema.
pub fn job(spec: Computation, base: BaseFolder, tuning: &Tuning) -> Result<Job, Invalid> {
    let decision = spec.decision.cloned().unwrap_or_default();
    Ok(Job {
        train: spec.train.map(|spec| train(spec, base)).transpose()?,
        prices: decision::prices(&decision)?,
        limits: decision::limits(&decision),
        explore: decision.explore.as_ref().map(decision::exploration),
        score: spec.score.map(|spec| score(spec, base)).transpose()?,
        output: address("output.path", &spec.output.path, base)?,
        output_format: spec.output.format.unwrap_or_default(),
        split_bytes: tuning.split_bytes,
    })
}

fn train(spec: &TrainSpec, base: BaseFolder) -> Result<Train, Invalid> {
    let control = match &spec.treatment.control {
        Value::String(text) => text.trim().into(),
        scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string(),
        _ => refuse!("train.treatment.control: must name one arm"),
    };
    let learner_spec = spec.learner.clone().unwrap_or_default();
    Ok(Train {
        input: input::resolve("train.input", &spec.input, base)?,
        id: spec.id.clone(),
        features: spec.features.clone(),
        exclude: spec.exclude.clone().unwrap_or_default(),
        treatment: spec.treatment.column.clone(),
        control,
        outcome: spec.outcome.column.clone(),
        weight: spec.weight.clone(),
        probability: spec.treatment.probability_column.clone(),
        observational: spec.treatment.assignment == Some(AssignmentSpec::Observational),
        goal: spec.outcome.goal.unwrap_or_default(),
        holdout: spec.holdout.unwrap_or(DEFAULT_HOLDOUT),
        contract: optional_address("train.contract", spec.contract.as_ref(), base)?,
        boundaries: boundaries(spec),
        max_bins: learner_spec.max_bins.unwrap_or(DEFAULT_MAX_BINS) as usize,
        learner: learner(&learner_spec),
    })
}

fn boundaries(spec: &TrainSpec) -> BTreeMap<String, Vec<f32>> {
    let mut by_feature = BTreeMap::new();
    for (feature, boundaries) in spec.boundaries.iter().flatten() {
        let values = boundaries.0.iter().map(|boundary| boundary.0 as f32).collect();
        by_feature.insert(feature.clone(), values);
    }
    by_feature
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

fn score(spec: &ScoreSpec, base: BaseFolder) -> Result<Score, Invalid> {
    Ok(Score {
        input: input::resolve("score.input", &spec.input, base)?,
        policy: optional_address("score.policy", spec.policy.as_ref(), base)?,
        keep: spec.keep.clone(),
        reasons: spec.reasons.unwrap_or(0) as usize,
    })
}

fn optional_address(field: &str, path: Option<&PathSpec>, base: BaseFolder) -> Result<Option<String>, Invalid> {
    path.map(|path| address(field, path, base)).transpose()
}

/// A path as storage takes it: a URL with no slash at its end, or an absolute path with no `.` or `..` in it.
pub fn address(field: &str, PathSpec(path): &PathSpec, base: BaseFolder) -> Result<String, Invalid> {
    if !is_local(path) {
        return Ok(path.trim_end_matches('/').into());
    }
    if path.starts_with("~/") {
        refuse!("{field}: {path} starts with ~, which only a shell expands; write the whole path");
    }

    let absolute = if path.starts_with('/') {
        PathBuf::from(path)
    } else if let Some(base) = base {
        base.join(path)
    } else {
        refuse!(
            "{field}: {path} is relative; on a cluster, use a URL, or an absolute path on a volume of workers.template"
        )
    };

    let mut normalized = PathBuf::new();
    for component in absolute.components() {
        match component {
            Component::ParentDir if base.is_none() => {
                refuse!("{field}: {path} has .. in it; on a cluster, write the path without")
            }
            Component::ParentDir => {
                // After a link, .. leads to the parent of its target.
                normalized = normalized.canonicalize().unwrap_or(normalized);
                normalized.pop();
            }
            other => normalized.push(other),
        }
    }

    match normalized.to_str() {
        Some("/") => refuse!("{field}: the root of the file system cannot be used; name a folder in it"),
        Some(address) => Ok(address.into()),
        None => refuse!("{field}: {} is not UTF-8", normalized.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_paths_start_at_the_job_file_and_need_one() {
        let resolve = |path: &str, base| address("f", &PathSpec(path.into()), base);
        assert_eq!(
            resolve("../data/./*.csv", Some(Path::new("/team/jobs"))),
            Ok("/team/data/*.csv".into())
        );
        assert_eq!(resolve("s3://crm/spring/", None), Ok("s3://crm/spring".into()));
        assert!(resolve("data.csv", None).unwrap_err().0.contains("is relative"));
    }
}
