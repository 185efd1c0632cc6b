//! Carrying out a namespace's commands, on the API server and on its jobs' drivers.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Pod, PodSpec};
use k8s_openapi::api::events::v1::Event as ClusterEvent;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::core::{NamespaceResourceScope, Request};
use kube::{Api, Resource, ResourceExt};
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::runtime::DriverRuntime;
use policyjob_engine::driver::{Driver, Event, Supervision};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::NamespaceTask;
use super::hooks::ControllerHooks;
use crate::api::API_VERSION;
use crate::api::job::job_resource;
use crate::api::pool::PolicyPool;
use crate::api::schedule::schedule_resource;
use crate::controller::allocation::cost::cost;
use crate::controller::reconcile::{Command, EventType, Refusal};
use crate::controller::resources::labels::JobUid;
use crate::controller::{FIELD_MANAGER, RunningDriver};

const COMMAND_TIMEOUT: Time = Time::from_secs(30);
/// The API server refuses an event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;
/// Stands for the status code of a call that got no answer.
const NO_STATUS_CODE: u16 = 0;

impl NamespaceTask {
    /// A command that fails is not retried here: the next reconcile decides it again.
    #[tracing::instrument(skip_all, fields(namespace = self.namespace))]
    pub(crate) async fn carry_out(&mut self, commands: Vec<Command>) {
        let mut refused_jobs = BTreeSet::new();
        for command in commands {
            if !self.operator.leadership.holds() {
                // This replica is about to exit. What it has decided must not reach the cluster.
                return std::future::pending().await;
            }
            if matches!(&command, Command::CreatePod { job, .. } if refused_jobs.contains(job)) {
                continue;
            }

            let status_of = match &command {
                Command::WriteJobStatus { job: object, .. } | Command::WriteScheduleStatus { schedule: object, .. } => {
                    object.uid.clone()
                }
                _ => None,
            };
            match tokio::time::timeout(COMMAND_TIMEOUT, self.execute(command, &mut refused_jobs)).await {
                Ok(Ok(())) => {}
                Ok(Err(kube::Error::Api(status))) if status.is_not_found() => {}
                failed => {
                    tracing::warn!(?failed, "a call to the API server failed");
                    if let Some(uid) = status_of {
                        self.reconciler.status_write_failed(&uid);
                    }
                }
            }
        }
    }

    /// Carries out one command. A job whose pod is not created joins `refused_jobs`.
    async fn execute(&mut self, command: Command, refused_jobs: &mut BTreeSet<JobUid>) -> kube::Result<()> {
        let apply = PatchParams::apply(FIELD_MANAGER).force();
        match command {
            Command::StartDriver {
                job,
                work,
                retry_policy,
                begun,
            } => {
                let supervision = Supervision {
                    namespace: self.namespace.clone(),
                    begun,
                };
                let driver = Driver::new(work, self.operator.settings.tuning.into(), retry_policy);
                self.start_driver(job, driver.supervised(&supervision));
            }
            Command::StopDriver { job } => self.stop_driver(&job),
            Command::NotifyDriver { job, event } => {
                if let Some(driver) = self.drivers.get(&job) {
                    driver.handle(event);
                }
            }
            Command::CreatePod { job, pod, assumed } => {
                if !self.create_pod(&job, &pod, &assumed).await {
                    refused_jobs.insert(job);
                }
            }
            Command::DeletePod { name, force } => {
                let params = DeleteParams {
                    grace_period_seconds: force.then_some(0),
                    ..DeleteParams::default()
                };
                self.api::<Pod>().delete(&name, &params).await?;
            }
            Command::WriteJobStatus { job, status } => self.write_status(&job_resource(), job, status).await?,
            Command::WriteScheduleStatus { schedule, status } => {
                self.write_status(&schedule_resource(), schedule, status).await?;
            }
            Command::CreateJob { schedule, time, job } => self.create_job(schedule, time, &job).await,
            Command::WritePoolStatus { name, status } => {
                let patch = json!({"apiVersion": API_VERSION, "kind": "PolicyPool", "status": status});
                self.api::<PolicyPool>()
                    .patch_status(&name, &apply, &Patch::Apply(patch))
                    .await?;
            }
            Command::DeleteJob { job } => {
                // The version keeps a job that was just edited, and so is no longer finished, from being deleted.
                let preconditions = Preconditions {
                    uid: job.uid,
                    resource_version: job.resource_version,
                };
                let params = DeleteParams::background().preconditions(preconditions);
                self.job_api().delete(&job.name.unwrap_or_default(), &params).await?;
            }
            Command::RecordEvent { about, type_, cause } => self.record_event(about, type_, cause),
            Command::CountOutcome(outcome) => self.operator.metrics.count_outcome(&self.namespace, outcome),
            Command::CountUsage { pool, usage } => self.operator.metrics.count_usage(&self.namespace, pool, usage),
        }
        Ok(())
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.operator.client.clone(), &self.namespace)
    }

    fn job_api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.operator.client.clone(), &self.namespace, &job_resource())
    }

    async fn write_status(
        &self,
        resource: &ApiResource,
        object: ObjectReference,
        status: impl Serialize,
    ) -> kube::Result<()> {
        let patch = json!({
            "apiVersion": object.api_version,
            "kind": object.kind,
            "metadata": {"uid": object.uid},
            "status": status,
        });
        let api = Api::<DynamicObject>::namespaced_with(self.operator.client.clone(), &self.namespace, resource);
        let apply = PatchParams::apply(FIELD_MANAGER).force();
        api.patch_status(&object.name.unwrap_or_default(), &apply, &Patch::Apply(patch))
            .await?;
        Ok(())
    }

    /// Creates an object, and has the API server refuse a field that it does not know, which it would otherwise drop.
    async fn create_strictly<K: DeserializeOwned>(
        &self,
        url: &str,
        object: &impl Serialize,
        dry_run: bool,
    ) -> kube::Result<K> {
        let params = PostParams {
            dry_run,
            field_manager: Some(FIELD_MANAGER.into()),
        };
        let body = serde_json::to_vec(object).map_err(kube::Error::SerdeError)?;
        let mut request = Request::new(url)
            .create(&params, body)
            .map_err(kube::Error::BuildRequest)?;
        // `PostParams` has no such option.
        if let Ok(strict) = format!("{}&fieldValidation=Strict", request.uri()).parse() {
            *request.uri_mut() = strict;
        }
        self.operator.client.request(request).await
    }

    async fn create_job(&mut self, schedule: ObjectReference, time: Timestamp, job: &Value) {
        let api = self.job_api();
        let answer = match self
            .create_strictly::<DynamicObject>(api.resource_url(), job, false)
            .await
        {
            Ok(created) => {
                let cause = Cause::new("JobCreated", format!("created job {} for {time}", created.name_any()));
                self.record_event(schedule.clone(), EventType::Normal, cause);
                Ok(())
            }
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            Err(kube::Error::Api(status)) => Err(status.message),
            Err(other) => Err(other.to_string()),
        };
        let uid = schedule.uid.unwrap_or_default();
        self.reconciler
            .create_answered(&uid, time, answer, self.started.elapsed());
        self.waker.notify_one();
    }

    fn start_driver(&mut self, job: JobUid, driver: Driver) {
        let operator = &self.operator;
        let hooks = ControllerHooks {
            shuffle_services: operator.shuffle_services.clone(),
            metrics: operator.metrics.clone(),
            waker: self.waker.clone(),
        };
        let runtime = DriverRuntime::start(driver, Arc::new(hooks));

        // The ready services change only under this lock, so the driver misses no change.
        let mut all_drivers = operator.drivers.lock();
        runtime.handle(Event::Services(operator.shuffle_services.ready()));
        let running = RunningDriver {
            namespace: self.namespace.clone(),
            runtime: runtime.clone(),
        };
        all_drivers.insert(job.clone(), running);

        if let Some(replaced) = self.drivers.insert(job, runtime) {
            replaced.close();
        }
    }

    fn stop_driver(&mut self, job: &JobUid) {
        self.operator.drivers.lock().remove(job);
        if let Some(driver) = self.drivers.remove(job) {
            driver.close();
        }
        self.operator.shuffle_services.request_sweep();
        // The next reconcile gives back its room.
        self.waker.notify_one();
    }

    /// Creates a pod after a dry run, and says whether it did.
    async fn create_pod(&mut self, job: &JobUid, pod: &Pod, assumed: &PodSpec) -> bool {
        let mut answer = self.dry_run(pod).await;
        let is_as_assumed = answer
            .as_ref()
            .is_ok_and(|admitted| takes_same_quota(admitted, assumed));

        let mut created = None;
        if is_as_assumed && self.operator.leadership.holds() {
            match self.create_for_real(pod).await {
                Ok(pod) => created = Some(pod),
                Err(refusal) => answer = Err(refusal),
            }
        }

        let now = self.started.elapsed();
        self.reconciler.admission_answered(job, answer, now);
        let (Some(pod), Some(reference)) = (created, self.reconciler.job_reference(job)) else {
            return false;
        };

        let name = pod.name_any();
        let held = self.reconciler.pod_created(job, pod, now);
        let cause = Cause::new("ScaledUp", format!("created pod {name}; the job has {held}"));
        self.record_event(reference, EventType::Normal, cause);
        true
    }

    /// The pod as admission would leave it.
    async fn dry_run(&self, pod: &Pod) -> Result<PodSpec, Refusal> {
        let admitted: kube::Result<Pod> = self.create_strictly(self.api::<Pod>().resource_url(), pod, true).await;
        Ok(admitted.map_err(refusal)?.spec.unwrap_or_default())
    }

    async fn create_for_real(&self, pod: &Pod) -> Result<Pod, Refusal> {
        let result = self
            .create_strictly(self.api::<Pod>().resource_url(), pod, false)
            .await
            .map_err(refusal);
        self.operator.metrics.count_create(match &result {
            Ok(_) => "created",
            Err(Refusal::Quota(_)) => "refused_for_quota",
            Err(_) => "failed",
        });
        result
    }

    /// Events are a courtesy, so nothing waits for one or tries it again.
    fn record_event(&self, about: ObjectReference, type_: EventType, cause: Cause) {
        let Cause { reason, message } = cause;
        tracing::info!(job = about.name, reason, message);

        let event = ClusterEvent {
            metadata: ObjectMeta {
                generate_name: Some("policyjob-".into()),
                ..ObjectMeta::default()
            },
            regarding: Some(ObjectReference {
                resource_version: None,
                ..about
            }),
            type_: Some(type_.as_str().into()),
            reason: Some(reason.into()),
            action: Some("Reconcile".into()),
            note: Some(message[..message.floor_char_boundary(MAX_NOTE_BYTES)].into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("policyjob.dev/controller".into()),
            reporting_instance: Some(self.operator.settings.pod.clone()),
            ..ClusterEvent::default()
        };
        let api = self.api::<ClusterEvent>();
        tokio::spawn(async move {
            if let Err(error) = api.create(&PostParams::default(), &event).await {
                tracing::debug!(%error, "cannot record an event");
            }
        });
    }
}

/// The priority class counts too, since it decides which quotas cover a pod.
fn takes_same_quota(a: &PodSpec, b: &PodSpec) -> bool {
    cost(a) == cost(b) && a.priority_class_name == b.priority_class_name
}

fn refusal(error: kube::Error) -> Refusal {
    match error {
        kube::Error::Api(status) => Refusal::classify(status.code, &status.message),
        other => Refusal::classify(NO_STATUS_CODE, &other.to_string()),
    }
}
