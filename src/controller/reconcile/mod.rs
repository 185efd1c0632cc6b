//! Deciding for one namespace: from a [`Snapshot`] and what is remembered, to [`Command`]s. It does no I/O.
//!
//! [`namespace`] goes through the jobs ([`job`]) and schedules ([`schedule`]), starts the jobs whose [`turn`] it is, and
//! shares out the quota among those that are active ([`quota_share`]).
//! Each of these ([`active_job`]) then scales its pods ([`pod_tracker`]) and says what state it is in
//! ([`status_writer`]).

mod active_job;
mod admission;
mod command;
mod job;
mod namespace;
mod pod_health;
mod pod_tracker;
mod quota_share;
mod refusal;
mod schedule;
mod snapshot;
mod status_writer;
mod turn;
mod validation;

pub use self::command::{Command, EventType};
pub use self::namespace::{NamespaceReconciler, NamespaceStats};
pub use self::refusal::Refusal;
pub(crate) use self::schedule::ScheduleStats;
pub use self::snapshot::Snapshot;
pub use self::validation::MAX_SPEC_BYTES;
pub(crate) use self::validation::Validator;

#[cfg(test)]
mod tests;
