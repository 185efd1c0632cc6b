//! The policies and rules of `evaluate`, as the log's blocks carry them.
//!
//! Each saved policy has bins of its own, so it is applied while the log is read. A row then carries its scores and
//! its terms, from which it chooses once any limits are shared out. For a rule, a row carries the arm.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_learn::data::arms::{self, ArmId};
use policyjob_learn::data::block::Block;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::data::table::{ExtraColumn, ExtraValues};
use policyjob_learn::decision::choice::choose_for_block;
use policyjob_learn::decision::menu::Menu;
use policyjob_learn::decision::terms::TermColumns;
use policyjob_learn::phrase::{list, quote, suggestion};
use policyjob_learn::{limits, merge_by_field, refuse};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::task::Scope;
use serde::{Deserialize, Serialize};

use crate::input::Batch;
use crate::output::manifest::{Chooser, Contender};
use crate::tasks::apply::batches::bin_batch;
use crate::tasks::{TaskContext, expected};

const FIELD: &str = "evaluate.policies";

/// The arms that the rules give.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RuleArms {
    names: BTreeSet<String>,
}

merge_by_field!(RuleArms { names });

impl RuleArms {
    pub fn add(&mut self, contenders: &[Contender], batch: &Batch, used: &[usize]) -> Result<()> {
        for contender in contenders {
            let Chooser::Rule { field } = &contender.chooser else {
                continue;
            };
            let arms = batch.rule_arms(field, used)?;
            let given: BTreeSet<&str> = used.iter().map(|&row| arms.value(row)).collect();
            self.names.extend(given.into_iter().map(String::from));
            if self.names.len() > limits::ARMS {
                refuse!(
                    "{field}: the rules give more than {} arms; each must give an arm's name",
                    limits::ARMS
                );
            }
        }
        Ok(())
    }
}

/// What the policies are compared with.
#[derive(Clone, Copy)]
pub(crate) enum Benchmark {
    Contender(usize),
    Arm(ArmId),
}

/// The log's arm of this name, which every contender's arms have.
fn log_arm(contract: &Contract, name: &str) -> Result<ArmId> {
    arms::find(FIELD, name, &contract.arms)?
        .ok_or_else(|| Failure::Fault("an arm is not one that the profile saw".into()))
}

fn column(contender: u8, place: usize) -> ExtraColumn {
    let place = place as u16;
    ExtraColumn::Contender { contender, place }
}

impl TaskContext<'_> {
    /// Adds the arms that some policy or rule gives and that no logged row got, and checks the job's names.
    pub(crate) fn add_contenders_arms(&self, contract: &mut Contract, of_rules: &RuleArms) -> Result<()> {
        let manifest = self.manifest()?;
        let contenders = manifest.contenders(self.scope);
        let mut names = of_rules.names.clone();
        for (place, contender) in (0..).zip(contenders) {
            names.extend(match contender.chooser {
                Chooser::Rule { .. } => continue,
                // It has yet to be trained.
                Chooser::Policy { is_trained: true, .. } => {
                    self.within(Scope::Main).experiment()?.contract.arms.clone()
                }
                Chooser::Policy { .. } => self
                    .within(Scope::Contender(place))
                    .policy()?
                    .policy
                    .contract()
                    .arms
                    .clone(),
            });
        }
        for name in names {
            if arms::find(FIELD, &name, &contract.arms)?.is_some() {
                continue;
            }
            if contract.arms.len() == limits::ARMS {
                refuse!("{FIELD}: with the log's, they have more than {} arms", limits::ARMS);
            }
            contract.add_arm(&name);
        }

        if let Some(contender) = contenders
            .iter()
            .find(|contender| contract.arm(&contender.name).is_some())
        {
            refuse!(
                "{FIELD}: {} is the name of an arm; give the policy another",
                quote(&contender.name)
            );
        }
        self.benchmark(contract)?;
        Ok(())
    }

    pub(crate) fn benchmark(&self, contract: &Contract) -> Result<Benchmark> {
        let evaluate = expected(&self.executor.job.evaluate)?;
        let Some(name) = &evaluate.baseline else {
            return Ok(Benchmark::Arm(contract.control));
        };
        if let Some(place) = evaluate.policies.keys().position(|policy| policy == name) {
            return Ok(Benchmark::Contender(place));
        }
        let Some(arm) = arms::find("evaluate.baseline", name, &contract.arms)? else {
            let known = || evaluate.policies.keys().chain(&contract.arms).map(String::as_str);
            refuse!(
                "evaluate.baseline: there is no policy or arm {}\n  they are: {}{}",
                quote(name),
                list(known().map(quote)),
                suggestion(name, known())
            );
        };
        Ok(Benchmark::Arm(arm))
    }

    /// The columns that the scope's rows carry for the contenders.
    pub(crate) fn contender_columns(&self) -> Result<Vec<ExtraColumn>> {
        let mut columns = Vec::new();
        for (place, contender) in (0..).zip(self.manifest()?.contenders(self.scope)) {
            let count = match &contender.chooser {
                Chooser::Rule { .. } => 1,
                Chooser::Policy { terms, .. } => {
                    self.within(Scope::Contender(place))
                        .policy()?
                        .policy
                        .contract()
                        .arms
                        .len()
                        + terms.len()
                }
            };
            columns.extend((0..count).map(|own_place| column(place, own_place)));
        }
        Ok(columns)
    }

    /// Their values, for the rows of a batch that are `used`.
    pub(crate) fn contender_values(&self, batch: &Batch, used: &[usize]) -> Result<Vec<ExtraValues>> {
        let kernel = self.executor.kernel;
        let mut extras = Vec::new();
        for (place, contender) in (0..).zip(self.manifest()?.contenders(self.scope)) {
            let mut columns: Vec<Vec<f32>> = Vec::new();
            match &contender.chooser {
                Chooser::Rule { field } => columns.push(self.rule_values(field, batch, used)?),
                Chooser::Policy { features, terms, .. } => {
                    let ready = self.within(Scope::Contender(place)).policy()?;
                    let bins = bin_batch(kernel, &ready.policy, batch, features, &mut [])?.bins;
                    for scores in ready.scorer.score(kernel, &bins) {
                        columns.push(used.iter().map(|&row| scores[row]).collect());
                    }
                    for values in batch.terms_of_rows(terms, used)?.values() {
                        columns.push(values.iter().map(|&value| value as f32).collect());
                    }
                }
            }
            for (own_place, values) in columns.into_iter().enumerate() {
                let column = column(place, own_place);
                extras.push(ExtraValues { column, values });
            }
        }
        Ok(extras)
    }

    fn rule_values(&self, field: &str, batch: &Batch, used: &[usize]) -> Result<Vec<f32>> {
        let contract = &self.experiment()?.contract;
        let names = batch.rule_arms(field, used)?;
        let mut arms = BTreeMap::new();
        for name in BTreeSet::from_iter(used.iter().map(|&row| names.value(row))) {
            arms.insert(name, f32::from(log_arm(contract, name)?.0));
        }
        Ok(used.iter().map(|&row| arms[names.value(row)]).collect())
    }

    /// Hands `take` a policy's own menu and scores for a block of the log.
    pub(crate) fn with_contender_scores<T>(
        &self,
        contender: u8,
        block: &Block,
        take: impl FnOnce(&Menu, &[Vec<f32>]) -> T,
    ) -> Result<T> {
        let manifest = self.manifest()?;
        let Chooser::Policy { terms, .. } = &manifest.contenders(Scope::Log)[usize::from(contender)].chooser else {
            return Err(Failure::bug("a rule has no scores"));
        };
        let policy = &self.within(Scope::Contender(contender)).policy()?.policy;
        let arms = policy.contract().arms.len();
        let scores: Vec<Vec<f32>> = (0..arms)
            .map(|arm| block.extra(column(contender, arm)).collect())
            .collect();
        let columns = TermColumns::in_columns(terms, block, |term| column(contender, arms + usize::from(term)));
        Ok(take(&policy.menu(&columns)?, &scores))
    }

    /// For each contender, the log's arm that it gives to each row of a block.
    pub(super) fn contenders_choices(&self, block: &Block) -> Result<Vec<Vec<ArmId>>> {
        let contract = &self.experiment()?.contract;
        let mut choices = Vec::new();
        for (place, contender) in (0..).zip(self.manifest()?.contenders(self.scope)) {
            if let Chooser::Rule { .. } = contender.chooser {
                choices.push(block.extra(column(place, 0)).map(|arm| ArmId(arm as u8)).collect());
                continue;
            }
            let own = self.within(Scope::Contender(place));
            let policy = &own.policy()?.policy;
            let in_log = policy.contract().arms.iter().map(|name| log_arm(contract, name));
            let in_log: Vec<ArmId> = in_log.collect::<Result<_>>()?;
            let allocation = own.allocation()?;
            let own_arms = self.with_contender_scores(place, block, |menu, scores| {
                choose_for_block(block, menu, scores, allocation.as_deref())
            })?;
            choices.push(own_arms.into_iter().map(|arm| in_log[arm.index()]).collect());
        }
        Ok(choices)
    }
}
