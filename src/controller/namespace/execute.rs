//! Carrying out a namespace's commands, on the API server and on its jobs' drivers.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ObjectReference, Pod, PodSpec};
use k8s_openapi::api::events::v1::Event as ClusterEvent;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::runtime::{DriverHooks, DriverRuntime};
use policyjob_engine::driver::{Event, TaskRecord};
use policyjob_protocol::id::AttemptId;
use policyjob_protocol::task::ServiceAddress;
use policyjob_shuffle::Order;
use serde_json::json;
use tokio::sync::Notify;

use super::Namespace;
use crate::api::pool::PolicyPool;
use crate::controller::allocation::cost::cost;
use crate::controller::cache::job_resource;
use crate::controller::command::{Command, JobUid};
use crate::controller::metrics::Metrics;
use crate::controller::refusal::{Refusal, refusal};
use crate::controller::shuffle::Shuffles;
use crate::controller::{MANAGER, Operator};

const CALL_LIMIT: Time = Time::from_secs(30);

struct Wiring {
    shuffles: Shuffles,
    metrics: Arc<Metrics>,
    waker: Arc<Notify>,
}

impl DriverHooks for Wiring {
    fn release(&self, scope: &str, service: ServiceAddress, attempts: Vec<AttemptId>) {
        let (shuffles, order) = (
            self.shuffles.clone(),
            Order::Release {
                scope: scope.into(),
                attempts,
            },
        );
        tokio::spawn(async move { shuffles.order(&service, &order).await });
    }

    fn record(&self, task: TaskRecord) {
        self.metrics.record(task);
    }

    fn changed(&self) {
        self.waker.notify_one();
    }
}

impl Namespace {
    /// A command that fails is not retried here: the next look decides it again.
    #[tracing::instrument(skip_all, fields(namespace = self.name))]
    pub async fn carry_out(&mut self, commands: Vec<Command>) {
        let mut refused = BTreeSet::new();
        for command in commands {
            if !self.operator.leadership.holds() {
                // This replica is about to exit. What it has decided must not reach the cluster.
                return std::future::pending().await;
            }
            if matches!(&command, Command::CreatePod { job, .. } if refused.contains(job)) {
                continue;
            }
            let written = if let Command::WriteStatus { job, .. } = &command {
                Some(JobUid::new(job.uid.as_deref()))
            } else {
                None
            };
            let done = tokio::time::timeout(CALL_LIMIT, self.execute(command, &mut refused)).await;
            match done {
                Ok(Ok(())) => {}
                Ok(Err(kube::Error::Api(status))) if status.is_not_found() => {}
                failed => {
                    tracing::warn!(?failed, "a call to the API server failed");
                    written
                        .and_then(|job| self.tenant.jobs.get_mut(&job))
                        .into_iter()
                        .for_each(|job| job.ledger.write_failed());
                }
            }
        }
    }

    fn api<K: kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.operator.client.clone(), &self.name)
    }

    async fn execute(&mut self, command: Command, refused: &mut BTreeSet<JobUid>) -> kube::Result<()> {
        let jobs = Api::<DynamicObject>::namespaced_with(self.operator.client.clone(), &self.name, &job_resource());
        let apply = PatchParams::apply(MANAGER).force();
        match command {
            Command::StartDriver {
                job,
                work,
                retry_policy,
            } => {
                let Operator {
                    shuffles,
                    metrics,
                    settings,
                    hosts,
                    ..
                } = &*self.operator;
                let wiring = Wiring {
                    shuffles: shuffles.clone(),
                    metrics: metrics.clone(),
                    waker: self.waker.clone(),
                };
                let (host, mut hosts) = (
                    DriverRuntime::start(work, settings.tuning.into(), retry_policy, Arc::new(wiring)),
                    hosts.lock(),
                );
                host.handle(Event::Services(shuffles.ready()));
                hosts.insert(job.clone(), (self.name.clone(), host.clone()));
                self.hosts.insert(job, host).inspect(|replaced| replaced.close());
            }
            Command::StopDriver { job } => {
                self.operator.hosts.lock().remove(&job);
                self.hosts.remove(&job).inspect(|host| host.close());
                self.operator.shuffles.sweep.notify_one();
            }
            Command::Tell { job, event } => self
                .hosts
                .get(&job)
                .into_iter()
                .for_each(|host| host.handle(event.clone())),
            Command::CreatePod { job, pod, assumed } => {
                if !self.create(&job, &pod, &assumed).await {
                    refused.insert(job);
                }
            }
            Command::DeletePod { name, force } => {
                self.api::<Pod>()
                    .delete(
                        &name,
                        &DeleteParams {
                            grace_period_seconds: force.then_some(0),
                            ..DeleteParams::default()
                        },
                    )
                    .await?;
            }
            Command::WriteStatus { job, status } => {
                let patch = json!({"apiVersion": job.api_version, "kind": job.kind, "metadata": {"uid": job.uid}, "status": status});
                jobs.patch_status(&job.name.unwrap_or_default(), &apply, &Patch::Apply(patch))
                    .await?;
            }
            Command::WritePool { name, status } => {
                let patch = json!({"apiVersion": "policyjob.dev/v1", "kind": "PolicyPool", "status": status});
                self.api::<PolicyPool>()
                    .patch_status(&name, &apply, &Patch::Apply(patch))
                    .await?;
            }
            Command::DeleteJob { job } => {
                // The version keeps a job that was just edited, and so is no longer finished, from being deleted.
                let params = DeleteParams::background().preconditions(Preconditions {
                    uid: job.uid,
                    resource_version: job.resource_version,
                });
                jobs.delete(&job.name.unwrap_or_default(), &params).await?;
            }
            Command::Announce { job, warning, cause } => self.announce(job, warning, cause),
        }
        Ok(())
    }

    /// Creates a pod after a dry run, and says whether it did.
    async fn create(&mut self, job: &JobUid, pod: &Pod, assumed: &PodSpec) -> bool {
        let classify = |error: kube::Error| match error {
            kube::Error::Api(status) => refusal(status.code, &status.message),
            other => refusal(0, &other.to_string()),
        };
        let dry_run = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        let mut answer = self
            .api::<Pod>()
            .create(&dry_run, pod)
            .await
            .map(|pod| pod.spec.unwrap_or_default())
            .map_err(classify);
        let as_assumed = |pod: &PodSpec| {
            cost(pod, false) == cost(assumed, false) && pod.priority_class_name == assumed.priority_class_name
        };
        let mut created = None;
        if answer.as_ref().is_ok_and(as_assumed) && self.operator.leadership.holds() {
            let result = self
                .api::<Pod>()
                .create(&PostParams::default(), pod)
                .await
                .map_err(classify);
            self.operator.metrics.count_create(match &result {
                Ok(_) => "created",
                Err(Refusal::Quota(_)) => "refused_for_quota",
                Err(_) => "failed",
            });
            created = result.map_err(|refusal| answer = Err(refusal)).ok();
        }
        let (now, Some(tracked)) = (self.started.elapsed(), self.tenant.jobs.get_mut(job)) else {
            return false;
        };
        tracked
            .run
            .iter_mut()
            .for_each(|run| run.dry_run_answered(answer.clone(), now));
        let (Some(pod), reference) = (created, tracked.ledger.job.clone()) else {
            return false;
        };
        let name = pod.name_any();
        self.tenant.fleet.created(pod, now);
        let held = self.tenant.fleet.held_by(job);
        self.announce(
            reference,
            false,
            Cause::new("ScaledUp", format!("created pod {name}; the job has {held}")),
        );
        true
    }

    /// Events are a courtesy, so nothing waits for one or tries it again.
    fn announce(&self, job: ObjectReference, warning: bool, Cause { reason, message }: Cause) {
        tracing::info!(job = job.name, reason, message);
        let event = ClusterEvent {
            metadata: ObjectMeta {
                generate_name: Some("policyjob-".into()),
                ..ObjectMeta::default()
            },
            regarding: Some(ObjectReference {
                resource_version: None,
                ..job
            }),
            type_: Some(if warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.into()),
            action: Some("Reconcile".into()),
            note: Some(message[..message.floor_char_boundary(1024)].into()),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            reporting_controller: Some("policyjob.dev/controller".into()),
            reporting_instance: Some(self.operator.settings.pod.clone()),
            ..ClusterEvent::default()
        };
        let api = self.api::<ClusterEvent>();
        tokio::spawn(async move {
            api.create(&PostParams::default(), &event)
                .await
                .inspect_err(|error| tracing::debug!(%error, "cannot record an event"))
        });
    }
}
