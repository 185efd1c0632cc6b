//! How many workers a job asks for: Spark's dynamic allocation, with the backlog measured over a window.
//!
//! Trees grow in many short bursts of tasks, so the queue empties for a moment again and again. Here a backlog has cleared,
//! and the need has fallen, only once that has been so for a whole [`WINDOW`].

use std::collections::VecDeque;

use policyjob_engine::Time;

use crate::api::workers::{Span, WorkersSpec};

const WINDOW: Time = Time::from_secs(3);

const DEFAULT_INITIAL: u32 = 1;
const DEFAULT_MAX: u32 = 10;
const DEFAULT_BACKLOG_TIMEOUT: Time = Time::from_secs(1);
const DEFAULT_IDLE_TIMEOUT: Time = Time::from_secs(60);

/// A job's `workers`, with the defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerBounds {
    pub min: u32,
    pub max: u32,
    pub initial: u32,
    pub backlog_timeout: Time,
    pub sustained_backlog_timeout: Time,
    pub idle_timeout: Time,
}

impl WorkerBounds {
    pub fn of(workers: &WorkersSpec) -> Self {
        let duration = |span: &Option<Span>| span.as_ref().and_then(Span::duration);
        let min = workers.min.unwrap_or(0);
        let initial = workers.initial.unwrap_or(DEFAULT_INITIAL).max(min);
        Self {
            min,
            max: workers.max.unwrap_or(initial.max(DEFAULT_MAX)).max(min),
            initial,
            backlog_timeout: duration(&workers.backlog_timeout).unwrap_or(DEFAULT_BACKLOG_TIMEOUT),
            sustained_backlog_timeout: duration(&workers.sustained_backlog_timeout).unwrap_or(DEFAULT_BACKLOG_TIMEOUT),
            idle_timeout: duration(&workers.idle_timeout).unwrap_or(DEFAULT_IDLE_TIMEOUT),
        }
    }
}

/// What a job's driver has to do.
#[derive(Clone, Copy, Debug)]
pub struct TaskBacklog {
    pub waiting: u32,
    /// Waiting and running tasks.
    pub unfinished: u32,
    /// The slots of one worker, once one has connected.
    pub slots: Option<u32>,
    /// From 0 to 1.
    pub progress: f64,
    /// How long the job's workers take to start.
    pub startup: Time,
}

#[derive(Clone, Copy, Debug)]
struct LoadSample {
    at: Time,
    workers_needed: u32,
    progress: f64,
}

/// A job's target number of workers, as it follows the load.
#[derive(Clone, Debug)]
pub struct Ramp {
    target: u32,
    /// How many workers the target next grows by: 1, 2, 4 and so on.
    increase: u32,
    /// When the target may next grow, while there is a backlog.
    grow_at: Option<Time>,
    last_backlog: Time,
    /// The samples of the last [`WINDOW`], oldest first.
    history: VecDeque<LoadSample>,
    first_connected: Option<Time>,
}

impl Ramp {
    pub fn new(bounds: &WorkerBounds) -> Self {
        Self {
            target: bounds.initial.min(bounds.max),
            increase: 1,
            grow_at: None,
            last_backlog: Time::ZERO,
            history: VecDeque::new(),
            first_connected: None,
        }
    }

    pub fn target(&self) -> u32 {
        self.target
    }

    /// Whether, at its recent pace, the job will end before a new worker could start.
    fn ends_soon(&self, load: &TaskBacklog, now: Time) -> bool {
        let Some(oldest) = self.history.front() else {
            return false;
        };
        let gained = load.progress - oldest.progress;
        let remaining = 1.0 - load.progress;
        gained * load.startup.as_secs_f64() > remaining * (now - oldest.at).as_secs_f64()
    }

    pub fn observe(&mut self, bounds: &WorkerBounds, load: &TaskBacklog, now: Time) {
        let needed = self.sample(load, now);

        if load.waiting > 0 {
            self.last_backlog = now;
            self.grow_at.get_or_insert(now + bounds.backlog_timeout);
        } else if now - self.last_backlog >= WINDOW {
            self.reset_backlog();
        }
        if load.slots.is_some() {
            self.first_connected.get_or_insert(now);
        }

        // The first tasks only look at the input, and say nothing of the need that `initial` was set for.
        let may_shrink = self.first_connected.is_some_and(|at| now - at >= WINDOW);
        let may_grow = self.grow_at.is_some_and(|at| at <= now);
        if needed < self.target && may_shrink {
            self.target = needed;
            self.increase = 1;
        } else if needed > self.target && may_grow && !self.ends_soon(load, now) {
            self.grow(needed.min(bounds.max));
            self.grow_at = Some(now + bounds.sustained_backlog_timeout);
        } else if needed <= self.target && may_grow {
            // These tasks wait for workers that are asked for already, which does not count toward the next increase.
            self.reset_backlog();
        }
        self.target = self.target.clamp(bounds.min, bounds.max);
    }

    /// Adds the load to the history, and returns the most workers that were needed within the window.
    fn sample(&mut self, load: &TaskBacklog, now: Time) -> u32 {
        let workers_needed = load.unfinished.div_ceil(load.slots.unwrap_or(1)).max(1);
        self.history.retain(|sample| now - sample.at < WINDOW);
        self.history.push_back(LoadSample {
            at: now,
            workers_needed,
            progress: load.progress,
        });
        self.history
            .iter()
            .map(|sample| sample.workers_needed)
            .fold(workers_needed, u32::max)
    }

    /// The increase doubles for as long as all of it is used.
    fn grow(&mut self, ceiling: u32) {
        let grown = self.target + self.increase;
        self.target = grown.min(ceiling);
        self.increase = if grown <= ceiling { self.increase * 2 } else { 1 };
    }

    fn reset_backlog(&mut self) {
        self.grow_at = None;
        self.increase = 1;
    }

    /// How many of `held` workers to release, when `idle` of them have been so for the idle timeout.
    pub(crate) fn surplus(&self, bounds: &WorkerBounds, held: u32, idle: u32) -> u32 {
        let above_target = held.saturating_sub(self.target);
        let above_max = held.saturating_sub(bounds.max);
        idle.min(above_target).max(above_max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: TaskBacklog = TaskBacklog {
        waiting: 90,
        unfinished: 100,
        slots: Some(2),
        progress: 0.1,
        startup: Time::from_secs(3),
    };

    /// The target after each second.
    fn targets(bounds: WorkerBounds, load: impl Fn(u64) -> TaskBacklog, seconds: u64) -> Vec<u32> {
        let mut ramp = Ramp::new(&bounds);
        let mut observe = |second| {
            ramp.observe(&bounds, &load(second), Time::from_secs(second));
            ramp.target()
        };
        (0..seconds).map(&mut observe).collect()
    }

    fn bounds(max: u32) -> WorkerBounds {
        WorkerBounds {
            max,
            ..WorkerBounds::of(&WorkersSpec::UNSET)
        }
    }

    #[test]
    fn a_backlog_adds_one_two_four_up_to_the_need_or_the_max() {
        assert_eq!(targets(bounds(99), |_| BUSY, 8), [1, 2, 4, 8, 16, 32, 50, 50]);
        assert_eq!(targets(bounds(5), |_| BUSY, 5), [1, 2, 4, 5, 5]);
        assert_eq!(
            targets(
                WorkerBounds {
                    backlog_timeout: Time::from_secs(3),
                    ..bounds(5)
                },
                |_| BUSY,
                5
            ),
            [1, 1, 1, 2, 4]
        );
    }

    #[test]
    fn gaps_between_bursts_do_not_reset_the_ramp_but_a_lull_lowers_the_target() {
        let quiet = TaskBacklog {
            waiting: 0,
            unfinished: 1,
            ..BUSY
        };
        let load = |second| if second % 2 == 0 && second < 5 { BUSY } else { quiet };
        assert_eq!(
            targets(
                WorkerBounds {
                    min: 2,
                    initial: 2,
                    ..bounds(12)
                },
                load,
                9
            ),
            [2, 3, 5, 9, 12, 12, 12, 2, 2]
        );
    }

    #[test]
    fn a_job_about_to_end_gets_no_more_workers() {
        assert_eq!(
            targets(
                bounds(9),
                |second| TaskBacklog {
                    progress: 0.3 * second as f64,
                    ..BUSY
                },
                4
            ),
            [1, 1, 1, 1]
        );
    }

    #[test]
    fn the_initial_workers_are_asked_for_until_the_first_has_worked_a_while() {
        let load = |second| TaskBacklog {
            waiting: 1,
            unfinished: 1,
            slots: (second >= 5).then_some(1),
            ..BUSY
        };
        assert_eq!(
            targets(
                WorkerBounds {
                    initial: 4,
                    ..bounds(9)
                },
                load,
                9
            ),
            [4, 4, 4, 4, 4, 4, 4, 4, 1]
        );
    }

    #[test]
    fn idle_workers_are_released_down_to_the_target_and_any_above_the_max() {
        let ramp = Ramp::new(&WorkerBounds {
            initial: 2,
            ..bounds(5)
        });
        assert_eq!(
            [(5, 0), (5, 1), (5, 5), (7, 0)].map(|(held, idle)| ramp.surplus(&bounds(5), held, idle)),
            [0, 1, 3, 2]
        );
    }
}
