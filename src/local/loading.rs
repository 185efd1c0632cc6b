//! From a job file, or a document, to a job that is ready to run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use chrono::NaiveDate;
use encoding_rs::UTF_8;
use jiff::Timestamp;
use kube::api::ObjectMeta;
use policyjob_engine::local::Options;
use policyjob_learn::Invalid;
use policyjob_protocol::job::Job;
use policyjob_worker::input::plan::Plan;
use serde_json::Value;

use crate::api::check::{self, CheckedResource, ResourceSpec};
use crate::api::job::PolicyJobSpec;
use crate::api::yaml;

/// More than the API server takes.
const MAX_FILE_BYTES: u64 = 3 << 20;

/// Which of some documents' jobs to run.
#[derive(Default)]
pub struct JobChoice {
    pub name: Option<String>,
    /// For a PolicySchedule.
    pub date: Option<NaiveDate>,
}

/// A job that the API server would take.
#[derive(Clone)]
pub struct WrittenJob {
    pub metadata: ObjectMeta,
    pub spec: PolicyJobSpec,
    /// Where its relative paths start.
    folder: PathBuf,
}

/// A job that is ready to run.
#[derive(Clone)]
pub struct LoadedJob {
    pub name: String,
    pub spec: PolicyJobSpec,
    pub job: Job,
    pub options: Options,
}

impl WrittenJob {
    pub fn read(file: &Path, choice: &JobChoice) -> anyhow::Result<Self> {
        let documents = yaml::documents(&read_text(file, MAX_FILE_BYTES)?)?;
        let file = std::path::absolute(file)?;
        let folder = file.parent().context("it has no folder")?.canonicalize()?;
        Self::among(documents, choice, folder)
    }

    pub fn among(documents: Vec<Value>, choice: &JobChoice, folder: PathBuf) -> anyhow::Result<Self> {
        let CheckedResource { metadata, spec } = check::runnable(documents, choice.name.as_deref())?;
        let spec = match spec {
            ResourceSpec::Job(spec) if choice.date.is_none() => *spec,
            ResourceSpec::Schedule(timetable) => {
                let occasion = timetable.by_hand(choice.date, Timestamp::now())?;
                check::spec(timetable.job(&metadata, occasion)?["spec"].take())?
            }
            _ => bail!("--date is for a PolicySchedule, and this is a PolicyJob"),
        };
        Ok(Self { metadata, spec, folder })
    }

    pub fn load(self, options: Options) -> anyhow::Result<LoadedJob> {
        let job = self.spec.work(&self.metadata, Some(&self.folder), &options.tuning)?;
        check_sql(&job)?;
        Ok(LoadedJob {
            name: self.metadata.name.unwrap_or_default(),
            spec: self.spec,
            job,
            options,
        })
    }
}

pub fn parse_day(text: &str) -> Result<NaiveDate, &'static str> {
    let day: Option<NaiveDate> = text.parse().ok();
    day.filter(|day| day.to_string() == text)
        .ok_or("write a day such as 2026-03-31")
}

/// A file's text, in UTF-8 or, as kubectl also takes it, in UTF-16 with a byte order mark.
pub(crate) fn read_text(file: &Path, max_bytes: u64) -> anyhow::Result<String> {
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
pub(crate) fn check_sql(job: &Job) -> Result<(), Invalid> {
    let nothing_inherited = BTreeMap::new();
    for (role, input) in job.inputs() {
        Plan::logical(role.field(), input, &nothing_inherited)?;
    }
    Ok(())
}
