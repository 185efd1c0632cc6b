//! Trees, and the tables of numeric features, as one `TreeEnsembleRegressor`.
//!
//! Its input has a column for each feature: a number's own value, or a category's bin.

use std::ops::Range;

use super::graph::{ML_DOMAIN, OnnxGraph, Tensor};
use super::proto::AttributeProto;
use crate::data::contract::{Contract, Feature, MISSING};
use crate::policy::model::FeatureTable;
use crate::tree::split::{Side, Split};
use crate::tree::{Node, Tree};

/// No category has this bin.
const NO_BIN: f32 = -1.0;

#[derive(Clone, Copy, Default, strum::Display)]
enum NodeMode {
    #[default]
    #[strum(to_string = "LEAF")]
    Leaf,
    #[strum(to_string = "BRANCH_LEQ")]
    AtMost,
    #[strum(to_string = "BRANCH_EQ")]
    Equal,
}

#[derive(Clone, Default)]
struct OnnxNode {
    mode: NodeMode,
    feature: u16,
    value: f32,
    holds_if_missing: bool,
    if_true: usize,
    if_false: usize,
    /// Of a leaf.
    scores: Vec<f32>,
}

impl OnnxNode {
    fn leaf(scores: Vec<f32>) -> Self {
        Self {
            scores,
            ..Self::default()
        }
    }
}

pub(super) struct OnnxTree(Vec<OnnxNode>);

impl OnnxTree {
    pub fn zero(outputs: usize) -> Self {
        Self(vec![OnnxNode::leaf(vec![0.0; outputs])])
    }

    pub fn of_tree(tree: &Tree, contract: &Contract) -> Self {
        let mut written = Self(vec![OnnxNode::default(); tree.0.len()]);
        for (index, node) in tree.0.iter().enumerate() {
            written.0[index] = match node {
                Node::Leaf(scores) => OnnxNode::leaf(scores.clone()),
                Node::Branch(branch) => {
                    let feature = &contract.features[usize::from(branch.split.feature)];
                    written.test(branch.split, feature, branch.left as usize)
                }
            };
        }
        written
    }

    fn push(&mut self, node: OnnxNode) -> usize {
        self.0.push(node);
        self.0.len() - 1
    }

    /// The node for a split. A set of categories is a chain of them, of which the rest are added.
    fn test(&mut self, split: Split, feature: &Feature, left: usize) -> OnnxNode {
        let right = left + 1;
        if !feature.is_category() {
            return OnnxNode {
                mode: NodeMode::AtMost,
                feature: split.feature,
                value: split.threshold(feature).unwrap_or(f32::INFINITY),
                holds_if_missing: split.missing == Side::Left,
                if_true: left,
                if_false: right,
                scores: Vec::new(),
            };
        }

        let bins = (0..=u8::MAX).take(feature.bins());
        let (to_left, to_right): (Vec<u8>, Vec<u8>) = bins.partition(|&bin| split.goes_left(bin));
        let (mut members, if_true, mut if_false) = if to_left.len() <= to_right.len() {
            (to_left, left, right)
        } else {
            (to_right, right, left)
        };
        let equals = |value: f32, if_false: usize| OnnxNode {
            mode: NodeMode::Equal,
            feature: split.feature,
            value,
            if_true,
            if_false,
            ..OnnxNode::default()
        };
        let first = members.pop().map_or(NO_BIN, f32::from);
        for member in members {
            if_false = self.push(equals(member.into(), if_false));
        }
        equals(first, if_false)
    }

    /// A binary search for a number's bin.
    pub fn of_table(table: &FeatureTable, boundaries: &[f32]) -> Self {
        let mut tree = Self(vec![OnnxNode::default()]);
        let missing = usize::from(MISSING);
        tree.0[0] = OnnxNode {
            mode: NodeMode::AtMost,
            feature: table.feature,
            value: f32::INFINITY,
            if_true: tree.search(table, boundaries, missing + 1..boundaries.len() + 2),
            if_false: tree.search(table, boundaries, missing..missing + 1),
            ..OnnxNode::default()
        };
        tree
    }

    /// Adds the nodes that tell some bins apart, and returns the first of them.
    fn search(&mut self, table: &FeatureTable, boundaries: &[f32], bins: Range<usize>) -> usize {
        if bins.len() == 1 {
            let scores = table.values.iter().map(|values| values[bins.start]);
            return self.push(OnnxNode::leaf(scores.collect()));
        }
        let first_above = bins.start + bins.len() / 2;
        let node = OnnxNode {
            mode: NodeMode::AtMost,
            feature: table.feature,
            // Bin b ends at the boundary b - 1.
            value: boundaries[first_above - 2],
            if_true: self.search(table, boundaries, bins.start..first_above),
            if_false: self.search(table, boundaries, first_above..bins.end),
            ..OnnxNode::default()
        };
        self.push(node)
    }
}

/// A node, with its tree's number and its own.
struct NumberedNode<'a> {
    tree: i64,
    id: i64,
    node: &'a OnnxNode,
}

/// The sum of the trees, as floats of `[rows, outputs]`.
pub(super) fn sum(graph: &OnnxGraph, features: &str, trees: &[OnnxTree], outputs: usize) -> Tensor {
    let mut nodes = Vec::new();
    for (tree, OnnxTree(of_tree)) in (0..).zip(trees) {
        nodes.extend((0..).zip(of_tree).map(|(id, node)| NumberedNode { tree, id, node }));
    }
    let of_nodes =
        |name: &str, field: fn(&NumberedNode) -> i64| AttributeProto::of_ints(name, nodes.iter().map(field).collect());
    let of_scores = |name: &str, field: fn(&NumberedNode, usize) -> i64| {
        let each = nodes.iter();
        let each = each.flat_map(|at| (0..at.node.scores.len()).map(move |output| field(at, output)));
        AttributeProto::of_ints(name, each.collect())
    };
    let modes = nodes.iter().map(|at| at.node.mode.to_string());
    let scores = nodes.iter().flat_map(|at| at.node.scores.iter().copied());

    let attributes = vec![
        AttributeProto::of_int("n_targets", outputs as i64),
        of_nodes("nodes_treeids", |at| at.tree),
        of_nodes("nodes_nodeids", |at| at.id),
        of_nodes("nodes_featureids", |at| at.node.feature.into()),
        of_nodes("nodes_truenodeids", |at| at.node.if_true as i64),
        of_nodes("nodes_falsenodeids", |at| at.node.if_false as i64),
        of_nodes("nodes_missing_value_tracks_true", |at| at.node.holds_if_missing.into()),
        AttributeProto::of_strings("nodes_modes", modes.collect()),
        AttributeProto::of_floats("nodes_values", nodes.iter().map(|at| at.node.value).collect()),
        of_scores("target_treeids", |at, _| at.tree),
        of_scores("target_nodeids", |at, _| at.id),
        of_scores("target_ids", |_, output| output as i64),
        AttributeProto::of_floats("target_weights", scores.collect()),
    ];
    graph.node(ML_DOMAIN, "TreeEnsembleRegressor", &[features], attributes)
}
