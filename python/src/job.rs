//! Running a job, whose inputs and output may be in memory.

use std::path::PathBuf;
use std::sync::Arc;

use policyjob::local::{self, JobChoice, LoadedJob, WrittenJob};
use policyjob_engine::driver::View;
use policyjob_engine::plan::layout::Tuning;
use policyjob_worker::input::FRAME_NAME;
use policyjob_worker::output::record::Published;
use policyjob_worker::output::results::{read_record, read_scores};
use policyjob_worker::storage::{MemoryFolder, Storage};
use pyo3::prelude::*;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::errors::{failure_error, job_error, other_error, usage_error};
use crate::frame::NativeFrame;
use crate::policy::NativePolicy;
use crate::threads::{checked_threads, in_background};

fn choice(name: Option<String>, date: Option<&str>) -> PyResult<JobChoice> {
    let date = date.map(local::parse_day).transpose();
    Ok(JobChoice {
        name,
        date: date.map_err(|advice| usage_error(format_args!("date: {advice}")))?,
    })
}

/// Something in memory, and what messages call it.
struct Attachment {
    address: String,
    label: String,
}

/// A checked job. Each `use_` method puts something in memory in the place of the path at a JSON pointer into its spec.
#[pyclass(module = "policyjob._native")]
pub(crate) struct NativeJob {
    written: WrittenJob,
    memory: MemoryFolder,
    attachments: Vec<Attachment>,
}

/// What a job that succeeded left. The files are as text.
#[pyclass(frozen, get_all, module = "policyjob._native")]
pub(crate) struct NativeResult {
    record: String,
    evaluation: Option<String>,
    report: Option<String>,
    /// As the command prints it.
    summary: String,
    /// What the command would warn of beside the findings.
    notes: Vec<String>,
    policy: Option<NativePolicy>,
    scores: Option<Py<NativeFrame>>,
}

impl NativeJob {
    fn new(written: WrittenJob) -> Self {
        Self {
            written,
            memory: MemoryFolder::default(),
            attachments: Vec::new(),
        }
    }

    /// Gives a name in the memory folder, which the path at `pointer` then leads to.
    fn attach(&mut self, pointer: &str, label: String) -> PyResult<String> {
        // No name is the start of another, so that each can be found in a message.
        let name = format!("{}-in", self.attachments.len());
        let address = self.memory.address(&name);
        let mut spec = json!(self.written.spec);
        let path = spec.pointer_mut(pointer);
        *path.ok_or_else(|| usage_error(format_args!("the job has no path at {pointer}")))? = json!(address);
        self.written.spec = serde_json::from_value(spec).map_err(usage_error)?;
        self.attachments.push(Attachment { address, label });
        Ok(name)
    }

    fn relabelled(&self, text: &str) -> String {
        let relabel = |text: String, attached: &Attachment| text.replace(&attached.address, &attached.label);
        self.attachments.iter().fold(text.into(), relabel)
    }

    /// Runs on the calling thread, which in Python must be the main one to hear of Ctrl-C.
    fn run_to_end(&self, loaded: LoadedJob, progress: &Py<PyAny>, notes: &mut Vec<String>) -> PyResult<Published> {
        let stop = CancellationToken::new();
        let mut interruption = None;
        let watch = |view: &View| {
            if let Some(shortage) = view.shortage.filter(|_| notes.is_empty()) {
                notes.push(shortage.local_warning());
            }
            let shown = Python::attach(|py| {
                py.check_signals()?;
                progress.call1(py, (view.stage.to_string(), view.progress))
            });
            if let Err(error) = shown {
                interruption.get_or_insert(error);
                stop.cancel();
            }
        };

        let retry_policy = loaded.spec.retry_policy();
        let meter = Arc::default();
        let run =
            policyjob_engine::local::run(loaded.job, retry_policy, loaded.options, meter, stop.cancelled(), watch);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let ended = runtime.block_on(run);
        if let Some(error) = interruption {
            return Err(error);
        }
        let outcome = ended.map_err(other_error)?.outcome;
        outcome.map_err(|cause| job_error(cause.reason, self.relabelled(&cause.message)))
    }

    fn read_result(&self, published: Published, with_scores: bool, mut notes: Vec<String>) -> PyResult<NativeResult> {
        let storage = Storage::default();
        let folder = &published.summary.path;
        let text = |name: &str| -> PyResult<Option<String>> {
            let bytes = storage.read(&format!("{folder}/{name}")).map_err(failure_error)?;
            Ok(bytes.map(|bytes| self.relabelled(&String::from_utf8_lossy(&bytes))))
        };
        let record = read_record(&storage, folder).map_err(failure_error)?;
        let mut record = record.ok_or_else(|| other_error(format_args!("the result in {folder} is gone")))?;
        record.summary.clone_from(&published.summary);

        let scores = with_scores.then(|| read_scores(&storage, folder, &record));
        let scores = scores.transpose().map_err(failure_error)?.flatten();
        let scores = scores.map(|scores| Python::attach(|py| Py::new(py, NativeFrame::from(scores))));
        let has_policy = !published.summary.policy_signature.is_empty();
        let refusal = published.promotion.filter(|promotion| !promotion.is_granted());
        notes.extend(refusal.map(|refusal| format!("latest was not moved: {}", refusal.message)));

        Ok(NativeResult {
            record: self.relabelled(&json!(record).to_string()),
            evaluation: text("evaluation.json")?,
            report: text("report.html")?,
            summary: self.relabelled(&policyjob::cli::describe(&published.summary).join("\n")),
            notes,
            policy: has_policy.then(|| NativePolicy::at(folder)).transpose()?,
            scores: scores.transpose()?,
        })
    }
}

#[pymethods]
impl NativeJob {
    #[staticmethod]
    fn from_file(py: Python, file: PathBuf, name: Option<String>, date: Option<&str>) -> PyResult<Self> {
        let choice = choice(name, date)?;
        let in_file = |error| usage_error(format_args!("{}: {error:#}", file.display()));
        in_background(py, || WrittenJob::read(&file, &choice).map_err(in_file)).map(Self::new)
    }

    #[staticmethod]
    fn from_json(py: Python, document: &str, name: Option<String>, date: Option<&str>) -> PyResult<Self> {
        let choice = choice(name, date)?;
        let document = serde_json::from_str(document).map_err(usage_error)?;
        let folder = std::env::current_dir()?;
        in_background(py, || {
            WrittenJob::among(vec![document], &choice, folder).map_err(usage_error)
        })
        .map(Self::new)
    }

    /// The job as a PolicyJob, with null for what is not set.
    fn document(&self) -> String {
        json!(policyjob::api::job::PolicyJob {
            metadata: self.written.metadata.clone(),
            spec: self.written.spec.clone(),
            status: None,
        })
        .to_string()
    }

    fn use_frame(&mut self, pointer: &str, frame: &NativeFrame) -> PyResult<()> {
        let name = self.attach(pointer, FRAME_NAME.into())?;
        self.memory.add_frame(&name, frame.0.clone()).map_err(failure_error)
    }

    fn use_policy(&mut self, pointer: &str, policy: &NativePolicy) -> PyResult<()> {
        let name = self.attach(pointer, "the policy".into())?;
        let files = [
            ("policy.json", Some(policy.policy_json()?)),
            ("result.json", policy.record_json()?),
        ];
        for (file, content) in files {
            let added = content.map(|content| self.memory.add_file(&format!("{name}/{file}"), content));
            added.transpose().map_err(failure_error)?;
        }
        Ok(())
    }

    fn use_memory_for_output(&mut self) -> PyResult<()> {
        self.attach("/output/path", "(in memory)".into()).map(drop)
    }

    /// `progress` is called a few times a second, with the stage and the share that is done.
    fn run(&self, py: Python, threads: Option<i64>, with_scores: bool, progress: Py<PyAny>) -> PyResult<NativeResult> {
        let options = local::options(None, checked_threads(threads)?, Tuning::default()).map_err(usage_error)?;
        let loaded = in_background(py, || self.written.clone().load(options).map_err(usage_error))?;
        let mut notes = Vec::new();
        let published = py.detach(|| self.run_to_end(loaded, &progress, &mut notes))?;
        in_background(py, || self.read_result(published, with_scores, notes))
    }
}
