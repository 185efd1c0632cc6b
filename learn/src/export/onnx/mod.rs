//! A policy as an ONNX model: an input for each column that it reads, and the outputs `action` and `scores`.

mod choice;
mod formula;
mod graph;
mod proto;
mod scores;
mod trees;

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use self::choice::ChoiceWriter;
pub use self::choice::{BUDGET_INPUT, CAPACITY_INPUT};
use self::formula::{FormulaWriter, add_numeric_columns};
use self::graph::{ACTION, ML_DOMAIN, OnnxGraph, SCORES, Tensor};
use self::proto::{ElementType, EntryProto, ModelProto, OperatorSetProto, ValueInfoProto};
use super::formula::FormulaReader;
use crate::Invalid;
use crate::decision::choice::ClosedForm;
use crate::decision::supply::ShadowPrices;
use crate::decision::terms::{Term, TermKind};
use crate::phrase::quote;
use crate::policy::Policy;

/// Those of ONNX 1.12, so that older runtimes open the model too.
const IR_VERSION: i64 = 8;
const OPERATOR_SETS: [(&str, i64); 2] = [("", 17), (ML_DOMAIN, 3)];

pub struct OnnxModel {
    pub bytes: Vec<u8>,
    /// For each input that is no column of the data, what the caller must compute for it.
    pub computed_inputs: Vec<String>,
}

/// The values of a decision's terms.
#[derive(Default)]
struct TermTensors {
    /// In the order of the terms.
    values: Vec<Tensor>,
    /// For each term that became an input, what that must hold.
    computed_inputs: Vec<String>,
}

/// Each term is worked out from its columns, or else is an input under its field's name.
fn add_terms(graph: &mut OnnxGraph, terms: &[Term], read: FormulaReader) -> Result<TermTensors, Invalid> {
    let formulas: Vec<_> = terms.iter().map(|term| read(&term.sql, Some(term.kind))).collect();
    let mut numeric_columns = BTreeSet::new();
    for formula in formulas.iter().flatten() {
        add_numeric_columns(formula, &mut numeric_columns);
    }

    let mut tensors = TermTensors::default();
    for (place, (term, formula)) in terms.iter().zip(formulas).enumerate() {
        let is_same = |earlier: &Term| earlier.sql == term.sql && earlier.kind == term.kind;
        if let Some(earlier) = terms[..place].iter().position(is_same) {
            tensors.values.push(tensors.values[earlier].clone());
            continue;
        }

        let extended = graph.clone();
        let writer = FormulaWriter {
            graph: &extended,
            numeric_columns: &numeric_columns,
        };
        match formula.and_then(|formula| writer.write(&formula)) {
            Ok(value) => {
                *graph = extended;
                tensors.values.push(value);
            }
            Err(cause) => {
                let input = graph.add_input(&term.field, ElementType::Float)?;
                tensors.values.push(graph.cast(&input, ElementType::Double));
                let value = match term.kind {
                    TermKind::Condition => format!("1 where {}, and 0 elsewhere", term.sql),
                    _ => term.sql.clone(),
                };
                let note = format!(
                    "The input {} must hold {value}. The model cannot work that out: {cause}.",
                    quote(&input)
                );
                tensors.computed_inputs.push(note);
            }
        }
    }
    Ok(tensors)
}

/// With shadow prices, an arm must earn more than they charge for it.
pub fn model(policy: &Policy, prices: Option<&ShadowPrices>, read: FormulaReader) -> Result<OnnxModel, Invalid> {
    let contract = policy.contract();
    let decision = policy.decision();
    let mut graph = OnnxGraph::default();
    scores::add_inputs(&graph, contract)?;

    let mut terms = decision.prices(&contract.arms).terms();
    if let Some(arm) = decision.only_arm {
        terms.retain(|term| term.kind == TermKind::Condition && decision.eligible.get(&arm) == Some(&term.sql));
    }
    let mut term_tensors = add_terms(&mut graph, &terms, read)?;

    let scores = scores::scores(&graph, policy);
    let choice = ChoiceWriter {
        graph: &graph,
        policy,
        terms: &terms,
        term_values: &term_tensors.values,
        scores: graph.cast(&scores, ElementType::Double),
    };
    let action = choice.action(&ClosedForm::new(decision, contract.control, prices));
    let arms = Some(contract.arms.len());
    graph.add_output(&action, ValueInfoProto::new(ACTION, ElementType::String, &[None]));
    graph.add_output(&scores, ValueInfoProto::new(SCORES, ElementType::Float, &[None, arms]));

    let derived: BTreeMap<&String, &String> = contract.derive.iter().chain(&decision.derive).collect();
    let mut computed_inputs: Vec<String> = derived
        .into_iter()
        .filter(|(name, _)| graph.column_type(name).is_some())
        .map(|(name, sql)| {
            format!(
                "The input {} must hold {sql}, which the job had in derive.",
                quote(name)
            )
        })
        .collect();
    computed_inputs.append(&mut term_tensors.computed_inputs);

    let metadata = [
        ("policySignature", policy.signature().to_owned()),
        ("arms", serde_json::json!(contract.arms).to_string()),
        ("computedInputs", computed_inputs.join("\n")),
    ];
    let entry = |(key, value): (&str, String)| EntryProto { key: key.into(), value };
    let operator_set = |(domain, version): (&str, i64)| OperatorSetProto {
        domain: domain.into(),
        version,
    };
    let model = ModelProto {
        ir_version: IR_VERSION,
        producer_name: "policyjob".into(),
        graph: graph.finish("policy"),
        opset_import: OPERATOR_SETS.map(operator_set).into(),
        metadata_props: metadata.map(entry).into(),
    };
    Ok(OnnxModel {
        bytes: model.encode_to_vec(),
        computed_inputs,
    })
}
