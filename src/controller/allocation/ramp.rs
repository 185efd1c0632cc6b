//! How many workers a job asks for: Spark's dynamic allocation, with the backlog measured across waves.
//!
//! Trees grow in many short waves, so the queue empties for a moment again and again. Here a backlog has cleared,
//! and the need has fallen, only once that has been so for a whole [`WINDOW`].

use std::collections::VecDeque;

use policyjob_engine::Time;

use crate::api::workers::{Span, WorkersSpec};

const WINDOW: Time = Time::from_secs(3);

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
        let span = |span: &Option<Span>, seconds| {
            span.as_ref()
                .and_then(Span::duration)
                .unwrap_or(Time::from_secs(seconds))
        };
        let min = workers.min.unwrap_or(0);
        let initial = workers.initial.unwrap_or(1).max(min);
        Self {
            min,
            max: workers.max.unwrap_or(initial.max(10)).max(min),
            initial,
            backlog_timeout: span(&workers.backlog_timeout, 1),
            sustained_backlog_timeout: span(&workers.sustained_backlog_timeout, 1),
            idle_timeout: span(&workers.idle_timeout, 60),
        }
    }
}

/// What a job's driver has to do.
#[derive(Clone, Copy, Debug)]
pub struct Load {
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

#[derive(Clone, Debug)]
pub struct Ramp {
    target: u32,
    step: u32,
    /// When the target may next grow, while there is a backlog.
    grow_at: Option<Time>,
    last_backlog: Time,
    /// The workers needed and the progress, at recent times.
    history: VecDeque<(Time, u32, f64)>,
    /// When the first worker connected.
    began: Option<Time>,
}

impl Ramp {
    pub fn new(bounds: &WorkerBounds) -> Self {
        Self {
            target: bounds.initial.min(bounds.max),
            step: 1,
            grow_at: None,
            last_backlog: Time::ZERO,
            history: VecDeque::new(),
            began: None,
        }
    }

    pub fn target(&self) -> u32 {
        self.target
    }

    /// Whether, at its recent pace, the job will end before a new worker could start.
    fn ends_soon(&self, load: &Load, now: Time) -> bool {
        let Some(&(then, _, progress)) = self.history.front() else {
            return false;
        };
        (load.progress - progress) * load.startup.as_secs_f64() > (1.0 - load.progress) * (now - then).as_secs_f64()
    }

    pub fn observe(&mut self, bounds: &WorkerBounds, load: &Load, now: Time) {
        self.history.retain(|&(then, _, _)| now - then < WINDOW);
        self.history.push_back((
            now,
            load.unfinished.div_ceil(load.slots.unwrap_or(1)).max(1),
            load.progress,
        ));
        let needed = self.history.iter().map(|&(_, needed, _)| needed).max().unwrap_or(1);
        if load.waiting > 0 {
            self.last_backlog = now;
            self.grow_at.get_or_insert(now + bounds.backlog_timeout);
        } else if now - self.last_backlog >= WINDOW {
            (self.grow_at, self.step) = (None, 1);
        }
        self.began = self.began.or(load.slots.map(|_| now));
        // The first tasks only look at the input, and say nothing of the need that `initial` was set for.
        let settled = self.began.is_some_and(|began| now - began >= WINDOW);
        if needed < self.target && settled {
            (self.target, self.step) = (needed, 1);
        } else if needed > self.target && self.grow_at.is_some_and(|at| at <= now) && !self.ends_soon(load, now) {
            let grown = (self.target + self.step).min(needed).min(bounds.max);
            self.step = if grown == self.target + self.step {
                self.step * 2
            } else {
                1
            };
            (self.target, self.grow_at) = (grown, Some(now + bounds.sustained_backlog_timeout));
        } else if needed <= self.target && self.grow_at.is_some_and(|at| at <= now) {
            // These tasks wait for workers that are asked for already, which does not count toward the next step.
            (self.grow_at, self.step) = (None, 1);
        }
        self.target = self.target.clamp(bounds.min, bounds.max);
    }

    /// How many of `held` workers to release, when `idle` of them have been so for the idle timeout.
    pub fn surplus(&self, bounds: &WorkerBounds, held: u32, idle: u32) -> u32 {
        idle.min(held.saturating_sub(self.target))
            .max(held.saturating_sub(bounds.max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: Load = Load {
        waiting: 90,
        unfinished: 100,
        slots: Some(2),
        progress: 0.1,
        startup: Time::from_secs(3),
    };

    /// The target after each second.
    fn targets(bounds: WorkerBounds, load: impl Fn(u64) -> Load, seconds: u64) -> Vec<u32> {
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
    fn gaps_between_waves_do_not_reset_the_ramp_but_a_lull_lowers_the_target() {
        let quiet = Load {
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
                |second| Load {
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
        let load = |second| Load {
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
