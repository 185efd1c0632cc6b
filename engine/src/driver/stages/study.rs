//! The steps that every experiment goes through, whether a policy is learned from it or only evaluated on it.

use policyjob_learn::data::contract::request::Section;
use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::{Dimensions, Job, Train};
use policyjob_protocol::task::{Checkpoint, Inspection, Scope, Task};

use super::lock::{Gathered, ScatteredRows};
use super::profile::profile;
use super::train::Trainer;
use crate::driver::handle::{Result, SchedulerHandle};
use crate::driver::progress::Stage;
use crate::driver::scheduler::graph::TaskRequest;
use crate::plan::layout::{BlockLayout, Tuning};

/// The tasks that made an experiment's blocks.
pub(super) struct BlockTasks {
    pub scattered: ScatteredRows,
    pub gathered: Gathered,
}

impl BlockTasks {
    pub fn forget(self, handle: &SchedulerHandle) {
        self.gathered.forget(handle);
        handle.forget(&self.scattered.tasks);
    }
}

/// An experiment that has been profiled, in one scope.
pub(super) struct Study<'a> {
    pub handle: SchedulerHandle,
    pub job: &'a Job,
    pub train: &'a Train,
    pub found: Checkpoint,
    input_splits: u32,
    dimensions: Dimensions,
    pub layout: BlockLayout,
}

impl<'a> Study<'a> {
    /// Profiles an experiment, unless the checkpoint has.
    pub async fn open(
        main: &SchedulerHandle,
        job: &'a Job,
        train: &'a Train,
        inspection: &Inspection,
        tuning: &Tuning,
    ) -> Result<Self> {
        let (scope, role) = match train.section {
            Section::Train => (Scope::Main, InputRole::Train),
            Section::Evaluate => (Scope::Log, InputRole::Evaluate),
        };
        let found = inspection.checkpoint(scope);
        let input_splits = inspection.splits(role);
        let dimensions = match found.dimensions {
            Some(dimensions) => dimensions,
            None => profile(main, scope, input_splits).await?,
        };
        Ok(Self {
            handle: main.within(scope),
            job,
            train,
            found,
            input_splits,
            dimensions,
            layout: BlockLayout::new(dimensions, train, input_splits, tuning),
        })
    }

    /// The same rows, less one fold.
    pub fn fold(&self, fold: u8, inspection: &Inspection) -> Self {
        Self {
            handle: self.handle.within(Scope::Fold(fold)),
            found: inspection.checkpoint(Scope::Fold(fold)),
            ..*self
        }
    }

    pub async fn make_blocks(&self) -> Result<BlockTasks> {
        let handle = &self.handle;
        handle.begin(Stage::Lock, (self.input_splits + self.layout.blocks).into());
        let scattered = ScatteredRows::new(handle, self.input_splits, self.layout).await?;
        let gathered = scattered.gather(handle).await?;
        // Each fold gathers the rows again.
        if self.train.holdout.folds().is_none() {
            handle.release(&scattered.tasks);
        }
        if self.train.has_design() && !self.found.assembled {
            self.sum(Task::SumDesign, Task::CheckDesign).await?;
        }
        Ok(BlockTasks { scattered, gathered })
    }

    /// Runs a task on each portion, and then one that merges their sums.
    pub async fn sum(&self, task: Task, merge: Task) -> Result<()> {
        self.handle.sum(TaskRequest::new(task), merge).await?;
        Ok(())
    }

    /// Fits the models, unless the checkpoint has them.
    pub async fn fit(&self) -> Result<()> {
        if self.found.assembled {
            return Ok(());
        }
        let trainer = Trainer {
            handle: &self.handle,
            job: self.job,
            train: self.train,
            dimensions: self.dimensions,
            blocks: self.layout,
            found: &self.found,
        };
        trainer.train().await
    }

    /// Audits the other columns, and finds the mean effects.
    pub async fn examine(&self) -> Result<()> {
        if self.found.has_effects {
            return Ok(());
        }
        if !self.found.splits_to_audit.is_empty() {
            let audit = |&input_split: &u32| TaskRequest::new(Task::Audit { input_split });
            let audits = self.found.splits_to_audit.iter().map(audit).collect();
            self.handle.reduce(audits, 0, Task::JudgeAudit).await?;
        }
        self.sum(Task::SumEffects, Task::MergeEffects).await
    }
}
