//! The report's last part: how long each stage and each worker took.

use policyjob_learn::phrase::count;
use policyjob_protocol::timings::Timings;
use serde_json::{Value, json};

use super::chart::Axis;
use super::format::number;

/// The most workers that are listed.
const MAX_WORKERS: usize = 40;
/// The timeline spans at least this long.
const MIN_TIMELINE_SECONDS: f64 = 1e-3;
/// It shows two decimals.
const SECONDS_PRECISION: f64 = 0.1;

/// A bar for each stage and each worker.
pub(super) fn section(timings: &Timings) -> Value {
    let total_seconds: f64 = timings.stages.iter().map(|stage| stage.seconds).sum();
    let axis = Axis::over([0.0, total_seconds.max(MIN_TIMELINE_SECONDS)]);
    let place = |second: f64| axis.place(second).min(100.0);
    let bar = |name: &str, from_second: f64, to_second: f64, tasks: u64| {
        json!({
            "name": name,
            "from": place(from_second),
            "width": place(to_second) - place(from_second),
            "seconds": number(to_second - from_second, SECONDS_PRECISION),
            "tasks": count(tasks),
        })
    };

    let mut stages = Vec::new();
    let mut end = 0.0;
    for stage in &timings.stages {
        end += stage.seconds;
        stages.push(bar(&stage.stage, end - stage.seconds, end, stage.tasks));
    }
    let mut workers = Vec::new();
    for worker in timings.workers.iter().take(MAX_WORKERS) {
        workers.push(bar(&worker.name, worker.from_second, worker.to_second, worker.tasks));
    }
    json!({
        "stages": stages,
        "workers": workers,
        "left_out": timings.workers.len().saturating_sub(MAX_WORKERS),
    })
}
