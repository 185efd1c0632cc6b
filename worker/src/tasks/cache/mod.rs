//! What an executor keeps between tasks. All of it can be made again, so it only saves time.

mod parts;
mod store;

use std::any::Any;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use policyjob_learn::boosting::RoundScorers;
use policyjob_learn::labels::LabelStage;
use policyjob_learn::labels::stats::LabelStats;
use policyjob_learn::policy::Policy;
use policyjob_learn::policy::scorer::PolicyScorer;
use policyjob_protocol::blocks::{BlockSet, DivisionId};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::{AttemptId, RunId};
use policyjob_protocol::task::{Assignment, Scope};
use policyjob_protocol::wire::decode;
use serde::de::DeserializeOwned;

pub(crate) use self::parts::BlockPart;
use self::parts::PartKey;
use self::store::{Part, PartStore};
use super::TaskContext;
use crate::output::experiment::Experiment;
use crate::output::manifest::{Chooser, Manifest};
use crate::output::record::PolicyOrigin;
use crate::output::work::WorkFile;

/// A policy, and its model laid out for scoring.
pub(crate) struct ReadyPolicy {
    pub policy: Policy,
    pub(crate) scorer: PolicyScorer,
}

/// A booster's rounds so far.
pub(crate) type KnownRounds = Arc<Mutex<Vec<Arc<RoundScorers>>>>;

/// It is locked while its value is made, so that a second thread waits and does not make it too.
type FileSlot = Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>;

/// What the driver has said to keep.
#[derive(Default, PartialEq)]
struct Retention {
    division: DivisionId,
    blocks: BlockSet,
    boosters: Vec<u16>,
}

pub(crate) struct WorkerCache {
    /// Work files are few, and most tasks need them, so all are kept.
    files: Mutex<HashMap<(RunId, Scope, WorkFile), FileSlot>>,
    parts: PartStore<PartKey>,
    rounds: Mutex<HashMap<(DivisionId, u16), KnownRounds>>,
    /// With the attempt that it came with. Tasks may start out of order, and the latest one knows best.
    retention: Mutex<(AttemptId, Retention)>,
}

impl WorkerCache {
    pub fn new(budget: usize, spill_folder: PathBuf) -> Self {
        Self {
            files: Mutex::default(),
            parts: PartStore::new(budget, spill_folder),
            rounds: Mutex::default(),
            retention: Mutex::new((AttemptId(0), Retention::default())),
        }
    }

    /// Drops what an assignment says is no longer wanted here.
    pub fn follow(&self, assignment: &Assignment) {
        let Some(blocks) = &assignment.blocks else {
            return;
        };
        let kept = Retention {
            division: blocks.division,
            blocks: &blocks.portion.blocks | &blocks.also_kept,
            boosters: blocks.boosters.clone(),
        };
        let (latest, retention) = &mut *self.retention.lock();
        if assignment.attempt < *latest {
            return;
        }
        *latest = assignment.attempt;
        if kept == *retention {
            return;
        }

        let is_fitted = |booster: u16| kept.boosters.contains(&booster);
        self.parts.retain(|key| {
            let is_stale = matches!(key.part, BlockPart::Residuals(booster) if !is_fitted(booster));
            key.division == kept.division && kept.blocks.contains(key.block) && !is_stale
        });
        let mut rounds = self.rounds.lock();
        rounds.retain(|&(division, booster), _| division == kept.division && is_fitted(booster));
        *retention = kept;
    }
}

impl TaskContext<'_> {
    fn part_key(&self, part: BlockPart) -> Result<PartKey> {
        Ok(PartKey {
            part,
            division: self.block_use()?.division,
            block: self.block()?,
        })
    }

    /// Something made from the view's block.
    pub(crate) fn part<T: Part>(&self, part: BlockPart, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        self.executor.cache.parts.get(self.part_key(part)?, make)
    }

    /// Lets `change` have such a thing to itself.
    pub(crate) fn change_part<T: Part, U>(
        &self,
        part: BlockPart,
        make: impl FnOnce() -> Result<T>,
        change: impl FnOnce(&mut T) -> Result<U>,
    ) -> Result<U> {
        self.executor.cache.parts.change(self.part_key(part)?, make, change)
    }

    pub(crate) fn drop_part(&self, part: BlockPart) -> Result<()> {
        self.executor.cache.parts.remove(self.part_key(part)?);
        Ok(())
    }

    pub(crate) fn known_rounds(&self, booster: u16) -> Result<KnownRounds> {
        let key = (self.block_use()?.division, booster);
        Ok(self.executor.cache.rounds.lock().entry(key).or_default().clone())
    }

    /// Something made from a work file.
    pub(crate) fn made_from<T: Send + Sync + 'static>(
        &self,
        name: WorkFile,
        make: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (self.assignment.run, name.owner(self.scope), name);
        let slot = self.executor.cache.files.lock().entry(key).or_default().clone();
        let mut held = slot.lock();
        if let Some(value) = held.clone().and_then(|value| value.downcast().ok()) {
            return Ok(value);
        }
        let value = Arc::new(make(&self.work().load_bytes(name)?)?);
        *held = Some(value.clone());
        Ok(value)
    }

    pub(crate) fn file<T: DeserializeOwned + Send + Sync + 'static>(&self, name: WorkFile) -> Result<Arc<T>> {
        self.made_from(name, decode)
    }

    pub(crate) fn manifest(&self) -> Result<Arc<Manifest>> {
        self.file(WorkFile::Manifest)
    }

    pub(crate) fn experiment(&self) -> Result<Arc<Experiment>> {
        self.file(WorkFile::Experiment)
    }

    pub(crate) fn label_stats(&self, stage: LabelStage) -> Result<Arc<LabelStats>> {
        self.file(WorkFile::LabelStats(stage))
    }

    fn ready_policy(&self, name: WorkFile) -> Result<Arc<ReadyPolicy>> {
        self.made_from(name, |json| {
            let policy = Policy::from_json(json).map_err(Failure::bug)?;
            let scorer = policy.scorer();
            Ok(ReadyPolicy { policy, scorer })
        })
    }

    /// The policy as it was learned, which is what the evaluation judges.
    pub(crate) fn learned_policy(&self) -> Result<Arc<ReadyPolicy>> {
        self.ready_policy(WorkFile::Policy)
    }

    /// What the result that the scope's saved policy lies in says of it.
    pub(crate) fn origin(&self) -> Result<Option<PolicyOrigin>> {
        serde_json::from_slice(&self.work().load_bytes(WorkFile::Origin)?).map_err(Failure::bug)
    }

    pub(crate) fn policy_file(&self) -> WorkFile {
        if self.scope == Scope::Main && self.executor.job.falls_back() {
            WorkFile::PolicyAfterFallback
        } else {
            WorkFile::Policy
        }
    }

    /// The scope's policy. The main one scores and is saved.
    pub(crate) fn policy(&self) -> Result<Arc<ReadyPolicy>> {
        if let Scope::Contender(place) = self.scope
            && let Some(contender) = self.manifest()?.contenders(self.scope).get(usize::from(place))
            && let Chooser::Policy { is_trained: true, .. } = contender.chooser
        {
            return self.within(Scope::Main).policy();
        }
        self.ready_policy(self.policy_file())
    }
}
