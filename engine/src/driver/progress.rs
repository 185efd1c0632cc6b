//! A job's stages, how far it has come, and how long each took.

use policyjob_protocol::job::Job;
use policyjob_protocol::timings::StageTime;

use crate::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    #[default]
    Inspect,
    Profile,
    Lock,
    Grow,
    Allocate,
    Evaluate,
    Score,
    Commit,
}

impl std::fmt::Display for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}"))
    }
}

#[derive(Clone, Debug)]
pub struct Progress {
    /// Each stage's usual part of the whole, in the order of [`Stage`].
    weights: [f64; 8],
    stage: Stage,
    /// The stage's steps: those done, and all.
    steps: (u64, u64),
    /// When the stage began, and how many tasks had been done by then.
    began: (Time, u64),
    past: Vec<StageTime>,
}

impl Progress {
    pub fn new(job: &Job) -> Self {
        let (train, score) = (f64::from(job.train.is_some()), f64::from(job.score.is_some()));
        let weights = [
            0.5,
            6.0 * train,
            8.0 * train,
            70.0 * train,
            13.0 * f64::from(job.prices.budget.is_some()),
            2.0 * train,
            13.0 * score,
            0.5,
        ];
        Self {
            weights,
            stage: Stage::Inspect,
            steps: (0, 1),
            began: (Time::ZERO, 0),
            past: Vec::new(),
        }
    }

    pub fn begin(&mut self, stage: Stage, steps: u64, now: Time, tasks_done: u64) {
        if stage != self.stage {
            let (then, tasks_then) = std::mem::replace(&mut self.began, (now, tasks_done));
            self.past.push(StageTime {
                stage: self.stage.to_string(),
                seconds: now.saturating_sub(then).as_secs_f64(),
                tasks: tasks_done - tasks_then,
            });
        }
        (self.stage, self.steps) = (stage, (0, steps.max(1)));
    }

    pub fn advance(&mut self, steps: u64) {
        self.steps.0 = self.steps.1.min(self.steps.0 + steps);
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn fraction(&self) -> f64 {
        let (before, current) = (&self.weights[..self.stage as usize], self.weights[self.stage as usize]);
        (before.iter().sum::<f64>() + current * self.steps.0 as f64 / self.steps.1 as f64)
            / self.weights.iter().sum::<f64>()
    }

    pub fn past(&self) -> &[StageTime] {
        &self.past
    }
}
