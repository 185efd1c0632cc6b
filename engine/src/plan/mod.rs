//! From a spec to the job that workers run: defaults filled in, and paths made absolute.

pub mod explain;
pub mod guess;
pub mod layout;

use std::path::{Component, Path as LocalPath, PathBuf};

use crate::spec::{Computation, ScoreSpec};
use policyjob_learn::decision::Prices;
use policyjob_learn::tree::learner::Learner;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::input::Input;
use policyjob_protocol::job::{Job, Score, Train};
use policyjob_worker::storage::is_local;
use serde_json::Value;

use self::layout::Tuning;
use crate::spec::input::{InputSpec, PathSpec};
use crate::spec::train::{AssignmentSpec, LearnerSpec, TrainSpec};

/// Where relative paths start. A cluster has no such place.
type Base<'a> = Option<&'a LocalPath>;

pub fn address(field: &str, PathSpec(path): &PathSpec, base: Base) -> Result<String, Invalid> {
    if !is_local(path) {
        return Ok(path.trim_end_matches('/').into());
    }
    let whole = match base {
        _ if path.starts_with("~/") => {
            refuse!("{field}: {path} starts with ~, which only a shell expands; write the whole path")
        }
        _ if path.starts_with('/') => PathBuf::from(path),
        Some(base) => base.join(path),
        None => refuse!(
            "{field}: {path} is relative; on a cluster, use a URL, or an absolute path on a volume of workers.template"
        ),
    };
    let mut plain = PathBuf::new();
    for component in whole.components() {
        match component {
            Component::ParentDir if base.is_none() => {
                refuse!("{field}: {path} has .. in it; on a cluster, write the path without")
            }
            Component::ParentDir => {
                // After a link, .. leads to the parent of its target.
                plain = plain.canonicalize().unwrap_or(plain);
                plain.pop();
            }
            other => plain.push(other),
        }
    }
    match plain.to_str() {
        Some("/") => refuse!("{field}: the root of the file system cannot be used; name a folder in it"),
        Some(plain) => Ok(plain.into()),
        None => refuse!("{field}: {} is not UTF-8", plain.display()),
    }
}

fn input(field: &str, input: &InputSpec, base: Base) -> Result<Input, Invalid> {
    Ok(Input {
        paths: input
            .paths
            .iter()
            .map(|path| address(field, path, base))
            .collect::<Result<_, _>>()?,
        format: input.format.unwrap_or_default(),
        filter: input.filter.clone(),
        derive: input.derive.clone().unwrap_or_default(),
        limit: input.limit.map(i64::unsigned_abs),
        types: input.types.clone().unwrap_or_default(),
        csv: input.csv.clone().unwrap_or_default(),
    })
}

fn learner(set: &LearnerSpec) -> Learner {
    let default = Learner::new(set.kind.unwrap_or_default());
    Learner {
        kind: default.kind,
        criterion: set.criterion.unwrap_or(default.criterion),
        trees: set.trees.unwrap_or(default.trees),
        max_depth: set.max_depth.unwrap_or(default.max_depth),
        min_leaf_rows: set.min_leaf_rows.map_or(default.min_leaf_rows, u64::from),
        min_arm_rows: set.min_arm_rows.map_or(default.min_arm_rows, u64::from),
        row_share: set.row_share.unwrap_or(default.row_share),
        feature_share: set.feature_share.unwrap_or(default.feature_share),
        honest: set.honest.unwrap_or(default.honest),
        seed: set.seed.map_or(default.seed, u64::from),
    }
}

fn train(train: &TrainSpec, base: Base) -> Result<Train, Invalid> {
    let control = match &train.treatment.control {
        Value::String(text) => text.trim().into(),
        scalar @ (Value::Bool(_) | Value::Number(_)) => scalar.to_string(),
        _ => refuse!("train.treatment.control: must name one arm"),
    };
    let set = train.learner.clone().unwrap_or_default();
    let boundaries = train.boundaries.iter().flatten();
    Ok(Train {
        input: input("train.input.paths", &train.input, base)?,
        id: train.id.clone(),
        features: train.features.clone(),
        exclude: train.exclude.clone().unwrap_or_default(),
        treatment: train.treatment.column.clone(),
        control,
        outcome: train.outcome.column.clone(),
        weight: train.weight.clone(),
        probability: train.treatment.probability_column.clone(),
        observational: train.treatment.assignment == Some(AssignmentSpec::Observational),
        goal: train.outcome.goal.unwrap_or_default(),
        holdout: train.holdout.unwrap_or(0.2),
        contract: train
            .contract
            .as_ref()
            .map(|path| address("train.contract", path, base))
            .transpose()?,
        boundaries: boundaries
            .map(|(name, values)| (name.clone(), values.0.iter().map(|value| value.0 as f32).collect()))
            .collect(),
        max_bins: set.max_bins.unwrap_or(64) as usize,
        learner: learner(&set),
    })
}

fn score(score: &ScoreSpec, base: Base) -> Result<Score, Invalid> {
    Ok(Score {
        input: input("score.input.paths", &score.input, base)?,
        policy: score
            .policy
            .as_ref()
            .map(|path| address("score.policy", path, base))
            .transpose()?,
        keep: score.keep.clone(),
    })
}

/// The job that a spec describes. The spec must have passed the checks of the CRD's schema.
pub fn job(spec: Computation, base: Base, tuning: &Tuning) -> Result<Job, Invalid> {
    let decision = spec.decision.cloned().unwrap_or_default();
    let costs = decision
        .costs
        .into_iter()
        .flatten()
        .map(|(arm, cost)| (arm, cost.0))
        .collect();
    Ok(Job {
        train: spec.train.map(|set| train(set, base)).transpose()?,
        prices: Prices {
            outcome_value: decision.outcome_value,
            costs,
            budget: decision.budget,
        },
        score: spec.score.map(|set| score(set, base)).transpose()?,
        output: address("output.path", &spec.output.path, base)?,
        output_format: spec.output.format.unwrap_or_default(),
        split_bytes: tuning.split_bytes,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_paths_start_at_the_job_file_and_need_one() {
        let resolve = |path: &str, base| address("f", &PathSpec(path.into()), base);
        assert_eq!(
            resolve("../data/./*.csv", Some(LocalPath::new("/team/jobs"))),
            Ok("/team/data/*.csv".into())
        );
        assert_eq!(resolve("s3://crm/spring/", None), Ok("s3://crm/spring".into()));
        assert!(resolve("data.csv", None).unwrap_err().0.contains("is relative"));
    }
}
