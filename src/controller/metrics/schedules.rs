//! The metrics of each schedule.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{MetricLabels, register, set_or_remove};
use crate::api::status::JobOutcome;
use crate::controller::reconcile::ScheduleStats;

pub(super) struct ScheduleMetrics {
    ready: Family<MetricLabels, Gauge>,
    created: Family<MetricLabels, Gauge>,
    last_success: Family<MetricLabels, Gauge>,
    next_time: Family<MetricLabels, Gauge>,
    interval: Family<MetricLabels, Gauge>,
    last_outcome: Family<MetricLabels, Gauge>,
    /// By namespace, the schedules that have series.
    names: Mutex<HashMap<String, Vec<String>>>,
}

impl ScheduleMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            ready: register(registry, "schedule_ready", "Whether a schedule can make its jobs"),
            created: register(
                registry,
                "schedule_creation_timestamp_seconds",
                "When a schedule was made",
            ),
            last_success: register(
                registry,
                "schedule_last_success_timestamp_seconds",
                "When one of a schedule's jobs last succeeded",
            ),
            next_time: register(
                registry,
                "schedule_next_timestamp_seconds",
                "When a schedule is next due",
            ),
            interval: register(
                registry,
                "schedule_interval_seconds",
                "The mean time between a schedule's last two times and its next",
            ),
            last_outcome: register(registry, "schedule_last_outcome", "How a schedule's last job ended"),
            names: Mutex::default(),
        }
    }

    pub fn set_namespace(&self, namespace: &str, schedules: &BTreeMap<String, ScheduleStats>) {
        let mut names = self.names.lock();
        for name in names.remove(namespace).unwrap_or_default() {
            if !schedules.contains_key(&name) {
                self.set(namespace, &name, None);
            }
        }
        for (name, stats) in schedules {
            self.set(namespace, name, Some(stats));
            names.entry(namespace.into()).or_default().push(name.clone());
        }
    }

    /// With no figures, it removes the schedule's series.
    fn set(&self, namespace: &str, name: &str, stats: Option<&ScheduleStats>) {
        let status = stats.map(|stats| &stats.status);
        let labels = vec![("namespace", namespace.to_owned()), ("schedule", name.to_owned())];
        match status {
            Some(status) => {
                let is_ready = status
                    .conditions
                    .iter()
                    .any(|listed| listed.type_ == "Ready" && listed.status == "True");
                self.ready.get_or_create(&labels).set(is_ready.into());
            }
            None => drop(self.ready.remove(&labels)),
        }

        let created = stats.and_then(|stats| stats.created);
        set_or_remove(&self.created, &labels, created.map_or(0, |time| time.as_second()));
        let last_success = status.and_then(|status| status.last_successful_time.as_ref());
        let next_time = status.and_then(|status| status.next_schedule_time.as_ref());
        for (family, time) in [(&self.last_success, last_success), (&self.next_time, next_time)] {
            set_or_remove(family, &labels, time.map_or(0, |time| time.0.as_second()));
        }
        set_or_remove(
            &self.interval,
            &labels,
            stats.and_then(|stats| stats.interval_seconds).unwrap_or(0),
        );
        let last_outcome = status.and_then(|status| Some(status.last_job.as_ref()?.outcome));
        for outcome in JobOutcome::ALL {
            let labels = [&labels[..], &[("outcome", format!("{outcome:?}"))]].concat();
            set_or_remove(&self.last_outcome, &labels, (last_outcome == Some(outcome)).into());
        }
    }
}
