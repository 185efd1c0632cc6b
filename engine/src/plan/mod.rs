//! From a spec to the job that workers run: defaults filled in, and paths made absolute.

mod decision;
mod experiment;
pub mod explain;
pub(crate) mod growth;
pub mod guess;
mod input;
pub mod layout;
mod output;
pub(crate) mod space;

use std::path::{Component, Path, PathBuf};

use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::job::{Job, Score};
use policyjob_protocol::publication::{Gate, Lineage};
use policyjob_worker::storage::is_local;

use self::layout::Tuning;
use crate::spec::input::PathSpec;
use crate::spec::{Computation, ScoreSpec};

/// Where relative paths start. A cluster has no such place.
type BaseFolder<'a> = Option<&'a Path>;

/// The job that a spec describes. The spec must have passed the checks of the CRD's schema.
pub fn job(spec: Computation, base: BaseFolder, tuning: &Tuning) -> Result<Job, Invalid> {
    let decision = spec.decision.cloned().unwrap_or_default();
    let limits = decision::limits(&decision);
    let evaluate = |evaluate| experiment::evaluate(evaluate, spec.train.is_some(), limits.clone(), base);
    let mut job = Job {
        train: spec.train.map(|spec| experiment::train(spec, base)).transpose()?,
        evaluate: spec.evaluate.map(evaluate).transpose()?,
        prices: decision::prices(&decision)?,
        limits: spec.score.map(|_| limits).unwrap_or_default(),
        explore: decision.explore.as_ref().map(decision::exploration),
        score: spec.score.map(|spec| score(spec, base)).transpose()?,
        fail_on: spec.fail_on.into(),
        output: address("output.path", &spec.output.path, base)?,
        output_format: spec.output.format.unwrap_or_default(),
        gate: Gate::default(),
        retention: output::retention(spec.output)?,
        lineage: Lineage::default(),
        split_bytes: tuning.split_bytes,
    };
    if let Some(report) = spec.report {
        experiment::add_report(&mut job, report)?;
    }
    experiment::check_latest_keeps_a_policy(&job)?;
    output::add_gate(&mut job, spec.output)?;
    Ok(job)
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
