//! The columns that scoring writes: `action`, each arm's score, `gain`, and those that a job's further fields add.

use std::fmt::Display;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, DictionaryArray, Float32Array, Float64Array, RecordBatch, StringArray, UInt8Array};
use arrow_schema::{Field, Schema};
use policyjob_learn::data::arms::{self, ArmId};
use policyjob_learn::data::contract::Contract;
use policyjob_learn::decision::Decision;
use policyjob_learn::decision::actions::Actions;
use policyjob_learn::policy::reasons::Reasons;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::job::Job;

use crate::input::Batch;
use crate::input::select::PassThrough;

pub(super) const ACTION: &str = "action";

pub(super) fn unwritable(error: impl Display) -> Failure {
    Failure::Invalid(format!("score.keep: the kept columns cannot be written: {error}"))
}

/// What was found for a batch.
pub(crate) struct ScoredRows<'a> {
    /// By arm.
    pub scores: &'a [Vec<f32>],
    pub actions: Actions,
    pub reasons: Option<Reasons>,
}

struct WrittenColumn {
    values: ArrayRef,
    is_nullable: bool,
}

impl WrittenColumn {
    fn full(values: impl Array + 'static) -> Self {
        Self {
            values: Arc::new(values),
            is_nullable: false,
        }
    }
}

pub(crate) struct ScoreColumns<'a> {
    contract: &'a Contract,
    names: Vec<String>,
    /// If arms are given as keys into their names, those names. A file's writer then looks each up only once.
    arm_dictionary: Option<ArrayRef>,
}

impl<'a> ScoreColumns<'a> {
    /// For a job with no exploration and no reasons.
    pub fn plain(contract: &'a Contract, decision: &Decision) -> Self {
        let mut names = vec![ACTION.into()];
        names.extend(arms::score_columns(&contract.arms));
        names.push("gain".into());
        if decision.spend_varies() {
            names.push("expected_spend".into());
        }
        Self {
            contract,
            names,
            arm_dictionary: None,
        }
    }

    /// For a job's files.
    pub fn new(job: &Job, contract: &'a Contract, decision: &Decision) -> Self {
        let mut names = Self::plain(contract, decision).names;
        if job.explore.is_some() {
            names.extend(["recommended_action".into(), "action_probability".into()]);
        }
        let reasons = job.score.as_ref().map_or(0, |score| score.reasons);
        for number in 1..=reasons {
            names.extend([format!("reason_{number}"), format!("reason_{number}_contribution")]);
        }
        if reasons > 0 {
            names.push("other_contribution".into());
        }
        Self {
            contract,
            names,
            arm_dictionary: Some(Arc::new(StringArray::from_iter_values(&contract.arms))),
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.names.clone()
    }

    /// The kept columns of a batch, and then these.
    pub fn with_kept(&self, batch: &Batch, kept: &[PassThrough], scored: ScoredRows) -> Result<RecordBatch> {
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for kept in kept {
            let column = batch.widened(&kept.column, kept.widened)?;
            fields.push(kept.widened.field(&kept.name, column.data_type().clone()));
            columns.push(column);
        }
        for (name, column) in self.names.iter().zip(self.values(scored)) {
            fields.push(Field::new(name, column.values.data_type().clone(), column.is_nullable));
            columns.push(column.values);
        }
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).map_err(unwritable)
    }

    /// In the order of the names.
    fn values(&self, rows: ScoredRows) -> Vec<WrittenColumn> {
        let floats = |values: Vec<f32>| WrittenColumn::full(Float32Array::from(values));
        // Users add these up and divide by them, so they keep all their digits.
        let doubles = |values: Vec<f64>| WrittenColumn::full(Float64Array::from(values));
        let arm_names = |arms: &[ArmId]| match &self.arm_dictionary {
            Some(names) => {
                let keys = UInt8Array::from_iter_values(arms.iter().map(|arm| arm.0));
                WrittenColumn::full(DictionaryArray::new(keys, names.clone()))
            }
            None => {
                let names = arms.iter().map(|arm| &self.contract.arms[arm.index()]);
                WrittenColumn::full(StringArray::from_iter_values(names))
            }
        };

        let Actions {
            given,
            spends,
            explored,
        } = rows.actions;
        let mut columns = vec![arm_names(&given.arms)];
        columns.extend(rows.scores.iter().cloned().map(floats));
        columns.push(floats(given.gains));
        columns.extend(spends.map(doubles));
        if let Some(explored) = explored {
            columns.extend([arm_names(&explored.recommended), doubles(explored.probabilities)]);
        }
        if let Some(Reasons { ranked, other }) = rows.reasons {
            for reason in ranked {
                let name = |feature: Option<usize>| Some(self.contract.features[feature?].name.as_str());
                columns.push(WrittenColumn {
                    values: Arc::new(reason.features.into_iter().map(name).collect::<StringArray>()),
                    is_nullable: true,
                });
                columns.push(floats(reason.contributions));
            }
            columns.push(floats(other));
        }
        columns
    }
}
