//! Trees. Node 0 is the root, and children are numbered level by level, so a child always follows its parent.

pub mod criterion;
pub mod for_limits;
pub mod growth;
pub mod learner;
pub mod leaves;
pub mod net_values;
pub mod optimal;
pub mod predict;
pub mod row_sample;
pub mod split;
pub mod splitting;

use serde::{Deserialize, Serialize};

use self::split::{Cut, Side, Split};
use crate::data::contract::Contract;
use crate::numeric::signature::Signer;
use crate::{Invalid, refuse};

pub const ROOT: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Branch {
    pub split: Split,
    /// The criterion's score for the split.
    pub score: f64,
    /// The left child; the right child is the next node.
    pub left: u32,
}

/// A tree's splits so far, without scores in its leaves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeStructure(Vec<Option<Branch>>);

impl Default for TreeStructure {
    fn default() -> Self {
        Self(vec![None])
    }
}

impl TreeStructure {
    pub fn nodes(&self) -> &[Option<Branch>] {
        &self.0
    }

    /// The nodes that were split after the tree had `known_nodes`, in order, each with its split.
    pub(crate) fn splits_from(&self, known_nodes: usize) -> impl Iterator<Item = (usize, Split)> {
        self.0.iter().enumerate().filter_map(move |(node, branch)| {
            let branch = branch.as_ref()?;
            (branch.left as usize >= known_nodes).then_some((node, branch.split))
        })
    }

    /// The tree whose leaves have the given scores.
    pub fn tree(&self, mut scores: impl FnMut(usize) -> Vec<f32>) -> Tree {
        let node =
            |(node, branch): (usize, &Option<Branch>)| branch.map_or_else(|| Node::Leaf(scores(node)), Node::Branch);
        Tree(self.0.iter().enumerate().map(node).collect())
    }

    /// Splits a leaf and returns its left child.
    pub fn split(&mut self, node: u32, split: Split, score: f64) -> u32 {
        let left = self.0.len() as u32;
        self.0[node as usize] = Some(Branch { split, score, left });
        self.0.extend([None, None]);
        left
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Node {
    Branch(Branch),
    /// What the leaf adds to each arm's expected outcome.
    Leaf(Vec<f32>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree(pub Vec<Node>);

impl Tree {
    pub(crate) fn branches(&self) -> impl Iterator<Item = &Branch> {
        self.0.iter().filter_map(|node| match node {
            Node::Branch(branch) => Some(branch),
            Node::Leaf(_) => None,
        })
    }

    pub fn leaves(&self) -> impl Iterator<Item = &[f32]> {
        self.0.iter().filter_map(|node| match node {
            Node::Leaf(scores) => Some(&scores[..]),
            Node::Branch(_) => None,
        })
    }

    pub(crate) fn scores_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.0.iter_mut().flat_map(|node| match node {
            Node::Leaf(scores) => &mut scores[..],
            Node::Branch(_) => &mut [],
        })
    }

    /// The largest size of a score.
    pub fn reach(&self) -> f64 {
        self.leaves()
            .flatten()
            .map(|score| score.abs())
            .fold(0.0, f32::max)
            .into()
    }

    /// Checks everything that scoring relies on. Each leaf must have `outputs` scores.
    pub fn check(&self, contract: &Contract, outputs: usize) -> Result<(), Invalid> {
        let mut next_child = 1;
        for (index, node) in self.0.iter().enumerate() {
            if index >= next_child {
                refuse!("node {index} has no parent");
            }
            match node {
                Node::Leaf(scores) => {
                    if scores.len() != outputs || !scores.iter().all(|score| score.is_finite()) {
                        refuse!("node {index} does not have one finite score for each arm");
                    }
                }
                Node::Branch(Branch { split, left, .. }) => {
                    let Some(feature) = contract.features.get(usize::from(split.feature)) else {
                        refuse!("node {index} splits on a feature that is not in the contract");
                    };
                    if !split.cut.fits(feature) {
                        refuse!("node {index} splits on bins that its feature does not have");
                    }
                    if *left as usize != next_child {
                        refuse!("the children of node {index} are out of order");
                    }
                    next_child += 2;
                }
            }
        }
        if next_child != self.0.len() {
            refuse!("it has {} nodes, but its branches need {next_child}", self.0.len());
        }
        Ok(())
    }

    pub(crate) fn sign<'a>(&self, signer: &'a mut Signer) -> &'a mut Signer {
        /// No branch has the root as its left child, so this cannot be taken for one.
        const LEAF: u64 = 0;
        const UP_TO: u64 = 0;
        const AMONG: u64 = 1;

        signer.each(&self.0, |signer, node| match node {
            Node::Leaf(scores) => signer
                .integer(LEAF)
                .each(scores, |signer, &score| signer.number(score.into())),
            Node::Branch(Branch { split, score, left }) => {
                signer
                    .integer((*left).into())
                    .integer(split.feature.into())
                    .number(*score);
                signer.integer((split.missing == Side::Left).into());
                match split.cut {
                    Cut::UpTo(last) => signer.integer(UP_TO).integer(last.into()),
                    Cut::Among(bins) => signer
                        .integer(AMONG)
                        .each(&bins.0, |signer, &byte| signer.integer(byte.into())),
                }
            }
        })
    }
}
