//! Tasks and their reports: all that passes between a driver and its workers.
//!
//! A task is a pure function of the job, the pinned inputs and its blocks, so it can be repeated, moved or run twice.
//! No report holds rows or histograms.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use policyjob_learn::arms::ArmId;
use policyjob_learn::boost::{Loss, Round};
use policyjob_learn::budget::Window;
use policyjob_learn::labels::Basis;
use policyjob_learn::split::Candidate;
use policyjob_learn::tree::Shape;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::id::{AttemptId, RunId};
use crate::job::Dimensions;
use crate::output::record::Timings;

/// The address of a shuffle service.
pub type Service = Arc<str>;

/// Where an earlier task left its blocks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub service: Service,
    pub attempt: AttemptId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    pub run: RunId,
    pub task: Arc<Task>,
    /// The outputs of the tasks that this one reads, as [`Task`] lists them.
    pub inputs: Vec<Stored>,
    /// The services to offer this task's blocks to, the worker's own node's first.
    pub put_to: Vec<Service>,
}

/// A tree that is being grown, by its number in the forest.
pub type Growing = (u32, Arc<Shape>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// Pins the inputs and looks for a committed result or a checkpoint.
    Inspect,
    /// Summarises one split, reading the features in `categories` as such.
    Profile { split: u32, categories: Arc<[u16]> },
    /// Merges every `Profile` into the contract.
    Contract { categories: Arc<[u16]> },
    /// Bins one split's rows and deals them out to `blocks` blocks.
    Scatter { split: u32, blocks: u32 },
    /// Joins one block from every `Scatter`.
    Gather { block: u32 },
    /// Sums one `Gather`'s labels.
    Survey { basis: Basis },
    /// Merges every `Survey` and saves the footing.
    Settle { basis: Basis },
    /// Counts one `Gather`'s rows into histograms, one block of them for each reducer.
    Count { wave: Arc<Wave>, trees: Vec<Growing>, history: History },
    /// Merges one reducer's histograms from each of `blocks` `Count`s and searches them. Any further inputs are the
    /// `Search`es that kept the parents' histograms.
    Search { wave: Arc<Wave>, reducer: u32, blocks: u32 },
    /// Saves a booster's recent rounds, and the loss before each, as its next segment.
    Save { booster: u16, history: History, losses: Vec<Loss> },
    /// Saves a booster's first `rounds` as its model.
    Keep { booster: u16, history: History, rounds: u32, gain: f64 },
    /// Counts one `Gather`'s rows into histograms of every feature, for each bin of `root`.
    CountPairs { root: u16 },
    /// Merges every `CountPairs` of a root feature, and finds the best tree with that root.
    SearchPairs { root: u16 },
    /// Sums one `Gather`'s rows by leaf.
    Fill { trees: Vec<Growing> },
    /// Merges every `Fill` and saves the finished trees.
    Finish { trees: Vec<Growing> },
    /// Counts a sample of one `Gather`'s rows for the warnings, and draws one for the outline.
    Diagnose,
    /// Makes the policy from the saved trees and models, and every `Diagnose`.
    Assemble,
    /// Scores one split and lists its rows' upgrades.
    Price { split: u32 },
    /// Sums the cost of one `Price`'s upgrades.
    Bid { window: Window },
    /// Merges every `Bid`, and narrows the window or saves the cutoff.
    Narrow { window: Window },
    /// Sums over one `Gather`'s holdout.
    Evaluate,
    /// Merges every `Evaluate`.
    Conclude,
    /// Scores one split into one file.
    Score { split: u32 },
    /// Publishes the result.
    Commit { timings: Timings },
}

impl Task {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Inspect => "Inspect",
            Self::Profile { .. } => "Profile",
            Self::Contract { .. } => "Contract",
            Self::Scatter { .. } => "Scatter",
            Self::Gather { .. } => "Gather",
            Self::Count { .. } => "Count",
            Self::Search { .. } => "Search",
            Self::Survey { .. } => "Survey",
            Self::Settle { .. } => "Settle",
            Self::Save { .. } => "Save",
            Self::Keep { .. } => "Keep",
            Self::CountPairs { .. } => "CountPairs",
            Self::SearchPairs { .. } => "SearchPairs",
            Self::Fill { .. } => "Fill",
            Self::Finish { .. } => "Finish",
            Self::Diagnose => "Diagnose",
            Self::Assemble => "Assemble",
            Self::Price { .. } => "Price",
            Self::Bid { .. } => "Bid",
            Self::Narrow { .. } => "Narrow",
            Self::Evaluate => "Evaluate",
            Self::Conclude => "Conclude",
            Self::Score { .. } => "Score",
            Self::Commit { .. } => "Commit",
        }
    }
}

/// A booster's rounds so far. Most are in saved segments, so that a task stays small.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub segments: u32,
    pub recent: Vec<Arc<Round>>,
}

impl History {
    /// The rounds of one segment.
    pub const SEGMENT: u32 = 16;

    pub fn rounds(&self) -> u32 {
        self.segments * Self::SEGMENT + self.recent.len() as u32
    }
}

/// Nodes of one level whose histograms are built and searched together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wave {
    /// The booster whose trees these are; none for the learner's own.
    pub booster: Option<u16>,
    pub nodes: Vec<Counted>,
    /// Each reducer's features.
    pub reducers: Vec<Range<usize>>,
    /// Whether siblings are derived by subtraction, for which every feature is counted and not only those searched.
    pub subtracts: bool,
    /// Whether the next level needs these histograms. A search keeps one block for each node that it searched.
    pub keeps: bool,
}

/// A node whose rows are counted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counted {
    pub tree: u32,
    pub node: u32,
    /// The arm that a boosted tree moves, once its root has chosen one.
    pub moved: Option<ArmId>,
    pub sibling: Option<Derived>,
}

/// A node whose histograms are its parent's less its sibling's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Derived {
    pub node: u32,
    /// Which of the search's further inputs kept the parent's histograms, and in which block.
    pub parent_input: u32,
    pub parent_block: u32,
}

impl Wave {
    /// The tree and node of each result of a search, in order.
    pub fn searched(&self) -> impl Iterator<Item = (u32, u32)> {
        let nodes = |counted: &Counted| {
            let tree = counted.tree;
            [Some(counted.node), counted.sibling.map(|sibling| sibling.node)]
                .into_iter()
                .flatten()
                .map(move |node| (tree, node))
        };
        self.nodes.iter().flat_map(nodes)
    }
}

/// A run's size, and how much of it earlier drivers have finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    pub run: RunId,
    pub train_splits: u32,
    pub score_splits: u32,
    pub dimensions: Option<Dimensions>,
    pub saved_trees: Vec<u32>,
    pub saved_boosters: Vec<u16>,
    /// For each booster that is half fitted, the loss before each round of its saved segments.
    pub begun_boosters: BTreeMap<u16, Vec<Loss>>,
    pub assembled: bool,
    pub allocated: bool,
    pub evaluated: bool,
    pub scored_splits: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Output {
    Done,
    Inspected(Inspection),
    /// These features are categories, some of which look like numbers, so the profile must be taken again.
    Declare(Vec<u16>),
    Contract(Dimensions),
    /// A booster's loss on one block, before the round that is being grown.
    Loss(Loss),
    Window(Window),
    /// The best split of each searched node among one reducer's features.
    Splits(Vec<Option<Candidate>>),
    /// The [`crate::output::record::Published`] result, as JSON.
    Published(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub output: Output,
    /// The service that took the task's blocks, if it made any.
    pub service: Option<Service>,
    /// Counts have a fixed width, so that a report's size does not depend on the data's.
    #[serde(with = "postcard::fixint::le")]
    pub shuffled_bytes: u64,
    /// Rows read from the input.
    #[serde(with = "postcard::fixint::le")]
    pub rows: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub attempt: AttemptId,
    pub outcome: Result<Finished, Failure>,
}
