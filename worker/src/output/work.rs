//! A run's work files, in `OUTPUT/work/ID`. They are its checkpoint, and they go after the commit.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use policyjob_learn::boosting::{Loss, Round};
use policyjob_learn::data::contract::Contract;
use policyjob_learn::data::contract::request::ContractRequest;
use policyjob_learn::decision::terms::Term;
use policyjob_learn::labels::LabelStage;
use policyjob_learn::numeric::fixed_point::Outliers;
use policyjob_learn::numeric::link::Link;
use policyjob_protocol::checksum;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use policyjob_protocol::input::{ArmSpelling, InputRole};
use policyjob_protocol::job::Dimensions;
use policyjob_protocol::task::JoinId;
use policyjob_protocol::wire::{decode, encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::input::Source;
use crate::input::select::PassThrough;
use crate::storage::{self, Durability, Storage};

/// The names of work files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WorkFile {
    /// A [`Manifest`].
    Manifest,
    /// For one input split, a join's values, and each row's position among them.
    JoinValues(JoinId, u32),
    JoinPositions(JoinId, u32),
    /// A join's [`super::record::JoinMatches`], written after all its values.
    JoinMatches(JoinId),
    /// Each input split's share of a limit that comes after the joins.
    LimitShares(InputRole),
    /// An [`Experiment`].
    Experiment,
    LabelStats(LabelStage),
    /// Each arm's share of the holdout's weight.
    HeldOut,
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
    Evaluation,
    /// A [`super::scores::Receipt`], written after its split's scores.
    Receipt(u32),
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
            Self::Experiment => write!(formatter, "experiment"),
            Self::LabelStats(stage) => write!(formatter, "label-stats-{}", *stage as u8),
            Self::Segment(booster, segment) => write!(formatter, "rounds-{booster}-{segment}"),
            Self::Model(booster) => write!(formatter, "model-{booster}"),
            Self::TrialTables(model, pass) => write!(formatter, "trial-{model}-{pass}"),
            Self::Solver(model, pass) => write!(formatter, "solver-{model}-{pass}"),
            Self::Tables(model) => write!(formatter, "tables-{model}"),
            Self::Stack => write!(formatter, "stack"),
            Self::HeldOut => write!(formatter, "held-out"),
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

/// The pinned inputs, and the columns that the job takes from them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub train: Option<TrainingInput>,
    pub score: Option<Scoring>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrainingInput {
    pub source: Source,
    pub request: ContractRequest,
    pub(crate) terms: Vec<Term>,
    /// The SQL of the derived columns that the terms name.
    pub(crate) derived_for_terms: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scoring {
    pub source: Source,
    /// The column that holds each of the policy's features.
    pub features: Vec<String>,
    pub kept: Vec<PassThrough>,
    pub(crate) terms: Vec<Term>,
    /// If the job explores, the column that names a row's unit.
    pub(crate) unit: Option<String>,
}

impl Manifest {
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.train
            .iter()
            .map(|train| &train.source)
            .chain(self.score.iter().map(|scoring| &scoring.source))
    }

    /// Those, and the sources of their joins.
    pub(crate) fn tables(&self) -> impl Iterator<Item = &Source> {
        self.sources().flat_map(Source::tables)
    }

    pub(crate) fn source(&self, role: InputRole) -> Result<&Source> {
        let source = self.sources().find(|source| source.role == role);
        source.ok_or_else(|| Failure::bug("a task reads an input that the job does not have"))
    }
}

/// What the profile found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Experiment {
    pub contract: Contract,
    pub rows: u64,
    pub skipped: u64,
    pub(crate) arm_spelling: ArmSpelling,
    /// Whether every outcome is 0 or 1.
    pub(crate) binary: bool,
    pub(crate) events: u64,
    pub(crate) link: Link,
    /// A size above every outcome's, and the median size.
    pub bound: f64,
    pub(crate) typical: f64,
    pub(crate) outliers: Option<Outliers>,
    /// A bound on the costs, and on what an outcome is worth.
    pub(crate) money_bound: f64,
    pub(crate) id_like: Vec<String>,
    /// Warnings of arms and categories.
    pub(crate) doubts: Vec<String>,
}

impl Experiment {
    /// The size at which boosting caps outcomes.
    pub(crate) fn cap(&self) -> f64 {
        self.outliers.map_or(self.bound, |outliers| outliers.cap)
    }

    pub fn dimensions(&self) -> Dimensions {
        Dimensions {
            rows: self.rows,
            events: self.events,
            link: self.link,
            levels: self
                .contract
                .features
                .iter()
                .map(|feature| feature.levels() as u32)
                .sum(),
            features: self.contract.features.len() as u16,
            arms: self.contract.arms.len() as u8,
            bins: self
                .contract
                .features
                .iter()
                .map(|feature| feature.bins() as u16)
                .max()
                .unwrap_or(0),
        }
    }
}

/// Some rounds of a booster, and the loss before each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub rounds: Vec<Round>,
    pub losses: Vec<Loss>,
}

/// What training found beside the policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Training {
    pub rows: u64,
    pub warnings: Vec<String>,
    /// By arm, a number that is higher for one that is better to give to all.
    pub arm_merits: Vec<f64>,
}

pub(crate) struct WorkFolder<'a> {
    pub storage: &'a Storage,
    pub output: &'a str,
    pub run: RunId,
}

impl WorkFolder<'_> {
    fn address(&self) -> String {
        format!("{}/work/{}", self.output, self.run)
    }

    pub(crate) fn save_bytes(&self, name: WorkFile, content: Vec<u8>) -> Result<()> {
        self.storage.replace(
            &format!("{}/{name}", self.address()),
            checksum::append(content),
            Durability::Scratch,
        )
    }

    pub(crate) fn save(&self, name: WorkFile, value: &impl Serialize) -> Result<()> {
        self.save_bytes(name, encode(value)?)
    }

    /// A file's content. One that is gone or damaged casts doubt on the rest, so all are cleared.
    pub(crate) fn load_bytes(&self, name: WorkFile) -> Result<Bytes> {
        let address = format!("{}/{name}", self.address());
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

    /// A test of whether a work file is there.
    pub fn saved(&self) -> Result<impl Fn(WorkFile) -> bool> {
        let addresses: BTreeSet<String> = self
            .storage
            .list(&self.address())?
            .into_iter()
            .map(|file| file.address)
            .collect();
        Ok(move |name: WorkFile| addresses.contains(&format!("{}/{name}", self.address())))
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
