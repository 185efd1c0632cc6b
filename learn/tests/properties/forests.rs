//! Random policies and rows, for the kernels' tests and benchmark.

use policyjob_learn::data::arms::ArmId;
use policyjob_learn::data::bin_matrix::BinMatrix;
use policyjob_learn::data::contract::{Binning, Contract, Feature, Values};
use policyjob_learn::decision::{Decision, Goal};
use policyjob_learn::policy::Policy;
use policyjob_learn::tree::split::{Cut, Side, Split};
use policyjob_learn::tree::{Tree, TreeStructure};
use rand::Rng;

#[derive(Debug)]
pub struct Forest {
    pub trees: usize,
    pub depth: u32,
    pub features: usize,
    pub arms: usize,
    pub bins: usize,
    /// The probability that a feature is a category.
    pub categories: f64,
    /// The probability that a node above the last level is split.
    pub fullness: f64,
    /// Scores are whole numbers of this step, and below 9.
    pub step: f32,
}

impl Forest {
    pub fn policy(&self, rng: &mut impl Rng) -> Policy {
        let names = |count: usize| (0..count).map(|index| format!("n{index:03}")).collect::<Vec<_>>();
        let feature = |name| {
            let binning = if rng.random_bool(self.categories) {
                Binning::Category {
                    categories: names(self.bins),
                    rare: Vec::new(),
                }
            } else {
                Binning::Number {
                    boundaries: (1..self.bins).map(|value| value as f32).collect(),
                    values: Values::Numbers,
                }
            };
            Feature { name, binning }
        };
        let contract = Contract {
            features: names(self.features).into_iter().map(feature).collect(),
            derive: Default::default(),
            id: None,
            treatment: "arm".into(),
            arms: names(self.arms),
            control: ArmId(0),
            outcome: "y".into(),
        };
        let trees: Vec<Tree> = (0..self.trees).map(|_| self.tree(&contract, rng)).collect();
        let bin_rows = vec![vec![1; self.bins + 1]; self.features];
        Policy::new(
            contract,
            Decision::new(Goal::Maximize, self.arms),
            bin_rows,
            trees.into(),
        )
        .unwrap()
    }

    fn tree(&self, contract: &Contract, rng: &mut impl Rng) -> Tree {
        let mut structure = TreeStructure::default();
        let mut level = 0..1;
        for _ in 0..self.depth {
            for node in level.clone() {
                let feature = rng.random_range(0..self.features);
                let cut = if contract.features[feature].is_category() {
                    Cut::Among((1..=self.bins as u8).filter(|_| rng.random()).collect())
                } else {
                    Cut::UpTo(rng.random_range(1..=self.bins as u8))
                };
                let missing = if rng.random() { Side::Left } else { Side::Right };
                if rng.random_bool(self.fullness) {
                    structure.split(
                        node,
                        Split {
                            feature: feature as u16,
                            cut,
                            missing,
                        },
                        1.0,
                    );
                }
            }
            level = level.end..structure.nodes().len() as u32;
        }
        let mut score = |_| (rng.random_range(-9.0..9.0_f32) / self.step).round() * self.step;
        structure.tree(|_| (0..self.arms).map(&mut score).collect())
    }

    /// Rows with a tenth of their values missing.
    pub fn rows(&self, rows: usize, rng: &mut impl Rng) -> BinMatrix {
        let mut bins = BinMatrix::new(self.features, rows);
        for feature in 0..self.features {
            bins.column_mut(feature).fill_with(|| {
                if rng.random_bool(0.1) {
                    0
                } else {
                    rng.random_range(1..=self.bins as u8)
                }
            });
        }
        bins
    }
}
