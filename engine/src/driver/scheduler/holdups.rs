//! Tasks that fail for a cause outside the job, and wait for it to pass.

use std::collections::BTreeMap;

use super::graph::TaskId;
use crate::Time;
use crate::cause::Cause;

/// How long a job waits for what is outside its control and may pass.
pub const PATIENCE: Time = Time::from_secs(3600);

/// The pause before a task runs again is as long as it has been held up, within these bounds.
const MIN_PAUSE: Time = Time::from_secs(1);
const MAX_PAUSE: Time = Time::from_secs(10);

/// A shuffle service that has just gone refuses a task once, which is no obstacle.
const SHUFFLE_SHOWN_AFTER: Time = Time::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Awaited {
    Storage,
    Shuffle,
}

impl Awaited {
    pub fn obstacle(self, message: &str) -> Cause {
        match self {
            Self::Storage => Cause::new("WaitingForStorage", message),
            Self::Shuffle => Cause::new("WaitingForShuffle", message),
        }
    }

    fn given_up(self, message: &str) -> Cause {
        let message = format!("the job waited for an hour: {message}");
        match self {
            Self::Storage => Cause::new("StorageFailed", message),
            Self::Shuffle => Cause::new("ShuffleFailed", message),
        }
    }
}

struct Holdup {
    awaited: Awaited,
    first: Time,
    last: Time,
    message: String,
}

#[derive(Default)]
pub(super) struct Holdups(BTreeMap<TaskId, Holdup>);

impl Holdups {
    /// Returns how long the task has been held up, or why the job gives up.
    pub fn note(&mut self, task: TaskId, awaited: Awaited, message: &str, now: Time) -> Result<Time, Cause> {
        let earlier = self.0.get(&task).filter(|holdup| holdup.awaited == awaited);
        let first = earlier.map_or(now, |holdup| holdup.first);
        let holdup = Holdup {
            awaited,
            first,
            last: now,
            message: message.into(),
        };
        self.0.insert(task, holdup);
        if now - first > PATIENCE {
            return Err(awaited.given_up(message));
        }
        Ok(now - first)
    }

    pub fn pause_after(held_for: Time) -> Time {
        held_for.clamp(MIN_PAUSE, MAX_PAUSE)
    }

    pub fn retain(&mut self, is_unfinished: impl Fn(TaskId) -> bool) {
        self.0.retain(|&task, _| is_unfinished(task));
    }

    pub fn obstacle(&self) -> Option<Cause> {
        let is_shown =
            |holdup: &&Holdup| holdup.awaited == Awaited::Storage || holdup.last - holdup.first >= SHUFFLE_SHOWN_AFTER;
        let holdup = self.0.values().find(is_shown)?;
        Some(holdup.awaited.obstacle(&holdup.message))
    }
}
