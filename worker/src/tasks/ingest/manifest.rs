//! From a job to its manifest: the pinned inputs, their optimised plans, and the columns that are taken from them.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_learn::data::contract::Contract;
use policyjob_learn::phrase::quote;
use policyjob_learn::policy::Policy;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::{Input, InputRole};
use policyjob_protocol::job::{Evaluate, Job, PolicySource, Score, Train};
use policyjob_protocol::publication::Gate;
use policyjob_protocol::task::Scope;

use super::incumbent::{INCUMBENT, Incumbent};
use super::log::open_log;
use super::open::{ExperimentSource, experiment_plan};
use super::policy_columns::{PolicyColumns, SCORED, own_derived};
use crate::input::plan::Plan;
use crate::input::{self, Listing, Source, select, terms};
use crate::output::manifest::{LogInput, Manifest, Scoring, TrainingInput};
use crate::output::record::PolicyOrigin;
use crate::output::results::{SavedPolicy, find_contract, find_policy};
use crate::output::score_columns::ScoreColumns;
use crate::storage::Storage;

/// What a job refers to, each as it is now.
pub struct References {
    pub(crate) listings: BTreeMap<InputRole, Listing>,
    /// The policy that a scoring job names, with the job's prices.
    pub policy: Option<Policy>,
    /// The saved policies of `evaluate`, by name.
    pub(crate) evaluated: BTreeMap<String, Policy>,
    /// For each scope that has a saved policy, what its result says of it.
    pub(crate) origins: BTreeMap<Scope, Option<PolicyOrigin>>,
    pub contract: Option<Contract>,
    pub(crate) incumbent: Option<Incumbent>,
}

/// A saved policy with a scoring job's prices laid over its own.
fn priced(policy: Policy, job: &Job, score: &Score) -> Result<Policy> {
    let contract = policy.contract();
    let mut decision = policy.decision().clone().priced(&job.prices, contract)?;
    if let Some(arm) = decision.only_arm
        && job.limits.any()
    {
        refuse!(
            "decision: the policy has fallen back to giving every row {}, so it takes no budget or capacity\n  \
             set fallback: Never to choose by its scores",
            quote(&contract.arms[arm.index()])
        );
    }
    job.limits.by_arm(contract)?;

    let mut available = own_derived(SCORED, &score.input)?;
    available.extend(contract.derive.clone());
    let mut derive = terms::derived_columns(&job.prices.terms(), &available)?;
    derive.extend(terms::derived_columns(
        &decision.prices(&contract.arms).terms(),
        &decision.derive,
    )?);
    decision.derive = derive;
    Ok(policy.with_decision(decision)?)
}

/// The training input, with the derived columns that it takes from a reused contract.
fn training_input(train: &Train, contract: Option<&Contract>) -> Input {
    let mut input = train.input.clone();
    for (name, sql) in contract.iter().flat_map(|contract| &contract.derive) {
        input.derive.entry(name.clone()).or_insert_with(|| sql.clone());
    }
    input
}

/// What the result that a policy lies in says of it. The policy scores the same if that cannot be read.
fn origin(saved: &SavedPolicy, storage: &Storage) -> Result<Option<PolicyOrigin>> {
    match saved.record(storage) {
        Ok(record) => Ok(record.map(|record| PolicyOrigin::of(record, &saved.policy))),
        Err(Failure::Invalid(_)) => Ok(None),
        Err(failure) => Err(failure),
    }
}

/// The plans of a job's inputs, before they are optimised.
pub type LogicalPlans = BTreeMap<InputRole, Plan>;

impl References {
    pub fn find(job: &Job, storage: &Storage) -> Result<Self> {
        let train = job.train.as_ref();
        let score = job.score.as_ref();
        let policy_at = |field: &str, address| find_policy(storage, address).map_err(|failure| failure.in_field(field));

        let scoring_policy = score.and_then(|score| score.policy.as_deref());
        let saved = scoring_policy
            .map(|address| policy_at("score.policy", address))
            .transpose()?;
        let mut evaluated = BTreeMap::new();
        let mut origins = BTreeMap::new();
        for (place, (name, source)) in (0..).zip(job.evaluate.iter().flat_map(|evaluate| &evaluate.policies)) {
            if let PolicySource::Saved(address) = source {
                let saved = policy_at(&format!("evaluate.policies.{name}.path"), address)?;
                origins.insert(Scope::Contender(place), origin(&saved, storage)?);
                evaluated.insert(name.clone(), saved.policy);
            }
        }
        let contract = match train.and_then(|train| train.contract.as_ref()) {
            Some(address) => {
                Some(find_contract(storage, address).map_err(|failure| failure.in_field("train.contract"))?)
            }
            None => None,
        };

        let trained_input = train.map(|train| training_input(train, contract.as_ref()));
        let mut listings = BTreeMap::new();
        for (role, input) in job.inputs() {
            if role == InputRole::Evaluate && job.asked_evaluation().is_none() {
                continue;
            }
            let input = trained_input
                .as_ref()
                .filter(|_| role == InputRole::Train)
                .unwrap_or(input);
            listings.insert(role, input::find(storage, role.field(), input, &job.output)?);
        }
        if let Some(saved) = &saved {
            origins.insert(Scope::Main, origin(saved, storage)?);
        }
        let policy = saved.zip(score).map(|(saved, score)| priced(saved.policy, job, score));
        Ok(Self {
            listings,
            policy: policy.transpose()?,
            origins,
            evaluated,
            contract,
            incumbent: Incumbent::find(job, storage)?,
        })
    }

    /// The job with another output path, and no gate. It names each file, so that what lies under its own output is
    /// still left out.
    pub fn redirect(&self, job: &Job, output: String) -> Job {
        let mut job = Job {
            output,
            evaluate: job.asked_evaluation().cloned(),
            gate: Gate::default(),
            ..job.clone()
        };
        for (&role, listing) in &self.listings {
            if let Some(input) = job.input_mut(role) {
                listing.pin(input);
            }
        }
        job
    }

    fn listing(&self, role: InputRole) -> Result<&Listing> {
        let listing = self.listings.get(&role);
        listing.ok_or_else(|| Failure::bug("an input was not listed"))
    }

    /// The training input, and its plan as it was before it was optimised.
    fn open_training(&self, job: &Job, storage: &Storage, train: &Train) -> Result<(Plan, TrainingInput)> {
        let train = &Train {
            input: training_input(train, self.contract.as_ref()),
            ..train.clone()
        };
        let plan = experiment_plan(job, train, &BTreeMap::new())?;
        let source = ExperimentSource::open(job, storage, train, self.listing(InputRole::Train)?, &plan)?;
        let input = source.select(train, self.contract.as_ref(), BTreeSet::new())?;
        Ok((plan, input))
    }

    /// The saved policies that the log's rows carry, by name.
    pub(crate) fn contenders(&self) -> BTreeMap<String, Policy> {
        let mut policies = self.evaluated.clone();
        if let Some(incumbent) = &self.incumbent {
            policies.insert(INCUMBENT.into(), incumbent.policy.clone());
        }
        policies
    }

    /// The log and its plan, unless it is the holdout and there is no `latest` to compare with on it.
    fn open_log(
        &self,
        job: &Job,
        storage: &Storage,
        evaluate: &Evaluate,
        trained: Option<&TrainingInput>,
    ) -> Result<Option<(Plan, LogInput)>> {
        let open = |evaluate: &Evaluate, role| {
            open_log(job, storage, evaluate, self.listing(role)?, &self.contenders(), trained)
        };
        if !evaluate.is_holdout {
            return open(evaluate, InputRole::Evaluate).map(Some);
        }
        let (Some(incumbent), Some(train)) = (&self.incumbent, &job.train) else {
            return Ok(None);
        };

        let only_units = incumbent.unseen_units(train)?;
        let mut evaluate = evaluate.clone();
        evaluate.log.input = training_input(&evaluate.log, self.contract.as_ref());
        let (plan, mut log) = open(&evaluate, InputRole::Train).map_err(|failure| match failure {
            Failure::Invalid(message) => Failure::Invalid(message.replace("evaluate.input", "train.input")),
            other => other,
        })?;
        log.rows.only_units = only_units;
        log.rows.audit = None;
        Ok(Some((plan, log)))
    }

    /// The scored input, and its plan as it was before it was optimised.
    fn open_scoring(
        &self,
        job: &Job,
        storage: &Storage,
        score: &Score,
        trained: Option<&TrainingInput>,
    ) -> Result<(Plan, Scoring)> {
        let needed = match (&self.policy, trained) {
            (Some(saved), _) => PolicyColumns::of_saved(saved),
            (None, Some(training)) => PolicyColumns::of_trained(training),
            (None, None) => return Err(Failure::bug("the job has no policy to score with")),
        };
        let columns = needed.plan(&score.input)?;
        let unit = needed.unit(job)?.map(|name| columns.column_of(name));

        let mut hints = columns.features.clone();
        hints.extend(needed.id.cloned());
        hints.extend(score.keep.iter().flatten().cloned());
        let plan = columns.logical.clone().pushed_down();
        let (mut source, header) = Source::open(
            storage,
            self.listing(InputRole::Score)?,
            &score.input,
            plan,
            &hints,
            job.split_bytes,
        )?;

        source.role = InputRole::Score;

        columns.require_features(&header)?;
        if let Some(unit) = &unit {
            header.require("decision.explore.unit", unit)?;
        }
        let kept = select::kept(score, &header, needed.id, |name| columns.inherited_column(name))?;
        if let Some(policy) = &self.policy {
            select::check_kept(
                &kept,
                &ScoreColumns::new(job, policy.contract(), policy.decision()).names(),
            )?;
        }

        let mut wanted: BTreeSet<String> = columns.features.iter().chain(&unit).cloned().collect();
        wanted.extend(kept.iter().map(|kept| kept.column.clone()));
        source.project(&header, &wanted)?;
        let scoring = Scoring {
            source,
            features: columns.features,
            kept,
            terms: columns.terms,
            unit,
        };
        Ok((columns.logical, scoring))
    }

    /// The manifest, and the plans that it was optimised from.
    pub fn manifest(&self, job: &Job, storage: &Storage) -> Result<(Manifest, LogicalPlans)> {
        let mut manifest = Manifest {
            train: None,
            log: None,
            score: None,
        };
        let mut logical = LogicalPlans::new();
        if let Some(train) = &job.train {
            let (plan, input) = self.open_training(job, storage, train)?;
            logical.insert(InputRole::Train, plan);
            manifest.train = Some(input);
        }
        if let Some(evaluate) = &job.evaluate
            && let Some((plan, log)) = self.open_log(job, storage, evaluate, manifest.train.as_ref())?
        {
            logical.insert(InputRole::Evaluate, plan);
            manifest.log = Some(log);
        }
        if let Some(score) = &job.score {
            let (plan, scoring) = self.open_scoring(job, storage, score, manifest.train.as_ref())?;
            logical.insert(InputRole::Score, plan);
            manifest.score = Some(scoring);
        }
        Ok((manifest, logical))
    }
}
