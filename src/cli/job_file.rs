//! A job file, and the options for running it on this machine.

use std::path::PathBuf;

use anyhow::Context;
use chrono::NaiveDate;
use serde_json::json;

use super::{CommandError, blocking, warn};
use crate::api::job::PolicyJobSpec;
use crate::api::schedule::dates;
use crate::local::{self, JobChoice, LoadedJob, MAX_THREADS, WrittenJob, parse_day};
use crate::tuning::TuningArguments;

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

impl JobFile {
    /// The job, to be run by so many worker processes, or else by threads of this one.
    pub(crate) fn load(&self, workers: Option<usize>) -> Result<LoadedJob, CommandError> {
        let choice = JobChoice {
            name: self.name.clone(),
            date: self.date,
        };
        let options = local::options(workers, self.threads.map(usize::from), self.tuning.into());
        let options = options.map_err(CommandError::Usage)?;
        let place = self.file.display().to_string();
        blocking(|| {
            let load = || {
                let written = WrittenJob::read(&self.file, &choice)?;
                warn_of_dates(&place, &written.spec);
                written.load(options)
            };
            load().context(place.clone()).map_err(CommandError::Usage)
        })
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
