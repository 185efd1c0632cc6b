//! The columns of an input's files, united by name.

use std::collections::{BTreeSet, HashMap};

use arrow_schema::{DataType, Field};
use policyjob_learn::phrase::{list, quote, suggestion};
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use serde::{Deserialize, Serialize};

use super::lookup::NameLookup;

/// Ends the name under which scoring derives a policy's feature, since the file may have a column of the bare name.
pub const INHERITED: &str = " (of the policy)";

/// The one type in which a column of several files is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Widened {
    /// Every file has it, in the same type.
    Same,
    /// The same, and that type is a UUID.
    Uuid,
    Integer,
    Float,
    Text,
}

const EXTENSION_NAME_KEY: &str = "ARROW:extension:name";
const UUID_EXTENSION: &str = "arrow.uuid";

impl Widened {
    pub(crate) fn field(self, name: &str, data_type: DataType) -> Field {
        let extension = (self == Self::Uuid).then(|| (EXTENSION_NAME_KEY.to_owned(), UUID_EXTENSION.to_owned()));
        Field::new(name, data_type, true).with_metadata(HashMap::from_iter(extension))
    }
}

/// What it means that a file lacks a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum AbsentColumn {
    /// The file's schema is fixed.
    #[default]
    IsFault,
    /// The format leaves out what is null, as JSON does.
    IsNull,
}

/// What the files say of one column.
#[derive(Clone, Debug)]
struct StoredColumn {
    types: BTreeSet<DataType>,
    is_in_every_file: bool,
    is_uuid: bool,
    /// The first file with a fixed schema that lacks it.
    lacking_in: Option<String>,
    /// A file that has it twice.
    repeated_in: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Header {
    /// In order of first appearance. A column with no name is left out.
    pub names: Vec<String>,
    /// The columns that the job adds.
    pub derived: Vec<String>,
    /// The most columns that one file has, with those of no name or of the same one.
    pub width: usize,
    /// For each of `names`.
    columns: Vec<StoredColumn>,
    lookup: NameLookup,
    first_file: String,
    /// The first file whose schema is fixed.
    first_fixed_file: Option<String>,
}

fn fits_i64(kind: &DataType) -> bool {
    kind.is_integer() && *kind != DataType::UInt64
}

/// A 64-bit integer does not, since a double would round a long id.
fn fits_f64(kind: &DataType) -> bool {
    kind.is_floating() || (kind.is_integer() && kind.primitive_width() < Some(size_of::<i64>()))
}

impl Header {
    pub(in crate::input) fn add_file(&mut self, file: &str, fields: &[Field], absent: AbsentColumn) {
        let is_first_file = self.first_file.is_empty();
        if is_first_file {
            self.first_file = file.into();
        }

        self.width = self.width.max(fields.len());
        let in_file = NameLookup::new(fields.iter().map(Field::name));
        let mut present = BTreeSet::new();
        for field in fields.iter().filter(|field| !field.name().is_empty()) {
            let name = field.name();
            let place = match self.lookup.find(name) {
                // Two names of one file are two columns, however alike.
                Some(place) if self.names[place] == *name || in_file.is_unambiguous(name) => place,
                _ => {
                    let column = StoredColumn {
                        types: BTreeSet::new(),
                        is_in_every_file: is_first_file,
                        is_uuid: true,
                        lacking_in: self.first_fixed_file.clone(),
                        repeated_in: None,
                    };
                    self.push(name, column)
                }
            };
            let column = &mut self.columns[place];
            column.types.insert(field.data_type().clone());
            column.is_uuid &= field.extension_type_name() == Some(UUID_EXTENSION);
            if !present.insert(place) {
                column.repeated_in = Some(file.into());
            }
        }

        for (place, column) in self.columns.iter_mut().enumerate() {
            if !present.contains(&place) {
                column.is_in_every_file = false;
                if absent == AbsentColumn::IsFault {
                    column.lacking_in.get_or_insert_with(|| file.into());
                }
            }
        }
        if absent == AbsentColumn::IsFault {
            self.first_fixed_file.get_or_insert_with(|| file.into());
        }
    }

    /// Adds a column of a joined `table`, which has all its faults here too.
    pub(in crate::input) fn add_joined(&mut self, table: &Self, field: &Field) {
        let stored = table.lookup.find(field.name()).map(|place| &table.columns[place]);
        let column = StoredColumn {
            types: BTreeSet::from([field.data_type().clone()]),
            is_in_every_file: true,
            is_uuid: stored.is_some_and(|stored| stored.is_uuid),
            lacking_in: stored.and_then(|stored| stored.lacking_in.clone()),
            repeated_in: stored.and_then(|stored| stored.repeated_in.clone()),
        };
        self.push(field.name(), column);
    }

    /// The types that a column has in the files.
    pub(in crate::input) fn types(&self, name: &str) -> impl Iterator<Item = &DataType> {
        let place = self.lookup.find(name);
        place.into_iter().flat_map(|place| &self.columns[place].types)
    }

    pub(in crate::input) fn has_stored(&self, name: &str) -> bool {
        self.lookup.has_in_any_case(name)
    }

    /// Appends a column, and returns its place.
    fn push(&mut self, name: &str, column: StoredColumn) -> usize {
        let place = self.names.len();
        self.lookup.add(name, place);
        self.names.push(name.into());
        self.columns.push(column);
        place
    }

    /// The stored columns' names, and then the derived ones'.
    pub(super) fn all_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().chain(&self.derived).map(String::as_str)
    }

    fn is_derived(&self, name: &str) -> bool {
        self.derived.iter().any(|derived| derived == name)
    }

    /// The header's own spelling of a derived or stored column.
    pub(crate) fn resolve(&self, name: &str) -> Option<&str> {
        if let Some(derived) = self.derived.iter().find(|derived| *derived == name) {
            return Some(derived);
        }
        self.names.get(self.lookup.find(name)?).map(String::as_str)
    }

    /// Whether the names look like a row of data: many are numbers, or one is a fraction.
    pub fn may_be_data(&self) -> bool {
        let numbers: Vec<f64> = self.names.iter().filter_map(|name| name.parse().ok()).collect();
        let numbers = || numbers.iter().filter(|number| number.is_finite());
        2 * numbers().count() >= self.names.len().max(1) || numbers().any(|number| number.fract() != 0.0)
    }

    /// Says that there is no such column, and which there are.
    pub(crate) fn unknown(&self, field: &str, name: &str) -> Failure {
        let visible = || self.all_names().filter(|name| !name.ends_with(INHERITED));
        let hint = match name {
            "true" | "false" => {
                "\n  YAML reads y, n, yes, no, on and off as true or false; put such a name in quotes".into()
            }
            _ if self.may_be_data() => {
                "\n  if the file has no header, name its columns with the input's csv.columns".into()
            }
            _ => suggestion(name, visible()),
        };
        Failure::Invalid(format!(
            "{field}: there is no column {} in {}\n  the columns are: {}{hint}",
            quote(name),
            self.first_file,
            list(visible().map(quote))
        ))
    }

    fn stored(&self, field: &str, name: &str) -> Result<&StoredColumn> {
        let Some(place) = self.lookup.find(name) else {
            return Err(self.unknown(field, name));
        };
        let column = &self.columns[place];
        if let Some(file) = &column.repeated_in {
            refuse!(
                "{field}: {file} has two columns named {}, in some letter case",
                quote(name)
            );
        }
        Ok(column)
    }

    /// Checks that a column can be copied, and says in which type.
    pub(crate) fn widened(&self, field: &str, name: &str) -> Result<Widened> {
        if self.is_derived(name) {
            return Ok(Widened::Same);
        }
        let column = self.stored(field, name)?;
        let all_fit = |fits: fn(&DataType) -> bool| column.types.iter().all(|kind| fits(kind) || kind.is_null());
        Ok(if column.is_in_every_file && column.types.len() == 1 {
            if column.is_uuid { Widened::Uuid } else { Widened::Same }
        } else if all_fit(fits_i64) {
            Widened::Integer
        } else if all_fit(fits_f64) {
            Widened::Float
        } else {
            Widened::Text
        })
    }

    /// Checks that every file has a column of its own, and that it holds single values.
    pub(crate) fn require_stored(&self, field: &str, name: &str) -> Result<()> {
        let column = self.stored(field, name)?;
        if let Some(file) = &column.lacking_in {
            refuse!(
                "{field}: there is no column {} in {file}, unlike the other files",
                quote(name)
            );
        }
        if column.types.iter().any(DataType::is_nested) {
            refuse!(
                "{field}: column {} is nested, so it has no single value to use",
                quote(name)
            );
        }
        Ok(())
    }

    /// The same, unless the column is derived.
    pub fn require(&self, field: &str, name: &str) -> Result<()> {
        if self.is_derived(name) {
            return Ok(());
        }
        self.require_stored(field, name)
    }
}
