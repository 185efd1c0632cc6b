//! The types of SQL values, and the further ways in which a column can be read.

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    /// A date is one too, in days since 1970.
    Number,
    Text,
    Boolean,
    /// Passed on as text, in which numbers and dates have their usual spelling.
    Unknown,
    /// A column that must hold dates.
    Date,
    /// Text that is equal wherever the values are, however each is spelt.
    Value,
}

impl Type {
    pub fn arrow(self) -> DataType {
        match self {
            Self::Number | Self::Date => DataType::Float64,
            Self::Text | Self::Unknown | Self::Value => DataType::Utf8,
            Self::Boolean => DataType::Boolean,
        }
    }

    /// NULL has no type.
    pub(super) fn from_arrow(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Null => None,
            DataType::Boolean => Some(Self::Boolean),
            DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => Some(Self::Text),
            _ => Some(Self::Number),
        }
    }
}
