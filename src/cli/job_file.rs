//! Loading a job file, and running it on this machine with a progress bar.

use crate::api::status::{JobState, Phase, WorkerCounts};
use jiff::Timestamp;
use policyjob_engine::cause::Cause;
use std::collections::BTreeMap;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::tuning::TuningArguments;
use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use policyjob_engine::driver::View;
use policyjob_engine::local::{self, Options};
use policyjob_learn::Invalid;
use policyjob_protocol::job::Job;
use policyjob_worker::input::plan::Plan;
use policyjob_worker::meter::Meter;
use policyjob_worker::tasks::Resources;

use super::{CommandError, blocking, kernel, machine, note, stop_on_signal};
use crate::api::job::PolicyJobSpec;
use crate::api::status::PolicyJobStatus;
use crate::api::{check, yaml};

/// More than the API server takes.
const MAX_FILE_BYTES: u64 = 3 << 20;

/// A job file, and how to run it on this machine.
#[derive(clap::Args)]
pub struct JobFile {
    /// The PolicyJob. Its relative paths start at this file's folder
    #[arg(value_name = "JOB.yaml")]
    file: PathBuf,
    /// Threads, for each worker [default: all cores, divided among the workers]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    #[command(flatten)]
    tuning: TuningArguments,
}

/// A file's text, in UTF-8 or, as kubectl also takes it, in UTF-16 with a byte order mark.
fn text(file: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(file)?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is too large to be a job file");
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    match bytes.as_slice() {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.clone()).ok(),
    }
    .context("it is not UTF-8 text")
}

/// Refuses SQL that is wrong whatever the data. On a cluster a worker does this, so that no tenant's SQL is parsed in
/// the controller.
fn check_sql(job: &Job) -> Result<(), Invalid> {
    let train = job.train.as_ref().map(|train| ("train.input", &train.input));
    let score = job.score.as_ref().map(|score| ("score.input", &score.input));
    train
        .into_iter()
        .chain(score)
        .try_for_each(|(field, input)| Plan::logical(field, input, &BTreeMap::new()).map(drop))
}

/// A job that is ready to run.
#[derive(Clone)]
pub struct Loaded {
    pub name: String,
    spec: PolicyJobSpec,
    pub job: Job,
    pub options: Options,
}

impl JobFile {
    pub fn load(&self, workers: Option<usize>) -> Result<Loaded, CommandError> {
        let read = || {
            let (name, spec) = check::job(yaml::documents(&text(&self.file)?)?)?;
            let folder = std::path::absolute(&self.file)?
                .parent()
                .context("it has no folder")?
                .canonicalize()?;
            let job = policyjob_engine::plan::job(spec.computation(), Some(&folder), &self.tuning.into())?;
            check_sql(&job)?;
            anyhow::Ok((name, spec, job))
        };
        let (name, spec, job) = blocking(|| {
            read()
                .with_context(|| self.file.display().to_string())
                .map_err(CommandError::Usage)
        })?;
        let threads = self
            .threads
            .map_or_else(|| (machine::cores() / workers.unwrap_or(1)).clamp(1, 256), usize::from);
        let resources = Resources {
            kernel: kernel()?,
            cache_bytes: machine::local_cache_bytes(),
        };
        Ok(Loaded {
            name,
            spec,
            job,
            options: Options {
                threads,
                workers,
                tuning: self.tuning.into(),
                resources,
            },
        })
    }
}

impl Loaded {
    /// Runs the job with a progress bar. What runs in this process is added to `meter`.
    pub async fn run(self, meter: Arc<Meter>, quiet: bool) -> Result<PolicyJobStatus, CommandError> {
        let bar = ProgressBar::new(1000).with_style(ProgressStyle::with_template(
            "{msg:8} {wide_bar} {percent:>3}% {elapsed}",
        )?);
        let mut status = PolicyJobStatus {
            observed_generation: Some(1),
            ..PolicyJobStatus::default()
        };
        let running = JobState::Active {
            phase: Phase::Running,
            cause: Cause::new("Running", ""),
            stalled: false,
            quota: None,
        };
        status.enter(running, Timestamp::now());
        let mut show_progress = progress(&bar, quiet);
        let watch = |view: &View| {
            show_progress(view);
            status.set_progress(view);
        };
        let stop = stop_on_signal()?;
        let ended = local::run(
            self.job,
            self.spec.retry_policy(),
            self.options,
            meter,
            stop.cancelled(),
            watch,
        )
        .await;
        bar.finish_and_clear();
        let ended = ended?;
        status.workers = Some(WorkerCounts {
            peak: ended.peak_workers,
            ..WorkerCounts::default()
        });
        status.enter(ended.outcome.into(), Timestamp::now());
        Ok(status)
    }
}

/// A bar on a terminal, and elsewhere a line for each stage, unless it is to be `quiet`.
fn progress(bar: &ProgressBar, quiet: bool) -> impl FnMut(&View) {
    let (mut shown, mut warned) = (None, false);
    move |view| {
        if let Some(shortage) = view.shortage.filter(|_| !std::mem::replace(&mut warned, true)) {
            bar.suspend(|| {
                note(format_args!(
                    "warning: {shortage}; use more memory, or fewer rows or features"
                ))
            });
        }
        bar.set_position((view.progress * 1000.0) as u64);
        bar.set_message(view.stage.to_string());
        if !quiet && !std::io::stderr().is_terminal() && shown.replace(view.stage) != Some(view.stage) {
            note(format_args!(
                "{:<8} {:>3.0}%",
                view.stage,
                (view.progress * 100.0).floor()
            ));
        }
    }
}
