//! Which jobs may put shards in the shuffle services, which all namespaces share.
//!
//! Sizes are of all nodes together, since a worker whose own node's service is full uses another's. Within a namespace
//! jobs go in the order in which they asked; of two namespaces, the one that has reserved less goes first.

use std::collections::BTreeMap;

use crate::controller::resources::labels::JobUid;

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct SpaceLimits {
    pub total: u64,
    pub namespace: u64,
    pub job: u64,
}

impl SpaceLimits {
    /// A job that wants more than it may have gets all that it may, since its estimate can be high.
    fn allowed(&self, wanted: u64) -> u64 {
        wanted.min(self.job).min(self.namespace).min(self.total)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SpaceAnswer {
    Granted(u64),
    /// With what it waits for.
    Waiting(String),
}

struct SpaceEntry {
    namespace: String,
    job: JobUid,
    wanted: u64,
    granted: Option<u64>,
}

/// The jobs that want room, in the order in which they first asked.
#[derive(Default)]
pub(crate) struct SpaceLedger(Vec<SpaceEntry>);

impl SpaceLedger {
    /// Takes in what each of a namespace's jobs wants now, and answers those that want any.
    pub fn update(
        &mut self,
        namespace: &str,
        wanted: &BTreeMap<JobUid, u64>,
        limits: SpaceLimits,
    ) -> BTreeMap<JobUid, SpaceAnswer> {
        let wants_some = |job: &JobUid| wanted.get(job).is_some_and(|&bytes| bytes > 0);
        self.0
            .retain(|entry| entry.namespace != namespace || wants_some(&entry.job));
        for (job, &bytes) in wanted.iter().filter(|(job, _)| wants_some(job)) {
            match self.0.iter_mut().find(|entry| entry.job == *job) {
                Some(entry) if entry.wanted == bytes => {}
                Some(entry) => {
                    entry.wanted = bytes;
                    entry.granted = entry.granted.filter(|&granted| granted == limits.allowed(bytes));
                }
                None => self.0.push(SpaceEntry {
                    namespace: namespace.into(),
                    job: job.clone(),
                    wanted: bytes,
                    granted: None,
                }),
            }
        }

        while let Some(next) = self.next_to_grant(limits) {
            self.0[next].granted = Some(limits.allowed(self.0[next].wanted));
        }
        let own = self.0.iter().filter(|entry| entry.namespace == namespace);
        own.map(|entry| (entry.job.clone(), self.answer(entry, limits)))
            .collect()
    }

    pub fn reserved_by(&self, namespace: &str) -> u64 {
        let own = self.0.iter().filter(|entry| entry.namespace == namespace);
        own.filter_map(|entry| entry.granted).sum()
    }

    fn reserved(&self) -> u64 {
        self.0.iter().filter_map(|entry| entry.granted).sum()
    }

    fn fits_namespace(&self, entry: &SpaceEntry, limits: SpaceLimits) -> bool {
        self.reserved_by(&entry.namespace) + limits.allowed(entry.wanted) <= limits.namespace
    }

    /// The place of the job whose turn it is, if there is room for it.
    fn next_to_grant(&self, limits: SpaceLimits) -> Option<usize> {
        let mut first_waiting: BTreeMap<&str, usize> = BTreeMap::new();
        for (place, entry) in self.0.iter().enumerate().filter(|(_, entry)| entry.granted.is_none()) {
            first_waiting.entry(&entry.namespace).or_insert(place);
        }
        let next = first_waiting
            .into_values()
            .filter(|&place| self.fits_namespace(&self.0[place], limits))
            .min_by_key(|&place| (self.reserved_by(&self.0[place].namespace), place))?;
        (self.reserved() + limits.allowed(self.0[next].wanted) <= limits.total).then_some(next)
    }

    fn answer(&self, entry: &SpaceEntry, limits: SpaceLimits) -> SpaceAnswer {
        if let Some(bytes) = entry.granted {
            return SpaceAnswer::Granted(bytes);
        }
        let needed = limits.allowed(entry.wanted);
        let cause = if !self.fits_namespace(entry, limits) {
            let reserved = self.reserved_by(&entry.namespace).div_ceil(MIB);
            let most = limits.namespace / MIB;
            format!("the namespace's other jobs have {reserved} of its {most} MiB (shuffle.namespaceSize on each node)")
        } else if self.reserved() + needed > limits.total {
            let reserved = self.reserved().div_ceil(MIB);
            let most = limits.total / MIB;
            format!("other jobs have {reserved} of all {most} MiB (shuffle.size on each node)")
        } else {
            "other jobs have asked first".into()
        };
        let needed = needed.div_ceil(MIB);
        SpaceAnswer::Waiting(format!(
            "the job waits for {needed} MiB in the shuffle service: {cause}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: SpaceLimits = SpaceLimits {
        total: 20,
        namespace: 10,
        job: 8,
    };

    /// What each job is granted, in the order of their names.
    fn ask(ledger: &mut SpaceLedger, namespace: &str, jobs: &[(&str, u64)]) -> Vec<Option<u64>> {
        let wanted = jobs
            .iter()
            .map(|&(job, bytes)| (JobUid::new(Some(job)), bytes))
            .collect();
        let granted = |answer| match answer {
            SpaceAnswer::Granted(bytes) => Some(bytes),
            SpaceAnswer::Waiting(_) => None,
        };
        ledger
            .update(namespace, &wanted, LIMITS)
            .into_values()
            .map(granted)
            .collect()
    }

    #[test]
    fn a_namespace_queues_behind_its_own_jobs_and_holds_up_no_other() {
        let mut ledger = SpaceLedger::default();
        assert_eq!(
            ask(&mut ledger, "crm", &[("a", 99), ("b", 5), ("c", 1)]),
            [Some(8), None, None]
        );
        assert_eq!(ask(&mut ledger, "shop", &[("d", 8)]), [Some(8)]);
        assert_eq!(
            ask(&mut ledger, "crm", &[("a", 0), ("b", 5), ("c", 1)]),
            [Some(5), Some(1)]
        );
    }

    #[test]
    fn when_all_is_taken_the_namespace_with_the_least_goes_next() {
        let mut ledger = SpaceLedger::default();
        ask(&mut ledger, "crm", &[("a", 4)]);
        ask(&mut ledger, "shop", &[("b", 8)]);
        ask(&mut ledger, "bank", &[("c", 8)]);
        assert_eq!(ask(&mut ledger, "crm", &[("a", 4), ("d", 5)]), [Some(4), None]);
        assert_eq!(ask(&mut ledger, "clinic", &[("e", 5)]), [None]);
        ask(&mut ledger, "bank", &[]);
        assert_eq!([ledger.reserved_by("clinic"), ledger.reserved_by("crm")], [5, 4]);
    }

    #[test]
    fn a_job_that_wants_more_gives_up_what_it_has_while_it_waits() {
        let mut ledger = SpaceLedger::default();
        ask(&mut ledger, "crm", &[("a", 4), ("b", 4)]);
        assert_eq!(ask(&mut ledger, "crm", &[("a", 8), ("b", 4)]), [None, Some(4)]);
        assert_eq!(ask(&mut ledger, "crm", &[("a", 8), ("b", 8)]), [Some(8), None]);
    }
}
