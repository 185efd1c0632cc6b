//! Finding names among a file's own. A name in another letter case is the same name, if only one fits.

use std::collections::{BTreeSet, HashMap};

use arrow_schema::Schema;
use policyjob_learn::data::text::fold;

#[derive(Clone, Debug, Default)]
pub struct Lookup {
    exact: HashMap<String, usize>,
    /// None where several names fold alike.
    folded: HashMap<String, Option<usize>>,
}

impl Lookup {
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut lookup = Self::default();
        names
            .into_iter()
            .enumerate()
            .for_each(|(place, name)| lookup.add(name.as_ref(), place));
        lookup
    }

    /// Whether a name is the only one that folds as it does.
    pub fn is_unambiguous(&self, name: &str) -> bool {
        self.folded.get(&fold(name)).is_some_and(Option::is_some)
    }

    pub fn add(&mut self, name: &str, place: usize) {
        self.exact.insert(name.into(), place);
        self.folded
            .entry(fold(name))
            .and_modify(|only| *only = None)
            .or_insert(Some(place));
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied().or_else(|| *self.folded.get(&fold(name))?)
    }
}

/// The columns of a file to read for some names.
pub struct Projection {
    /// Their places in the file, in rising order.
    pub read: Vec<usize>,
    /// For each name, its place among those.
    pub named: Vec<Option<usize>>,
}

impl Projection {
    pub fn new(schema: &Schema, names: &[&str]) -> Self {
        let lookup = Lookup::new(schema.fields().iter().map(|field| field.name()));
        let places = || names.iter().map(|name| lookup.find(name));
        let read: Vec<usize> = places().flatten().collect::<BTreeSet<_>>().into_iter().collect();
        Self {
            named: places().map(|place| read.binary_search(&place?).ok()).collect(),
            read,
        }
    }
}
