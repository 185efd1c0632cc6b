//! The columns that a file's objects have, in order of first appearance.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Fields};
use policyjob_learn::data::text::fold;
use serde::{Deserialize, Serialize};

use super::{JsonRow, JsonString, text_of};
use crate::input::cells::evidence::{ColumnEvidence, SpellingEvidence};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct JsonColumn {
    name: String,
    /// Whether it has an object or an array.
    is_nested: bool,
    evidence: ColumnEvidence,
}

#[derive(Default)]
pub(super) struct JsonSchemaBuilder {
    pub columns: Vec<JsonColumn>,
    places: HashMap<String, usize>,
}

impl JsonSchemaBuilder {
    fn column(&mut self, name: &str) -> &mut JsonColumn {
        let place = match self.places.get(name) {
            Some(&place) => place,
            None => {
                self.places.insert(name.into(), self.columns.len());
                self.columns.push(JsonColumn {
                    name: name.into(),
                    ..JsonColumn::default()
                });
                self.columns.len() - 1
            }
        };
        &mut self.columns[place]
    }

    pub fn add(&mut self, row: JsonRow) {
        for (JsonString(key), value) in row.members {
            let column = self.column(&key);
            if value.get().starts_with(['{', '[']) {
                column.is_nested = true;
            } else if let Ok(JsonString(text)) = text_of(value) {
                column.evidence.observe_date(text.as_bytes());
            }
        }
    }

    /// Takes in a column of later objects.
    pub fn merge(&mut self, later: &JsonColumn) {
        let column = self.column(&later.name);
        column.is_nested |= later.is_nested;
        column.evidence.merge(&later.evidence);
    }

    pub fn evidence(&self) -> SpellingEvidence {
        SpellingEvidence::of_file(None, self.columns.iter().map(|column| (&column.name, &column.evidence)))
    }

    /// Keys that differ only in case may be one column or two. They get one name, so a job using it is told of both.
    pub fn fields(&self) -> Vec<Field> {
        let mut first_spellings = HashMap::new();
        let mut fields = Vec::new();
        for JsonColumn { name, is_nested, .. } in &self.columns {
            let name = *first_spellings.entry(fold(name)).or_insert(name);
            let data_type = if *is_nested {
                DataType::Struct(Fields::empty())
            } else {
                DataType::Utf8
            };
            fields.push(Field::new(name, data_type, true));
        }
        fields
    }
}
