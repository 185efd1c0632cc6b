//! The middle layer of the SQL: a sum of trees and tables, from the features' bins.
//!
//! It is in whole numbers where the values allow, so that no engine's order of adding matters.

use std::collections::{BTreeMap, BTreeSet};

use super::dialect::Dialect;
use super::layers::{Layer, Names, added, joined};
use super::leaf_bits::LeafBits;
use crate::data::contract::{Contract, Feature};
use crate::numeric::fixed_point::Magnitudes;
use crate::policy::Policy;
use crate::policy::model::{Ensemble, FeatureTable};
use crate::tree::split::{Cut, Side, Split};
use crate::tree::{Node, Tree};

/// The most steps that a sum may have, to be exact in an engine's plain integers, and to be so in a double.
const INTEGER_STEPS: f64 = i32::MAX as f64;
const DOUBLE_STEPS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// What the sums so far need of the innermost layer.
#[derive(Default)]
pub(super) struct NeededColumns {
    /// For each feature whose bin is needed, the bins at which it is cut.
    pub bins: BTreeMap<usize, BTreeSet<u8>>,
    /// The features of which the rare categories must be told apart.
    pub levels: BTreeSet<usize>,
}

impl NeededColumns {
    fn add_all_cuts(&mut self, index: usize, feature: &Feature) {
        let cuts = (1..feature.bins()).map(|bin| bin as u8);
        self.bins.entry(index).or_default().extend(cuts);
    }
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

    /// The step of which all values are multiples, if any sum of them is less than `most_steps` of it.
    fn step(self, most_steps: f64) -> Option<f64> {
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
        (2.0 * reach / step < most_steps).then_some(step)
    }
}

/// An ensemble whose trees are added up from the bit string of the leaves that a row reaches.
struct BitEnsemble<'a> {
    ensemble: &'a Ensemble,
    bits: LeafBits<'a>,
    is_used: bool,
}

pub(super) struct SumWriter<'a> {
    dialect: Dialect,
    contract: &'a Contract,
    names: &'a Names,
    bit_ensembles: Vec<BitEnsemble<'a>>,
    pub needed: NeededColumns,
}

impl<'a> SumWriter<'a> {
    pub fn new(dialect: Dialect, policy: &'a Policy, names: &'a Names) -> Self {
        let contract = policy.contract();
        let ensembles = policy.model().ensembles().filter(|_| dialect == Dialect::Postgres);
        let with_bits = |ensemble: &'a Ensemble| {
            Some(BitEnsemble {
                ensemble,
                bits: LeafBits::new(ensemble, contract)?,
                is_used: false,
            })
        };
        Self {
            dialect,
            contract,
            names,
            bit_ensembles: ensembles.filter_map(with_bits).collect(),
            needed: NeededColumns::default(),
        }
    }

    /// The layer after the bins, if any sum needs one: the leaves that a row reaches.
    pub fn reached_leaves(&self, bins: &Layer) -> Option<Layer> {
        let mut layer = Layer::new("policyjob_leaves");
        for (place, BitEnsemble { bits, is_used, .. }) in self.bit_ensembles.iter().enumerate() {
            if *is_used {
                let reached = bits.reached(|feature| self.names.bin(feature));
                layer.add(&reached, &self.names.reached_leaves(place));
            }
        }
        layer.names().next()?;
        for name in bins.names() {
            layer.keep(name);
        }
        Some(layer)
    }

    /// The sum of the trees from their bits, if they have any and that is exact.
    fn trees_from_bits(&mut self, summand: Summand) -> Option<String> {
        let step = summand
            .step(DOUBLE_STEPS)
            .filter(|_| summand.trees().next().is_some())?;
        let mut ensembles = self.bit_ensembles.iter_mut().enumerate();
        let (place, found) = ensembles.find(|(_, other)| std::ptr::eq(other.ensemble, summand.ensemble))?;
        found.is_used = true;
        for index in found.bits.features() {
            self.needed.add_all_cuts(index, &self.contract.features[index]);
        }
        let in_steps = |scores: &[f32]| (summand.leaf(scores) / step) as i64;
        let terms = found.bits.terms(&self.names.reached_leaves(place), in_steps);
        Some(format!("({}) * {}", joined(&terms, "+"), self.dialect.double(step)))
    }

    pub fn write(&mut self, summand: Summand) -> String {
        let integer_step = summand.step(INTEGER_STEPS);
        // Spark would join whole numbers in one chain, which is too deep for its stack.
        let suffix = if self.dialect == Dialect::Spark { "e0" } else { "" };
        let number = |value: f64| match integer_step {
            Some(step) => format!("{}{suffix}", (value / step) as i64),
            None => format!("{value:e}"),
        };

        let from_bits = self.trees_from_bits(summand);
        let mut terms = Vec::new();
        for tree in summand.trees().filter(|_| from_bits.is_none()) {
            terms.push(self.subtree(tree, 0, &|scores| number(summand.leaf(scores))));
        }
        for table in summand.tables() {
            let values: Vec<String> = summand.levels(table).map(number).collect();
            let level = self.dialect.field(&self.level(table.feature.into()));
            terms.push(self.dialect.lookup(&values, integer_step.is_some(), &level));
        }

        let step = self.dialect.double(integer_step.unwrap_or(1.0));
        let sum = format!("({}) * {step}", added(self.dialect, &terms));
        match from_bits {
            Some(trees) => format!("({trees} + {sum})"),
            None => sum,
        }
    }

    fn level(&mut self, index: usize) -> String {
        let feature = &self.contract.features[index];
        if feature.has_rare_levels() {
            self.needed.levels.insert(index);
            return self.names.level(index);
        }
        self.needed.add_all_cuts(index, feature);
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
        let bin = self.dialect.field(&self.names.bin(split.feature.into()));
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
                let left_bins: Vec<u8> = (0..=u8::MAX).filter(|&bin| split.goes_left(bin)).collect();
                self.dialect.is_among(&bin, &left_bins)
            }
        }
    }
}
