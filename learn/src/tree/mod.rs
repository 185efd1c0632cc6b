//! Trees. Node 0 is the root, and children are numbered level by level, so a child always follows its parent.

pub mod criterion;
pub mod learner;
pub mod leaves;
pub mod optimal;
pub mod partition;
pub mod predict;
pub mod row_sample;
pub mod split;
pub mod splitting;

use serde::{Deserialize, Serialize};

use self::split::{Cut, Side, Split};
use crate::data::contract::Contract;
use crate::numeric::signature::Signer;
use crate::{Invalid, refuse};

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
    pub fn branches(&self) -> impl Iterator<Item = &Branch> {
        self.0.iter().filter_map(|node| {
            if let Node::Branch(branch) = node {
                Some(branch)
            } else {
                None
            }
        })
    }

    pub fn leaves(&self) -> impl Iterator<Item = &[f32]> {
        self.0.iter().filter_map(|node| {
            if let Node::Leaf(scores) = node {
                Some(&scores[..])
            } else {
                None
            }
        })
    }

    /// The largest size of a score.
    pub fn reach(&self) -> f64 {
        self.leaves()
            .flatten()
            .fold(0.0f32, |reach, score| reach.max(score.abs()))
            .into()
    }

    /// Checks everything that scoring relies on.
    pub fn check(&self, contract: &Contract) -> Result<(), Invalid> {
        let mut next_child = 1;
        for (index, node) in self.0.iter().enumerate() {
            match node {
                _ if index >= next_child => refuse!("node {index} has no parent"),
                Node::Leaf(scores) => {
                    let in_range = |score: &f32| score.is_finite();
                    if scores.len() != contract.arms.len() || !scores.iter().all(in_range) {
                        refuse!("node {index} does not have one finite score for each arm");
                    }
                }
                Node::Branch(Branch { split, left, .. }) => {
                    let Some(feature) = contract.features.get(usize::from(split.feature)) else {
                        refuse!("node {index} splits on a feature that is not in the contract");
                    };
                    let fits = match split.cut {
                        Cut::UpTo(last) => !feature.is_category() && (1..feature.bins()).contains(&last.into()),
                        Cut::Among(bins) => {
                            feature.is_category() && bins.iter().all(|bin| (1..feature.bins()).contains(&bin.into()))
                        }
                    };
                    if !fits {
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
        signer.each(&self.0, |signer, node| match node {
            Node::Leaf(scores) => signer
                .integer(0)
                .each(scores, |signer, &score| signer.number(score.into())),
            Node::Branch(Branch { split, score, left }) => {
                signer
                    .integer((*left).into())
                    .integer(split.feature.into())
                    .number(*score);
                signer.integer((split.missing == Side::Left).into());
                match split.cut {
                    Cut::UpTo(last) => signer.integer(0).integer(last.into()),
                    Cut::Among(bins) => signer
                        .integer(1)
                        .each(&bins.0, |signer, &byte| signer.integer(byte.into())),
                }
            }
        })
    }
}
