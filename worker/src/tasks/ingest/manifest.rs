//! From a job to its manifest: the pinned inputs, their optimised plans, and the columns that are taken from them.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_learn::data::contract::{Contract, reuse};
use policyjob_learn::decision::terms::Term;
use policyjob_learn::phrase::quote;
use policyjob_learn::policy::Policy;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::{Input, InputRole};
use policyjob_protocol::job::{Job, Score, Train};

use crate::input::plan::Plan;
use crate::input::{self, Listing, Source, select, terms};
use crate::output::results::{find_contract, find_policy};
use crate::output::score_columns::ScoreColumns;
use crate::output::work::{Manifest, Scoring, TrainingInput};
use crate::storage::Storage;

/// What a job refers to, each as it is now.
pub struct References {
    pub(crate) train_listing: Listing,
    pub(crate) score_listing: Listing,
    /// The policy that a scoring job names, with the job's prices.
    pub policy: Option<Policy>,
    pub contract: Option<Contract>,
}

/// The training input, opened.
struct OpenedTraining {
    /// As it was before it was optimised.
    logical_plan: Plan,
    input: TrainingInput,
}

/// What a policy needs of the rows that it scores.
struct PolicyColumns<'a> {
    features: Vec<&'a String>,
    derive: &'a BTreeMap<String, String>,
    id: Option<&'a String>,
    terms: Vec<Term>,
    derived_for_terms: &'a BTreeMap<String, String>,
}

impl<'a> PolicyColumns<'a> {
    fn of_saved(policy: &'a Policy) -> Self {
        let contract = policy.contract();
        Self {
            features: contract.features.iter().map(|feature| &feature.name).collect(),
            derive: &contract.derive,
            id: contract.id.as_ref(),
            terms: policy.decision().prices(&contract.arms).terms(),
            derived_for_terms: &policy.decision().derive,
        }
    }

    fn of_trained(training: &'a TrainingInput) -> Self {
        let request = &training.request;
        Self {
            features: request.features.iter().map(|feature| &feature.name).collect(),
            derive: &request.derive,
            id: request.id.as_ref(),
            terms: training.terms.clone(),
            derived_for_terms: &training.derived_for_terms,
        }
    }

    /// The column that names a scored row's unit, if the job explores.
    fn unit<'j>(&self, job: &'j Job) -> Result<Option<&'j String>>
    where
        'a: 'j,
    {
        let Some(explore) = &job.explore else { return Ok(None) };
        let Some(unit) = explore.unit.as_ref().or(self.id) else {
            refuse!("decision.explore.unit: the policy has no id; name the column that tells the units apart");
        };
        Ok(Some(unit))
    }
}

/// The column in which a scored row has a feature that the policy derives.
fn derived_column(feature: &str) -> String {
    format!("{feature}{}", input::INHERITED)
}

/// The scored input's own derived columns, written out.
fn own_derived(score: &Score) -> Result<BTreeMap<String, String>> {
    Ok(Plan::logical("score.input", &score.input, &BTreeMap::new())?.written_out())
}

/// The derivations that scoring repeats, unless the job's own input has the same.
fn inherited(score: &Score, derive: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    let own = own_derived(score)?;
    let mut inherited = BTreeMap::new();
    for (name, sql) in derive {
        match own.get(name) {
            None => {
                inherited.insert(name.clone(), sql.clone());
            }
            Some(own_sql) if own_sql == sql => {}
            Some(own_sql) => refuse!(
                "score.input.derive: {} is derived differently\n  in the policy: {sql}\n  in this job: {own_sql}\n  \
                 remove it: scoring repeats the policy's by itself",
                quote(name)
            ),
        }
    }
    Ok(inherited)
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

    let mut available = own_derived(score)?;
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

/// The plans of a job's inputs, before they are optimised.
#[derive(Default)]
pub struct LogicalPlans {
    pub train: Option<Plan>,
    pub score: Option<Plan>,
}

impl References {
    pub fn find(job: &Job, storage: &Storage) -> Result<Self> {
        let train = job.train.as_ref();
        let score = job.score.as_ref();
        let in_field = |field: &'static str| move |failure: Failure| failure.in_field(field);
        let list = |field: &str, input: Option<&Input>| match input {
            Some(input) => input::find(storage, field, input, &job.output),
            None => Ok(Listing::default()),
        };

        let saved_policy = match score.and_then(|score| score.policy.as_ref()) {
            Some(address) => Some(find_policy(storage, address).map_err(in_field("score.policy"))?),
            None => None,
        };
        let contract = match train.and_then(|train| train.contract.as_ref()) {
            Some(address) => Some(find_contract(storage, address).map_err(in_field("train.contract"))?),
            None => None,
        };
        let train_listing = list(
            "train.input",
            train.map(|train| training_input(train, contract.as_ref())).as_ref(),
        )?;
        let score_listing = list("score.input", score.map(|score| &score.input))?;
        let policy = saved_policy
            .zip(score)
            .map(|(saved, score)| priced(saved.policy, job, score));
        let policy = policy.transpose()?;
        Ok(Self {
            train_listing,
            score_listing,
            policy,
            contract,
        })
    }

    /// The job with another output path. It names each file, so that what lies under its own output is still left out.
    pub fn redirect(&self, job: &Job, output: String) -> Job {
        let mut job = Job { output, ..job.clone() };
        if let Some(train) = &mut job.train {
            self.train_listing.pin(&mut train.input);
        }
        if let Some(score) = &mut job.score {
            self.score_listing.pin(&mut score.input);
        }
        job
    }

    fn open_training(&self, job: &Job, storage: &Storage, train: &Train) -> Result<OpenedTraining> {
        let input = training_input(train, self.contract.as_ref());
        let terms = job.prices.terms();
        let logical_plan = Plan::logical("train.input", &input, &BTreeMap::new())?;
        let logical_plan = logical_plan.with_terms(&terms, &input, &BTreeMap::new())?;
        terms::check_known_beforehand(&logical_plan, train)?;

        let role_columns = || train.roles().map(|(_, column)| column.to_owned());
        let hints: Vec<String> = role_columns().chain(train.features.iter().cloned()).collect();
        let plan = logical_plan.clone().pushed_down();
        let (mut source, header) = Source::open(storage, &self.train_listing, &input, plan, &hints, job.split_bytes)?;

        let mut request = select::request(train, &header, &logical_plan)?;
        if let Some(contract) = &self.contract {
            request = reuse::bind(request, contract.clone())?;
        }

        let mut wanted: BTreeSet<String> = role_columns().collect();
        wanted.extend(request.features.iter().map(|feature| feature.name.clone()));
        source.project(&header, &wanted)?;
        Ok(OpenedTraining {
            input: TrainingInput {
                source,
                request,
                derived_for_terms: terms::derived_columns(&terms, &logical_plan.written_out())?,
                terms,
            },
            logical_plan,
        })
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
        let inherited_by_terms = inherited(score, needed.derived_for_terms)?;
        let inherited = inherited(score, needed.derive)?.into_iter();
        let inherited: BTreeMap<String, String> = inherited.map(|(name, sql)| (derived_column(&name), sql)).collect();
        let inherited_column = |name: &str| {
            let column = derived_column(name);
            inherited.contains_key(&column).then_some(column)
        };
        let column_of = |name: &String| inherited_column(name).unwrap_or_else(|| name.clone());
        let features: Vec<String> = needed.features.iter().copied().map(column_of).collect();
        let unit = needed.unit(job)?.map(column_of);
        let logical_plan = Plan::logical("score.input", &score.input, &inherited)?;
        let logical_plan = logical_plan.with_terms(&needed.terms, &score.input, &inherited_by_terms)?;

        let mut hints = features.clone();
        hints.extend(needed.id.cloned());
        hints.extend(score.keep.iter().flatten().cloned());
        let plan = logical_plan.clone().pushed_down();
        let (mut source, header) = Source::open(
            storage,
            &self.score_listing,
            &score.input,
            plan,
            &hints,
            job.split_bytes,
        )?;

        source.role = InputRole::Score;

        for name in &features {
            header.require("score.input (a feature of the policy)", name)?;
        }
        if let Some(unit) = &unit {
            header.require("decision.explore.unit", unit)?;
        }
        let kept = select::kept(score, &header, needed.id, inherited_column)?;
        if let Some(policy) = &self.policy {
            select::check_kept(
                &kept,
                &ScoreColumns::new(job, policy.contract(), policy.decision()).names(),
            )?;
        }

        let mut wanted: BTreeSet<String> = features.iter().chain(&unit).cloned().collect();
        wanted.extend(kept.iter().map(|kept| kept.column.clone()));
        source.project(&header, &wanted)?;
        let scoring = Scoring {
            source,
            features,
            kept,
            terms: needed.terms,
            unit,
        };
        Ok((logical_plan, scoring))
    }

    /// The manifest, and the plans that it was optimised from.
    pub fn manifest(&self, job: &Job, storage: &Storage) -> Result<(Manifest, LogicalPlans)> {
        let mut manifest = Manifest {
            train: None,
            score: None,
        };

        let mut logical = LogicalPlans::default();
        if let Some(train) = &job.train {
            let opened = self.open_training(job, storage, train)?;
            logical.train = Some(opened.logical_plan);
            manifest.train = Some(opened.input);
        }

        if let Some(score) = &job.score {
            let (plan, scoring) = self.open_scoring(job, storage, score, manifest.train.as_ref())?;
            logical.score = Some(plan);
            manifest.score = Some(scoring);
        }
        Ok((manifest, logical))
    }
}
