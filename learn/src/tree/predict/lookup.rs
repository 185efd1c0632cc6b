//! A model as *lookups*: each is a walk, and the scores that it adds by slot.
//!
//! Adding scores costs more than walking a small tree. So where the order of a sum cannot change it, trees are added up
//! beforehand: those of one feature into a table of its bins, and other small ones into a table of their combinations.

use std::collections::{BTreeMap, VecDeque};

use super::walk::{TreeForm, Walk};
use crate::data::contract::Contract;
use crate::tree::{Node, ROOT, Tree};

/// The most combinations of leaves that small trees share a table for. Larger tables crowd the processor's cache.
const MOST_COMBINATIONS: usize = 64;

pub(super) struct Lookup {
    pub walk: Walk,
    /// By slot, then output.
    pub scores: Vec<f32>,
}

/// What each bin of one feature adds.
pub(crate) struct BinTable<'a> {
    pub feature: u16,
    /// For each output, by bin.
    pub values: &'a [Vec<f32>],
}

fn leaf_scores(tree: &Tree, node: usize) -> &[f32] {
    match &tree.0[node] {
        Node::Leaf(scores) => scores,
        Node::Branch(_) => &[],
    }
}

/// The one feature that a tree splits on, if it splits on just one.
fn only_feature(tree: &Tree) -> Option<u16> {
    let mut features = tree.branches().map(|branch| branch.split.feature);
    features.next().filter(|&first| features.all(|other| other == first))
}

/// The scores of a row with this bin, in a tree of one feature.
fn scores_of_bin(tree: &Tree, bin: u8) -> &[f32] {
    let mut node = ROOT as usize;
    while let Node::Branch(branch) = &tree.0[node] {
        node = branch.left as usize + usize::from(!branch.split.goes_left(bin));
    }
    leaf_scores(tree, node)
}

/// A tree in its kernel's form.
struct LaidOutTree<'a> {
    form: TreeForm,
    /// By slot.
    leaves: Vec<&'a [f32]>,
}

impl<'a> LaidOutTree<'a> {
    fn new(tree: &'a Tree) -> Self {
        let (form, nodes) = TreeForm::with_leaves(tree);
        let leaves = nodes.into_iter().map(|node| leaf_scores(tree, node)).collect();
        Self { form, leaves }
    }
}

impl Lookup {
    pub fn of_tree(tree: &Tree) -> Self {
        let LaidOutTree { form, leaves } = LaidOutTree::new(tree);
        Self {
            walk: Walk::Trees(vec![form]),
            scores: leaves.concat(),
        }
    }

    /// For every combination of some trees' leaves, their sum.
    fn of_combinations(trees: Vec<LaidOutTree>, outputs: usize) -> Self {
        let mut forms = Vec::new();
        let mut scores = vec![0.0; outputs];
        for LaidOutTree { form, leaves } in trees {
            let mut combined = Vec::with_capacity(scores.len() * leaves.len());
            for sums in scores.chunks(outputs) {
                for leaf in &leaves {
                    combined.extend(sums.iter().zip(*leaf).map(|(sum, score)| sum + score));
                }
            }
            scores = combined;
            forms.push(form);
        }
        let walk = Walk::Trees(forms);
        Self { walk, scores }
    }
}

/// Groups of trees that have at most [`MOST_COMBINATIONS`] of leaves, or else one tree.
fn groups(mut trees: Vec<LaidOutTree>) -> Vec<Vec<LaidOutTree>> {
    trees.sort_by_key(|tree| tree.leaves.len());
    let mut rest = VecDeque::from(trees);
    let mut groups = Vec::new();
    // The largest that is left is joined by as many of the smallest as fit.
    while let Some(largest) = rest.pop_back() {
        let mut combinations = largest.leaves.len();
        let mut group = vec![largest];
        while let Some(smallest) = rest.pop_front_if(|tree| combinations * tree.leaves.len() <= MOST_COMBINATIONS) {
            combinations *= smallest.leaves.len();
            group.push(smallest);
        }
        groups.push(group);
    }
    groups
}

/// Few lookups that add up to some trees and tables, provided that no sum of their scores is rounded.
pub(super) fn fold(trees: &[Tree], tables: &[BinTable], contract: &Contract, outputs: usize) -> Vec<Lookup> {
    let mut by_feature: BTreeMap<u16, Vec<f32>> = BTreeMap::new();
    let mut add_by_bin = |feature: u16, score: &dyn Fn(usize, usize) -> f32| {
        let bins = contract.features[usize::from(feature)].bins();
        let sums = by_feature.entry(feature).or_insert_with(|| vec![0.0; bins * outputs]);
        for (place, sum) in sums.iter_mut().enumerate() {
            *sum += score(place / outputs, place % outputs);
        }
    };

    for table in tables {
        add_by_bin(table.feature, &|bin, output| table.values[output][bin]);
    }
    let mut others = Vec::new();
    for tree in trees {
        match only_feature(tree) {
            Some(feature) => add_by_bin(feature, &|bin, output| scores_of_bin(tree, bin as u8)[output]),
            None => others.push(LaidOutTree::new(tree)),
        }
    }

    let of_features = by_feature.into_iter().map(|(feature, scores)| Lookup {
        walk: Walk::Bin(feature),
        scores,
    });
    let of_groups = groups(others)
        .into_iter()
        .map(|group| Lookup::of_combinations(group, outputs));
    of_features.chain(of_groups).collect()
}
