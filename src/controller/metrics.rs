//! Prometheus metrics and the health probes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::routing::get;
use policyjob_engine::driver::TaskRecord;
use policyjob_shuffle::store::StoreUsage;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::tenant::Census;
use crate::api::status::Phase;

type MetricLabels = Vec<(&'static str, String)>;

pub struct Metrics {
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
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("policyjob");
        let (to, seconds): (_, fn() -> Histogram) =
            (&mut registry, || Histogram::new(exponential_buckets(0.004, 4.0, 9)));
        Self {
            leader: add(to, "leader", "Whether this replica holds the lease", Gauge::default()),
            jobs: add(to, "jobs", "Jobs by phase", Family::default()),
            workers: add(
                to,
                "workers",
                "Workers that are running, and that jobs ask for",
                Family::default(),
            ),
            backlog: add(to, "backlog_tasks", "Tasks that wait for a worker", Family::default()),
            quota_limited: add(
                to,
                "quota_limited_jobs",
                "Jobs that a quota holds below their demand",
                Family::default(),
            ),
            quota_wait: add(
                to,
                "quota_wait_seconds",
                "Time that jobs spent held below their demand",
                Family::default(),
            ),
            creates: add(
                to,
                "pod_creates",
                "Real creates of worker pods, by result",
                Family::default(),
            ),
            task_seconds: add(
                to,
                "task_seconds",
                "Time from giving out a task to its report",
                Family::new_with_constructor(seconds),
            ),
            shuffled: add(
                to,
                "shuffle_bytes",
                "Bytes that tasks put to the shuffle service",
                Family::default(),
            ),
            rows: add(to, "rows", "Rows that tasks read from their input", Family::default()),
            stored: add(
                to,
                "shuffle_stored_bytes",
                "Bytes that each node's shuffle service holds",
                Family::default(),
            ),
            registry,
        }
    }

    /// Sets a namespace's gauges, and removes those that are zero so that old namespaces leave no series.
    pub fn set_census(&self, namespace: &str, census: &Census, since_last: policyjob_engine::Time) {
        let labels = |extra: Option<(&'static str, String)>| {
            [("namespace", namespace.to_owned())]
                .into_iter()
                .chain(extra)
                .collect::<MetricLabels>()
        };
        let set = |family: &Family<MetricLabels, Gauge>, extra, value| {
            if value == 0 {
                family.remove(&labels(extra));
            } else {
                family.get_or_create(&labels(extra)).set(value);
            }
        };
        for phase in [
            Phase::Pending,
            Phase::Queued,
            Phase::Running,
            Phase::Suspended,
            Phase::Succeeded,
            Phase::Failed,
        ] {
            set(
                &self.jobs,
                Some(("phase", format!("{phase:?}"))),
                *census.phases.get(&phase).unwrap_or(&0),
            );
        }
        set(&self.workers, Some(("state", "running".into())), census.running_workers);
        set(&self.workers, Some(("state", "target".into())), census.target_workers);
        set(&self.backlog, None, census.backlog);
        let waited = self.quota_limited.get(&labels(None)).map_or(0, |gauge| gauge.get());
        if waited > 0 {
            self.quota_wait
                .get_or_create(&labels(None))
                .inc_by(waited as f64 * since_last.as_secs_f64());
        }
        set(&self.quota_limited, None, census.quota_limited);
    }

    pub fn count_create(&self, result: &str) {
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

    pub fn set_stored(&self, nodes: impl Iterator<Item = (String, StoreUsage)>) {
        self.stored.clear();
        for (node, usage) in nodes {
            self.stored.get_or_create(&vec![("node", node)]).set(usage.bytes as i64);
        }
    }
}

/// A standby is ready too, or a rollout could never replace the leader. Workers that dial it try again.
pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>) -> std::io::Result<()> {
    let scrape = async move || {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &metrics.registry);
        (
            [(
                "content-type",
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            )],
            text,
        )
    };
    let routes = axum::Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get("ok"))
        .route("/readyz", get("ok"));
    axum::serve(listener, routes).await
}
