//! A policy as one SQL expression, whose value is the row's arm.
//!
//! It has three layers. The innermost finds each feature's bin. The next adds up each treatment's effect over the
//! trees, in whole numbers where the leaves allow, so that no engine's order of adding matters. The last picks the arm.

use std::collections::BTreeSet;

use crate::data::arms::ArmId;
use crate::data::contract::{Binning, Feature, Values};
use crate::decision::convex_hull::ConvexHull;
use crate::numeric::fixed_point::Magnitudes;
use crate::policy::Policy;
use crate::tree::split::{Cut, Side, Split};
use crate::tree::{Node, Tree};
use crate::{Invalid, refuse};

fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Where numbers stop rounding down to `boundary`.
fn rounding_limit(boundary: f32) -> f64 {
    (f64::from(boundary) + f64::from(boundary.next_up().min(f32::MAX))) / 2.0
}

/// The test that a number, once rounded to `f32`, is at most `boundary`.
fn at_most(value: &str, boundary: f32) -> String {
    let middle = rounding_limit(boundary);
    format!(
        "{value} {} {middle:e}",
        if middle as f32 == boundary { "<=" } else { "<" }
    )
}

/// A feature's bin, as far as the `cuts` can tell: a number takes the next bin at which some split cuts.
fn bin(feature: &Feature, column: &str, cuts: &BTreeSet<u8>) -> String {
    let text = format!("TRIM(CAST({column} AS VARCHAR))");
    match &feature.binning {
        Binning::Number { boundaries, values } => {
            let last = boundaries.len() + 1;
            let tests = cuts
                .iter()
                .filter_map(|&bin| Some((bin, boundaries.get(usize::from(bin) - 1)?)));
            if *values == Values::Dates {
                // Engines share no function of dates, but they print them alike, and in an order that sorts.
                let moment = format!("REPLACE({text}, 'T', ' ')");
                let test = |(bin, &boundary)| {
                    format!(
                        " WHEN {moment} < '{}' THEN {bin}",
                        crate::data::date::format(rounding_limit(boundary))
                    )
                };
                return format!(
                    "CASE WHEN {text} NOT LIKE '____-__-__%' THEN 0{} WHEN {column} IS NOT NULL THEN {last} ELSE 0 END",
                    tests.map(test).collect::<String>()
                );
            }
            if *values == Values::Binary {
                let bin = |value: f32| 1 + boundaries.iter().filter(|&&boundary| boundary < value).count();
                let (no, yes, word) = (bin(0.0), bin(1.0), format!("LOWER({text})"));
                let number = format!("CAST({text} AS DOUBLE PRECISION)");
                let tests: String = tests
                    .map(|(bin, &boundary)| format!(" WHEN {} THEN {bin}", at_most(&number, boundary)))
                    .collect();
                return format!(
                    "CASE WHEN {word} IN ('false', 'no') THEN {no} WHEN {word} IN ('true', 'yes') THEN {yes} \
                     WHEN {word} IN ('', 'na', 'n/a', 'null', 'nan') THEN 0{tests} WHEN {column} IS NOT NULL THEN {last} ELSE 0 END"
                );
            }
            let tests: String = tests
                .map(|(bin, &boundary)| format!(" WHEN {} THEN {bin}", at_most(column, boundary)))
                .collect();
            // NULL and NaN fail every test, also where an engine puts NaN above all numbers.
            format!("CASE{tests} WHEN {column} <= 1e308 THEN {last} ELSE 0 END")
        }
        Binning::Category { categories, rare } => {
            let names = (1..)
                .zip(categories)
                .chain(rare.iter().map(|name| (categories.len() + 1, name)));
            let tests: String = names
                .map(|(bin, name)| format!(" WHEN {} THEN {bin}", string(name)))
                .collect();
            if tests.is_empty() {
                "0".into()
            } else {
                format!("CASE {text}{tests} ELSE 0 END")
            }
        }
    }
}

/// Joins terms in nested groups, since engines limit the depth of an expression.
fn sum(terms: &[String]) -> String {
    match terms.len() {
        0 => "0".into(),
        1..=8 => terms.join("\n+ "),
        length => sum(&terms
            .chunks(length.div_ceil(8))
            .map(|group| format!("({})", sum(group)))
            .collect::<Vec<_>>()),
    }
}

struct SqlWriter<'a> {
    policy: &'a Policy,
    /// Starts the names that the expression makes up. No column's name does.
    prefix: String,
}

impl SqlWriter<'_> {
    fn effect(&self, scores: &[f32], arm: ArmId) -> f64 {
        f64::from(scores[arm.index()]) - f64::from(scores[self.policy.contract().control.index()])
    }

    fn goes_left(&self, split: Split) -> String {
        let bin = format!("{}{}", self.prefix, split.feature);
        match split.cut {
            Cut::UpTo(last) if split.missing == Side::Left => format!("{bin} <= {last}"),
            Cut::UpTo(last) => format!("{bin} BETWEEN 1 AND {last}"),
            Cut::Among(_) => {
                let bins: Vec<String> = (0..=u8::MAX)
                    .filter(|&bin| split.goes_left(bin))
                    .map(|bin| bin.to_string())
                    .collect();
                if bins.is_empty() {
                    "1 = 0".into()
                } else {
                    format!("{bin} IN ({})", bins.join(", "))
                }
            }
        }
    }

    fn tree(&self, tree: &Tree, node: usize, leaf: &dyn Fn(&[f32]) -> String) -> String {
        match &tree.0[node] {
            Node::Leaf(scores) => leaf(scores),
            Node::Branch(branch) => {
                let [left, right] = [0, 1].map(|side| self.tree(tree, branch.left as usize + side, leaf));
                // Going on with the same CASE on the right keeps the nesting shallow.
                let rest = right
                    .strip_prefix("CASE ")
                    .map_or_else(|| format!("ELSE {right} END"), String::from);
                format!("CASE WHEN {} THEN {left} {rest}", self.goes_left(branch.split))
            }
        }
    }

    /// The trees in which an arm differs from control.
    fn trees(&self, arm: ArmId) -> impl Iterator<Item = &Tree> {
        self.policy
            .trees()
            .iter()
            .filter(move |tree| tree.leaves().any(|scores| self.effect(scores, arm) != 0.0))
    }

    /// An arm's net gain over control, less `price` for each unit of money that it costs more.
    fn gain(&self, arm: ArmId, price: f64) -> String {
        let (decision, control) = (self.policy.decision(), self.policy.contract().control);
        let mut sizes = Magnitudes::default();
        self.trees(arm)
            .flat_map(Tree::leaves)
            .for_each(|scores| sizes.add(self.effect(scores, arm)));
        let (unit, reach) = (sizes.finest(), 2.0 * self.trees(arm).map(Tree::reach).sum::<f64>());
        let whole = reach / unit < f64::from(i32::MAX);
        let leaf = |scores: &[f32]| match self.effect(scores, arm) {
            effect if whole => format!("{}", (effect / unit) as i64),
            effect => format!("{effect:e}"),
        };
        let terms: Vec<String> = self.trees(arm).map(|tree| self.tree(tree, 0, &leaf)).collect();
        let (value, unit) = (decision.signed_value(), if whole { unit } else { 1.0 });
        let cost = (decision.costs[arm.index()] - decision.costs[control.index()]) * (1.0 + price);
        format!("({}) * {unit:e} * ({value:e}) - ({cost:e})", sum(&terms))
    }

    fn bins(&self, treatments: &[ArmId], column: impl Fn(&str) -> String) -> Vec<String> {
        let features = &self.policy.contract().features;
        let mut cuts = vec![None; features.len()];
        for branch in treatments
            .iter()
            .flat_map(|&arm| self.trees(arm))
            .flat_map(Tree::branches)
        {
            let cuts = cuts[usize::from(branch.split.feature)].get_or_insert_with(BTreeSet::new);
            cuts.extend(if let Cut::UpTo(last) = branch.split.cut {
                Some(last)
            } else {
                None
            });
        }
        let used = features
            .iter()
            .zip(cuts)
            .enumerate()
            .filter_map(|(index, (feature, cuts))| Some((index, feature, cuts?)));
        used.map(|(index, feature, cuts)| {
            format!(
                "{} AS {}{index}",
                bin(feature, &column(&feature.name), &cuts),
                self.prefix
            )
        })
        .collect()
    }
}

/// The expression. With a shadow price, a dearer arm must earn more than that for each further unit of money.
pub fn expression(policy: &Policy, shadow_price: Option<f32>) -> Result<String, Invalid> {
    let (contract, decision) = (policy.contract(), policy.decision());
    let mut prefix = String::from("b");
    let columns: String = contract
        .features
        .iter()
        .map(|feature| contract.sql(&feature.name).to_lowercase())
        .collect();
    let words = || columns.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let numbered = |rest: &str| rest.starts_with(|next: char| next.is_ascii_digit() || next == '_');
    while words().any(|word| word.strip_prefix(&prefix).is_some_and(numbered)) {
        prefix.push('b');
    }
    let writer = SqlWriter { policy, prefix };
    let treatments: Vec<ArmId> = decision.treatments(contract.control).collect();
    // The first of equals wins: control and then by name, or under a budget the cheapest.
    let costs = if shadow_price.is_some() {
        decision.costs.clone()
    } else {
        vec![0.0; decision.costs.len()]
    };
    let arms = ConvexHull::new(decision, contract.control, costs).arms;
    // Rows at the price itself are tied, and SQL cannot tell which of them the money reached.
    let price = shadow_price
        .filter(|&price| price > 0.0)
        .map_or(0.0, |price| price.next_up().min(f32::MAX).into());
    let gain = |arm: ArmId| {
        if arm == contract.control {
            "0".into()
        } else {
            format!("{}_{}", writer.prefix, arm.0)
        }
    };
    let name = |arm: ArmId| string(&contract.arms[arm.index()]);
    let choice = |(place, &arm): (usize, &ArmId)| {
        let beats: Vec<String> = arms[place + 1..]
            .iter()
            .map(|&other| format!("{} >= {}", gain(arm), gain(other)))
            .collect();
        if beats.is_empty() {
            format!("ELSE {}", name(arm))
        } else {
            format!("WHEN {} THEN {}", beats.join(" AND "), name(arm))
        }
    };
    let choices: Vec<String> = arms.iter().enumerate().map(choice).collect();
    let gains: Vec<String> = treatments
        .iter()
        .map(|&arm| format!("{} AS {}", writer.gain(arm, price), gain(arm)))
        .collect();
    let bins = writer.bins(&treatments, |name| contract.sql(name));
    let from = if bins.is_empty() {
        String::new()
    } else {
        format!("\nFROM (SELECT\n{}\n) AS policyjob_bins", bins.join(",\n"))
    };
    let sql = if treatments.is_empty() {
        name(contract.control)
    } else {
        format!(
            "(SELECT CASE\n{}\nEND FROM (SELECT\n{}{from}\n) AS policyjob_gains)",
            choices.join("\n"),
            gains.join(",\n")
        )
    };
    if sql.contains('\0') {
        refuse!("a name or category of the policy holds a NUL character, which SQL text cannot");
    }
    Ok(sql)
}
