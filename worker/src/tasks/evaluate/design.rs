//! Before any model is fitted: refuse logged propensities that cannot be right, and note the units and the weights.

use policyjob_learn::causal::propensity::PropensitySource;
use policyjob_learn::data::block::Block;
use policyjob_learn::data::contract::identifier;
use policyjob_learn::data::table::ExtraColumn;
use policyjob_learn::evaluation::checks::design::{Design, DesignSums, ImpossiblePropensities};
use policyjob_learn::phrase::quote;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::job::Train;
use policyjob_protocol::task::TaskOutput;

use super::rows::Nuisances;
use crate::output::experiment::Experiment;
use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult};

pub(crate) fn sum_design(context: &TaskContext) -> Result<TaskResult> {
    let logged = context.train()?.propensities() == PropensitySource::Logged;
    let as_logged = |block: &Block| {
        let mut propensities: Vec<f64> = block.extra(ExtraColumn::Propensity).map(f64::from).collect();
        propensities.resize(block.len(), 1.0);
        Ok(Nuisances {
            propensities,
            ..Nuisances::default()
        })
    };
    let valuation = context.valuation()?;
    context.sum_into_shard(|block| {
        valuation.with_all_rows(block, as_logged, as_logged, |parts| DesignSums::of(parts, logged))
    })
}

fn refusal(train: &Train, experiment: &Experiment, column: &str, impossible: ImpossiblePropensities) -> String {
    let contract = &experiment.contract;
    let section = train.section;
    let field = format!("{section}.treatment.probabilityColumn");
    match impossible {
        ImpossiblePropensities::OfTreatment { mean } => {
            let control = contract.arms[contract.control.index()].replace('\'', "''");
            let [treatment, chance] = [&train.treatment, column].map(identifier);
            let sql = format!("CASE WHEN {treatment} = '{control}' THEN 1 - {chance} ELSE {chance} END");
            format!(
                "{field}: column {} holds the chance of being treated, and must hold the chance of the arm that the row \
                 got\n  one over it, on the control rows, adds up to {mean:.2} times all rows, and must come to 1\n  \
                 set probabilityColumn: own_chance, and add to {section}.input.derive:\n    own_chance: {sql:?}",
                quote(column)
            )
        }
        ImpossiblePropensities::TooSmall { arm, mean } => format!(
            "{field}: column {} cannot be the chance of the arm that the row got\n  one over it, on the rows of {}, adds \
             up to {mean:.2} times the eligible rows, and can come to at most 1\n  if rows of other arms were left out \
             or thinned, derive the chances among those that remain, or give the rows a weight",
            quote(column),
            quote(&contract.arms[arm.index()])
        ),
    }
}

pub(crate) fn check_design(context: &TaskContext) -> Result<TaskResult> {
    let train = context.train()?;
    let experiment = context.experiment()?;
    let sums: DesignSums = context.merged()?;
    let census = &experiment.census;
    let kept = census.used as f64 / (census.used as f64 + census.missing_outcomes() as f64);
    if let Some(column) = &train.probability
        && let Some(impossible) = sums.impossible(experiment.contract.control, kept)
    {
        return Err(Failure::Invalid(refusal(train, &experiment, column, impossible)));
    }
    context.work().save(WorkFile::Design, &sums.conclude())?;
    Ok(TaskOutput::Done.into())
}

impl TaskContext<'_> {
    pub(crate) fn design(&self) -> Result<Design> {
        if !self.train()?.has_design() {
            return Ok(Design::default());
        }
        Ok(Design::clone(&*self.file(WorkFile::Design)?))
    }
}
