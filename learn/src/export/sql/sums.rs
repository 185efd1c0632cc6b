//! The middle layer of the SQL: a sum of trees and tables, from the features' bins.
//!
//! It is in whole numbers where the values allow, so that no engine's order of adding matters.

use std::collections::{BTreeMap, BTreeSet};

use super::syntax::{Names, sum};
use crate::data::contract::Contract;
use crate::numeric::fixed_point::Magnitudes;
use crate::policy::model::{Ensemble, FeatureTable};
use crate::tree::split::{Cut, Side, Split};
use crate::tree::{Node, Tree};

/// What the sums so far need of the innermost layer.
#[derive(Default)]
pub(super) struct NeededColumns {
    /// For each feature whose bin is needed, the bins at which it is cut.
    pub bins: BTreeMap<usize, BTreeSet<u8>>,
    /// The features of which the rare categories must be told apart.
    pub levels: BTreeSet<usize>,
}

/// One output of an ensemble, or its difference from another.
#[derive(Clone, Copy)]
pub(super) struct Summand<'a> {
    pub ensemble: &'a Ensemble,
    pub output: usize,
    pub less: Option<usize>,
}

impl<'a> Summand<'a> {
    fn value(self, of_output: impl Fn(usize) -> f32) -> f64 {
        f64::from(of_output(self.output)) - self.less.map_or(0.0, |less| of_output(less).into())
    }

    fn leaf(self, scores: &[f32]) -> f64 {
        self.value(|output| scores[output])
    }

    fn levels(self, table: &FeatureTable) -> impl Iterator<Item = f64> {
        (0..table.values[self.output].len()).map(move |level| self.value(|output| table.values[output][level]))
    }

    /// The trees that add something.
    fn trees(self) -> impl Iterator<Item = &'a Tree> {
        self.ensemble
            .trees
            .iter()
            .filter(move |tree| tree.leaves().any(|scores| self.leaf(scores) != 0.0))
    }

    fn tables(self) -> impl Iterator<Item = &'a FeatureTable> {
        self.ensemble
            .tables
            .iter()
            .filter(move |table| self.levels(table).any(|value| value != 0.0))
    }

    /// The step of which all values are multiples, if any sum of them fits a 32-bit integer in such steps.
    fn integer_step(self) -> Option<f64> {
        let mut magnitudes = Magnitudes::default();
        let leaves = self.trees().flat_map(Tree::leaves).map(|scores| self.leaf(scores));
        for value in leaves.chain(self.tables().flat_map(|table| self.levels(table))) {
            magnitudes.add(value);
        }
        let step = magnitudes.finest();
        let reach: f64 = self
            .trees()
            .map(Tree::reach)
            .chain(self.tables().map(FeatureTable::reach))
            .sum();
        // A value may be the difference of two scores.
        (2.0 * reach / step < f64::from(i32::MAX)).then_some(step)
    }
}

pub(super) struct SumWriter<'a> {
    pub contract: &'a Contract,
    pub names: &'a Names,
    pub needed: NeededColumns,
}

impl SumWriter<'_> {
    pub fn write(&mut self, summand: Summand) -> String {
        let integer_step = summand.integer_step();
        let number = |value: f64| match integer_step {
            Some(step) => ((value / step) as i64).to_string(),
            None => format!("{value:e}"),
        };
        let mut terms = Vec::new();
        for tree in summand.trees() {
            terms.push(self.subtree(tree, 0, &|scores| number(summand.leaf(scores))));
        }
        for table in summand.tables() {
            let cases = summand
                .levels(table)
                .enumerate()
                .map(|(level, value)| format!(" WHEN {level} THEN {}", number(value)));
            terms.push(format!(
                "CASE {}{} END",
                self.level(table.feature.into()),
                cases.collect::<String>()
            ));
        }
        format!("({}) * {:e}", sum(&terms), integer_step.unwrap_or(1.0))
    }

    fn level(&mut self, index: usize) -> String {
        let feature = &self.contract.features[index];
        if feature.has_rare_levels() {
            self.needed.levels.insert(index);
            return self.names.level(index);
        }
        self.needed
            .bins
            .entry(index)
            .or_default()
            .extend((1..feature.bins()).map(|bin| bin as u8));
        self.names.bin(index)
    }

    fn subtree(&mut self, tree: &Tree, node: usize, leaf: &dyn Fn(&[f32]) -> String) -> String {
        let branch = match &tree.0[node] {
            Node::Leaf(scores) => return leaf(scores),
            Node::Branch(branch) => branch,
        };
        let condition = self.goes_left(branch.split);
        let left = self.subtree(tree, branch.left as usize, leaf);
        let right = self.subtree(tree, branch.left as usize + 1, leaf);
        // Going on with the same CASE on the right keeps the nesting shallow.
        match right.strip_prefix("CASE ") {
            Some(further_branches) => format!("CASE WHEN {condition} THEN {left} {further_branches}"),
            None => format!("CASE WHEN {condition} THEN {left} ELSE {right} END"),
        }
    }

    fn goes_left(&mut self, split: Split) -> String {
        let bin = self.names.bin(split.feature.into());
        let cuts = self.needed.bins.entry(split.feature.into()).or_default();
        match split.cut {
            Cut::UpTo(last) => {
                cuts.insert(last);
                if split.missing == Side::Left {
                    format!("{bin} <= {last}")
                } else {
                    format!("{bin} BETWEEN 1 AND {last}")
                }
            }
            Cut::Among(_) => {
                let left_bins: Vec<String> = (0..=u8::MAX)
                    .filter(|&bin| split.goes_left(bin))
                    .map(|bin| bin.to_string())
                    .collect();
                if left_bins.is_empty() {
                    "1 = 0".into()
                } else {
                    format!("{bin} IN ({})", left_bins.join(", "))
                }
            }
        }
    }
}
