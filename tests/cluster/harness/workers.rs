//! Which workers ran a job's tasks, as its result records it.

use super::kubectl::text;
use crate::support::Outcome;

#[derive(Debug)]
pub struct RecordedWorker {
    pub name: String,
    pub node: String,
}

pub fn workers(outcome: &Outcome) -> Vec<RecordedWorker> {
    outcome.record()["timings"]["workers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|worker| RecordedWorker {
            name: text(&worker["name"]),
            node: text(&worker["node"]),
        })
        .collect()
}

/// Checks that a new driver finished the job from the checkpoint, with the workers that the old one had.
pub fn assert_adopted(outcome: &Outcome, mut before: Vec<String>) {
    before.sort();
    assert_eq!(outcome.tasks("Profile"), 0);
    let after: Vec<String> = workers(outcome).into_iter().map(|worker| worker.name).collect();
    assert_eq!(after, before);
}
