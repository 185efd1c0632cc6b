//! Leader election by Lease. Replicas judge expiry by their own clocks, so those need not agree.

use parking_lot::Mutex;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{sleep, timeout};

use super::ControllerSettings;

/// How long a lease must stay unchanged before another replica takes it.
const DURATION: Duration = Duration::from_secs(15);
/// How long after starting a renewal the leader may write. The rest of the duration is for writes under way.
const VALIDITY: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub struct Leadership {
    api: Api<Lease>,
    name: String,
    identity: String,
    owner: OwnerReference,
    valid_until: Mutex<Option<Instant>>,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}

impl Leadership {
    pub fn new(client: Client, settings: &ControllerSettings, owner: OwnerReference) -> Self {
        let api = Api::namespaced(client, &settings.namespace);
        Self {
            api,
            name: settings.name.clone(),
            identity: settings.pod.clone(),
            owner,
            valid_until: Mutex::default(),
        }
    }

    /// Whether this replica may write. Check it before every write: the process may have been paused.
    pub fn holds(&self) -> bool {
        self.valid_until.lock().is_some_and(|until| Instant::now() < until)
    }

    /// Takes or renews the lease, unless another holds it and `is_stale` does not say that it has expired.
    async fn claim(&self, is_stale: impl FnOnce(&Lease) -> bool) -> kube::Result<bool> {
        let started = Instant::now();
        let found = self.api.get_opt(&self.name).await?;
        let new = || Lease {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                ..ObjectMeta::default()
            },
            spec: None,
        };
        let (exists, mut lease) = (found.is_some(), found.unwrap_or_else(new));
        let is_ours = holder(&lease) == Some(&self.identity);
        if !is_ours && holder(&lease).is_some() && !is_stale(&lease) {
            return Ok(false);
        }
        lease.metadata.owner_references = Some(vec![self.owner.clone()]);
        let (spec, now) = (
            lease.spec.get_or_insert_default(),
            Some(MicroTime(jiff::Timestamp::now())),
        );
        if !is_ours {
            (spec.holder_identity, spec.acquire_time) = (Some(self.identity.clone()), now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(DURATION.as_secs() as i32));
        // The object's resource version makes this fail if another replica wrote first.
        let params = PostParams::default();
        if exists {
            self.api.replace(&self.name, &params, &lease).await
        } else {
            self.api.create(&params, &lease).await
        }?;
        *self.valid_until.lock() = Some(started + VALIDITY);
        Ok(true)
    }

    pub async fn acquire(&self) {
        let mut seen = (None, Instant::now());
        loop {
            let is_stale = |lease: &Lease| {
                if seen.0 != lease.metadata.resource_version {
                    seen = (lease.metadata.resource_version.clone(), Instant::now());
                }
                seen.1.elapsed() > DURATION
            };
            match timeout(VALIDITY, self.claim(is_stale)).await {
                Ok(Ok(true)) => return,
                Ok(Ok(false)) => {}
                failed => tracing::warn!(?failed, "cannot read or take the lease"),
            }
            sleep(RETRY / 2).await;
        }
    }

    /// Renews the lease, and returns only when it is lost.
    pub async fn keep(&self) -> anyhow::Error {
        loop {
            sleep(RETRY).await;
            if !self.holds() {
                return anyhow::anyhow!("the lease was not renewed in time");
            }
            match timeout(2 * RETRY, self.claim(|_| false)).await {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) => return anyhow::anyhow!("another replica took the lease"),
                failed => tracing::warn!(?failed, "cannot renew the lease"),
            }
        }
    }

    /// Stops writing, and lets another replica lead without waiting for the lease to expire.
    pub async fn release(&self) {
        if self.valid_until.lock().take().is_none() {
            return;
        }
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            if holder(&lease) == Some(&self.identity) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            kube::Result::<()>::Ok(())
        };
        if !matches!(timeout(RETRY, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the lease; it will expire");
        }
    }
}
