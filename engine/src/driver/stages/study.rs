//! The steps that every experiment goes through, whether a policy is learned from it or only evaluated on it.

use std::sync::Arc;

use policyjob_learn::data::contract::request::Section;
use policyjob_learn::limits;
use policyjob_protocol::input::{ArmSpelling, InputRole};
use policyjob_protocol::job::{Dimensions, Job, Train};
use policyjob_protocol::task::{Checkpoint, Inspection, ProfileReading, Scope, Task, TaskOutput};

use super::train::Trainer;
use crate::driver::handle::{Result, SchedulerHandle, unexpected_report};
use crate::driver::progress::Stage;
use crate::driver::scheduler::graph::{TaskId, TaskRequest};
use crate::plan::layout::{TaskLayout, Tuning};

/// A profile may settle the counts, the next the arms' spelling and the next every feature's type.
const MAX_PROFILES: usize = 4;

/// The tasks that made the blocks. They stay known while blocks may have to be made again.
#[derive(Default)]
pub(super) struct BlockTasks {
    pub scatters: Arc<[TaskId]>,
    pub gathers: Arc<[TaskId]>,
}

impl BlockTasks {
    pub fn forget(self, handle: &SchedulerHandle) {
        handle.forget(&self.gathers);
        handle.forget(&self.scatters);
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
    layout: TaskLayout,
}

/// Takes the profile, and takes it again if it shows that the rows must be read otherwise.
async fn profile(main: &SchedulerHandle, scope: Scope, input_splits: u32) -> Result<Dimensions> {
    let handle = main.within(scope);
    let mut reading = ProfileReading::default();
    for _ in 0..MAX_PROFILES {
        main.begin(Stage::Profile, input_splits.into());
        let profile = |input_split| {
            TaskRequest::new(Task::Profile {
                input_split,
                reading: reading.clone(),
            })
        };
        let profiles = (0..input_splits).map(profile).collect();
        let contract = Task::Contract {
            reading: reading.clone(),
        };
        match handle.reduce(profiles, 1, contract).await? {
            TaskOutput::Contract(dimensions) if usize::from(dimensions.features) <= limits::FEATURES => {
                return Ok(dimensions);
            }
            TaskOutput::Declare(features) if features.len() <= limits::FEATURES => reading.categories = features.into(),
            TaskOutput::MergeArms => reading.rows.arm_spelling = ArmSpelling::Whole,
            TaskOutput::Bundle(rows @ 1..) => reading.rows.bundle = Some(rows),
            _ => break,
        }
    }
    Err(unexpected_report())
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
            layout: TaskLayout::new(dimensions, &train.learner, tuning),
        })
    }

    /// The same rows, less one fold.
    pub fn fold(&self, fold: u8, inspection: &Inspection) -> Self {
        Self {
            handle: self.handle.within(Scope::Fold(fold)),
            found: inspection.checkpoint(Scope::Fold(fold)),
            layout: self.layout.clone(),
            ..*self
        }
    }

    pub async fn gather(&self, scatters: &Arc<[TaskId]>) -> Result<Arc<[TaskId]>> {
        let gather = |block| TaskRequest::new(Task::Gather { block }).needs(scatters.clone());
        let gathers = (0..self.layout.blocks).map(gather).collect();
        Ok(self.handle.run(gathers, 1).await?.ids)
    }

    pub async fn make_blocks(&self) -> Result<BlockTasks> {
        let blocks = self.layout.blocks;
        self.handle.begin(Stage::Lock, (self.input_splits + blocks).into());
        let scatter = |input_split| TaskRequest::new(Task::Scatter { input_split, blocks });
        let scatters = (0..self.input_splits).map(scatter).collect();
        let scatters = self.handle.run(scatters, 1).await?.ids;
        let gathers = self.gather(&scatters).await?;
        // Each fold gathers the rows again.
        if self.train.holdout.folds().is_none() {
            self.handle.release(&scatters);
        }
        if self.train.has_design() && !self.found.assembled {
            self.sum(Task::SumDesign, &gathers, Task::CheckDesign).await?;
        }
        Ok(BlockTasks { scatters, gathers })
    }

    /// Runs a task on each block, and then one that merges their sums.
    pub async fn sum(&self, task: Task, gathers: &[TaskId], merge: Task) -> Result<()> {
        let sums = TaskRequest::new(task).on_each(gathers);
        self.handle.reduce(sums, 0, merge).await?;
        Ok(())
    }

    /// Fits the models, unless the checkpoint has them.
    pub async fn fit(&self, gathers: &[TaskId]) -> Result<()> {
        if self.found.assembled {
            return Ok(());
        }
        let trainer = Trainer {
            handle: &self.handle,
            job: self.job,
            train: self.train,
            dimensions: self.dimensions,
            layout: &self.layout,
            gathers,
            found: &self.found,
        };
        trainer.train().await
    }

    /// Audits the other columns, and finds the mean effects.
    pub async fn examine(&self, gathers: &[TaskId]) -> Result<()> {
        if self.found.has_effects {
            return Ok(());
        }
        if !self.found.splits_to_audit.is_empty() {
            let audit = |&input_split: &u32| TaskRequest::new(Task::Audit { input_split });
            let audits = self.found.splits_to_audit.iter().map(audit).collect();
            self.handle.reduce(audits, 0, Task::JudgeAudit).await?;
        }
        self.sum(Task::SumEffects, gathers, Task::MergeEffects).await
    }
}
