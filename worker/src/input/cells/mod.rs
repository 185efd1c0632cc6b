//! What a cell's text means.
//!
//! [`evidence`] settles each column's [`spelling`], which undoes what is particular to the input, and [`parse`] then
//! reads the usual spelling.

pub(crate) mod evidence;
pub(crate) mod parse;
pub(crate) mod spelling;
mod votes;
mod zones;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Field;

use self::spelling::Spelling;

/// The key of an Arrow field's metadata under which a column of text states its [`Spelling`].
const SPELLING_KEY: &str = "policyjob.spelling";

/// One column of a batch.
#[derive(Clone)]
pub(crate) struct Cells {
    pub array: ArrayRef,
    /// How the file writes this column's numbers and dates, if that may differ from the usual way.
    pub(crate) spelling: Option<Spelling>,
    /// For a joined column, its own table's spellings of a missing value.
    pub(crate) nulls: Option<Arc<[String]>>,
    /// Whether integers may have become floats, as they do in a frame once one of them is missing.
    pub(crate) has_loose_type: bool,
}

impl From<ArrayRef> for Cells {
    fn from(array: ArrayRef) -> Self {
        Self {
            array,
            spelling: None,
            nulls: None,
            has_loose_type: false,
        }
    }
}

impl Cells {
    /// An Arrow column, with any spelling that its field states.
    pub(crate) fn from_arrow(field: &Field, array: ArrayRef) -> Self {
        let json = field.metadata().get(SPELLING_KEY);
        let spelling = json.and_then(|json| serde_json::from_str(json).ok());
        Self {
            spelling,
            ..array.into()
        }
    }

    /// The field with which [`Self::from_arrow`] gives these cells again.
    pub(crate) fn arrow_field(&self, name: &str) -> Field {
        let mut metadata = HashMap::new();
        if let Some(spelling) = &self.spelling
            && let Ok(json) = serde_json::to_string(spelling)
        {
            metadata.insert(SPELLING_KEY.to_owned(), json);
        }
        Field::new(name, self.array.data_type().clone(), true).with_metadata(metadata)
    }
}
