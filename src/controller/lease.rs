//! Leader election by Lease. Replicas judge expiry by their own clocks, so those need not agree.
//!
//! Not `kube-lease-manager`: it compares the replicas' clocks, and its "is leader" does not lapse when renewals stop.

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use kube::api::PostParams;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::ControllerSettings;

/// How long a lease must stay unchanged before another replica takes it.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long after starting a renewal the leader may write. The rest of the duration is for writes under way.
const VALIDITY: Duration = Duration::from_secs(10);
const ACQUIRE_INTERVAL: Duration = Duration::from_secs(1);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const RENEW_TIMEOUT: Duration = Duration::from_secs(4);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Leadership {
    api: Api<Lease>,
    name: String,
    identity: String,
    owner: OwnerReference,
    valid_until: Mutex<Option<Instant>>,
}

fn holder(lease: &Lease) -> Option<&str> {
    let holder = lease.spec.as_ref()?.holder_identity.as_deref()?;
    (!holder.is_empty()).then_some(holder)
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
    pub(crate) fn holds(&self) -> bool {
        self.valid_until.lock().is_some_and(|until| Instant::now() < until)
    }

    /// Takes or renews the lease, unless another holds it and `is_stale` does not say that it has expired.
    async fn claim(&self, is_stale: impl FnOnce(&Lease) -> bool) -> kube::Result<bool> {
        let started = Instant::now();
        let found = self.api.get_opt(&self.name).await?;
        let exists = found.is_some();
        let mut lease = found.unwrap_or_default();
        let is_anothers = holder(&lease).is_some_and(|holder| holder != self.identity);
        if is_anothers && !is_stale(&lease) {
            return Ok(false);
        }

        self.mark_renewed(&mut lease);
        // The object's resource version makes this fail if another replica wrote first.
        if exists {
            self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        } else {
            self.api.create(&PostParams::default(), &lease).await?;
        }
        *self.valid_until.lock() = Some(started + VALIDITY);
        Ok(true)
    }

    /// Makes the object say that this replica holds the lease as of now.
    fn mark_renewed(&self, lease: &mut Lease) {
        let is_ours = holder(lease) == Some(&self.identity);
        let now = MicroTime(jiff::Timestamp::now());
        lease.metadata.name = Some(self.name.clone());
        lease.metadata.owner_references = Some(vec![self.owner.clone()]);

        let spec = lease.spec.get_or_insert_default();
        if !is_ours {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
    }

    /// Returns once this replica holds the lease.
    pub(crate) async fn acquire(&self) {
        let mut observed_version = None;
        let mut observed_at = Instant::now();
        loop {
            let is_stale = |lease: &Lease| {
                if observed_version != lease.metadata.resource_version {
                    observed_version = lease.metadata.resource_version.clone();
                    observed_at = Instant::now();
                }
                observed_at.elapsed() > LEASE_DURATION
            };
            match timeout(VALIDITY, self.claim(is_stale)).await {
                Ok(Ok(true)) => return,
                Ok(Ok(false)) => {}
                failed => tracing::warn!(?failed, "cannot read or take the lease"),
            }
            sleep(ACQUIRE_INTERVAL).await;
        }
    }

    /// Renews the lease, and returns only when it is lost.
    pub async fn keep(&self) -> anyhow::Error {
        loop {
            sleep(RENEW_INTERVAL).await;
            if !self.holds() {
                return anyhow::anyhow!("the lease was not renewed in time");
            }
            match timeout(RENEW_TIMEOUT, self.claim(|_| false)).await {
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
        if !matches!(timeout(RELEASE_TIMEOUT, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the lease; it will expire");
        }
    }
}
