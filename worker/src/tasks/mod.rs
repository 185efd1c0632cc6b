//! Running tasks. Each stage's module holds its tasks; this one holds what they share.

mod allocate;
mod assemble;
mod boost;
mod commit;
mod evaluate;
mod exchange;
mod grow;
mod inspect;
mod kept;
mod labels;
mod leaves;
mod lock;
mod manifest;
mod pairs;
mod profile;
mod score;
mod warnings;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use policyjob_learn::block::Block;
use policyjob_learn::score::Kernel;

pub use self::inspect::METHOD_VERSION;
use self::kept::Kept;
pub use self::manifest::References;
use crate::failure::{Failure, Result};
use crate::id::RunId;
use crate::input::{Batch, Source};
use crate::job::{Job, Train};
use crate::meter::{Meter, Usage};
use crate::output::results::RunFolder;
use crate::output::work::WorkFolder;
use crate::shuffle::Shuffle;
use crate::storage::Storage;
use crate::task::{Assignment, Finished, Output, Task};

/// What a worker has to work with.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub kernel: Kernel,
    pub cache_bytes: usize,
}

impl Resources {
    /// The part of the cache that holds blocks. The rest is for boosters' samples.
    pub fn block_bytes(&self) -> usize {
        self.cache_bytes / 4 * 3
    }
}

/// Runs one driver's tasks, on as many threads as call it. What it keeps between tasks only saves time.
pub struct Executor {
    job: Job,
    storage: Storage,
    shuffle: Arc<dyn Shuffle>,
    kernel: Kernel,
    abandoned: AtomicBool,
    kept: Kept,
    pub meter: Arc<Meter>,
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
            kept: Kept::new(resources),
            meter: Arc::default(),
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
        let (context, began) = (&Context { executor: self, assignment, rows: OnceLock::new() }, Instant::now());
        let made = match &*assignment.task {
            Task::Inspect => inspect::inspect(self),
            Task::Profile { split, categories } => profile::profile(context, *split, categories),
            Task::Contract { categories } => profile::contract(context, categories),
            Task::Scatter { split, blocks } => lock::scatter(context, *split, *blocks),
            Task::Gather { block } => lock::gather(context, *block),
            Task::Survey { basis } => labels::survey(context, *basis),
            Task::Settle { basis } => labels::settle(context, *basis),
            Task::Count { wave, trees, history } => grow::count(context, wave, trees, history),
            Task::Search { wave, reducer, blocks } => grow::search(context, wave, *reducer, *blocks),
            Task::Save { booster, history, losses } => boost::save(context, *booster, history, losses),
            Task::Keep { booster, history, rounds, gain } => boost::keep(context, *booster, history, *rounds, *gain),
            Task::CountPairs { root } => pairs::count(context, (*root).into()),
            Task::SearchPairs { root } => pairs::search(context, (*root).into()),
            Task::Fill { trees } => leaves::fill(context, trees),
            Task::Finish { trees } => leaves::finish(context, trees),
            Task::Diagnose => assemble::diagnose(context),
            Task::Assemble => assemble::assemble(context),
            Task::Price { split } => allocate::price(context, *split),
            Task::Bid { window } => allocate::bid(context, window),
            Task::Narrow { window } => allocate::narrow(context, window),
            Task::Evaluate => evaluate::evaluate(context),
            Task::Conclude => evaluate::conclude(context),
            Task::Score { split } => score::score(context, *split),
            Task::Commit { timings } => commit::commit(context, timings),
        }?;
        let shuffled_bytes = made.blocks.iter().map(|block| block.len() as u64).sum();
        let service = context.put(made.blocks)?;
        self.meter.add(
            assignment.task.kind(),
            None,
            Usage { runs: 1, rows: made.rows, bytes: shuffled_bytes, time: began.elapsed() },
        );
        Ok(Finished { output: made.output, service, shuffled_bytes, rows: made.rows })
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
    /// Its block. If only the cache held it, each use after an eviction would load another copy.
    rows: OnceLock<Arc<Block>>,
}

/// A part of the job that its task takes for granted.
fn expected<T>(part: &Option<T>) -> Result<&T> {
    part.as_ref().ok_or_else(|| Failure::bug("a task belongs to a part that the job does not have"))
}

impl Context<'_> {
    fn train(&self) -> Result<&Train> {
        expected(&self.executor.job.train)
    }

    /// Hands `take` each batch of a split, and returns how many rows those had.
    fn read(&self, source: &Source, split: u32, take: impl FnMut(&Batch) -> Result<()>) -> Result<u64> {
        let usage = source.read(&self.executor.storage, split, take)?;
        usage
            .iter()
            .enumerate()
            .for_each(|(step, &usage)| self.executor.meter.add(self.assignment.task.kind(), Some(step), usage));
        Ok(usage.last().map_or(0, |usage| usage.rows))
    }

    fn work(&self) -> WorkFolder<'_> {
        self.executor.work(self.assignment.run)
    }

    fn results(&self) -> RunFolder<'_> {
        self.executor.results(self.assignment.run)
    }
}
