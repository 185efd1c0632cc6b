//! Finding names among a file's own. A name in another letter case is the same name, if only one fits.

use std::collections::{BTreeSet, HashMap};

use arrow_schema::Schema;
use policyjob_learn::data::text::fold;

/// From a name to its place in a list.
#[derive(Clone, Debug, Default)]
pub(crate) struct NameLookup {
    exact: HashMap<String, usize>,
    /// None where several names fold alike.
    folded: HashMap<String, Option<usize>>,
}

impl NameLookup {
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut lookup = Self::default();
        for (place, name) in names.into_iter().enumerate() {
            lookup.add(name.as_ref(), place);
        }
        lookup
    }

    /// Whether a name is the only one that folds as it does.
    pub(crate) fn is_unambiguous(&self, name: &str) -> bool {
        matches!(self.folded.get(&fold(name)), Some(Some(_)))
    }

    pub(crate) fn has_in_any_case(&self, name: &str) -> bool {
        self.folded.contains_key(&fold(name))
    }

    pub fn add(&mut self, name: &str, place: usize) {
        self.exact.insert(name.into(), place);
        self.folded
            .entry(fold(name))
            .and_modify(|only| *only = None)
            .or_insert(Some(place));
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        match self.exact.get(name) {
            Some(&place) => Some(place),
            None => self.folded.get(&fold(name)).copied().flatten(),
        }
    }
}

/// The columns of a file to read for some names.
pub(crate) struct Projection {
    /// Their places in the file, in rising order.
    pub(crate) in_file: Vec<usize>,
    /// For each name, its place among the columns that are read.
    pub(crate) by_name: Vec<Option<usize>>,
}

impl Projection {
    pub fn new(schema: &Schema, names: &[&str]) -> Self {
        let lookup = NameLookup::new(schema.fields().iter().map(|field| field.name()));
        let places: Vec<Option<usize>> = names.iter().map(|name| lookup.find(name)).collect();
        let distinct: BTreeSet<usize> = places.iter().flatten().copied().collect();
        let in_file = Vec::from_iter(distinct);
        let by_name = places
            .into_iter()
            .map(|place| in_file.binary_search(&place?).ok())
            .collect();
        Self { in_file, by_name }
    }
}
