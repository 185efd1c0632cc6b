//! The labels that pass from a schedule to its jobs and from a job to its pods, and names that must fit a length.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;

use super::canonical::{FINGERPRINT_LENGTH, fingerprint};

/// On a job, the name of its schedule, and in Unix seconds the time that it was made for.
pub(crate) const SCHEDULE_LABEL: &str = "policyjob.dev/schedule";
pub(crate) const SCHEDULED_TIME_LABEL: &str = "policyjob.dev/scheduled-time";
/// On a job that is run by hand for a past day, that day.
pub(crate) const BACKFILL_LABEL: &str = "policyjob.dev/backfill";

pub(crate) const MAX_LABEL_LENGTH: usize = 63;

/// Those by which Kueue puts a pod in a queue, and orders it there.
const QUEUE_LABELS: [&str; 2] = ["kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/priority-class"];

pub(crate) fn queue_labels(object: &ObjectMeta) -> BTreeMap<String, String> {
    let labels = object.labels.iter().flatten();
    labels
        .filter(|(name, _)| QUEUE_LABELS.contains(&name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// A name that fits `limit` characters, with a hash in place of what was cut.
pub(crate) fn shortened(name: &str, limit: usize) -> String {
    let kept = limit - FINGERPRINT_LENGTH - "-".len();
    match name.get(..kept) {
        Some(start) if name.len() > limit => format!("{}-{}", start.trim_end_matches(['.', '-']), fingerprint(&name)),
        _ => name.into(),
    }
}
