//! A job's stages, how far it has come, and how long each took.

use std::collections::BTreeMap;

use policyjob_protocol::job::Job;
use policyjob_protocol::timings::StageTime;

use crate::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    #[default]
    Inspect,
    Join,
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

/// The stages that a job has, each with its usual part of the whole.
fn stage_weights(job: &Job) -> BTreeMap<Stage, f64> {
    let mut weights = BTreeMap::from([(Stage::Inspect, 0.5), (Stage::Commit, 0.5)]);
    if job.inputs().any(|(_, input)| !input.joins.is_empty()) {
        weights.insert(Stage::Join, 6.0);
    }
    if job.train.is_some() {
        weights.insert(Stage::Lock, 8.0);
        weights.insert(Stage::Grow, 70.0);
    }
    if job.train.is_some() || job.evaluate.is_some() {
        let folds = job.train.as_ref().and_then(|train| train.holdout.folds());
        let further_fits = folds.unwrap_or(0) + u32::from(job.asked_evaluation().is_some());
        weights.insert(Stage::Profile, 6.0);
        weights.insert(Stage::Evaluate, 2.0 + 70.0 * f64::from(further_fits));
    }
    if job.limits.any() {
        weights.insert(Stage::Allocate, 13.0);
    }
    if job.score.is_some() {
        weights.insert(Stage::Score, 13.0);
    }
    weights
}

#[derive(Clone, Debug)]
pub struct Progress {
    weights: BTreeMap<Stage, f64>,
    stage: Stage,
    steps_done: u64,
    /// All the steps of the current stage; at least one.
    steps: u64,
    stage_began: Time,
    /// How many tasks had been done when the current stage began.
    tasks_before_stage: u64,
    past: Vec<StageTime>,
}

impl Progress {
    pub fn new(job: &Job) -> Self {
        Self {
            weights: stage_weights(job),
            stage: Stage::Inspect,
            steps_done: 0,
            steps: 1,
            stage_began: Time::ZERO,
            tasks_before_stage: 0,
            past: Vec::new(),
        }
    }

    /// Starts a stage. Starting the current one again resets its steps, but not its time.
    pub(crate) fn begin(&mut self, stage: Stage, steps: u64, now: Time, tasks_done: u64) {
        if stage != self.stage {
            self.past.push(StageTime {
                stage: self.stage.to_string(),
                seconds: now.saturating_sub(self.stage_began).as_secs_f64(),
                tasks: tasks_done - self.tasks_before_stage,
            });
            self.stage = stage;
            self.stage_began = now;
            self.tasks_before_stage = tasks_done;
        }
        self.steps_done = 0;
        self.steps = steps.max(1);
    }

    pub(crate) fn advance(&mut self, steps: u64) {
        self.steps_done = self.steps.min(self.steps_done + steps);
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// How much of the job is done, from 0 to 1.
    pub(crate) fn fraction(&self) -> f64 {
        let total: f64 = self.weights.values().sum();
        let earlier: f64 = self.weights.range(..self.stage).map(|(_, weight)| weight).sum();
        let current = self.weights.get(&self.stage).copied().unwrap_or(0.0);
        (earlier + current * self.steps_done as f64 / self.steps as f64) / total
    }

    /// The stages that have ended.
    pub(crate) fn past(&self) -> &[StageTime] {
        &self.past
    }
}
