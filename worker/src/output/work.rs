//! A run's work files, in `OUTPUT/work/ID`. They are its checkpoint, and they go after the commit.

use std::collections::BTreeSet;
use std::time::SystemTime;

use bytes::Bytes;
use policyjob_learn::boosting::{Loss, Round};
use policyjob_learn::decision::supply::JobLimits;
use policyjob_learn::evaluation::summary::Verdict;
use policyjob_learn::finding::Finding;
use policyjob_learn::labels::LabelStage;
use policyjob_protocol::checksum;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::input::InputRole;
use policyjob_protocol::task::{JoinId, Scope};
use policyjob_protocol::wire::{decode, encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::storage::{self, Durability, Storage};

/// The one work file that is for people.
const FAILURE: &str = "failure.json";

/// Whether a path, from a work folder, has the form of a work file's name. Only the failure's has an extension.
pub(crate) fn is_work_file(path: &str) -> bool {
    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-#".contains(&byte);
    path == FAILURE || (path.starts_with(char::is_lowercase) && path.bytes().all(is_name_byte))
}

/// The names of work files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WorkFile {
    /// A [`super::manifest::Manifest`].
    Manifest,
    /// A [`RunStart`], written after all else that Inspect pins.
    Start,
    /// For one input split, a join's values, and each row's position among them.
    JoinValues(JoinId, u32),
    JoinPositions(JoinId, u32),
    /// A join's [`super::record::JoinMatches`], written after all its values.
    JoinMatches(JoinId),
    /// Each input split's share of a limit that comes after the joins.
    LimitShares(InputRole),
    /// An [`super::experiment::Experiment`].
    Experiment,
    LabelStats(LabelStage),
    /// What the units, weights and propensities are like.
    Design,
    /// The [`ArmShares`].
    ArmShares,
    /// What the limits leave, as far as that is known before training.
    PreviewedSupply,
    /// A booster's [`Segment`], by its number.
    Segment(u16, u32),
    /// A booster's model.
    Model(u16),
    /// An additive model's tables for a pass, the state that they came from, and its finished tables.
    TrialTables(u16, u32),
    Solver(u16, u32),
    Tables(u16),
    /// The weights of the parts.
    Stack,
    Tree(u32),
    /// The statistics of a candidate tree's net values, and the search for the best tree before that candidate.
    NetValueStats(u32),
    TreeSearch(u32),
    /// The number of the best candidate.
    BestCandidate,
    /// Some training rows, as a block stores them.
    Sample,
    /// The policy, as JSON.
    Policy,
    /// The same, after any fallback.
    PolicyAfterFallback,
    /// A [`Training`], written after the policy.
    Training,
    /// What the limits leave once exploration is served.
    Supply,
    /// The search for capacities' prices before a pass, and the moves that the pass ended in.
    PriceSearch(u32),
    Moves(u32),
    Allocation,
    /// What the result that a saved policy lies in says of it, as JSON.
    Origin,
    /// The findings in columns that the job does not use.
    Audit,
    Effects,
    Lottery,
    /// A fold's sums, or else what was concluded.
    Evaluation,
    /// On the log, the trained policy's lead over that of `latest`.
    LeadOverLatest,
    /// A [`super::scores::Receipt`], written after its split's scores.
    Receipt(u32),
}

impl WorkFile {
    /// The scope whose file a task of `scope` means.
    pub(crate) fn owner(self, scope: Scope) -> Scope {
        match self {
            Self::Manifest
            | Self::Start
            | Self::JoinValues(..)
            | Self::JoinPositions(..)
            | Self::JoinMatches(_)
            | Self::LimitShares(_)
            | Self::PreviewedSupply => Scope::Main,
            Self::Experiment | Self::Design | Self::Audit | Self::Effects => scope.of_rows(),
            _ => scope,
        }
    }
}

impl std::fmt::Display for WorkFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Manifest => write!(formatter, "manifest"),
            Self::JoinValues(JoinId { input, place }, split) => {
                write!(formatter, "join-{input:?}-{place}-values-{split}")
            }
            Self::JoinPositions(JoinId { input, place }, split) => {
                write!(formatter, "join-{input:?}-{place}-positions-{split}")
            }
            Self::JoinMatches(JoinId { input, place }) => write!(formatter, "join-{input:?}-{place}-matches"),
            Self::LimitShares(input) => write!(formatter, "limit-shares-{input:?}"),
            Self::Start => write!(formatter, "start"),
            Self::LeadOverLatest => write!(formatter, "lead-over-latest"),
            Self::Experiment => write!(formatter, "experiment"),
            Self::LabelStats(stage) => write!(formatter, "label-stats-{}", *stage as u8),
            Self::Segment(booster, segment) => write!(formatter, "rounds-{booster}-{segment}"),
            Self::Model(booster) => write!(formatter, "model-{booster}"),
            Self::TrialTables(model, pass) => write!(formatter, "trial-{model}-{pass}"),
            Self::Solver(model, pass) => write!(formatter, "solver-{model}-{pass}"),
            Self::Tables(model) => write!(formatter, "tables-{model}"),
            Self::Stack => write!(formatter, "stack"),
            Self::Design => write!(formatter, "design"),
            Self::ArmShares => write!(formatter, "arm-shares"),
            Self::Origin => write!(formatter, "origin"),
            Self::Audit => write!(formatter, "audit"),
            Self::Effects => write!(formatter, "effects"),
            Self::Lottery => write!(formatter, "lottery"),
            Self::PreviewedSupply => write!(formatter, "previewed-supply"),
            Self::NetValueStats(candidate) => write!(formatter, "net-value-stats-{candidate}"),
            Self::TreeSearch(candidate) => write!(formatter, "tree-search-{candidate}"),
            Self::BestCandidate => write!(formatter, "best-candidate"),
            Self::Sample => write!(formatter, "sample"),
            Self::PolicyAfterFallback => write!(formatter, "policy-after-fallback"),
            Self::Supply => write!(formatter, "supply"),
            Self::PriceSearch(pass) => write!(formatter, "price-search-{pass}"),
            Self::Moves(pass) => write!(formatter, "moves-{pass}"),
            Self::Allocation => write!(formatter, "allocation"),
            Self::Tree(tree) => write!(formatter, "tree-{tree}"),
            Self::Policy => write!(formatter, "policy"),
            Self::Training => write!(formatter, "training"),
            Self::Evaluation => write!(formatter, "evaluation"),
            Self::Receipt(split) => write!(formatter, "receipt-{split}"),
        }
    }
}

/// What Inspect found beside the manifest. With it, another driver goes on without listing the inputs again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunStart {
    pub method_version: u64,
    pub time: SystemTime,
    /// The scopes that have work to do, each with the limits that it must keep to.
    pub scopes: Vec<(Scope, JobLimits)>,
    /// The ID that the run would have with no comparison.
    pub ungated: RunId,
    pub compared: Option<ComparedRun>,
}

/// The run behind `latest`, when a run that is compared with it began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ComparedRun {
    pub run: RunId,
    /// The fingerprint of its experiment.
    pub trained_on: Option<String>,
    pub verdict: Option<Verdict>,
}

/// Some rounds of a booster, and the loss before each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub rounds: Vec<Round>,
    pub losses: Vec<Loss>,
}

/// Each arm's share of the weight.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ArmShares {
    pub of_holdout: Vec<f64>,
    pub of_all_rows: Vec<f64>,
}

/// What training found beside the policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Training {
    pub rows: u64,
    pub findings: Vec<Finding>,
    /// By arm, a number that is higher for one that is better to give to all.
    pub arm_merits: Vec<f64>,
}

pub(crate) struct WorkFolder<'a> {
    pub storage: &'a Storage,
    pub output: &'a str,
    pub run: RunId,
    pub scope: Scope,
}

impl WorkFolder<'_> {
    fn address(&self) -> String {
        format!("{}/work/{}", self.output, self.run)
    }

    fn address_of(&self, name: WorkFile) -> String {
        let folder = self.address();
        match name.owner(self.scope) {
            Scope::Main => format!("{folder}/{name}"),
            Scope::Fold(fold) => format!("{folder}/fold-{fold}-{name}"),
            Scope::Log => format!("{folder}/log-{name}"),
            Scope::Contender(place) => format!("{folder}/contender-{place}-{name}"),
        }
    }

    pub(crate) fn within(&self, scope: Scope) -> Self {
        Self { scope, ..*self }
    }

    pub(crate) fn save_bytes(&self, name: WorkFile, content: Vec<u8>) -> Result<()> {
        self.storage
            .replace(&self.address_of(name), checksum::append(content), Durability::Scratch)
    }

    pub(crate) fn save(&self, name: WorkFile, value: &impl Serialize) -> Result<()> {
        self.save_bytes(name, encode(value)?)
    }

    pub(crate) fn save_failure(&self, json: Bytes) -> Result<()> {
        let address = format!("{}/{FAILURE}", self.address());
        self.storage.replace(&address, json, Durability::Lasting)
    }

    /// A file's content. One that is gone or damaged casts doubt on the rest, so all are cleared.
    pub(crate) fn load_bytes(&self, name: WorkFile) -> Result<Bytes> {
        let address = self.address_of(name);
        let fault = match self.storage.read(&address)?.map(|stored| checksum::verify(&stored)) {
            Some(Some(content)) => return Ok(content),
            Some(None) => "damaged",
            None => "gone",
        };
        self.clear()?;
        Err(Failure::StartOver(format!("the work file {address} is {fault}")))
    }

    pub fn load<T: DeserializeOwned>(&self, name: WorkFile) -> Result<T> {
        decode(&self.load_bytes(name)?)
    }

    /// A test of whether a scope's work file is there.
    pub fn saved(&self) -> Result<impl Fn(Scope, WorkFile) -> bool> {
        let addresses: BTreeSet<String> = self
            .storage
            .list(&self.address())?
            .into_iter()
            .map(|file| file.address)
            .collect();
        Ok(move |scope: Scope, name: WorkFile| addresses.contains(&self.within(scope).address_of(name)))
    }

    pub fn clear(&self) -> Result<()> {
        self.storage.delete_folder(&self.address())?;
        if storage::is_local(self.output) {
            // It fails, as it should, while another run has work files there.
            let _ = std::fs::remove_dir(format!("{}/work", self.output));
        }
        Ok(())
    }
}
