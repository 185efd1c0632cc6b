//! Loading a job file, with the options for running it on this machine.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use chrono::NaiveDate;
use encoding_rs::UTF_8;
use jiff::Timestamp;
use policyjob_engine::local::Options;
use policyjob_learn::Invalid;
use policyjob_protocol::job::Job;
use policyjob_worker::input::plan::Plan;
use policyjob_worker::tasks::Resources;
use serde_json::json;

use super::{CommandError, MAX_THREADS, blocking, kernel, machine, warn};
use crate::api::check::{self, CheckedResource, ResourceSpec};
use crate::api::job::PolicyJobSpec;
use crate::api::schedule::dates;
use crate::api::yaml;
use crate::tuning::TuningArguments;

/// More than the API server takes.
const MAX_FILE_BYTES: u64 = 3 << 20;

/// A job file, and how to run it on this machine.
#[derive(clap::Args)]
pub(crate) struct JobFile {
    /// The PolicyJob or PolicySchedule. Its relative paths start at this file's folder
    #[arg(value_name = "JOB.yaml")]
    file: PathBuf,
    /// Which of them, if the file has several
    #[arg(long)]
    name: Option<String>,
    /// For a PolicySchedule, the day that $(date) stands for, up to today. A run for a past day never moves latest [default: today]
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = parse_day)]
    date: Option<NaiveDate>,
    /// Threads, for each worker [default: all cores, divided among the workers]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_THREADS)))]
    threads: Option<u16>,
    #[command(flatten)]
    tuning: TuningArguments,
}

/// A job that is ready to run.
#[derive(Clone)]
pub(crate) struct LoadedJob {
    pub name: String,
    pub spec: PolicyJobSpec,
    pub job: Job,
    pub(crate) options: Options,
}

/// What a job file holds, once it is checked.
struct CheckedJobFile {
    name: String,
    spec: PolicyJobSpec,
    job: Job,
}

impl JobFile {
    /// The job, to be run by so many worker processes, or else by threads of this one.
    pub(crate) fn load(&self, workers: Option<usize>) -> Result<LoadedJob, CommandError> {
        let CheckedJobFile { name, spec, job } = blocking(|| {
            let checked = self.read().with_context(|| self.file.display().to_string());
            checked.map_err(CommandError::Usage)
        })?;

        let threads = match self.threads {
            Some(threads) => threads.into(),
            None => (machine::cores() / workers.unwrap_or(1)).clamp(1, MAX_THREADS.into()),
        };
        let resources = Resources {
            kernel: kernel()?,
            threads,
            cache_bytes: machine::local_cache_bytes(),
        };
        let options = Options {
            workers,
            tuning: self.tuning.into(),
            resources,
        };
        Ok(LoadedJob {
            name,
            spec,
            job,
            options,
        })
    }

    fn read(&self) -> anyhow::Result<CheckedJobFile> {
        let documents = yaml::documents(&read_text(&self.file, MAX_FILE_BYTES)?)?;
        let CheckedResource { metadata, spec } = check::runnable(documents, self.name.as_deref())?;
        let spec = match spec {
            ResourceSpec::Job(spec) if self.date.is_none() => {
                warn_of_dates(&self.file.display().to_string(), &spec);
                *spec
            }
            ResourceSpec::Schedule(timetable) => {
                let occasion = timetable.by_hand(self.date, Timestamp::now())?;
                check::spec(timetable.job(&metadata, occasion)?["spec"].take())?
            }
            _ => bail!("--date is for a PolicySchedule, and this is a PolicyJob"),
        };

        let file = std::path::absolute(&self.file)?;
        let folder = file.parent().context("it has no folder")?.canonicalize()?;
        let job = spec.work(&metadata, Some(&folder), &self.tuning.into())?;
        check_sql(&job)?;
        let name = metadata.name.unwrap_or_default();
        Ok(CheckedJobFile { name, spec, job })
    }
}

/// It is no error, since a path or a text may really be spelt so.
pub(super) fn warn_of_dates(place: &str, spec: &PolicyJobSpec) {
    if dates::is_left_in(&json!(spec)) {
        warn(format_args!(
            "{place}: $(date) is left as it is; only a PolicySchedule fills it in"
        ));
    }
}

pub(crate) fn parse_day(text: &str) -> Result<NaiveDate, &'static str> {
    let day: Option<NaiveDate> = text.parse().ok();
    day.filter(|day| day.to_string() == text)
        .ok_or("write a day such as 2026-03-31")
}

/// A file's text, in UTF-8 or, as kubectl also takes it, in UTF-16 with a byte order mark.
pub(super) fn read_text(file: &Path, max_bytes: u64) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(file)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_bytes, "it is too large to be a job file");

    // A byte order mark overrides the encoding that is named here.
    let (text, _, malformed) = UTF_8.decode(&bytes);
    ensure!(!malformed, "it is not UTF-8 text");
    Ok(text.into_owned())
}

/// Refuses SQL that is wrong whatever the data. On a cluster a worker does this, so that no tenant's SQL is parsed in
/// the controller.
pub(super) fn check_sql(job: &Job) -> Result<(), Invalid> {
    let nothing_inherited = BTreeMap::new();
    for (role, input) in job.inputs() {
        Plan::logical(role.field(), input, &nothing_inherited)?;
    }
    Ok(())
}
