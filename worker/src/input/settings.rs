//! What a job may say of how its text files are written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings that overrule what is detected in text files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Csv {
    /// The one character between values. Detected: a comma, a semicolon, a tab or a bar.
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
