//! What the API server last said to a job's worker pod: how admission changes it, or why it is refused.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PodSpec;
use policyjob_engine::Time;
use policyjob_engine::cause::Cause;

use super::refusal::{QuotaCharge, Refusal};
use crate::api::quantity::Millis;
use crate::controller::allocation::quota::QuotaLimit;

/// How long an answer from the API server about a pod is relied on.
const REFUSAL_LIFETIME: Time = Time::from_secs(3);
const ADMISSION_LIFETIME: Time = Time::from_secs(60);
/// How long an error from the API server may last before the job shows it and gives up its share.
const TRANSIENT_LIMIT: Time = Time::from_secs(30);

#[derive(Default)]
pub(crate) struct PodAdmission {
    /// The pod as a dry run returned it.
    admitted: Option<Arc<PodSpec>>,
    admitted_at: Time,
    refusal: Option<Refusal>,
    refused_at: Time,
    /// A dry run that is refused for quota returns no pod, so only its message tells what admission adds.
    charge: Option<QuotaCharge>,
    /// Since when every answer has been a transient error.
    failing_since: Option<Time>,
}

impl PodAdmission {
    pub fn record(&mut self, answer: Result<PodSpec, Refusal>, now: Time) {
        if !matches!(answer, Err(Refusal::Transient(_))) {
            self.failing_since = None;
        }
        match answer {
            Ok(pod) => {
                self.admitted = Some(Arc::new(pod));
                self.admitted_at = now;
                self.refusal = None;
                self.charge = None;
            }
            Err(Refusal::Quota(cause)) => {
                self.charge = QuotaCharge::in_message(&cause.message);
                self.refuse(Refusal::Quota(cause), now);
            }
            Err(Refusal::Transient(cause)) => {
                let since = *self.failing_since.get_or_insert(now);
                if now - since >= TRANSIENT_LIMIT {
                    self.refuse(Refusal::Forbidden(cause), now);
                } else {
                    self.refuse(Refusal::Transient(cause), now);
                }
            }
            Err(refusal) => self.refuse(refusal, now),
        }
    }

    fn refuse(&mut self, refusal: Refusal, now: Time) {
        self.refusal = Some(refusal);
        self.refused_at = now;
    }

    /// Forgets the answers about a pod that the job no longer asks for.
    pub(crate) fn forget(&mut self) {
        self.admitted = None;
        self.refusal = None;
        self.charge = None;
    }

    /// What the API server lately said that the pod takes from a limit.
    pub(crate) fn charged_by(&self, limit: &QuotaLimit, now: Time) -> Option<Millis> {
        let charge = self
            .charge
            .as_ref()
            .filter(|charge| charge.quota == limit.quota_name())?;
        let amount = charge.amounts.get(&limit.resource).copied();
        amount.filter(|_| now - self.refused_at < ADMISSION_LIFETIME)
    }

    pub(crate) fn admitted(&self) -> Option<&Arc<PodSpec>> {
        self.admitted.as_ref()
    }

    pub(crate) fn was_admitted_lately(&self, now: Time) -> bool {
        now - self.admitted_at < ADMISSION_LIFETIME
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// Why the namespace forbids the pod, if it does.
    pub(crate) fn forbidden(&self) -> Option<&Cause> {
        match &self.refusal {
            Some(Refusal::Forbidden(cause)) => Some(cause),
            _ => None,
        }
    }

    /// Whether it is too soon to ask again.
    pub(crate) fn is_backing_off(&self, now: Time) -> bool {
        let is_explained = matches!(self.refusal, Some(Refusal::Quota(_))) && self.charge.is_some();
        self.refusal.is_some() && !is_explained && now - self.refused_at < REFUSAL_LIFETIME
    }
}
