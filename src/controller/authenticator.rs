//! Who may work for a job: the holder of a token that the API server bound to one of that job's pods.

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus};
use kube::api::PostParams;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use policyjob_engine::driver::server::{Admitted, Authenticator};
use tonic::Status;

use super::Operator;
use super::command::JobUid;
use super::pods::{AUDIENCE, job_of};

/// The namespace, name and UID of the pod that a reviewed token is bound to.
fn bound_pod(review: &TokenReviewStatus) -> Option<[&str; 3]> {
    let for_us = review.audiences.iter().flatten().any(|audience| audience == AUDIENCE);
    let user = review
        .user
        .as_ref()
        .filter(|_| review.authenticated == Some(true) && for_us)?;
    let (namespace, _) = user
        .username
        .as_ref()?
        .strip_prefix("system:serviceaccount:")?
        .split_once(':')?;
    let extra = |key: &str| {
        Some(
            user.extra
                .as_ref()?
                .get(&format!("authentication.kubernetes.io/{key}"))?
                .first()?
                .as_str(),
        )
    };
    Some([namespace, extra("pod-name")?, extra("pod-uid")?])
}

#[tonic::async_trait]
impl Authenticator for Operator {
    async fn admit(&self, token: &str, job: &str) -> Result<Admitted, Status> {
        let spec = TokenReviewSpec {
            token: token.into(),
            audiences: Some(vec![AUDIENCE.into()]),
        };
        let review = Api::all(self.client.clone())
            .create(
                &PostParams::default(),
                &TokenReview {
                    spec,
                    ..TokenReview::default()
                },
            )
            .await;
        let review = review
            .map_err(|error| Status::unavailable(format!("the token cannot be checked: {error}")))?
            .status
            .unwrap_or_default();
        let Some([namespace, name, uid]) = bound_pod(&review) else {
            let cause = review.error.as_deref().unwrap_or("it is not bound to a pod");
            return Err(Status::unauthenticated(format!("the token is not a worker's: {cause}")));
        };
        let job = &JobUid::new(Some(job));
        let other_job = || Status::permission_denied("the token is not for a worker of this job");
        let pod = self
            .caches
            .pods
            .get(&ObjectRef::new(name).within(namespace))
            .ok_or_else(other_job)?;
        if pod.uid().as_deref() != Some(uid) || job_of(&pod) != *job {
            return Err(other_job());
        }
        // Anyone can put a job's UID on a pod of their own, so the namespace decides.
        let (job_namespace, host) = self
            .hosts
            .lock()
            .get(job)
            .cloned()
            .ok_or_else(|| Status::unavailable("the job is not running"))?;
        if job_namespace != namespace {
            return Err(other_job());
        }
        if host.ended.is_cancelled() || pod.metadata.deletion_timestamp.is_some() {
            return Err(Status::unavailable("the job has no more work for this pod"));
        }
        Ok(Admitted {
            host,
            name: name.into(),
            node: pod
                .spec
                .as_ref()
                .and_then(|spec| spec.node_name.clone())
                .unwrap_or_default(),
        })
    }
}
