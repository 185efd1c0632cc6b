//! Running tasks. Each stage's module holds its tasks; this one holds what they share.

mod apply;
mod cache;
mod commit;
mod cores;
mod evaluate;
mod exchange;
mod findings;
pub mod frames;
mod ingest;
mod portion;
mod train;

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use policyjob_learn::data::block::Block;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::job::{Job, Train};
use policyjob_protocol::task::{Assignment, Finished, Scope, Task, TaskOutput};
use policyjob_shuffle::Shuffle;

use self::apply::{allocate, capacity, preview, score};
use self::cache::WorkerCache;
use self::cores::Cores;
use self::evaluate::{audit, compare, design, effects, holdout};
pub use self::ingest::inspect::METHOD_VERSION;
pub use self::ingest::manifest::{LogicalPlans, References};
use self::ingest::{blocks, inspect, join, profile, scan};
use self::train::{additive, assemble, boost, candidates, grow, labels, leaves, optimal, stack, whole};
use crate::input::{Batch, Source};
use crate::meter::{Meter, OperatorUsage};
use crate::output::results::RunFolder;
use crate::output::work::WorkFolder;
use crate::storage::Storage;

/// What a worker has to work with.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub kernel: Kernel,
    pub threads: usize,
    /// For blocks, and all that is made from them.
    pub cache_bytes: usize,
}

impl Resources {
    /// The memory that one running task may take, beside the cache.
    const TASK_BYTES: u64 = 256 << 20;

    /// The cache that a worker has however many threads it wants, and all that it takes of memory that others share.
    pub fn least_cache(memory: u64) -> u64 {
        memory / 4
    }

    /// The memory in which each of so many workers has these threads and its share of this cache.
    pub fn memory_for_each(&self, workers: usize) -> u64 {
        let for_tasks = self.threads as u64 * Self::TASK_BYTES;
        for_tasks + ((self.cache_bytes / workers) as u64).max(for_tasks.div_ceil(3))
    }

    /// As many of the wanted threads as three quarters of the memory hold, and a cache of all that they leave.
    pub fn within(memory: u64, wanted_threads: usize, kernel: Kernel) -> Self {
        let least_cache = Self::least_cache(memory);
        let threads_that_fit = (memory - least_cache) / Self::TASK_BYTES;
        let threads = threads_that_fit.min(wanted_threads as u64).max(1);
        Self {
            kernel,
            threads: threads as usize,
            cache_bytes: memory.saturating_sub(threads * Self::TASK_BYTES).max(least_cache) as usize,
        }
    }
}

/// Runs one driver's tasks, on as many threads as call it. What it keeps between tasks only saves time.
pub struct Executor {
    job: Job,
    storage: Storage,
    shuffle: Arc<dyn Shuffle>,
    kernel: Kernel,
    abandoned: AtomicBool,
    cache: WorkerCache,
    cores: Cores,
    pub meter: Arc<Meter>,
}

/// What a task made.
struct TaskResult {
    output: TaskOutput,
    /// For the shuffle service.
    shards: Vec<Vec<u8>>,
    /// Read from the input.
    rows: u64,
    /// Read from the shuffle service, where their number shows a skew.
    shuffled_rows: u64,
}

impl TaskResult {
    fn shards(shards: Vec<Vec<u8>>) -> Self {
        Self {
            shards,
            ..TaskOutput::Done.into()
        }
    }
}

impl From<TaskOutput> for TaskResult {
    fn from(output: TaskOutput) -> Self {
        Self {
            output,
            shards: Vec::new(),
            rows: 0,
            shuffled_rows: 0,
        }
    }
}

impl Executor {
    /// What does not fit the cache goes to files in `spill_folder`.
    pub fn new(job: Job, shuffle: Arc<dyn Shuffle>, resources: Resources, spill_folder: PathBuf) -> io::Result<Self> {
        Ok(Self {
            job,
            storage: Storage::default(),
            shuffle,
            kernel: resources.kernel,
            abandoned: AtomicBool::new(false),
            cache: WorkerCache::new(resources.cache_bytes, spill_folder),
            cores: Cores::new(resources.threads)?,
            meter: Arc::default(),
        })
    }

    /// Says that the driver has gone. Its job may have been edited since, so tasks that still run must not move `latest`.
    pub(crate) fn abandon(&self) {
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
        self.cache.follow(assignment);
        let context = TaskContext {
            executor: self,
            assignment,
            scope: assignment.scope,
            block: None,
            rows: OnceLock::new(),
        };
        let (result, time) = Cores::timed(|| dispatch(&context));
        let TaskResult {
            output,
            shards,
            rows,
            shuffled_rows,
        } = result?;

        let shuffled_bytes = shards.iter().map(|shard| shard.len() as u64).sum();
        let shard_count = shards.len() as u32;
        let service = context.put_shards(shards)?;
        let usage = OperatorUsage {
            runs: 1,
            rows: rows + shuffled_rows,
            most_rows: shuffled_rows,
            bytes: shuffled_bytes,
            time,
        };
        self.meter.add(assignment, None, usage);
        Ok(Finished {
            output,
            service,
            shuffled_bytes,
            shards: shard_count,
            rows,
        })
    }

    fn work(&self, run: RunId) -> WorkFolder<'_> {
        WorkFolder {
            storage: &self.storage,
            output: &self.job.output,
            run,
            scope: Scope::Main,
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

fn dispatch(context: &TaskContext) -> Result<TaskResult> {
    match &*context.assignment.task {
        Task::Inspect => inspect::inspect(context),
        Task::ScanText { part } => scan::scan_text(context, *part),
        &Task::ScatterJoined {
            join,
            input_split,
            partitions,
        } => join::scatter_joined(context, join, input_split, partitions),
        &Task::ScatterKeys {
            join,
            input_split,
            partitions,
        } => join::scatter_keys(context, join, input_split, partitions),
        Task::MatchKeys { join, partition } => join::match_keys(context, *join, *partition),
        Task::CollectJoined { join, input_split } => join::collect_joined(context, *join, *input_split),
        Task::BroadcastJoin { join, input_split } => join::broadcast_join(context, *join, *input_split),
        Task::CountMatches { join } => join::count_matches(context, *join),
        Task::CountPassing { input, input_split } => join::count_passing(context, *input, *input_split),
        Task::ShareLimit { input } => join::share_limit(context, *input),
        Task::Profile { input_split, reading } => profile::profile(context, *input_split, reading),
        Task::MergeProfiles => profile::merge_profiles(context),
        Task::Contract { reading } => profile::contract(context, reading),
        Task::Preview { input_split } => preview::preview(context, *input_split),
        Task::MergePreviews => preview::merge_previews(context),
        Task::Scatter { input_split, shards } => blocks::scatter(context, *input_split, *shards),
        &Task::Regroup { group, groups, blocks } => blocks::regroup(context, group, groups, blocks),
        Task::Gather { shard } => blocks::gather(context, *shard),
        Task::Hold => blocks::hold(context),
        Task::SumDesign => design::sum_design(context),
        Task::CheckDesign => design::check_design(context),
        Task::SumLabels { stage } => labels::sum_labels(context, *stage),
        Task::MergeLabelStats { stage } => labels::merge_label_stats(context, *stage),
        Task::SumNetValues { candidate } => candidates::sum_net_values(context, *candidate),
        Task::MergeNetValues { candidate } => candidates::merge_net_values(context, *candidate),
        Task::DrawSample { booster } => whole::draw_sample(context, *booster),
        Task::FitBooster { booster } => whole::fit_booster(context, *booster),
        Task::GrowTrees { numbers } => whole::grow_trees(context, numbers),
        Task::BuildHistograms {
            node_batch,
            trees,
            history,
        } => grow::build_histograms(context, node_batch, trees, history),
        Task::FindSplits {
            node_batch,
            reducer,
            portions,
        } => grow::find_splits(context, node_batch, *reducer, *portions),
        Task::SaveRounds {
            booster,
            segment,
            rounds,
            losses,
        } => boost::save_rounds(context, *booster, *segment, rounds, losses),
        Task::SaveModel {
            booster,
            history,
            rounds,
            gain,
        } => boost::save_model(context, *booster, history, *rounds, *gain),
        Task::SumLevels { model, pass } => additive::sum_levels(context, *model, *pass),
        Task::UpdateTables { model, pass } => additive::update_tables(context, *model, *pass),
        Task::SumParts => stack::sum_parts(context),
        Task::StackParts => stack::stack_parts(context),
        Task::BuildPairHistograms { tree, root } => optimal::build_pair_histograms(context, *tree, (*root).into()),
        Task::FindOptimalTree { tree, root } => optimal::find_optimal_tree(context, *tree, (*root).into()),
        Task::SumLeaves { trees } => leaves::sum_leaves(context, trees),
        Task::SaveTrees { trees } => leaves::save_trees(context, trees),
        Task::ValueLeaves { candidate } => candidates::value_leaves(context, *candidate),
        Task::JudgeTree { candidate } => candidates::judge_tree(context, *candidate),
        Task::Diagnose => assemble::diagnose(context),
        Task::Assemble => assemble::assemble(context),
        Task::ListOffers { input_split } => allocate::list_offers(context, *input_split),
        Task::MergeDemand => allocate::merge_demand(context),
        Task::SumMoves { input_split, pass } => capacity::sum_moves(context, *input_split, *pass),
        Task::PlanMoves { pass } => capacity::plan_moves(context, *pass),
        Task::SumCosts { window } => allocate::sum_costs(context, window),
        Task::NarrowWindow { window } => allocate::narrow_window(context, window),
        Task::Audit { input_split } => audit::audit(context, *input_split),
        Task::JudgeAudit => audit::judge_audit(context),
        Task::SumEffects => effects::sum_effects(context),
        Task::MergeEffects => effects::merge_effects(context),
        Task::SumChoices => holdout::sum_choices(context),
        Task::MatchLottery => holdout::match_lottery(context),
        Task::Evaluate => holdout::evaluate(context),
        Task::SaveFold => holdout::save_fold(context),
        Task::ConcludeEvaluation => holdout::conclude(context),
        Task::Compare => compare::compare(context),
        Task::MergeValues => compare::merge_values(context),
        Task::Score { input_split } => score::score(context, *input_split),
        Task::Commit { timings } => commit::commit(context, timings),
        Task::RecordFailure { reason, message } => commit::lineage::record_failure(context, reason, message),
    }
}

/// One attempt's view of the executor.
struct TaskContext<'a> {
    executor: &'a Executor,
    assignment: &'a Assignment,
    /// Whose work files it means. This is the task's own scope, unless it looks at another's.
    scope: Scope,
    /// The block of the portion that this view is of.
    block: Option<u32>,
    /// That block's training rows. If they are spilled, each use would otherwise load another copy.
    rows: OnceLock<Arc<Block>>,
}

/// A part of the job that its task takes for granted.
fn expected<T>(part: &Option<T>) -> Result<&T> {
    part.as_ref()
        .ok_or_else(|| Failure::bug("a task belongs to a part that the job does not have"))
}

impl TaskContext<'_> {
    /// A view of another scope's work files.
    fn within(&self, scope: Scope) -> Self {
        Self {
            scope,
            rows: OnceLock::new(),
            ..*self
        }
    }

    /// The settings of the scope's experiment.
    fn train(&self) -> Result<&Train> {
        let job = &self.executor.job;
        match self.scope.of_rows() {
            Scope::Log => Ok(&expected(&job.evaluate)?.log),
            _ => expected(&job.train),
        }
    }

    /// Hands `take` each batch of an input split, and returns how many rows those had.
    fn read(&self, source: &Source, input_split: u32, mut take: impl FnMut(&Batch) -> Result<()>) -> Result<u64> {
        let joined = self.joined(source, input_split)?;
        let usage = source.read_plan(&self.executor.storage, &source.plan, input_split, &joined, |batch| {
            take(batch)
        })?;
        Ok(self.record_read(&usage))
    }

    /// Meters each operator of a read, and returns how many rows came out of the last.
    fn record_read(&self, usage: &[OperatorUsage]) -> u64 {
        for (step, &usage) in usage.iter().enumerate() {
            self.executor.meter.add(self.assignment, Some(step), usage);
        }
        usage.last().map_or(0, |usage| usage.rows)
    }

    fn work(&self) -> WorkFolder<'_> {
        self.executor.work(self.assignment.run).within(self.scope)
    }

    fn results(&self) -> RunFolder<'_> {
        self.executor.results(self.assignment.run)
    }
}
