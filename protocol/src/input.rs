//! What a job says of one input: its files, how they are written, and the steps that follow the read.

use std::collections::BTreeMap;

use policyjob_learn::data::contract::request::ColumnType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings that overrule what is detected in text files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CsvSettings {
    /// The one character between values. Detected: a comma, a semicolon, a tab, a bar or spaces.
    #[schemars(length(min = 1, max = 1), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[\\\\x01-\\\\x09 !#-~]$')",
        "message": "must be one ASCII character other than a quote or a line break",
    }]))]
    pub delimiter: Option<String>,
    /// The decimal mark. The other of the two may then separate thousands.
    pub decimal: Option<Decimal>,
    /// The spellings of a missing value beside the empty one, in place of NA, NULL, NaN and the like.
    #[schemars(length(max = 100))]
    pub null_values: Option<Vec<String>>,
    /// How a date such as 01/02/2024 is read.
    pub date_order: Option<DateOrder>,
    /// Such as shift_jis or windows-1251. Detected: UTF-8, UTF-16 and Windows-1252.
    #[schemars(length(max = 40))]
    pub encoding: Option<String>,
    /// The columns' names, for a file with no header.
    #[schemars(length(min = 1, max = 10_000))]
    pub columns: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// What a job says about one input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub paths: Vec<String>,
    pub format: InputFormat,
    /// Of a Delta table.
    pub version: Option<u64>,
    /// Of a workbook.
    pub sheet: Option<String>,
    pub joins: Vec<Join>,
    pub filter: Option<String>,
    pub derive: BTreeMap<String, String>,
    pub limit: Option<u64>,
    pub types: BTreeMap<String, ColumnType>,
    pub csv: CsvSettings,
}

impl Input {
    /// Its own paths, and those of the tables that it joins.
    pub fn all_paths(&self) -> impl Iterator<Item = &String> {
        let joined = self.joins.iter().flat_map(|join| &join.table.paths);
        self.paths.iter().chain(joined)
    }
}

/// A left join.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Join {
    /// The right side. It has no joins, derived columns or limit of its own.
    pub table: Input,
    pub keys: Vec<KeyPair>,
    /// The columns to bring; all but the keys, if unset.
    pub columns: Option<Vec<String>>,
    /// The SQL of each aggregate, by the name of its column.
    pub aggregates: BTreeMap<String, String>,
}

/// Two columns that a join compares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyPair {
    pub left: String,
    pub right: String,
}

impl KeyPair {
    /// From one name for both sides, or `left = right`.
    pub fn parse(key: &str) -> Option<Self> {
        let (left, right) = key.split_once('=').unwrap_or((key, key));
        let name = |side: &str| {
            let name = side.trim().trim_matches('"');
            (!name.is_empty() && !name.contains('=')).then(|| name.to_owned())
        };
        Some(Self {
            left: name(left)?,
            right: name(right)?,
        })
    }
}

/// How arms that are whole numbers are named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArmSpelling {
    #[default]
    AsWritten,
    /// `1.0` is `1`. This is for an input that has both.
    Whole,
}

/// What a profile has shown of how an experiment's rows must be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowReading {
    pub arm_spelling: ArmSpelling,
    /// A row with a count is repeated once for each so many that it stands for. Until that is known, it is taken once.
    pub bundle: Option<u64>,
}

impl RowReading {
    /// Whether a row stands for several of those that are counted, and so has their weight.
    pub fn is_bundled(self) -> bool {
        self.bundle.is_some_and(|bundle| bundle > 1)
    }
}

/// Which of a job's inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum InputRole {
    #[default]
    Train,
    Evaluate,
    Score,
}

impl InputRole {
    pub fn field(self) -> &'static str {
        match self {
            Self::Train => "train.input",
            Self::Evaluate => "evaluate.input",
            Self::Score => "score.input",
        }
    }
}

/// How files are read. `Auto` tells each file's format from its first bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum InputFormat {
    #[default]
    Auto,
    Parquet,
    Csv,
    JsonLines,
    Arrow,
    Workbook,
    // Only the Python package has these, and no job names the format.
    #[schemars(skip)]
    Frame,
}
