//! The manifest: a run's pinned inputs, and the columns that the job takes from them.

use std::collections::BTreeMap;

use policyjob_learn::data::block::HoldoutDraw;
use policyjob_learn::data::contract::request::ContractRequest;
use policyjob_learn::decision::Goal;
use policyjob_learn::decision::terms::Term;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::InputRole;
use policyjob_protocol::task::Scope;
use serde::{Deserialize, Serialize};

use crate::input::Source;
use crate::input::plan::Plan;
use crate::input::select::{AuditedColumn, PassThrough};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub train: Option<TrainingInput>,
    pub log: Option<LogInput>,
    pub score: Option<Scoring>,
}

/// An experiment that models are fitted on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrainingInput {
    pub source: Source,
    pub request: ContractRequest,
    pub(crate) terms: Vec<Term>,
    /// The SQL of the derived columns that the terms name.
    pub(crate) derived_for_terms: BTreeMap<String, String>,
    pub(crate) goal: Goal,
    /// For each segment column, whether the job declares it a category.
    pub(crate) segment_is_category: Vec<bool>,
    pub audit: Option<AuditPlan>,
    /// If there are any, only the units that all of them draw are read.
    pub(crate) only_units: Vec<HoldoutDraw>,
}

/// A look at columns that the job does not use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditPlan {
    pub(crate) columns: Vec<AuditedColumn>,
    /// It reads those, and the columns that have a role.
    pub(crate) plan: Plan,
    pub(crate) input_splits: Vec<u32>,
}

/// The input of `evaluate`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogInput {
    pub rows: TrainingInput,
    /// In name order, and then any that a gate compares with.
    pub(crate) contenders: Vec<Contender>,
}

/// A policy or a rule that is evaluated.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Contender {
    pub name: String,
    pub chooser: Chooser,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Chooser {
    /// The job's field, which names the column of its arms.
    Rule { field: String },
    Policy {
        /// Whether it is the one that the job trains.
        is_trained: bool,
        /// The column that holds each of its features.
        features: Vec<String>,
        terms: Vec<Term>,
    },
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
        let train = self.train.iter().map(|train| &train.source);
        let log = self.log.iter().map(|log| &log.rows.source);
        train.chain(log).chain(self.score.iter().map(|scoring| &scoring.source))
    }

    /// The experiment that a scope's tasks work on.
    pub(crate) fn experiment(&self, scope: Scope) -> Result<&TrainingInput> {
        let rows = match scope.of_rows() {
            Scope::Log => self.log.as_ref().map(|log| &log.rows),
            _ => self.train.as_ref(),
        };
        rows.ok_or_else(|| Failure::bug("a task reads an experiment that the job does not have"))
    }

    /// Those of a scope that works on the log, and else none.
    pub(crate) fn contenders(&self, scope: Scope) -> &[Contender] {
        let log = self.log.as_ref().filter(|_| scope.of_rows() == Scope::Log);
        log.map_or(&[], |log| &log.contenders)
    }

    /// The sources, and those of their joins.
    pub(crate) fn tables(&self) -> impl Iterator<Item = &Source> {
        self.sources().flat_map(Source::tables)
    }

    pub(crate) fn source(&self, role: InputRole) -> Result<&Source> {
        let source = self.sources().find(|source| source.role == role);
        source.ok_or_else(|| Failure::bug("a task reads an input that the job does not have"))
    }
}
