//! The engine's failures as the package's exceptions.

use std::fmt::Display;

use policyjob_protocol::failure::Failure;
use pyo3::{PyErr, import_exception};

import_exception!(policyjob._errors, UsageError);
import_exception!(policyjob._errors, JobError);
import_exception!(policyjob._errors, DataError);

/// The reason that a job's status gives if its data is wrong.
const INVALID_INPUT: &str = "InvalidInput";

pub(crate) fn usage_error(error: impl Display) -> PyErr {
    UsageError::new_err(format!("{error:#}"))
}

pub(crate) fn data_error(error: impl Display) -> PyErr {
    job_error(INVALID_INPUT, error.to_string())
}

pub(crate) fn job_error(reason: &'static str, message: String) -> PyErr {
    match reason {
        INVALID_INPUT => DataError::new_err((message, reason)),
        _ => JobError::new_err((message, reason)),
    }
}

/// A failure that is not of the call or of the data.
pub(crate) fn other_error(error: impl Display) -> PyErr {
    job_error("Failed", format!("{error:#}"))
}

pub(crate) fn failure_error(failure: Failure) -> PyErr {
    match failure {
        Failure::Invalid(message) => data_error(message),
        other => other_error(other),
    }
}
