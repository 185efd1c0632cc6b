//! Keeping a status's list of conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use policyjob_engine::cause::Cause;

/// A time as the API server keeps it, which is in whole seconds.
pub(crate) fn stored_time(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

/// The conditions of one status, at one moment.
pub(crate) struct ConditionWriter<'a> {
    pub conditions: &'a mut Vec<Condition>,
    pub generation: Option<i64>,
    pub now: Timestamp,
}

impl ConditionWriter<'_> {
    /// Sets a condition that is listed from the first time that it holds, and has a message only while it does.
    pub fn set_flag(&mut self, type_: &str, holds: bool, cause: &Cause) {
        if holds {
            self.set(type_, true, cause);
        } else if self.conditions.iter().any(|listed| listed.type_ == type_) {
            self.set(type_, false, &Cause::new(cause.reason, ""));
        }
    }

    pub fn set(&mut self, type_: &str, holds: bool, cause: &Cause) {
        let mut condition = Condition {
            type_: type_.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: cause.reason.into(),
            message: cause.message.clone(),
            last_transition_time: stored_time(self.now),
            observed_generation: self.generation,
        };
        let Some(old) = self.conditions.iter_mut().find(|old| old.type_ == type_) else {
            return self.conditions.push(condition);
        };
        if old.status == condition.status {
            condition.last_transition_time = old.last_transition_time.clone();
        }
        *old = condition;
    }
}
