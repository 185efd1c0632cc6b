//! From a job to its manifest: the pinned inputs, their optimised plans, and the columns that are taken from them.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_learn::data::contract::request::ContractRequest;
use policyjob_learn::data::contract::{Contract, reuse};
use policyjob_learn::phrase::quote;
use policyjob_learn::policy::Policy;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::Input;
use policyjob_protocol::job::{Job, Score, Train};

use crate::input::plan::Plan;
use crate::input::{self, Source, select};
use crate::output::results::{find_contract, find_policy};
use crate::output::work::{Manifest, Scoring};
use crate::storage::{Pinned, Storage};

/// What a job refers to, each as it is now.
pub struct References {
    /// Of `train` and of `score`.
    pub files: [Vec<Pinned>; 2],
    /// The policy that a scoring job names, with the job's prices.
    pub policy: Option<Policy>,
    pub contract: Option<Contract>,
}

/// The column in which a scored row has a feature that the policy derives.
fn derived_column(feature: &str) -> String {
    format!("{feature}{}", input::INHERITED)
}

/// The derivations that scoring repeats, unless the job's own input has the same.
fn inherited(score: &Score, derive: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    let own = Plan::logical("score.input", &score.input, &BTreeMap::new())?;
    let own: BTreeMap<&String, &String> = own.derived().collect();
    if let Some((name, sql)) = derive
        .iter()
        .find(|(name, sql)| own.get(name).is_some_and(|own| own != sql))
    {
        refuse!(
            "score.input.derive: {} is derived differently\n  in the policy: {sql}\n  in this job: {}\n  remove it: scoring repeats the policy's by itself",
            quote(name),
            own[name]
        );
    }
    Ok(derive
        .iter()
        .filter(|(name, _)| !own.contains_key(name))
        .map(|(name, sql)| (derived_column(name), sql.clone()))
        .collect())
}

impl References {
    pub fn find(job: &Job, storage: &Storage) -> Result<Self> {
        let files = |field, input: Option<&Input>| {
            input::find(storage, input.map_or(&[], |input| &input.paths), &job.output)
                .map_err(|failure| failure.in_field(field))
        };
        let (train, score) = (job.train.as_ref(), job.score.as_ref());
        let policy = score
            .and_then(|score| score.policy.as_ref())
            .map(|address| find_policy(storage, address));
        let contract = train
            .and_then(|train| train.contract.as_ref())
            .map(|address| find_contract(storage, address));
        let policy = policy.transpose().map_err(|failure| failure.in_field("score.policy"))?;
        Ok(Self {
            files: [
                files("train.input.paths", train.map(|train| &train.input))?,
                files("score.input.paths", score.map(|score| &score.input))?,
            ],
            policy: policy.map(|saved| saved.policy.priced(&job.prices)).transpose()?,
            contract: contract
                .transpose()
                .map_err(|failure| failure.in_field("train.contract"))?,
        })
    }

    /// The job with another output path. It names each file, so that what lies under its own output is still left out.
    pub fn redirect(&self, job: &Job, output: String) -> Job {
        let mut job = Job { output, ..job.clone() };
        let inputs = [
            job.train.as_mut().map(|train| &mut train.input),
            job.score.as_mut().map(|score| &mut score.input),
        ];
        for (input, files) in inputs
            .into_iter()
            .zip(&self.files)
            .filter_map(|(input, files)| Some((input?, files)))
        {
            input.paths = files.iter().map(|file| file.address.clone()).collect();
        }
        job
    }

    fn training(&self, job: &Job, storage: &Storage, train: &Train) -> Result<(Plan, Source, ContractRequest)> {
        let mut input = train.input.clone();
        for (name, sql) in self.contract.iter().flat_map(|contract| &contract.derive) {
            input.derive.entry(name.clone()).or_insert_with(|| sql.clone());
        }
        let logical = Plan::logical("train.input", &input, &BTreeMap::new())?;
        let roles = || train.roles().map(|(_, column)| column.to_owned());
        let hints: Vec<String> = roles().chain(train.features.iter().cloned()).collect();
        let (mut source, header) = Source::open(
            storage,
            &self.files[0],
            &input,
            logical.clone().pushed_down(),
            &hints,
            job.split_bytes,
        )?;
        let mut request = select::request(train, &header, &logical)?;
        if let Some(contract) = &self.contract {
            request = reuse::bind(request, contract.clone())?;
        }
        source.project(
            &header,
            &roles()
                .chain(request.features.iter().map(|feature| feature.name.clone()))
                .collect(),
        )?;
        Ok((logical, source, request))
    }

    fn scoring(
        &self,
        job: &Job,
        storage: &Storage,
        score: &Score,
        trained: Option<&ContractRequest>,
    ) -> Result<(Plan, Scoring)> {
        let (features, derive, id): (Vec<&String>, _, _) = match (self.policy.as_ref().map(Policy::contract), trained) {
            (Some(saved), _) => (
                saved.features.iter().map(|feature| &feature.name).collect(),
                &saved.derive,
                &saved.id,
            ),
            (None, Some(own)) => (
                own.features.iter().map(|feature| &feature.name).collect(),
                &own.derive,
                &own.id,
            ),
            (None, None) => return Err(Failure::bug("the job has no policy to score with")),
        };
        let inherited = inherited(score, derive)?;
        let derived = |name: &str| Some(derived_column(name)).filter(|column| inherited.contains_key(column));
        let features: Vec<String> = features
            .into_iter()
            .map(|name| derived(name).unwrap_or(name.clone()))
            .collect();
        let logical = Plan::logical("score.input", &score.input, &inherited)?;
        let hints: Vec<String> = features
            .iter()
            .chain(id)
            .chain(score.keep.iter().flatten())
            .cloned()
            .collect();
        let (mut source, header) = Source::open(
            storage,
            &self.files[1],
            &score.input,
            logical.clone().pushed_down(),
            &hints,
            job.split_bytes,
        )?;
        features
            .iter()
            .try_for_each(|name| header.require("score.input (a feature of the policy)", name))?;
        let kept = select::kept(score, &header, id.as_ref(), derived)?;
        self.policy
            .iter()
            .try_for_each(|policy| select::check_kept(&kept, &policy.contract().arms))?;
        source.project(
            &header,
            &features
                .iter()
                .chain(kept.iter().map(|kept| &kept.column))
                .cloned()
                .collect::<BTreeSet<_>>(),
        )?;
        Ok((logical, Scoring { source, features, kept }))
    }

    /// The manifest, and the inputs' plans as they were before they were optimised.
    pub fn manifest(&self, job: &Job, storage: &Storage) -> Result<(Manifest, [Option<Plan>; 2])> {
        let train = job
            .train
            .as_ref()
            .map(|train| self.training(job, storage, train))
            .transpose()?;
        let (train_plan, train) = train.map(|(plan, source, request)| (plan, (source, request))).unzip();
        let score = job
            .score
            .as_ref()
            .map(|score| self.scoring(job, storage, score, train.as_ref().map(|(_, request)| request)));
        let (score_plan, score) = score.transpose()?.unzip();
        Ok((Manifest { train, score }, [train_plan, score_plan]))
    }
}
