//! Running tasks. Each stage's module holds its tasks; this one holds what they share.

mod apply;
mod cache;
mod commit;
mod exchange;
mod ingest;
mod train;
mod warnings;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use policyjob_learn::data::block::Block;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::job::{Job, Train};
use policyjob_protocol::task::{Assignment, Finished, Task, TaskOutput};
use policyjob_shuffle::Shuffle;

use self::apply::{allocate, evaluate, score};
use self::cache::BlockCache;
pub use self::ingest::inspect::METHOD_VERSION;
pub use self::ingest::manifest::References;
use self::ingest::{blocks, inspect, profile};
use self::train::{assemble, boost, grow, labels, leaves, optimal};
use crate::input::{Batch, Source};
use crate::meter::{Meter, OperatorUsage};
use crate::output::results::RunFolder;
use crate::output::work::WorkFolder;
use crate::storage::Storage;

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
    kept: BlockCache,
    pub meter: Arc<Meter>,
}

/// What a task made.
struct TaskResult {
    output: TaskOutput,
    blocks: Vec<Vec<u8>>,
    rows: u64,
}

impl TaskResult {
    fn shards(blocks: Vec<Vec<u8>>) -> Self {
        Self {
            blocks,
            ..TaskOutput::Done.into()
        }
    }
}

impl From<TaskOutput> for TaskResult {
    fn from(output: TaskOutput) -> Self {
        Self {
            output,
            blocks: Vec::new(),
            rows: 0,
        }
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
            kept: BlockCache::new(resources),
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
        let (context, began) = (
            &TaskContext {
                executor: self,
                assignment,
                rows: OnceLock::new(),
            },
            Instant::now(),
        );
        let made = match &*assignment.task {
            Task::Inspect => inspect::inspect(self),
            Task::Profile {
                input_split: split,
                categories,
            } => profile::profile(context, *split, categories),
            Task::Contract { categories } => profile::contract(context, categories),
            Task::Scatter {
                input_split: split,
                blocks,
            } => blocks::scatter(context, *split, *blocks),
            Task::Gather { block } => blocks::gather(context, *block),
            Task::SumLabels { stage } => labels::survey(context, *stage),
            Task::MergeLabelStats { stage } => labels::settle(context, *stage),
            Task::BuildHistograms {
                node_batch,
                trees,
                history,
            } => grow::count(context, node_batch, trees, history),
            Task::FindSplits {
                node_batch,
                reducer,
                blocks,
            } => grow::search(context, node_batch, *reducer, *blocks),
            Task::SaveRounds {
                booster,
                history,
                losses,
            } => boost::save(context, *booster, history, losses),
            Task::SaveModel {
                booster,
                history,
                rounds,
                gain,
            } => boost::keep(context, *booster, history, *rounds, *gain),
            Task::BuildPairHistograms { root } => optimal::count(context, (*root).into()),
            Task::FindOptimalTree { root } => optimal::search(context, (*root).into()),
            Task::SumLeaves { trees } => leaves::fill(context, trees),
            Task::SaveTrees { trees } => leaves::finish(context, trees),
            Task::Diagnose => assemble::diagnose(context),
            Task::Assemble => assemble::assemble(context),
            Task::ListIncrements { input_split: split } => allocate::price(context, *split),
            Task::SumCosts { window } => allocate::bid(context, window),
            Task::NarrowWindow { window } => allocate::narrow(context, window),
            Task::Evaluate => evaluate::evaluate(context),
            Task::ConcludeEvaluation => evaluate::conclude(context),
            Task::Score { input_split: split } => score::score(context, *split),
            Task::Commit { timings } => commit::commit(context, timings),
        }?;
        let shuffled_bytes = made.blocks.iter().map(|block| block.len() as u64).sum();
        let service = context.put(made.blocks)?;
        self.meter.add(
            assignment.task.kind(),
            None,
            OperatorUsage {
                runs: 1,
                rows: made.rows,
                bytes: shuffled_bytes,
                time: began.elapsed(),
            },
        );
        Ok(Finished {
            output: made.output,
            service,
            shuffled_bytes,
            rows: made.rows,
        })
    }

    fn work(&self, run: RunId) -> WorkFolder<'_> {
        WorkFolder {
            storage: &self.storage,
            output: &self.job.output,
            run,
        }
    }

    fn results(&self, run: RunId) -> RunFolder<'_> {
        RunFolder {
            storage: &self.storage,
            output: &self.job.output,
            run,
        }
    }
}

/// One attempt's view of the executor.
struct TaskContext<'a> {
    executor: &'a Executor,
    assignment: &'a Assignment,
    /// Its block. If only the cache held it, each use after an eviction would load another copy.
    rows: OnceLock<Arc<Block>>,
}

/// A part of the job that its task takes for granted.
fn expected<T>(part: &Option<T>) -> Result<&T> {
    part.as_ref()
        .ok_or_else(|| Failure::bug("a task belongs to a part that the job does not have"))
}

impl TaskContext<'_> {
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
