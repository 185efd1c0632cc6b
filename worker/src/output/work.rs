//! A run's work files, in `OUTPUT/work/ID`. They are its checkpoint, and they go after the commit.

use std::collections::BTreeSet;

use bytes::Bytes;
use policyjob_learn::boost::{Loss, Round};
use policyjob_learn::contract::Contract;
use policyjob_learn::labels::Basis;
use policyjob_learn::outline::Outline;
use policyjob_learn::request::Request;
use policyjob_learn::scale::Outliers;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};
use crate::id::RunId;
use crate::input::Source;
use crate::job::Dimensions;
use crate::protocol::{decode, encode};
use crate::seal;
use crate::select::Kept;
use crate::storage::{self, Durability, Storage};

/// The names of work files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    /// A [`Manifest`].
    Manifest,
    /// An [`Experiment`].
    Experiment,
    Footing(Basis),
    /// A [`HeldOut`].
    HeldOut,
    /// A booster's [`Segment`], by its number.
    Segment(u16, u32),
    /// A booster's model.
    Model(u16),
    Tree(u32),
    /// The policy, as JSON.
    Policy,
    /// A [`Training`], written after the policy.
    Training,
    Cutoff,
    Evaluation,
    /// A [`super::scores::Receipt`], written after its split's scores.
    Receipt(u32),
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Manifest => write!(formatter, "manifest"),
            Self::Experiment => write!(formatter, "experiment"),
            Self::Footing(basis) => write!(formatter, "footing-{}", *basis as u8),
            Self::Segment(booster, segment) => write!(formatter, "rounds-{booster}-{segment}"),
            Self::Model(booster) => write!(formatter, "model-{booster}"),
            Self::HeldOut => write!(formatter, "held-out"),
            Self::Cutoff => write!(formatter, "cutoff"),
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
    pub train: Option<(Source, Request)>,
    pub score: Option<Scoring>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scoring {
    pub source: Source,
    /// The column that holds each of the policy's features.
    pub features: Vec<String>,
    pub kept: Vec<Kept>,
}

impl Manifest {
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.train.iter().map(|(source, _)| source).chain(self.score.iter().map(|scoring| &scoring.source))
    }
}

/// What the profile found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Experiment {
    pub contract: Contract,
    pub rows: u64,
    pub skipped: u64,
    /// Whether every outcome is 0 or 1.
    pub binary: bool,
    /// A size above every outcome's, and the median size.
    pub bound: f64,
    pub typical: f64,
    pub outliers: Option<Outliers>,
    pub id_like: Vec<String>,
    /// Warnings of arms and categories.
    pub doubts: Vec<String>,
}

impl Experiment {
    /// The size at which boosting caps outcomes.
    pub fn cap(&self) -> f64 {
        self.outliers.map_or(self.bound, |outliers| outliers.cap)
    }

    pub fn dimensions(&self) -> Dimensions {
        Dimensions {
            rows: self.rows,
            features: self.contract.features.len() as u16,
            arms: self.contract.arms.len() as u8,
            bins: self.contract.features.iter().map(|feature| feature.bins() as u16).max().unwrap_or(0),
        }
    }
}

/// Some rounds of a booster, and the loss before each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub rounds: Vec<Round>,
    pub losses: Vec<Loss>,
}

/// Each arm's rows in the holdout, and its share of the weight there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldOut {
    pub rows: Vec<u64>,
    pub shares: Vec<f64>,
}

/// What training found beside the policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Training {
    pub rows: u64,
    pub warnings: Vec<String>,
    pub outline: Option<Outline>,
}

pub struct WorkFolder<'a> {
    pub storage: &'a Storage,
    pub output: &'a str,
    pub run: RunId,
}

impl WorkFolder<'_> {
    fn address(&self) -> String {
        format!("{}/work/{}", self.output, self.run)
    }

    pub fn save_bytes(&self, name: Name, content: Vec<u8>) -> Result<()> {
        self.storage.replace(&format!("{}/{name}", self.address()), seal::seal(content), Durability::Scratch)
    }

    pub fn save(&self, name: Name, value: &impl Serialize) -> Result<()> {
        self.save_bytes(name, encode(value)?)
    }

    /// A file's content. One that is damaged casts doubt on the rest, so all are cleared.
    pub fn load_bytes(&self, name: Name) -> Result<Bytes> {
        let address = format!("{}/{name}", self.address());
        let sealed = self
            .storage
            .read(&address)?
            .ok_or_else(|| Failure::StartOver(format!("the work file {address} is gone")))?;
        match seal::open(&sealed) {
            Some(content) => Ok(content),
            None => self.clear().and(Err(Failure::StartOver(format!("the work file {address} is damaged")))),
        }
    }

    pub fn load<T: DeserializeOwned>(&self, name: Name) -> Result<T> {
        decode(&self.load_bytes(name)?)
    }

    /// A test of whether a work file is there.
    pub fn saved(&self) -> Result<impl Fn(Name) -> bool> {
        let addresses: BTreeSet<String> =
            self.storage.list(&self.address())?.into_iter().map(|file| file.address).collect();
        Ok(move |name: Name| addresses.contains(&format!("{}/{name}", self.address())))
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
