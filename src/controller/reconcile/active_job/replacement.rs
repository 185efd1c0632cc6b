//! How soon a job replaces pods that end through no fault of its own, as when a kubelet rejects or evicts them.

use policyjob_engine::Time;
use policyjob_engine::cause::Cause;

/// The first loss is replaced at once. After the second the pause is this, and it doubles with each up to the longest.
const FIRST_PAUSE: Time = Time::from_secs(2);
const LONGEST_PAUSE: Time = Time::from_secs(60);
/// Losses that are further apart than this are not counted together.
const FORGOTTEN_AFTER: Time = Time::from_secs(120);

#[derive(Default)]
pub(super) struct ReplacementPace {
    losses: u32,
    last_loss: Time,
    /// Why the last pod ended, until another has connected.
    cause: Option<Cause>,
}

impl ReplacementPace {
    /// Pods that end at one moment count as one loss.
    pub fn note_loss(&mut self, cause: &Cause, now: Time) {
        self.losses = self.recent_losses(now) + 1;
        self.last_loss = now;
        self.cause = Some(cause.clone());
    }

    pub fn note_connection(&mut self) {
        self.cause = None;
    }

    fn recent_losses(&self, now: Time) -> u32 {
        if now - self.last_loss > FORGOTTEN_AFTER {
            0
        } else {
            self.losses
        }
    }

    /// The most pods to create now. While they keep being lost, one at a time shows whether that has passed.
    pub fn most_creates(&self, now: Time) -> u32 {
        let Some(doublings) = self.recent_losses(now).checked_sub(2) else {
            return u32::MAX;
        };
        let pause = FIRST_PAUSE
            .saturating_mul(2_u32.saturating_pow(doublings))
            .min(LONGEST_PAUSE);
        match self.cause {
            _ if now - self.last_loss < pause => 0,
            Some(_) => 1,
            None => u32::MAX,
        }
    }

    /// Why pods keep being lost, if they do.
    pub fn trouble(&self) -> Option<&Cause> {
        self.cause.as_ref().filter(|_| self.losses > 1)
    }
}
