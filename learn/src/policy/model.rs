//! What a policy predicts with: each arm's expected outcome, from trees and tables.
//!
//! With no baseline, a score is their sum. With one, it is m + that sum + s × the relative effects, held to what the
//! outcome can be. There m is the baseline through its link, and s the link's slope at m, or with no link m less its
//! intercept. Sums are in `f32`, trees and then tables in order, and the rest is in `f64`.

use serde::{Deserialize, Serialize};

use crate::data::contract::Contract;
use crate::numeric::float_bits::finest_digit;
use crate::numeric::link::Link;
use crate::numeric::signature::Signer;
use crate::tree::Tree;
use crate::{Invalid, refuse};

/// The largest size of a sum of trees and tables. It is well inside the range of an `f32`.
const MAX_SCORE: f64 = 1e37;

/// What each level of one feature adds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FeatureTable {
    /// The feature's place in the contract.
    pub(crate) feature: u16,
    /// How much it says of who should get what, as a branch's score does.
    pub(crate) score: f64,
    /// For each output, by level.
    pub(crate) values: Vec<Vec<f32>>,
}

impl FeatureTable {
    /// The largest size of a value.
    pub(crate) fn reach(&self) -> f64 {
        self.values
            .iter()
            .flatten()
            .map(|value| value.abs())
            .fold(0.0, f32::max)
            .into()
    }

    fn fits(&self, contract: &Contract, outputs: usize) -> bool {
        let Some(feature) = contract.features.get(usize::from(self.feature)) else {
            return false;
        };
        let is_whole =
            |values: &Vec<f32>| values.len() == feature.levels() && values.iter().all(|value| value.is_finite());
        self.values.len() == outputs && self.values.iter().all(is_whole)
    }
}

/// Trees and tables that add up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ensemble {
    pub(crate) trees: Vec<Tree>,
    pub(crate) tables: Vec<FeatureTable>,
}

impl Ensemble {
    pub(crate) fn is_empty(&self) -> bool {
        self.trees.is_empty() && self.tables.is_empty()
    }

    /// The largest size of a sum.
    pub(crate) fn reach(&self) -> f64 {
        self.trees
            .iter()
            .map(Tree::reach)
            .chain(self.tables.iter().map(FeatureTable::reach))
            .sum()
    }

    /// Whether every sum of its scores fits an `f32` with no rounding, so that their order does not matter.
    pub(crate) fn adds_exactly(&self) -> bool {
        let of_trees = self.trees.iter().flat_map(Tree::leaves).flatten();
        let of_tables = self.tables.iter().flat_map(|table| &table.values).flatten();
        let digits = of_trees.chain(of_tables).map(|&score| finest_digit(score.into()));
        let finest = digits.min().unwrap_or(i32::MAX);
        self.reach() <= libm::scalbn(1.0, finest.saturating_add(f32::MANTISSA_DIGITS as i32))
    }

    fn check(&self, contract: &Contract, outputs: usize) -> Result<(), Invalid> {
        if self.reach() > MAX_SCORE {
            refuse!("it must have trees, and their sum must be finite");
        }
        for (index, tree) in self.trees.iter().enumerate() {
            tree.check(contract, outputs)
                .map_err(|cause| Invalid(format!("tree {index}: {cause}")))?;
        }
        if let Some(index) = self.tables.iter().position(|table| !table.fits(contract, outputs)) {
            refuse!("table {index} does not have a finite value for each level of a feature in the contract");
        }
        Ok(())
    }

    fn sign_trees(&self, signer: &mut Signer) {
        signer.each(&self.trees, |signer, tree| tree.sign(signer));
    }

    fn sign_tables(&self, signer: &mut Signer) {
        signer.each(&self.tables, |signer, table| {
            signer.integer(table.feature.into()).number(table.score);
            signer.each(&table.values, |signer, values| {
                signer.each(values, |signer, &value| signer.number(value.into()))
            })
        });
    }
}

/// The outcome whatever the arm, and the effects that are in proportion to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Baseline {
    pub(crate) link: Link,
    pub(crate) intercept: f64,
    /// It has one output, which is the raw score less the intercept.
    pub(crate) raw_score: Ensemble,
    pub(crate) relative_effects: Ensemble,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutcomeModel {
    /// With a baseline, the absolute effects.
    pub(crate) by_arm: Ensemble,
    pub(crate) baseline: Option<Baseline>,
}

impl From<Vec<Tree>> for OutcomeModel {
    fn from(trees: Vec<Tree>) -> Self {
        Self {
            by_arm: Ensemble {
                trees,
                tables: Vec::new(),
            },
            baseline: None,
        }
    }
}

impl OutcomeModel {
    /// Whether it is a sum of trees and no more.
    pub(crate) fn is_plain(&self) -> bool {
        self.by_arm.tables.is_empty() && self.baseline.is_none()
    }

    /// The sums in which the arms differ.
    pub(crate) fn effects(&self) -> impl Iterator<Item = &Ensemble> {
        std::iter::once(&self.by_arm).chain(self.baseline.iter().map(|baseline| &baseline.relative_effects))
    }

    pub(crate) fn ensembles(&self) -> impl Iterator<Item = &Ensemble> {
        self.effects()
            .chain(self.baseline.iter().map(|baseline| &baseline.raw_score))
    }

    pub fn tree_count(&self) -> usize {
        self.ensembles().map(|ensemble| ensemble.trees.len()).sum()
    }

    pub fn table_count(&self) -> usize {
        self.ensembles().map(|ensemble| ensemble.tables.len()).sum()
    }

    /// Whether scoring needs each row's level of a feature, and not only its bin.
    pub fn has_table(&self, feature: usize) -> bool {
        self.ensembles()
            .flat_map(|ensemble| &ensemble.tables)
            .any(|table| usize::from(table.feature) == feature)
    }

    /// Checks everything that scoring relies on.
    pub(crate) fn check(&self, contract: &Contract) -> Result<(), Invalid> {
        if self.by_arm.trees.is_empty() {
            refuse!("it must have trees, and their sum must be finite");
        }
        self.by_arm.check(contract, contract.arms.len())?;
        if let Some(baseline) = &self.baseline {
            if !(..=MAX_SCORE).contains(&baseline.intercept.abs()) {
                refuse!("its baseline's intercept must be finite");
            }
            baseline
                .raw_score
                .check(contract, 1)
                .map_err(|cause| Invalid(format!("baseline: {cause}")))?;
            let relative = baseline.relative_effects.check(contract, contract.arms.len());
            relative.map_err(|cause| Invalid(format!("relative effects: {cause}")))?;
        }
        Ok(())
    }

    /// A plain model signs only its trees, as in format version 1.
    pub(crate) fn sign(&self, signer: &mut Signer) {
        self.by_arm.sign_trees(signer);
        if self.is_plain() {
            return;
        }
        self.by_arm.sign_tables(signer);
        if let Some(baseline) = &self.baseline {
            signer.integer(baseline.link as u64).number(baseline.intercept);
            for ensemble in [&baseline.raw_score, &baseline.relative_effects] {
                ensemble.sign_trees(signer);
                ensemble.sign_tables(signer);
            }
        }
    }
}
