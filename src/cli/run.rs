//! `policyjob run`.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use policyjob_worker::job::Job;
use policyjob_worker::tasks::Resources;

use super::{Failure, kernel, note, pods, stop_on_signal, summary};
use crate::api::job::PolicyJobSpec;
use crate::api::{check, yaml};
use crate::driver::View;
use crate::local::{self, Options};
use crate::plan::layout::Tuning;

/// More than the API server takes.
const MAX_FILE_BYTES: u64 = 3 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The PolicyJob. Its relative paths start at this file's folder
    #[arg(value_name = "JOB.yaml")]
    file: PathBuf,
    /// Threads, for each worker [default: all cores, divided among the workers]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,
    /// Use this many worker processes and a shuffle process, as a cluster would
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
    /// Print the job's status as JSON, in place of the summary
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    tuning: Tuning,
}

/// A file's text, in UTF-8 or, as kubectl also takes it, in UTF-16 with a byte order mark.
fn text(file: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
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

fn load(file: &Path, tuning: &Tuning) -> anyhow::Result<(String, PolicyJobSpec, Job)> {
    let (name, spec) = check::job(yaml::documents(&text(file)?)?)?;
    let folder = std::path::absolute(file)?.parent().context("it has no folder")?.canonicalize()?;
    let job = crate::plan::job(&spec, Some(&folder), tuning)?;
    Ok((name, spec, job))
}

/// A bar on a terminal, and elsewhere a line for each stage.
fn progress(bar: &ProgressBar) -> impl FnMut(&View) {
    let mut shown = None;
    move |view| {
        bar.set_position((view.progress * 1000.0) as u64);
        bar.set_message(view.stage.to_string());
        if !std::io::stderr().is_terminal() && shown.replace(view.stage) != Some(view.stage) {
            note(format_args!("{:<8} {:>3.0}%", view.stage, (view.progress * 100.0).floor()));
        }
    }
}

pub async fn run(Arguments { file, threads, workers, json, tuning }: Arguments) -> Result<(), Failure> {
    let (name, spec, job) = load(&file, &tuning).with_context(|| file.display().to_string()).map_err(Failure::Usage)?;
    let workers = workers.map(usize::from);
    let threads = threads.map_or_else(|| (pods::cores() / workers.unwrap_or(1)).clamp(1, 256), usize::from);
    let options =
        Options { threads, workers, tuning, resources: Resources { kernel: kernel()?, cache_bytes: 1 << 30 } };
    let bar =
        ProgressBar::new(1000).with_style(ProgressStyle::with_template("{msg:8} {wide_bar} {percent:>3}% {elapsed}")?);
    let status = local::run(&spec, job, options, stop_on_signal()?.cancelled(), progress(&bar)).await;
    bar.finish_and_clear();
    summary::conclude(&name, &status?, json)
}
