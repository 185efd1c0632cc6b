//! Who may work for a job: the holder of a token that the API server bound to one of that job's pods.

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus, UserInfo};
use kube::api::PostParams;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, ResourceExt};
use policyjob_engine::driver::server::{Admitted, Authenticator};
use tonic::Status;

use crate::controller::Operator;
use crate::controller::resources::labels::{JobUid, job_of};
use crate::controller::resources::worker_pod::AUDIENCE;

/// The pod that a token is bound to.
struct BoundPod<'a> {
    namespace: &'a str,
    name: &'a str,
    uid: &'a str,
}

impl<'a> BoundPod<'a> {
    /// `None` unless the token is genuine, meant for us, and a pod's.
    fn of(review: &'a TokenReviewStatus) -> Option<Self> {
        let is_for_us = review.audiences.iter().flatten().any(|audience| audience == AUDIENCE);
        if review.authenticated != Some(true) || !is_for_us {
            return None;
        }

        let user = review.user.as_ref()?;
        let account = user.username.as_ref()?.strip_prefix("system:serviceaccount:")?;
        let (namespace, _) = account.split_once(':')?;
        Some(Self {
            namespace,
            name: extra(user, "authentication.kubernetes.io/pod-name")?,
            uid: extra(user, "authentication.kubernetes.io/pod-uid")?,
        })
    }
}

fn extra<'a>(user: &'a UserInfo, key: &str) -> Option<&'a str> {
    let values = user.extra.as_ref()?.get(key)?;
    values.first().map(String::as_str)
}

async fn review_token(client: &Client, token: &str) -> kube::Result<TokenReviewStatus> {
    let spec = TokenReviewSpec {
        token: token.into(),
        audiences: Some(vec![AUDIENCE.into()]),
    };
    let request = TokenReview {
        spec,
        ..TokenReview::default()
    };
    let review = Api::all(client.clone())
        .create(&PostParams::default(), &request)
        .await?;
    Ok(review.status.unwrap_or_default())
}

fn not_for_this_job() -> Status {
    Status::permission_denied("the token is not for a worker of this job")
}

#[tonic::async_trait]
impl Authenticator for Operator {
    async fn admit(&self, token: &str, job: &str) -> Result<Admitted, Status> {
        let review = review_token(&self.client, token)
            .await
            .map_err(|error| Status::unavailable(format!("the token cannot be checked: {error}")))?;
        let Some(bound) = BoundPod::of(&review) else {
            let cause = review.error.as_deref().unwrap_or("it is not bound to a pod");
            return Err(Status::unauthenticated(format!("the token is not a worker's: {cause}")));
        };

        let job = JobUid::new(Some(job));
        let key = ObjectRef::new(bound.name).within(bound.namespace);
        let pod = self.caches.pods.get(&key).ok_or_else(not_for_this_job)?;
        if pod.uid().as_deref() != Some(bound.uid) || job_of(&pod) != job {
            return Err(not_for_this_job());
        }

        let Some(driver) = self.drivers.lock().get(&job).cloned() else {
            return Err(Status::unavailable("the job is not running"));
        };
        // Anyone can put a job's UID on a pod of their own, so the namespace decides.
        if driver.namespace != bound.namespace {
            return Err(not_for_this_job());
        }
        if driver.runtime.ended.is_cancelled() || pod.metadata.deletion_timestamp.is_some() {
            return Err(Status::unavailable("the job has no more work for this pod"));
        }

        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone());
        Ok(Admitted {
            runtime: driver.runtime,
            name: bound.name.into(),
            node: node.unwrap_or_default(),
        })
    }
}
