//! Opening an experiment's input, to train on it or to evaluate on it.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_learn::data::contract::request::{ContractRequest, Section};
use policyjob_learn::data::contract::{Contract, reuse};
use policyjob_learn::decision::terms::{Term, TermKind};
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::{Holdout, Job, Train};

use crate::input::plan::Plan;
use crate::input::{Header, Listing, Source, select, terms};
use crate::output::manifest::{AuditPlan, TrainingInput};
use crate::storage::Storage;

/// An audit reads input splits of about this many bytes in all, evenly spaced.
const AUDITED_BYTES: u64 = 64 << 20;

fn role(train: &Train) -> InputRole {
    match train.section {
        Section::Train => InputRole::Train,
        Section::Evaluate => InputRole::Evaluate,
    }
}

/// An experiment's logical plan, with the decision's terms and any condition of its holdout.
pub(super) fn experiment_plan(job: &Job, train: &Train, inherited: &BTreeMap<String, String>) -> Result<Plan> {
    let mut terms = job.prices.terms();
    if let Holdout::Where(sql) = &train.holdout {
        terms.push(Term::new(Holdout::CONDITION.into(), sql, TermKind::Condition));
    }
    let plan = Plan::logical(role(train).field(), &train.input, inherited)?;
    Ok(plan.with_terms(&terms, &train.input, &BTreeMap::new())?)
}

/// At most `wanted` of so many input splits, from the first to the last.
fn evenly_spaced(input_splits: u32, wanted: u64) -> Vec<u32> {
    let taken = wanted.max(2).min(input_splits.into());
    let last = u64::from(input_splits.saturating_sub(1));
    (0..taken)
        .map(|place| (place * last / (taken - 1).max(1)) as u32)
        .collect()
}

/// An experiment's files, before its columns are chosen.
pub(super) struct ExperimentSource<'a> {
    job: &'a Job,
    logical_plan: &'a Plan,
    source: Source,
    pub header: Header,
}

impl<'a> ExperimentSource<'a> {
    pub fn open(job: &'a Job, storage: &Storage, train: &Train, listing: &Listing, plan: &'a Plan) -> Result<Self> {
        terms::check_known_beforehand(plan, train)?;
        let roles = train.roles().map(|(_, column)| column.to_owned());
        let hints: Vec<String> = roles.chain(train.features.iter().cloned()).collect();
        let optimised = plan.clone().pushed_down();
        let (mut source, header) = Source::open(storage, listing, &train.input, optimised, &hints, job.split_bytes)?;
        source.role = role(train);
        Ok(Self {
            job,
            logical_plan: plan,
            source,
            header,
        })
    }

    /// Narrows it to the experiment's own columns, and those that are `wanted` beside them.
    pub fn select(
        mut self,
        train: &Train,
        reused: Option<&Contract>,
        mut wanted: BTreeSet<String>,
    ) -> Result<TrainingInput> {
        let mut request = select::request(train, &self.header, self.logical_plan)?;
        if let Some(contract) = reused {
            request = reuse::bind(request, contract.clone())?;
        }
        let segment_is_category = select::side_columns(train, &self.header)?;

        let named = train.roles().chain(train.side_columns());
        wanted.extend(named.map(|(_, column)| column.to_owned()));
        wanted.extend(request.features.iter().map(|feature| feature.name.clone()));
        self.source.project(&self.header, &wanted)?;

        let terms = self.job.prices.terms();
        Ok(TrainingInput {
            audit: self.audit_plan(train, &request),
            derived_for_terms: terms::derived_columns(&terms, &self.logical_plan.written_out())?,
            goal: train.goal.unwrap_or_default(),
            source: self.source,
            request,
            terms,
            segment_is_category,
            only_units: Vec::new(),
        })
    }

    fn audit_plan(&self, train: &Train, request: &ContractRequest) -> Option<AuditPlan> {
        let columns = select::audited(train, &self.header, &self.source.plan, &request.features);
        let mut wanted: BTreeSet<String> = train.roles().map(|(_, column)| column.to_owned()).collect();
        wanted.extend(columns.iter().map(|column| column.name.clone()));
        (!columns.is_empty()).then(|| AuditPlan {
            columns,
            plan: self.source.plan.clone().projected(&wanted),
            input_splits: evenly_spaced(self.source.splits(), AUDITED_BYTES / self.job.split_bytes.max(1)),
        })
    }
}
