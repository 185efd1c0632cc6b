//! From the inputs to each arm's score, by the formula of [`crate::policy::model`].

use std::collections::BTreeMap;

use super::graph::{OnnxGraph, Tensor};
use super::proto::{ElementType, TensorProto};
use super::trees::{self, OnnxTree};
use crate::Invalid;
use crate::data::contract::{Binning, Contract, MISSING};
use crate::numeric::link::{Link, MAX_LOG, MAX_LOG_ODDS};
use crate::policy::Policy;
use crate::policy::model::{Baseline, Ensemble};

/// A policy's features, as its trees and tables read them.
struct FeatureTensors<'a> {
    graph: &'a OnnxGraph,
    contract: &'a Contract,
    /// Floats of `[rows, features]`.
    matrix: Tensor,
    /// Of each category feature, floats of `[rows, 1]`.
    levels: BTreeMap<usize, Tensor>,
}

/// Adds an input for each feature.
pub(super) fn add_inputs(graph: &OnnxGraph, contract: &Contract) -> Result<(), Invalid> {
    for feature in &contract.features {
        let element = match feature.binning {
            Binning::Number { .. } => ElementType::Float,
            Binning::Category { .. } => ElementType::String,
        };
        graph.add_input(&feature.name, element)?;
    }
    Ok(())
}

impl<'a> FeatureTensors<'a> {
    fn new(graph: &'a OnnxGraph, contract: &'a Contract) -> Self {
        let mut columns = Vec::new();
        let mut levels = BTreeMap::new();
        for (index, feature) in contract.features.iter().enumerate() {
            let Some(known) = feature.categories() else {
                columns.push(feature.name.clone());
                continue;
            };
            let numbered = known.iter().zip(1..).map(|(name, level)| (name.as_str(), level as f32));
            let level = graph.encode(&feature.name, [("", MISSING.into())].into_iter().chain(numbered));
            let rare_bin = graph.constant(TensorProto {
                float_data: vec![(known.frequent.len() + 1) as f32],
                ..TensorProto::shaped(ElementType::Float, &[1])
            });
            columns.push(graph.apply("Min", &[&level, &rare_bin]));
            levels.insert(index, level);
        }
        Self {
            graph,
            contract,
            matrix: graph.concat(&columns),
            levels,
        }
    }

    /// Floats of `[rows, outputs]`.
    fn sum(&self, ensemble: &Ensemble, outputs: usize) -> Tensor {
        let graph = self.graph;
        let mut trees = vec![OnnxTree::zero(outputs)];
        trees.extend(ensemble.trees.iter().map(|tree| OnnxTree::of_tree(tree, self.contract)));
        for table in &ensemble.tables {
            if let Binning::Number { boundaries, .. } = &self.contract.features[usize::from(table.feature)].binning {
                trees.push(OnnxTree::of_table(table, boundaries));
            }
        }

        let mut sum = trees::sum(graph, &self.matrix, &trees, outputs);
        for table in &ensemble.tables {
            let Some(level) = self.levels.get(&table.feature.into()) else {
                continue;
            };
            let levels = table.values[0].len();
            let by_level = (0..levels).flat_map(|level| table.values.iter().map(move |values| values[level]));
            let values = graph.constant(TensorProto {
                float_data: by_level.collect(),
                ..TensorProto::shaped(ElementType::Float, &[levels, outputs])
            });
            let level = graph.column_at(&graph.cast(level, ElementType::Int64), 0, &[]);
            sum = graph.apply("Add", &[&sum, &graph.apply("Gather", &[&values, &level])]);
        }
        sum
    }

    fn with_baseline(&self, baseline: &Baseline, absolute_effects: &str) -> Tensor {
        let graph = self.graph;
        let as_doubles = |floats: &str| graph.cast(floats, ElementType::Double);
        let raw = as_doubles(&self.sum(&baseline.raw_score, 1));
        let relative = as_doubles(&self.sum(&baseline.relative_effects, self.contract.arms.len()));

        let linear = graph.apply("Add", &[&graph.double(baseline.intercept), &raw]);
        let (mean, scale) = match baseline.link {
            Link::Identity => (linear, raw),
            Link::Logit => {
                let one = graph.double(1.0);
                let log_odds = graph.clamp(&linear, -MAX_LOG_ODDS, MAX_LOG_ODDS);
                let odds_against = graph.apply("Exp", &[&graph.apply("Neg", &[&log_odds])]);
                let mean = graph.apply("Div", &[&one, &graph.apply("Add", &[&one, &odds_against])]);
                let slope = graph.apply("Mul", &[&mean, &graph.apply("Sub", &[&one, &mean])]);
                (mean, slope)
            }
            Link::Log => {
                let mean = graph.apply("Exp", &[&graph.clamp(&linear, -MAX_LOG, MAX_LOG)]);
                (mean.clone(), mean)
            }
        };

        let unscaled = graph.apply("Add", &[&mean, &as_doubles(absolute_effects)]);
        let score = graph.apply("Add", &[&unscaled, &graph.apply("Mul", &[&scale, &relative])]);
        let low = baseline.link.clamp(f32::MIN.into());
        let high = baseline.link.clamp(f32::MAX.into());
        graph.cast(&graph.clamp(&score, low, high), ElementType::Float)
    }
}

/// Floats of `[rows, arms]`.
pub(super) fn scores(graph: &OnnxGraph, policy: &Policy) -> Tensor {
    let features = FeatureTensors::new(graph, policy.contract());
    let model = policy.model();
    let by_arm = features.sum(&model.by_arm, policy.contract().arms.len());
    match &model.baseline {
        Some(baseline) => features.with_baseline(baseline, &by_arm),
        None => by_arm,
    }
}
