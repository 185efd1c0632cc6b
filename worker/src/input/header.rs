//! The columns of an input's files, united by name.

use std::collections::BTreeSet;

use arrow_schema::{DataType, Field};
use policyjob_learn::phrase::{list, quote, suggestion};
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use serde::{Deserialize, Serialize};

use super::lookup::Lookup;

/// Ends the name under which scoring derives a policy's feature, since the file may have a column of the bare name.
pub const INHERITED: &str = " (of the policy)";

/// The one type in which a column of several files is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Widened {
    /// Every file has it, in the same type.
    Same,
    Integer,
    Float,
    Text,
}

/// What the files say of one column.
#[derive(Clone, Debug)]
struct Seen {
    types: BTreeSet<DataType>,
    everywhere: bool,
    lacking_in: Option<String>,
    repeated_in: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Header {
    /// In order of first appearance. A column with no name is left out.
    pub names: Vec<String>,
    /// The columns that the job adds.
    pub derived: Vec<String>,
    seen: Vec<Seen>,
    lookup: Lookup,
    first_file: String,
    /// The first file whose schema is fixed. JSON leaves out what is null, so a name that it lacks is no fault.
    first_strict: Option<String>,
}

impl Header {
    pub(super) fn add(&mut self, file: &str, fields: &[Field], strict: bool) {
        let is_first = self.first_file.is_empty();
        if is_first {
            self.first_file = file.into();
        }
        let (own, mut here) = (Lookup::new(fields.iter().map(Field::name)), BTreeSet::new());
        for field in fields.iter().filter(|field| !field.name().is_empty()) {
            // Two names of one file are two columns, however alike.
            let same = |&place: &usize| self.names[place] == *field.name() || own.is_unambiguous(field.name());
            let place = self.lookup.find(field.name()).filter(same).unwrap_or_else(|| {
                self.lookup.add(field.name(), self.names.len());
                self.names.push(field.name().clone());
                let lacking_in = self.first_strict.clone();
                self.seen.push(Seen {
                    types: BTreeSet::new(),
                    everywhere: is_first,
                    lacking_in,
                    repeated_in: None,
                });
                self.seen.len() - 1
            });
            self.seen[place].types.insert(field.data_type().clone());
            if !here.insert(place) {
                self.seen[place].repeated_in = Some(file.into());
            }
        }
        for (_, seen) in self
            .seen
            .iter_mut()
            .enumerate()
            .filter(|(place, _)| !here.contains(place))
        {
            seen.everywhere = false;
            seen.lacking_in = seen.lacking_in.take().or(strict.then(|| file.into()));
        }
        self.first_strict = self.first_strict.take().or(strict.then(|| file.into()));
    }

    /// The header's own spelling of a derived or stored column.
    pub fn resolve(&self, name: &str) -> Option<&str> {
        let derived = self.derived.iter().find(|derived| *derived == name);
        derived
            .or_else(|| self.names.get(self.lookup.find(name)?))
            .map(String::as_str)
    }

    /// Says that there is no such column, and which there are.
    pub fn unknown(&self, field: &str, name: &str) -> Failure {
        let names = || {
            self.names
                .iter()
                .chain(&self.derived)
                .map(String::as_str)
                .filter(|name| !name.ends_with(INHERITED))
        };
        let hint = match name {
            "true" | "false" => {
                "\n  YAML reads y, n, yes, no, on and off as true or false; put such a name in quotes".into()
            }
            _ => suggestion(name, names()),
        };
        let (name, file, names) = (quote(name), &self.first_file, list(names().map(quote)));
        Failure::Invalid(format!(
            "{field}: there is no column {name} in {file}\n  the columns are: {names}{hint}"
        ))
    }

    fn stored(&self, field: &str, name: &str) -> Result<&Seen> {
        match self.lookup.find(name).map(|place| &self.seen[place]) {
            None => Err(self.unknown(field, name)),
            Some(Seen {
                repeated_in: Some(file),
                ..
            }) => {
                refuse!(
                    "{field}: {file} has two columns named {}, in some letter case",
                    quote(name)
                )
            }
            Some(seen) => Ok(seen),
        }
    }

    /// Checks that a column can be copied, and says in which type.
    pub fn widened(&self, field: &str, name: &str) -> Result<Widened> {
        if self.derived.iter().any(|derived| derived == name) {
            return Ok(Widened::Same);
        }
        let seen = self.stored(field, name)?;
        let all = |fits: fn(&DataType) -> bool| seen.types.iter().all(|own| fits(own) || own.is_null());
        Ok(match () {
            () if seen.everywhere && seen.types.len() == 1 => Widened::Same,
            () if all(|own| own.is_integer() && *own != DataType::UInt64) => Widened::Integer,
            // A double would round a long id.
            () if all(|own| own.is_floating() || (own.is_integer() && own.primitive_width() < Some(8))) => {
                Widened::Float
            }
            () => Widened::Text,
        })
    }

    /// Checks that every file has a column of its own, and that it holds single values.
    pub fn require_stored(&self, field: &str, name: &str) -> Result<()> {
        let seen = self.stored(field, name)?;
        if let Some(file) = &seen.lacking_in {
            refuse!(
                "{field}: there is no column {} in {file}, unlike the other files",
                quote(name)
            );
        }
        match seen.types.iter().find(|own| own.is_nested()) {
            Some(_) => refuse!(
                "{field}: column {} is nested, so it has no single value to use",
                quote(name)
            ),
            None => Ok(()),
        }
    }

    /// The same, unless the column is derived.
    pub fn require(&self, field: &str, name: &str) -> Result<()> {
        if self.derived.iter().any(|derived| derived == name) {
            Ok(())
        } else {
            self.require_stored(field, name)
        }
    }
}
