//! A policy as one SQL expression, whose value is the row's arm.
//!
//! It has three layers. The innermost finds each feature's bin. The next adds up each treatment's effect over the
//! trees, in whole numbers where the leaves allow, so that no engine's order of adding matters. The last picks the arm,
//! by the order and the terms that an [`ArmChooser`] gives.

mod bins;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};

use self::syntax::{string_literal, sum};
use crate::data::arms::ArmId;
use crate::data::contract::Contract;
use crate::decision::choice::{ArmChooser, BudgetLimit, MeritTerms};
use crate::numeric::fixed_point::Magnitudes;
use crate::policy::Policy;
use crate::tree::split::{Cut, Side, Split};
use crate::tree::{Node, Tree};
use crate::{Invalid, refuse};

/// The expression. With a shadow price, a dearer arm must earn more than that for each further unit of money.
pub fn expression(policy: &Policy, shadow_price: Option<f32>) -> Result<String, Invalid> {
    let limit = shadow_price.map(|shadow_price| BudgetLimit::TiesLeftOut { shadow_price });
    let writer = SqlWriter {
        policy,
        chooser: policy.chooser(limit),
        prefix: unused_prefix(policy.contract()),
    };
    let sql = writer.expression();
    if sql.contains('\0') {
        refuse!("a name or category of the policy holds a NUL character, which SQL text cannot");
    }
    Ok(sql)
}

/// A prefix that no word of the features' SQL has before a digit or an underscore.
fn unused_prefix(contract: &Contract) -> String {
    let columns: String = contract
        .features
        .iter()
        .map(|feature| contract.sql(&feature.name).to_lowercase())
        .collect();
    let words: Vec<&str> = columns
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .collect();
    let is_numbered = |rest: &str| rest.starts_with(|next: char| next.is_ascii_digit() || next == '_');
    let is_used = |prefix: &str| {
        words
            .iter()
            .any(|word| word.strip_prefix(prefix).is_some_and(is_numbered))
    };

    let mut prefix = String::from("b");
    while is_used(&prefix) {
        prefix.push('b');
    }
    prefix
}

struct SqlWriter<'a> {
    policy: &'a Policy,
    chooser: ArmChooser<'a>,
    /// Starts the names that the expression makes up. No column's name does.
    prefix: String,
}

impl SqlWriter<'_> {
    fn control(&self) -> ArmId {
        self.policy.contract().control
    }

    fn arm_name(&self, arm: ArmId) -> String {
        string_literal(&self.policy.contract().arms[arm.index()])
    }

    /// What the outer layers call a feature's bin.
    fn bin_name(&self, feature: usize) -> String {
        format!("{}{feature}", self.prefix)
    }

    /// What the last layer calls an arm's merit.
    fn merit_name(&self, arm: ArmId) -> String {
        if arm == self.control() {
            "0".into()
        } else {
            format!("{}_{}", self.prefix, arm.0)
        }
    }

    fn expression(&self) -> String {
        let treatments: Vec<ArmId> = self.policy.decision().treatments(self.control()).collect();
        if treatments.is_empty() {
            return self.arm_name(self.control());
        }

        let bins = self.bins(&treatments);
        let from_bins = if bins.is_empty() {
            String::new()
        } else {
            format!("\nFROM (SELECT\n{}\n) AS policyjob_bins", bins.join(",\n"))
        };
        let merits: Vec<String> = treatments
            .iter()
            .map(|&arm| format!("{} AS {}", self.merit(arm), self.merit_name(arm)))
            .collect();
        format!(
            "(SELECT CASE\n{}\nEND FROM (SELECT\n{}{from_bins}\n) AS policyjob_gains)",
            self.choices().join("\n"),
            merits.join(",\n")
        )
    }

    /// The branches of the last layer: the first arm that no later one beats.
    fn choices(&self) -> Vec<String> {
        let arms = self.chooser.arms_by_preference();
        let mut choices = Vec::new();
        for (place, &arm) in arms.iter().enumerate() {
            let comparisons: Vec<String> = arms[place + 1..]
                .iter()
                .map(|&later| format!("{} >= {}", self.merit_name(arm), self.merit_name(later)))
                .collect();
            choices.push(if comparisons.is_empty() {
                format!("ELSE {}", self.arm_name(arm))
            } else {
                format!("WHEN {} THEN {}", comparisons.join(" AND "), self.arm_name(arm))
            });
        }
        choices
    }

    fn effect(&self, scores: &[f32], arm: ArmId) -> f64 {
        f64::from(scores[arm.index()]) - f64::from(scores[self.control().index()])
    }

    /// The trees in which an arm differs from control.
    fn trees_with_effect(&self, arm: ArmId) -> impl Iterator<Item = &Tree> {
        self.policy
            .trees()
            .iter()
            .filter(move |tree| tree.leaves().any(|scores| self.effect(scores, arm) != 0.0))
    }

    /// The step of which all of an arm's effects are multiples, if any sum of them fits a 32-bit integer in such steps.
    fn integer_step(&self, arm: ArmId) -> Option<f64> {
        let mut magnitudes = Magnitudes::default();
        for scores in self.trees_with_effect(arm).flat_map(Tree::leaves) {
            magnitudes.add(self.effect(scores, arm));
        }
        let step = magnitudes.finest();
        // An effect is the difference of two scores.
        let largest_sum = 2.0 * self.trees_with_effect(arm).map(Tree::reach).sum::<f64>();
        (largest_sum / step < f64::from(i32::MAX)).then_some(step)
    }

    /// An arm's net value over control, less what a budget charges for the money that it takes.
    fn merit(&self, arm: ArmId) -> String {
        let integer_step = self.integer_step(arm);
        let leaf = |scores: &[f32]| {
            let effect = self.effect(scores, arm);
            match integer_step {
                Some(step) => ((effect / step) as i64).to_string(),
                None => format!("{effect:e}"),
            }
        };
        let effects: Vec<String> = self
            .trees_with_effect(arm)
            .map(|tree| self.subtree(tree, 0, &leaf))
            .collect();

        let step = integer_step.unwrap_or(1.0);
        let MeritTerms { outcome_value, cost } = self.chooser.merit_terms(arm);
        format!("({}) * {step:e} * ({outcome_value:e}) - ({cost:e})", sum(&effects))
    }

    fn subtree(&self, tree: &Tree, node: usize, leaf: &dyn Fn(&[f32]) -> String) -> String {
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

    fn goes_left(&self, split: Split) -> String {
        let bin = self.bin_name(split.feature.into());
        match split.cut {
            Cut::UpTo(last) if split.missing == Side::Left => format!("{bin} <= {last}"),
            Cut::UpTo(last) => format!("{bin} BETWEEN 1 AND {last}"),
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

    /// The columns of the innermost layer: the bin of each feature that the treatments' trees split on.
    fn bins(&self, treatments: &[ArmId]) -> Vec<String> {
        let mut cuts_by_feature: BTreeMap<usize, BTreeSet<u8>> = BTreeMap::new();
        let trees = treatments.iter().flat_map(|&arm| self.trees_with_effect(arm));
        for branch in trees.flat_map(Tree::branches) {
            let cuts = cuts_by_feature.entry(branch.split.feature.into()).or_default();
            if let Cut::UpTo(last) = branch.split.cut {
                cuts.insert(last);
            }
        }

        let contract = self.policy.contract();
        let mut columns = Vec::new();
        for (index, cuts) in cuts_by_feature {
            let feature = &contract.features[index];
            let bin = bins::expression(feature, &contract.sql(&feature.name), &cuts);
            columns.push(format!("{bin} AS {}", self.bin_name(index)));
        }
        columns
    }
}
