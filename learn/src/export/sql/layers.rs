//! The layers of an expression, the names of their columns, and how each engine nests them.

use super::dialect::{Dialect, ROW};
use crate::data::arms::ArmId;
use crate::data::contract::Contract;
use crate::decision::terms::Term;

/// The most terms that are joined inside one pair of brackets.
const TERMS_PER_GROUP: usize = 8;

/// Joins terms in nested groups, since engines limit the depth of an expression.
pub(super) fn joined(terms: &[String], operator: &str) -> String {
    match terms.len() {
        0 => "0".into(),
        1..=TERMS_PER_GROUP => terms.join(&format!("\n{operator} ")),
        length => {
            let groups = terms.chunks(length.div_ceil(TERMS_PER_GROUP));
            let groups: Vec<String> = groups.map(|group| format!("({})", joined(group, operator))).collect();
            joined(&groups, operator)
        }
    }
}

pub(super) fn added(dialect: Dialect, terms: &[String]) -> String {
    if dialect != Dialect::DuckDb || terms.len() <= TERMS_PER_GROUP {
        return joined(terms, "+");
    }
    // Its planner goes through a term once for each + above it.
    let groups: Vec<String> = terms.chunks(TERMS_PER_GROUP).map(|group| joined(group, "+")).collect();
    format!("list_sum([{}])", groups.join(",\n"))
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

    pub fn prepared(&self, feature: usize) -> String {
        format!("{}_d{feature}", self.prefix)
    }

    pub fn level(&self, feature: usize) -> String {
        format!("{}_l{feature}", self.prefix)
    }

    pub fn reached_leaves(&self, ensemble: usize) -> String {
        format!("{}_leaves{ensemble}", self.prefix)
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

struct LayerColumn {
    name: String,
    /// None if it is passed on from the layer before.
    value: Option<String>,
}

/// A step that makes one row of the one row that the layer before it makes.
pub(super) struct Layer {
    name: &'static str,
    /// Whether its columns are long, so that they must not be copied into each place that uses them.
    is_costly: bool,
    columns: Vec<LayerColumn>,
}

impl Layer {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            is_costly: false,
            columns: Vec::new(),
        }
    }

    pub fn worked_out_once(name: &'static str) -> Self {
        Self {
            is_costly: true,
            ..Self::new(name)
        }
    }

    pub fn add(&mut self, value: &str, name: &str) {
        self.columns.push(LayerColumn {
            name: name.into(),
            value: Some(value.into()),
        });
    }

    /// Passes on a column of the layer before.
    pub fn keep(&mut self, name: &str) {
        self.columns.push(LayerColumn {
            name: name.into(),
            value: None,
        });
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    fn each_column(&self, write: impl Fn(&str, Option<&str>) -> String) -> String {
        let written = self.columns.iter();
        let written = written.map(|column| write(&column.name, column.value.as_deref()));
        written.collect::<Vec<_>>().join(",\n")
    }

    fn subquery(&self, dialect: Dialect, before: Option<String>) -> String {
        // DISTINCT changes nothing in one row, but keeps these engines from merging the layer into the next.
        let distinct = match dialect {
            Dialect::Standard | Dialect::Sqlite if self.is_costly => " DISTINCT",
            _ => "",
        };
        let columns = self.each_column(|name, value| value.map_or(name.into(), |value| format!("{value} AS {name}")));
        let from = before.map(|table| format!("\nFROM {table}")).unwrap_or_default();
        format!("(SELECT{distinct}\n{columns}{from}\n) AS {}", self.name)
    }

    /// PostgreSQL would merge plain subqueries, and spend minutes on compiling the result. It does neither with a list
    /// of several `VALUES`, and a row of those that holds a subquery is prepared only once.
    fn values(&self, before: Option<String>) -> String {
        let name = self.name;
        let values = self.each_column(|name, value| value.unwrap_or(name).into());
        let nulls = ", NULL".repeat(self.columns.len());
        let names = self.names().collect::<Vec<_>>().join(", ");
        let row =
            format!("(VALUES (1 IN (SELECT 1),\n{values}\n), (NULL{nulls}) LIMIT 1) AS {name}({name}_once, {names})");
        match before {
            Some(table) => format!("(SELECT {name}.* FROM {table},\nLATERAL {row}) AS {name}"),
            None => row,
        }
    }

    /// An array of one row. Spark and Snowflake take few subqueries that refer to an outer row, but they have lambdas.
    fn array(&self, dialect: Dialect, before: Option<String>) -> String {
        let (array, record) = match dialect {
            Dialect::Spark => ("array", "named_struct"),
            _ => ("ARRAY_CONSTRUCT", "OBJECT_CONSTRUCT"),
        };
        let columns = self.each_column(|name, value| {
            let value = value.map_or_else(|| dialect.field(name), String::from);
            format!("'{name}', {value}")
        });
        match before {
            Some(rows) => format!("TRANSFORM({rows}, {ROW} -> {record}(\n{columns}\n))"),
            None => format!("{array}({record}(\n{columns}\n))"),
        }
    }
}

/// A text `value` of the last layer's columns, as one expression. The first layer is the innermost.
pub(super) fn nested(dialect: Dialect, layers: &[Layer], value: &str) -> String {
    let mut rows = None;
    for layer in layers.iter().filter(|layer| !layer.columns.is_empty()) {
        rows = Some(match dialect {
            Dialect::Postgres => layer.values(rows),
            Dialect::Spark | Dialect::Snowflake => layer.array(dialect, rows),
            _ => layer.subquery(dialect, rows),
        });
    }
    let rows = rows.unwrap_or_default();
    match dialect {
        // Spark compiles TRANSFORM into one method, and runs out of memory on a large one. It interprets all of ZIP_WITH.
        Dialect::Spark => format!("ZIP_WITH({rows}, array(0), ({ROW}, unused) -> {value})[0]"),
        Dialect::Snowflake => format!("GET(TRANSFORM({rows}, {ROW} -> {value}), 0)::VARCHAR"),
        _ => format!("(SELECT {value} FROM {rows})"),
    }
}
