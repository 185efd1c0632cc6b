//! Running tasks. Each stage's module holds its tasks; this one holds what they share.

mod commit;
mod exchange;
mod grow;
mod inspect;
mod leaves;
mod lock;
mod profile;
mod score;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use policyjob_learn::partition::Partition;
use policyjob_learn::policy::Policy;
use policyjob_learn::score::{Kernel, Scorer};

use crate::cache::Cache;
use crate::failure::{Failure, Result};
use crate::job::{Job, Train};
use crate::lock;
use crate::output::results::RunFolder;
use crate::output::work::{Experiment, Manifest, Name, WorkFolder};
use crate::shuffle::Shuffle;
use crate::storage::Storage;
use crate::task::{Assignment, AttemptId, Finished, Output, RunId, Task};

/// What a worker has to work with.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub kernel: Kernel,
    pub cache_bytes: usize,
}

/// Runs one driver's tasks, on as many threads as call it. What it keeps between tasks only saves time.
pub struct Executor {
    job: Job,
    storage: Storage,
    shuffle: Arc<dyn Shuffle>,
    kernel: Kernel,
    abandoned: AtomicBool,
    manifest: Memo<Manifest>,
    experiment: Memo<Experiment>,
    policy: Memo<(Policy, Scorer)>,
    /// Training rows, by the `Gather` that made them.
    blocks: Mutex<Cache<AttemptId, Bytes>>,
    /// By block and tree.
    partitions: Mutex<Cache<(AttemptId, u32), Partition>>,
}

/// A work file, loaded once for a run.
struct Memo<T>(Mutex<Option<(RunId, Arc<T>)>>);

impl<T> Memo<T> {
    fn new() -> Self {
        Self(Mutex::new(None))
    }

    fn get(&self, run: RunId, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        match &mut *lock(&self.0) {
            Some((held, value)) if *held == run => Ok(value.clone()),
            slot => Ok(slot.insert((run, Arc::new(load()?))).1.clone()),
        }
    }
}

/// What a task made.
struct Made {
    output: Output,
    blocks: Vec<Vec<u8>>,
    rows: u64,
}

impl Made {
    fn blocks(blocks: Vec<Vec<u8>>) -> Self {
        Self { blocks, ..Output::Done.into() }
    }
}

impl From<Output> for Made {
    fn from(output: Output) -> Self {
        Self { output, blocks: Vec::new(), rows: 0 }
    }
}

impl Executor {
    pub fn new(job: Job, shuffle: Arc<dyn Shuffle>, resources: Resources) -> Self {
        Self {
            job,
            storage: Storage::default(),
            shuffle,
            kernel: resources.kernel,
            abandoned: AtomicBool::new(false),
            manifest: Memo::new(),
            experiment: Memo::new(),
            policy: Memo::new(),
            blocks: Mutex::new(Cache::new(resources.cache_bytes / 4 * 3)),
            partitions: Mutex::new(Cache::new(resources.cache_bytes / 4)),
        }
    }

    /// Says that the driver has gone. Its job may have been edited since, so tasks that still run must not move `latest`.
    pub fn abandon(&self) {
        self.abandoned.store(true, Ordering::SeqCst);
    }

    fn check_wanted(&self) -> Result<()> {
        if self.abandoned.load(Ordering::SeqCst) {
            Err(Failure::Fault("the task's driver has gone".into()))
        } else {
            Ok(())
        }
    }

    pub fn run(&self, assignment: &Assignment) -> Result<Finished> {
        self.check_wanted()?;
        let context = &Context { executor: self, assignment };
        let made = match &*assignment.task {
            Task::Inspect => inspect::inspect(self),
            Task::Profile { split, categories } => profile::profile(context, *split, categories),
            Task::Contract { categories } => profile::contract(context, categories),
            Task::Scatter { split, blocks } => lock::scatter(context, *split, *blocks),
            Task::Gather { block } => lock::gather(context, *block),
            Task::Count { wave, trees } => grow::count(context, wave, trees),
            Task::Search { wave, reducer, blocks } => grow::search(context, wave, *reducer, *blocks),
            Task::Fill { trees } => leaves::fill(context, trees),
            Task::Finish { trees, blocks } => leaves::finish(context, trees, *blocks),
            Task::Assemble => leaves::assemble(context),
            Task::Evaluate => score::evaluate(context),
            Task::Conclude => score::conclude(context),
            Task::Score { split } => score::score(context, *split),
            Task::Commit { timings } => commit::commit(context, timings),
        }?;
        let shuffled_bytes = made.blocks.iter().map(|block| block.len() as u64).sum();
        Ok(Finished { output: made.output, service: context.put(made.blocks)?, shuffled_bytes, rows: made.rows })
    }

    fn work(&self, run: RunId) -> WorkFolder<'_> {
        WorkFolder { storage: &self.storage, output: &self.job.output, run }
    }

    fn results(&self, run: RunId) -> RunFolder<'_> {
        RunFolder { storage: &self.storage, output: &self.job.output, run }
    }
}

/// One attempt's view of the executor.
struct Context<'a> {
    executor: &'a Executor,
    assignment: &'a Assignment,
}

/// A part of the job that its task takes for granted.
fn expected<T>(part: &Option<T>) -> Result<&T> {
    part.as_ref().ok_or_else(|| Failure::bug("a task belongs to a part that the job does not have"))
}

impl Context<'_> {
    fn train(&self) -> Result<&Train> {
        expected(&self.executor.job.train)
    }

    fn work(&self) -> WorkFolder<'_> {
        self.executor.work(self.assignment.run)
    }

    fn results(&self) -> RunFolder<'_> {
        self.executor.results(self.assignment.run)
    }

    fn manifest(&self) -> Result<Arc<Manifest>> {
        self.executor.manifest.get(self.assignment.run, || self.work().load(Name::Manifest))
    }

    fn experiment(&self) -> Result<Arc<Experiment>> {
        self.executor.experiment.get(self.assignment.run, || self.work().load(Name::Experiment))
    }

    fn policy(&self) -> Result<Arc<(Policy, Scorer)>> {
        self.executor.policy.get(self.assignment.run, || {
            let policy = Policy::from_json(&self.work().load_bytes(Name::Policy)?).map_err(Failure::bug)?;
            let scorer = Scorer::new(&policy);
            Ok((policy, scorer))
        })
    }
}
