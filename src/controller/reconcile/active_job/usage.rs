//! What a job's pods have requested over time.

use k8s_openapi::api::core::v1::Pod;
use policyjob_engine::Time;

use crate::api::quantity::ONE;
use crate::api::status::WorkerUsage;
use crate::controller::allocation::cost::cost;
use crate::controller::reconcile::pod_health::has_ended;

const GIB: f64 = (1 << 30) as f64;
/// A status gives thousandths.
const SHOWN_PARTS: f64 = 1000.0;

/// That of some pods over `time`. A pod uses nothing before it has a node, or after it has ended.
pub(super) fn usage_of<'a>(pods: impl Iterator<Item = &'a Pod>, time: Time) -> WorkerUsage {
    let mut usage = WorkerUsage::default();
    let specs = pods.filter(|pod| !has_ended(pod)).filter_map(|pod| pod.spec.as_ref());
    for spec in specs.filter(|spec| spec.node_name.is_some()) {
        let requested = cost(spec);
        let over_time =
            |resource: &str| requested.get(resource).copied().unwrap_or(0) as f64 / ONE as f64 * time.as_secs_f64();
        usage.cpu_seconds += over_time("cpu");
        usage.memory_gib_seconds += over_time("memory") / GIB;
    }
    usage
}

pub(super) fn rounded(usage: WorkerUsage) -> WorkerUsage {
    let round = |amount: f64| (amount * SHOWN_PARTS).round() / SHOWN_PARTS;
    WorkerUsage {
        cpu_seconds: round(usage.cpu_seconds),
        memory_gib_seconds: round(usage.memory_gib_seconds),
    }
}
