//! The threads on which a call's work is done.

use policyjob::local::MAX_THREADS;
use policyjob_worker::threads::on_deep_stack;
use pyo3::prelude::*;

use crate::errors::{failure_error, usage_error};

pub(crate) fn checked_threads(threads: Option<i64>) -> PyResult<Option<usize>> {
    match threads {
        Some(threads) if !(1..=MAX_THREADS.into()).contains(&threads) => {
            Err(usage_error(format_args!("threads: must be from 1 to {MAX_THREADS}")))
        }
        threads => Ok(threads.map(|threads| threads as usize)),
    }
}

/// Does work that may block or parse SQL, without the GIL.
pub(crate) fn in_background<T: Send>(py: Python, work: impl FnOnce() -> PyResult<T> + Send) -> PyResult<T> {
    py.detach(|| on_deep_stack(work)).map_err(failure_error)?
}
