//! What an executor keeps between tasks. All of it can be made again, so it only saves time.

mod budgeted;

use std::sync::Arc;

use policyjob_learn::labels::LabelStage;
use policyjob_learn::labels::stats::LabelStats;
use policyjob_learn::policy::Policy;
use policyjob_learn::policy::scorer::PolicyScorer;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::{AttemptId, RunId};
use policyjob_protocol::task::Scope;
use policyjob_protocol::wire::decode;
use serde::de::DeserializeOwned;

use self::budgeted::{BudgetedCache, Weighed};
use super::{Resources, TaskContext};
use crate::output::experiment::Experiment;
use crate::output::manifest::{Chooser, Manifest};
use crate::output::record::PolicyOrigin;
use crate::output::work::WorkFile;

/// What is made from the training rows of one `Gather`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BlockPart {
    Rows,
    Labels(LabelStage),
    Quantized,
    /// The rows with net values for outcomes, at the prices of the candidate tree with this number.
    NetValues(u32),
    /// Of the tree with this number.
    RowSample(u32),
    /// Of the booster with this id.
    Residuals(u16),
    /// Those of a booster that has its own small copy of some of the rows.
    SampledResiduals(u16),
}

/// A policy, and its model laid out for scoring.
pub(crate) struct ReadyPolicy {
    pub policy: Policy,
    pub(crate) scorer: PolicyScorer,
}

pub(crate) struct BlockCache {
    /// Work files are few, and most tasks need them, so none is evicted.
    files: BudgetedCache<(RunId, Scope, WorkFile)>,
    parts: BudgetedCache<(AttemptId, BlockPart)>,
    /// Kept apart, since loading one block could evict them all, and each would then load its block again.
    samples: BudgetedCache<(AttemptId, BlockPart)>,
}

impl BlockCache {
    pub fn new(resources: Resources) -> Self {
        Self {
            files: BudgetedCache::new(usize::MAX),
            parts: BudgetedCache::new(resources.block_bytes()),
            samples: BudgetedCache::new(resources.cache_bytes - resources.block_bytes()),
        }
    }
}

impl TaskContext<'_> {
    /// The attempt that gathered the task's block.
    fn block_attempt(&self) -> Result<AttemptId> {
        let block = self
            .assignment
            .inputs
            .first()
            .ok_or_else(|| Failure::bug("a task has no block"))?;
        Ok(block.attempt)
    }

    /// Something made from the task's block. `make` gives it and its size.
    pub(crate) fn part<T: Send + Sync + 'static>(
        &self,
        part: BlockPart,
        make: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let cache = match part {
            BlockPart::SampledResiduals(_) => &self.executor.cache.samples,
            _ => &self.executor.cache.parts,
        };
        cache.get_or_make((self.block_attempt()?, part), || {
            make().map(|(value, bytes)| Weighed { value, bytes })
        })
    }

    /// Evicts before a block is loaded, and not only after, when both would be in memory at once.
    pub(crate) fn make_room_for_block(&self) {
        self.executor.cache.parts.make_room();
    }

    pub(crate) fn drop_part(&self, part: BlockPart) -> Result<()> {
        self.executor.cache.parts.remove((self.block_attempt()?, part));
        Ok(())
    }

    /// Something made from a work file.
    pub(crate) fn made_from<T: Send + Sync + 'static>(
        &self,
        name: WorkFile,
        make: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (self.assignment.run, name.owner(self.scope), name);
        self.executor.cache.files.get_or_make(key, || {
            let value = make(&self.work().load_bytes(name)?)?;
            Ok(Weighed { value, bytes: 0 })
        })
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
