//! A policy: loading, saving, scoring and exporting it.

use std::collections::BTreeSet;
use std::sync::Arc;

use policyjob::local;
use policyjob_engine::plan;
use policyjob_engine::spec::input::PathSpec;
use policyjob_learn::export::sql::Dialect;
use policyjob_learn::finding::Finding;
use policyjob_learn::policy::Policy;
use policyjob_protocol::failure::Failure;
use policyjob_worker::input::terms::columns_read;
use policyjob_worker::output::export::Exporter;
use policyjob_worker::output::record::Record;
use policyjob_worker::output::results::find_policy;
use policyjob_worker::storage::{DataFrame, Durability, Storage};
use policyjob_worker::tasks::frames::{FrameScorer, ScoredFrame};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{failure_error, other_error, usage_error};
use crate::frame::NativeFrame;
use crate::row::{frame_of_row, row_of_frame};
use crate::threads::{checked_threads, in_background};

/// A finding's code and its message.
type FindingPair = (String, String);

fn pairs(findings: Vec<Finding>) -> Vec<FindingPair> {
    let pair = |finding: Finding| (format!("{:?}", finding.code), finding.message);
    findings.into_iter().map(pair).collect()
}

fn address(path: String) -> PyResult<String> {
    plan::address("path", &PathSpec(path), Some(&std::env::current_dir()?)).map_err(usage_error)
}

#[pyclass(frozen, from_py_object, module = "policyjob._native")]
#[derive(Clone)]
pub(crate) struct NativePolicy {
    scorer: Arc<FrameScorer>,
    /// Asking the system takes longer than scoring a row.
    default_threads: usize,
}

impl NativePolicy {
    pub fn new(policy: Policy, record: Option<Record>) -> PyResult<Self> {
        let kernel = local::kernel().map_err(usage_error)?;
        Ok(Self {
            scorer: Arc::new(FrameScorer::new(policy, record, kernel)),
            default_threads: local::default_threads(1),
        })
    }

    pub fn at(address: &str) -> PyResult<Self> {
        let storage = Storage::default();
        let saved = find_policy(&storage, address).map_err(usage_error)?;
        let record = saved.record(&storage).map_err(usage_error)?;
        Self::new(saved.policy, record)
    }

    fn exporter(&self) -> Exporter<'_> {
        Exporter {
            policy: &self.scorer.policy,
            record: self.scorer.record.as_ref(),
        }
    }

    fn score(&self, py: Python, frame: &DataFrame, keep: Option<&[String]>, threads: usize) -> PyResult<ScoredFrame> {
        let mut signal = Ok(());
        let go_on = || {
            signal = Python::attach(|py| py.check_signals());
            signal.is_ok()
        };
        let scored = py.detach(|| self.scorer.score(frame, keep, threads, go_on));
        signal?;
        let scored = scored.and_then(|scored| scored.ok_or_else(|| Failure::bug("scoring stopped")));
        scored.map_err(failure_error)
    }
}

#[pymethods]
impl NativePolicy {
    #[new]
    fn from_json(policy: &[u8], record: Option<&[u8]>) -> PyResult<Self> {
        let record = record.map(serde_json::from_slice).transpose().map_err(usage_error)?;
        Self::new(Policy::from_json(policy).map_err(usage_error)?, record)
    }

    #[staticmethod]
    fn load(py: Python, path: String) -> PyResult<Self> {
        in_background(py, || Self::at(&address(path)?))
    }

    fn save(&self, py: Python, path: String) -> PyResult<()> {
        in_background(py, || {
            let saved = Storage::default().replace(&address(path)?, self.policy_json()?.into(), Durability::Lasting);
            saved.map_err(usage_error)
        })
    }

    pub fn policy_json(&self) -> PyResult<Vec<u8>> {
        self.scorer.policy.to_json().map_err(other_error)
    }

    pub fn record_json(&self) -> PyResult<Option<Vec<u8>>> {
        let json = self.scorer.record.as_ref().map(serde_json::to_vec);
        json.transpose().map_err(other_error)
    }

    #[getter]
    fn signature(&self) -> &str {
        self.scorer.policy.signature()
    }

    #[getter]
    fn arms(&self) -> Vec<String> {
        self.scorer.policy.contract().arms.clone()
    }

    #[getter]
    fn id(&self) -> Option<&str> {
        self.scorer.policy.contract().id.as_deref()
    }

    fn columns(&self, py: Python) -> PyResult<BTreeSet<String>> {
        in_background(py, || columns_read(&self.scorer.policy).map_err(usage_error))
    }

    fn headline(&self) -> String {
        policyjob::cli::headline(&self.scorer.policy)
    }

    fn predict(
        &self,
        py: Python,
        frame: &NativeFrame,
        keep: Option<Vec<String>>,
        threads: Option<i64>,
    ) -> PyResult<(NativeFrame, Vec<FindingPair>)> {
        let threads = checked_threads(threads)?.unwrap_or(self.default_threads);
        let scored = self.score(py, &frame.0, keep.as_deref(), threads)?;
        Ok((scored.scores.into(), pairs(scored.findings)))
    }

    fn predict_row<'py>(
        &self,
        py: Python<'py>,
        row: &Bound<PyDict>,
        keep: Option<Vec<String>>,
    ) -> PyResult<(Bound<'py, PyDict>, Vec<FindingPair>)> {
        let scored = self.score(py, &frame_of_row(row)?, keep.as_deref(), 1)?;
        Ok((row_of_frame(py, &scored.scores)?, pairs(scored.findings)))
    }

    /// The expression and its caveats.
    fn sql(&self, py: Python, dialect: Option<&str>) -> PyResult<(String, Vec<String>)> {
        let unknown = |_| usage_error(format_args!("dialect: must be one of {}", Dialect::ENGINES.join(", ")));
        let dialect: Option<Dialect> = dialect.map(str::parse).transpose().map_err(unknown)?;
        let export = || self.exporter().sql(dialect.unwrap_or_default()).map_err(other_error);
        let sql = in_background(py, export)?;
        Ok((sql.content, sql.caveats))
    }

    /// The model and its caveats.
    fn onnx(&self, py: Python) -> PyResult<(Vec<u8>, Vec<String>)> {
        let model = in_background(py, || self.exporter().onnx().map_err(other_error))?;
        Ok((model.content, model.caveats))
    }
}
