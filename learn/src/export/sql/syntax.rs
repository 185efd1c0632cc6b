//! Pieces of SQL text that every engine reads alike.

use crate::data::arms::ArmId;
use crate::data::contract::Contract;
use crate::decision::terms::Term;

/// The most terms that are added up inside one pair of brackets.
const TERMS_PER_GROUP: usize = 8;

pub(crate) fn string_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Joins terms in nested groups, since engines limit the depth of an expression.
pub fn sum(terms: &[String]) -> String {
    match terms.len() {
        0 => "0".into(),
        1..=TERMS_PER_GROUP => terms.join("\n+ "),
        length => {
            let groups = terms.chunks(length.div_ceil(TERMS_PER_GROUP));
            let group_sums: Vec<String> = groups.map(|group| format!("({})", sum(group))).collect();
            sum(&group_sums)
        }
    }
}

/// The names that an expression makes up. They start as no column's name does.
pub(super) struct Names {
    prefix: String,
}

impl Names {
    /// With a prefix that no word of the features' SQL or of the `terms` has before a digit or an underscore.
    pub fn new(contract: &Contract, terms: &[Term]) -> Self {
        let of_features = contract.features.iter().map(|feature| contract.sql(&feature.name));
        let of_terms = terms.iter().map(|term| format!("({})", term.sql));
        let columns = of_features.chain(of_terms).collect::<String>().to_lowercase();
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
        Self { prefix }
    }

    pub fn bin(&self, feature: usize) -> String {
        format!("{}{feature}", self.prefix)
    }

    pub fn level(&self, feature: usize) -> String {
        format!("{}_l{feature}", self.prefix)
    }

    pub fn term(&self, place: usize) -> String {
        format!("{}_t{place}", self.prefix)
    }

    pub fn of_row(&self, what: &str) -> String {
        format!("{}_{what}", self.prefix)
    }

    pub fn of_arm(&self, what: &str, arm: ArmId) -> String {
        format!("{}_{what}{}", self.prefix, arm.0)
    }
}

/// A query that makes one row of the one row that the layer before it makes.
pub(super) struct Layer {
    select: &'static str,
    name: &'static str,
    columns: Vec<String>,
}

impl Layer {
    pub fn new(name: &'static str) -> Self {
        Self {
            select: "SELECT",
            name,
            columns: Vec::new(),
        }
    }

    /// `DISTINCT` changes nothing in one row, but keeps an engine from copying a long column into each place that uses it.
    pub fn worked_out_once(name: &'static str) -> Self {
        Self {
            select: "SELECT DISTINCT",
            ..Self::new(name)
        }
    }

    pub fn add(&mut self, value: &str, name: &str) {
        self.columns.push(format!("{value} AS {name}"));
    }

    /// Passes on a column of the layer before.
    pub fn keep(&mut self, name: &str) {
        self.columns.push(name.into());
    }

    /// The layers as one table, the first innermost.
    pub fn nested(layers: &[Self]) -> String {
        let mut table = String::new();
        for Self { select, name, columns } in layers.iter().filter(|layer| !layer.columns.is_empty()) {
            let from = if table.is_empty() {
                table
            } else {
                format!("\nFROM {table}")
            };
            table = format!("({select}\n{}{from}\n) AS {name}", columns.join(",\n"));
        }
        table
    }
}
