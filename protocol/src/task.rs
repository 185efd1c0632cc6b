//! Tasks and their reports: all that passes between a driver and its workers.
//!
//! A task is a pure function of the job, the pinned inputs and the shards that it reads, so it can be repeated, moved or run twice.
//! No report holds rows or histograms.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use policyjob_learn::boosting::{Loss, Round};
use policyjob_learn::data::arms::ArmId;
use policyjob_learn::decision::budget::Window;
use policyjob_learn::labels::LabelStage;
use policyjob_learn::tree::TreeStructure;
use policyjob_learn::tree::optimal::DepthTwoTree;
use policyjob_learn::tree::split::Candidate;
use serde::{Deserialize, Serialize};

use crate::blocks::{BlockSet, DivisionId, Portion};
use crate::failure::Failure;
use crate::id::{AttemptId, RunId};
use crate::input::{InputRole, RowReading};
use crate::job::Dimensions;
use crate::timings::Timings;

/// How many tasks on its portion a worker is given at one time. They share all its cores, and take none of its slots.
pub const STEPS_AT_ONCE: usize = 8;

/// The address of a shuffle service.
pub type ServiceAddress = Arc<str>;

/// Where an earlier task left its shards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub service: ServiceAddress,
    pub attempt: AttemptId,
    pub shards: u32,
    /// Of all the shards together.
    pub bytes: u64,
}

/// The part of a job that a task belongs to. Each has its own models and allocation, which the same tasks make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    /// The policy that is trained or that scores.
    #[default]
    Main,
    /// The policy that is fitted without this fold of the training rows.
    Fold(u8),
    /// The rows of `evaluate`, and their outcome models.
    Log,
    /// The policy at this place among those of `evaluate`, on its rows.
    Contender(u8),
}

impl Scope {
    /// The scope that has read the rows.
    pub fn of_rows(self) -> Self {
        match self {
            Self::Main | Self::Fold(_) => Self::Main,
            Self::Log | Self::Contender(_) => Self::Log,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    pub run: RunId,
    pub scope: Scope,
    pub task: Arc<Task>,
    /// The outputs of the tasks that this one reads, as [`Task`] lists them.
    pub inputs: Vec<Stored>,
    pub blocks: Option<BlockUse>,
    /// The services to offer this task's shards to, in order.
    pub put_to: Vec<ServiceAddress>,
}

/// The blocks that a task works on, and what its worker is to keep from now on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockUse {
    pub division: DivisionId,
    pub portion: Portion,
    /// Whether the task is a step, and so takes none of the worker's slots.
    pub is_step: bool,
    /// The `Gather` of each block of the portion that the worker may not have.
    pub sources: BTreeMap<u32, Stored>,
    /// The worker may drop any block that is neither here nor in the portion.
    pub also_kept: BlockSet,
    /// It may drop the residuals of any other booster.
    pub boosters: Vec<u16>,
}

/// A tree that is being grown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GrowingTree {
    /// Its number in the forest, or among its booster's trees.
    pub number: u32,
    pub structure: Arc<TreeStructure>,
}

/// A node of one of the trees that are being grown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId {
    pub tree: u32,
    pub node: u32,
}

/// A task on "a portion" runs once for each worker that has blocks, on all of that worker's.
///
/// A task's kind is a label of the metrics, so each keeps the name that it was released with.
#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr)]
pub enum Task {
    /// Pins the inputs and looks for a committed result or a checkpoint. If there is much text, it only puts a shard
    /// for each `ScanText`, and runs again with those for its inputs. If the assignment names a run whose pinned files
    /// are unchanged, it goes on with that.
    Inspect,
    /// Scans the stretches of text in one shard of an `Inspect`.
    ScanText { part: u32 },
    /// Cuts one input split of a joined table by key, into `partitions` shards.
    ScatterJoined {
        join: JoinId,
        input_split: u32,
        partitions: u32,
    },
    /// Cuts the keys of one of the input's own splits likewise.
    ScatterKeys {
        join: JoinId,
        input_split: u32,
        partitions: u32,
    },
    /// Matches one partition, and puts a shard for each input split. Its inputs are every `ScatterKeys`, and then
    /// every `ScatterJoined`.
    MatchKeys { join: JoinId, partition: u32 },
    /// Saves one input split's joined values, from every `MatchKeys`.
    CollectJoined { join: JoinId, input_split: u32 },
    /// Matches and saves one input split against a small table, which is the one shard of any `ScatterJoined`.
    BroadcastJoin { join: JoinId, input_split: u32 },
    /// Merges the counts of every `CollectJoined` or `BroadcastJoin`.
    CountMatches { join: JoinId },
    /// Counts one input split's rows that meet the conditions after its joins.
    CountPassing { input: InputRole, input_split: u32 },
    /// Merges every `CountPassing`, and saves each input split's share of the limit.
    ShareLimit { input: InputRole },
    /// Summarises one input split.
    Profile { input_split: u32, reading: ProfileReading },
    /// Merges some `Profile`s, or some `MergeProfiles`, into one.
    MergeProfiles,
    /// Merges the last few profiles into the contract.
    Contract { reading: ProfileReading },
    /// Checks the decision's terms on one input split of the scored rows, and sums what can be known of their demand.
    Preview { input_split: u32 },
    /// Merges every `Preview`, and saves what that leaves of the limits.
    MergePreviews,
    /// Bins one input split's rows and deals them out by key, to the blocks or to groups of them.
    Scatter { input_split: u32, shards: u32 },
    /// Deals one group's rows, from some `Scatter`s, out to the group's own among all `blocks`.
    Regroup { group: u32, groups: u32, blocks: u32 },
    /// Joins one block from this shard of every `Scatter`, or of its group's every `Regroup`. On a worker that holds the
    /// block it has no inputs, and puts that copy.
    Gather { shard: u32 },
    /// Fetches a portion.
    Hold,
    /// Sums a portion's units, weights and inverse propensities.
    SumDesign,
    /// Merges every `SumDesign`, refuses propensities that cannot be, and saves the rest.
    CheckDesign,
    /// Sums a portion's labels.
    #[strum(serialize = "Survey")]
    SumLabels { stage: LabelStage },
    /// Merges every `SumLabels` and saves the label statistics.
    #[strum(serialize = "Settle")]
    MergeLabelStats { stage: LabelStage },
    /// Sums a portion's gradients by feature and level, under an additive model's tables for this pass.
    SumLevels { model: u16, pass: u32 },
    /// Merges every `SumLevels`, and saves the tables for the next pass, or the finished ones.
    UpdateTables { model: u16, pass: u32 },
    /// Sums the products of a portion's residuals and of what the parts predict for them.
    SumParts,
    /// Merges every `SumParts`, and saves the parts' weights.
    StackParts,
    /// Sums a portion's net values, at the prices of a candidate tree.
    SumNetValues { candidate: u32 },
    /// Merges every `SumNetValues` and saves their statistics.
    MergeNetValues { candidate: u32 },
    /// Puts the rows of a portion that a booster takes, with their labels.
    DrawSample { booster: u16 },
    /// Fits and saves a booster on the rows of every `DrawSample`.
    FitBooster { booster: u16 },
    /// Grows, fills and saves some of the learner's own trees, on all blocks.
    GrowTrees { numbers: Vec<u32> },
    /// Counts a portion's rows into histograms, one shard of them for each reducer. If the portion is all the blocks, and
    /// no histograms are subtracted, it searches them itself.
    #[strum(serialize = "Count")]
    BuildHistograms {
        node_batch: Arc<NodeBatch>,
        trees: Vec<GrowingTree>,
        history: History,
    },
    /// Merges one reducer's histograms from the `BuildHistograms` of each of the `portions`, and searches them. Any further
    /// inputs are the `FindSplits` that kept the parents' histograms.
    #[strum(serialize = "Search")]
    FindSplits {
        node_batch: Arc<NodeBatch>,
        reducer: u32,
        portions: u32,
    },
    /// Saves one segment of a booster's rounds, and the loss before each.
    #[strum(serialize = "Save")]
    SaveRounds {
        booster: u16,
        segment: u32,
        rounds: Vec<Arc<Round>>,
        losses: Vec<Loss>,
    },
    /// Saves a booster's first `rounds` as its model.
    #[strum(serialize = "Keep")]
    SaveModel {
        booster: u16,
        history: History,
        rounds: u32,
        gain: f64,
    },
    /// Counts a portion's rows into histograms of every feature, for each bin of `root`.
    #[strum(serialize = "CountPairs")]
    BuildPairHistograms { tree: u32, root: u16 },
    /// Merges every `BuildPairHistograms` of a root feature, and finds the best tree with that root.
    #[strum(serialize = "SearchPairs")]
    FindOptimalTree { tree: u32, root: u16 },
    /// Sums a portion's rows by leaf.
    #[strum(serialize = "Fill")]
    SumLeaves { trees: Vec<GrowingTree> },
    /// Merges every `SumLeaves` and saves the finished trees.
    #[strum(serialize = "Finish")]
    SaveTrees { trees: Vec<GrowingTree> },
    /// Sums what each arm would earn and spend in each leaf of a candidate tree, over a portion.
    ValueLeaves { candidate: u32 },
    /// Merges every `ValueLeaves`, and saves the next candidate's prices or picks the best.
    JudgeTree { candidate: u32 },
    /// Counts a sample of a portion's rows for the warnings, and draws one for the surrogate tree.
    Diagnose,
    /// Makes the policy from the saved trees and models, and every `Diagnose`.
    Assemble,
    /// Scores one input split, sums its rows' demand, and lists their increments, or with a capacity their offers.
    /// For a contender it takes the block with that number.
    #[strum(serialize = "Price")]
    ListOffers { input_split: u32 },
    /// Merges the demand of every `ListOffers`, and saves what that leaves of the limits.
    MergeDemand,
    /// Sums one `ListOffers`'s rows by group. A second input is the same split's `SumMoves` of the pass before.
    SumMoves { input_split: u32, pass: u32 },
    /// Merges every `SumMoves`, solves their programme, and saves the moves.
    PlanMoves { pass: u32 },
    /// Sums the cost of one `ListOffers`'s increments.
    #[strum(serialize = "Bid")]
    SumCosts { window: Window },
    /// Merges every `SumCosts`, and narrows the window or saves the cutoff.
    #[strum(serialize = "Narrow")]
    NarrowWindow { window: Window },
    /// Sums one input split by the values of columns that the job does not use.
    Audit { input_split: u32 },
    /// Merges every `Audit`, and saves what it finds.
    JudgeAudit,
    /// Sums each arm's effect over all of a portion's rows.
    SumEffects,
    /// Merges every `SumEffects`, and saves the mean effects.
    MergeEffects,
    /// Sums what the policy spends on each arm in a portion's holdout.
    SumChoices,
    /// Merges every `SumChoices`, and saves the lottery that spends as much.
    MatchLottery,
    /// Sums over a portion's holdout.
    Evaluate,
    /// Merges a fold's every `Evaluate`, and saves the sums.
    SaveFold,
    /// Merges every `Evaluate`, or every fold's sums.
    #[strum(serialize = "Conclude")]
    ConcludeEvaluation,
    /// Sums what each contender is worth on a portion.
    Compare,
    /// Merges every `Compare`.
    MergeValues,
    /// Scores one input split into one file.
    Score { input_split: u32 },
    /// Publishes the result.
    Commit { timings: Timings },
    /// Leaves the cause of the job's failure among its work files.
    RecordFailure { reason: String, message: String },
}

impl Task {
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// The join that it is a part of.
    pub fn join(&self) -> Option<JoinId> {
        match *self {
            Self::ScatterJoined { join, .. }
            | Self::ScatterKeys { join, .. }
            | Self::MatchKeys { join, .. }
            | Self::CollectJoined { join, .. }
            | Self::BroadcastJoin { join, .. }
            | Self::CountMatches { join } => Some(join),
            _ => None,
        }
    }
}

/// What an earlier profile has shown of how the rows must be read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProfileReading {
    /// The places of the features that are categories.
    pub categories: Arc<[u16]>,
    pub rows: RowReading,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JoinId {
    pub input: InputRole,
    /// Among the input's joins.
    pub place: u8,
}

/// A join that has yet to run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingJoin {
    pub join: JoinId,
    /// The input splits of the joined table.
    pub joined_splits: u32,
}

/// A booster's rounds so far. Most are in saved segments or on the worker already, so that a task stays small.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub segments: u32,
    /// The rounds that come before the `recent` ones.
    pub earlier_rounds: u32,
    pub recent: Vec<Arc<Round>>,
    /// The loss before the last round.
    pub earlier_loss: Option<Loss>,
}

impl History {
    /// The rounds of one segment.
    pub const SEGMENT: u32 = 16;

    pub fn rounds(&self) -> u32 {
        self.earlier_rounds + self.recent.len() as u32
    }

    /// The same, for one who has the first `known` rounds.
    pub fn after(&self, known: u32) -> Self {
        let earlier_rounds = known.clamp(self.earlier_rounds, self.rounds());
        Self {
            earlier_rounds,
            recent: self.recent[(earlier_rounds - self.earlier_rounds) as usize..].into(),
            ..*self
        }
    }
}

/// Nodes of one level whose histograms are built and searched together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeBatch {
    /// The booster whose trees these are; none for the learner's own.
    pub booster: Option<u16>,
    /// That booster's loss before its last round, which tells how noisy its gradients are.
    pub earlier_loss: Option<Loss>,
    pub nodes: Vec<CountedNode>,
    /// Each reducer's features.
    pub reducers: Vec<Range<usize>>,
    /// Whether siblings are derived by subtraction, for which every feature is counted and not only those searched.
    pub subtracts: bool,
    /// Whether the next level needs these histograms. A search keeps one shard for each node that it searched.
    pub keeps_histograms: bool,
}

/// A node whose rows are counted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CountedNode {
    pub tree: u32,
    pub node: u32,
    /// The arm that a boosted tree moves, once its root has chosen one.
    pub moved: Option<ArmId>,
    pub sibling: Option<DerivedNode>,
}

/// A node whose histograms are its parent's less its sibling's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct DerivedNode {
    pub node: u32,
    /// Which of the search's further inputs kept the parent's histograms, and in which shard.
    pub parent_input: u32,
    pub parent_shard: u32,
}

impl NodeBatch {
    /// The node of each result of a search, in order.
    pub fn searched(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().flat_map(|counted| {
            let sibling = counted.sibling.map(|sibling| sibling.node);
            std::iter::once(counted.node).chain(sibling).map(|node| NodeId {
                tree: counted.tree,
                node,
            })
        })
    }
}

/// How much of one scope earlier drivers have finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub dimensions: Option<Dimensions>,
    pub saved_trees: Vec<u32>,
    pub saved_additives: Vec<u16>,
    pub saved_boosters: Vec<u16>,
    /// For each booster that is half fitted, the loss before each round of its saved segments.
    pub begun_boosters: BTreeMap<u16, Vec<Loss>>,
    pub assembled: bool,
    /// Whether its limits have a capacity among them.
    pub has_capacity: bool,
    pub allocated: bool,
    /// The input splits of its audit, which comes before the effects.
    pub splits_to_audit: Vec<u32>,
    pub has_effects: bool,
    pub evaluated: bool,
}

/// A run's size, and how much of it earlier drivers have finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    pub run: RunId,
    /// For each input that is read.
    pub input_splits: BTreeMap<InputRole, u32>,
    /// What each input's files take, with those that it joins.
    pub input_bytes: BTreeMap<InputRole, u64>,
    /// In the order in which they must run.
    pub joins: Vec<PendingJoin>,
    /// The inputs whose limit comes after their joins, and has yet to be shared out.
    pub late_limits: Vec<InputRole>,
    /// One for each scope that has work to do. A contender has some only if it must keep to limits.
    pub checkpoints: BTreeMap<Scope, Checkpoint>,
    pub scored_splits: Vec<u32>,
}

impl Inspection {
    pub fn splits(&self, input: InputRole) -> u32 {
        self.input_splits.get(&input).copied().unwrap_or(0)
    }

    pub fn checkpoint(&self, scope: Scope) -> Checkpoint {
        self.checkpoints.get(&scope).cloned().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TaskOutput {
    Done,
    Inspected(Box<Inspection>),
    /// This many `ScanText`s must run first.
    ScanFirst(u32),
    /// These features are categories, some of which look like numbers, so the profile must be taken again.
    Declare(Vec<u16>),
    /// Some arm is spelt both as `1` and as `1.0`, so the profile must be taken again.
    MergeArms,
    /// The rows have counts, so the profile must be taken again with bundles of this size.
    Bundle(u64),
    Contract(Dimensions),
    Counted {
        /// A booster's, on the portion, before the round that is being grown.
        loss: Loss,
        /// Each searched node's best, if the task searched.
        splits: Option<Vec<Option<Candidate>>>,
    },
    /// A search has not settled yet.
    AnotherPass,
    Window(Window),
    /// The best split of each searched node among one reducer's features.
    Splits(Vec<Option<Candidate>>),
    /// The best tree with one feature at its root.
    OptimalTree(Option<Box<DepthTwoTree>>),
    /// The [`policyjob_worker::output::record::Published`] result, as JSON.
    Published(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub output: TaskOutput,
    /// The service that took the task's shards, if it made any.
    pub service: Option<ServiceAddress>,
    /// Counts have a fixed width, so that a report's size does not depend on the data's.
    #[serde(with = "postcard::fixint::le")]
    pub shuffled_bytes: u64,
    #[serde(with = "postcard::fixint::le")]
    pub shards: u32,
    /// Rows read from the input.
    #[serde(with = "postcard::fixint::le")]
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub attempt: AttemptId,
    pub outcome: Result<Finished, Failure>,
}
