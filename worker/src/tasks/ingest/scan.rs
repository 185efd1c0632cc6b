//! The part of Inspect that other workers do: scanning stretches of text.

use std::collections::HashMap;

use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;
use policyjob_protocol::wire::{decode, encode};

use crate::input::{MAX_SPLITS, SharedScans, Stretch, StretchScan};
use crate::tasks::{TaskContext, TaskResult};

/// For a first Inspect, an empty plan. For a second, what was found.
pub(super) fn shared_scans(context: &TaskContext) -> Result<SharedScans> {
    if context.assignment.inputs.is_empty() {
        return Ok(SharedScans::Planning(Default::default()));
    }
    let mut scans = HashMap::new();
    context.merge_shards(0, |found: Vec<(Stretch, StretchScan)>| scans.extend(found))?;
    Ok(SharedScans::Done(scans))
}

/// A shard of stretches for each task, if any have been planned.
pub(super) fn planned_tasks(scans: &SharedScans) -> Result<Option<TaskResult>> {
    let SharedScans::Planning(planned) = scans else {
        return Ok(None);
    };
    let mut stretches = planned.lock();
    stretches.sort_by(|a, b| a.place().cmp(&b.place()));
    // A file may be both trained on and scored.
    stretches.dedup();
    let Some(first) = stretches.first() else {
        return Ok(None);
    };

    let all_bytes: u64 = stretches.iter().map(Stretch::stored_bytes).sum();
    let task_bytes = first.task_bytes().max(all_bytes / MAX_SPLITS as u64 + 1);
    let mut bytes = 0;
    let parts = stretches.split_inclusive(|stretch| {
        bytes += stretch.stored_bytes();
        let is_full = bytes >= task_bytes;
        if is_full {
            bytes = 0;
        }
        is_full
    });
    let shards = parts.map(|part| encode(&part)).collect::<Result<Vec<_>>>()?;
    Ok(Some(TaskResult {
        output: TaskOutput::ScanFirst(shards.len() as u32),
        ..TaskResult::shards(shards)
    }))
}

pub(crate) fn scan_text(context: &TaskContext, part: u32) -> Result<TaskResult> {
    let stretches: Vec<Stretch> = decode(&context.get_shard(part)?)?;
    let mut found = Vec::new();
    for stretch in stretches {
        let scan = stretch.scan(&context.executor.storage)?;
        found.extend(scan.map(|scan| (stretch, scan)));
    }
    Ok(TaskResult::shards(vec![encode(&found)?]))
}
