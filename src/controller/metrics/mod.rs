//! Prometheus metrics and the health probes.

mod schedules;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use axum::http::StatusCode;
use axum::routing::get;
use policyjob_engine::Time;
use policyjob_engine::driver::TaskRecord;
use policyjob_shuffle::store::StoreUsage;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tokio::net::TcpListener;

use self::schedules::ScheduleMetrics;
use super::reconcile::NamespaceStats;
use crate::api::status::{JobOutcome, Phase, WorkerUsage};

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The buckets of task times, which run from 4 ms to over four minutes.
const FIRST_BUCKET_SECONDS: f64 = 0.004;
const BUCKET_FACTOR: f64 = 4.0;
const BUCKETS: u16 = 9;

type MetricLabels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    jobs: Family<MetricLabels, Gauge>,
    workers: Family<MetricLabels, Gauge>,
    backlog: Family<MetricLabels, Gauge>,
    quota_limited: Family<MetricLabels, Gauge>,
    quota_wait: Family<MetricLabels, Counter<f64, AtomicU64>>,
    creates: Family<MetricLabels, Counter>,
    task_seconds: Family<MetricLabels, Histogram>,
    shuffled: Family<MetricLabels, Counter>,
    rows: Family<MetricLabels, Counter>,
    stored: Family<MetricLabels, Gauge>,
    stored_by_namespace: Family<MetricLabels, Gauge>,
    reserved: Family<MetricLabels, Gauge>,
    waiting_for_space: Family<MetricLabels, Gauge>,
    outcomes: Family<MetricLabels, Counter>,
    cpu: Family<MetricLabels, Counter<f64, AtomicU64>>,
    memory: Family<MetricLabels, Counter<f64, AtomicU64>>,
    schedules: ScheduleMetrics,
    unlisted: Family<MetricLabels, Gauge>,
    /// Whether this replica leads, and can list no namespace at all.
    is_blind: AtomicBool,
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("policyjob");
        Self {
            leader: register(&mut registry, "leader", "Whether this replica holds the lease"),
            jobs: register(&mut registry, "jobs", "Jobs by phase"),
            workers: register(
                &mut registry,
                "workers",
                "Workers that are running, and that jobs ask for",
            ),
            backlog: register(&mut registry, "backlog_tasks", "Tasks that wait for a worker"),
            quota_limited: register(
                &mut registry,
                "quota_limited_jobs",
                "Jobs that a quota holds below their demand",
            ),
            quota_wait: register(
                &mut registry,
                "quota_wait_seconds",
                "Time that jobs spent held below their demand",
            ),
            creates: register(&mut registry, "pod_creates", "Real creates of worker pods, by result"),
            task_seconds: register_as(
                &mut registry,
                "task_seconds",
                "Time from giving out a task to its report",
                Family::<_, _>::new_with_constructor(task_histogram),
            ),
            shuffled: register(
                &mut registry,
                "shuffle_bytes",
                "Bytes that tasks put to the shuffle service",
            ),
            rows: register(&mut registry, "rows", "Rows that tasks read from their input"),
            stored: register(
                &mut registry,
                "shuffle_stored_bytes",
                "Bytes that each node's shuffle service holds",
            ),
            stored_by_namespace: register(
                &mut registry,
                "shuffle_namespace_bytes",
                "Bytes that the shuffle services hold for a namespace",
            ),
            reserved: register(
                &mut registry,
                "shuffle_reserved_bytes",
                "Bytes of the shuffle services that a namespace's jobs have reserved",
            ),
            waiting_for_space: register(
                &mut registry,
                "shuffle_waiting_jobs",
                "Jobs that wait for room in the shuffle services",
            ),
            outcomes: register(&mut registry, "job_outcomes", "Jobs that have ended"),
            cpu: register(
                &mut registry,
                "worker_cpu_seconds",
                "CPUs that workers requested, over their time on a node",
            ),
            memory: register(
                &mut registry,
                "worker_memory_gib_seconds",
                "GiB that workers requested, over their time on a node",
            ),
            schedules: ScheduleMetrics::new(&mut registry),
            unlisted: register(
                &mut registry,
                "unlisted_namespaces",
                "Watched namespaces whose objects cannot be listed",
            ),
            is_blind: AtomicBool::new(false),
            registry,
        }
    }

    /// Sets a namespace's gauges, and removes those that are zero so that old namespaces leave no series.
    pub(crate) fn set_namespace(&self, namespace: &str, stats: &NamespaceStats, reserved_bytes: u64, since_last: Time) {
        let labels = vec![("namespace", namespace.to_owned())];
        let labels_with = |name, value: &str| vec![("namespace", namespace.to_owned()), (name, value.to_owned())];

        for phase in Phase::ALL {
            let jobs = stats.phases.get(&phase).copied().unwrap_or(0);
            set_or_remove(&self.jobs, &labels_with("phase", &format!("{phase:?}")), jobs);
        }
        set_or_remove(&self.workers, &labels_with("state", "running"), stats.running_workers);
        set_or_remove(&self.workers, &labels_with("state", "target"), stats.target_workers);
        set_or_remove(&self.backlog, &labels, stats.backlog);
        set_or_remove(&self.reserved, &labels, reserved_bytes as i64);
        set_or_remove(&self.waiting_for_space, &labels, stats.waiting_for_space);
        self.schedules.set_namespace(namespace, &stats.schedules);
        // A counter that began at one would show no increase for its first job.
        for outcome in JobOutcome::ALL {
            self.outcomes
                .get_or_create(&outcome_labels(namespace, outcome))
                .inc_by(0);
        }

        // The jobs that were limited at the last reconcile have waited since.
        let waiting_jobs = self.quota_limited.get(&labels).map_or(0, |gauge| gauge.get());
        if waiting_jobs > 0 {
            let seconds = waiting_jobs as f64 * since_last.as_secs_f64();
            self.quota_wait.get_or_create(&labels).inc_by(seconds);
        }
        set_or_remove(&self.quota_limited, &labels, stats.quota_limited);
    }

    pub(crate) fn count_outcome(&self, namespace: &str, outcome: JobOutcome) {
        self.outcomes.get_or_create(&outcome_labels(namespace, outcome)).inc();
    }

    pub(crate) fn count_usage(&self, namespace: &str, pool: String, usage: WorkerUsage) {
        let labels = vec![("namespace", namespace.to_owned()), ("pool", pool)];
        self.cpu.get_or_create(&labels).inc_by(usage.cpu_seconds);
        self.memory.get_or_create(&labels).inc_by(usage.memory_gib_seconds);
    }

    pub(crate) fn set_unlisted(&self, namespaces: &[&String], is_all: bool) {
        self.unlisted.clear();
        for &namespace in namespaces {
            self.unlisted
                .get_or_create(&vec![("namespace", namespace.clone())])
                .set(1);
        }
        self.is_blind.store(is_all, Ordering::Relaxed);
    }

    pub(crate) fn count_create(&self, result: &str) {
        self.creates.get_or_create(&vec![("result", result.into())]).inc();
    }

    pub fn record(&self, task: TaskRecord) {
        let labels = vec![("task", task.kind.to_owned())];
        self.task_seconds
            .get_or_create(&labels)
            .observe(task.time.as_secs_f64());
        self.shuffled.get_or_create(&labels).inc_by(task.shuffled_bytes);
        self.rows.get_or_create(&labels).inc_by(task.rows);
    }

    pub(crate) fn set_stored(&self, nodes: impl Iterator<Item = (String, StoreUsage)>) {
        self.stored.clear();
        self.stored_by_namespace.clear();
        for (node, usage) in nodes {
            self.stored.get_or_create(&vec![("node", node)]).set(usage.bytes as i64);
            for (namespace, bytes) in usage.bytes_by_namespace {
                self.stored_by_namespace
                    .get_or_create(&vec![("namespace", namespace)])
                    .inc_by(bytes as i64);
            }
        }
    }
}

fn outcome_labels(namespace: &str, outcome: JobOutcome) -> MetricLabels {
    vec![("namespace", namespace.to_owned()), ("outcome", format!("{outcome:?}"))]
}

fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    register_as(registry, name, help, M::default())
}

fn register_as<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn task_histogram() -> Histogram {
    Histogram::new(exponential_buckets(FIRST_BUCKET_SECONDS, BUCKET_FACTOR, BUCKETS))
}

fn set_or_remove(family: &Family<MetricLabels, Gauge>, labels: &MetricLabels, value: i64) {
    if value == 0 {
        family.remove(labels);
    } else {
        family.get_or_create(labels).set(value);
    }
}

/// A standby is ready too, or a rollout could never replace the leader. Workers that dial it try again.
pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>) -> std::io::Result<()> {
    let probed = metrics.clone();
    let readiness = async move || match probed.is_blind.load(Ordering::Relaxed) {
        true => (StatusCode::SERVICE_UNAVAILABLE, "no watched namespace can be listed"),
        false => (StatusCode::OK, "ok"),
    };
    let scrape = async move || {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = encode(&mut text, &metrics.registry);
        ([("content-type", CONTENT_TYPE)], text)
    };
    let routes = axum::Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get("ok"))
        .route("/readyz", get(readiness));
    axum::serve(listener, routes).await
}
