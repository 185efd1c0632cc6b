//! Why a task did not finish, sorted by what the driver should do about it.

use policyjob_learn::Invalid;
use policyjob_learn::histogram::encoding::Misshapen;
use serde::{Deserialize, Serialize};

use crate::id::AttemptId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    /// The job or its data is wrong, so trying again cannot help.
    #[error("{0}")]
    Invalid(String),
    /// It may pass on another try, and counts toward `backoffLimit`.
    #[error("{0}")]
    Fault(String),
    /// A shard that the task needs is gone or corrupt, and must be rebuilt.
    #[error("the blocks of attempt {} are lost", .0.0)]
    ShardsLost(AttemptId),
    /// The worker lacks a block or a round that the driver took it to have, so it must be sent them all.
    #[error("the worker does not hold what its task takes for granted")]
    NotHeld,
    /// A shuffle service that holds some of the task's shards does not answer.
    #[error("the shuffle service at {0} does not answer")]
    ServiceLost(String),
    /// No shuffle service would take the task's shards, which is not the job's fault.
    #[error("{0}")]
    NoShuffle(String),
    /// The shuffle services that were tried are full, through this job and others.
    #[error("{0}")]
    NoSpace(String),
    /// The task's shards would pass the job's own limit there. Some of what counts toward that may be about to go.
    #[error("{0}")]
    OverLimit(String),
    /// A disk or a store failed in a way that may pass, which is not the job's fault.
    #[error("{0}")]
    Outage(String),
    /// The run's work files are gone or damaged, so the driver must look at the output path again.
    #[error("{0}")]
    StartOver(String),
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    /// A fault in policyjob itself.
    pub fn bug(what: impl std::fmt::Display) -> Self {
        Self::Fault(format!("internal error, please report it: {what}"))
    }

    /// Names the job's field in a message about that field's files.
    pub fn in_field(self, field: &str) -> Self {
        match self {
            Self::Invalid(message) => Self::Invalid(format!("{field}: {message}")),
            other => other,
        }
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid.0)
    }
}

impl From<Misshapen> for Failure {
    fn from(error: Misshapen) -> Self {
        Self::bug(error)
    }
}
