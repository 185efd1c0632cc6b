//! Counting the rows of each arm, or of each category.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::data::text;
use crate::phrase::{count, quote, shorten};
use crate::{Invalid, limits, refuse};

/// Rows by name. It stops taking new names one past its limit, which is enough to refuse the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct NameCounts {
    pub rows: BTreeMap<String, u64>,
}

impl NameCounts {
    pub fn add(&mut self, name: &str, rows: u64, limit: usize) {
        if let Some(seen) = self.rows.get_mut(name) {
            *seen += rows;
        } else if self.distinct() <= limit {
            self.rows.insert(shorten(name, limits::NAME_BYTES), rows);
        }
    }

    pub fn merge(&mut self, other: Self, limit: usize) {
        for (name, rows) in other.rows {
            self.add(&name, rows, limit);
        }
    }

    pub(crate) fn distinct(&self) -> usize {
        self.rows.len()
    }

    /// In name order.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.rows.keys()
    }

    /// Two names that are probably one, typed in two ways.
    pub(crate) fn look_alike(&self) -> Option<[&str; 2]> {
        let mut by_gist = BTreeMap::new();
        for name in self.names() {
            if let Some(earlier) = by_gist.insert(text::gist(name), name) {
                return Some([earlier, name]);
            }
        }
        None
    }

    /// Refuses too many names, or too long a one.
    pub fn check(&self, field: &str, column: &str, limit: usize, advice: &str) -> Result<(), Invalid> {
        if self.distinct() > limit {
            refuse!(
                "{field}: column {} has more than {} distinct values; {advice}",
                quote(column),
                count(limit as u64)
            );
        }
        if let Some(name) = self.names().find(|name| name.len() > limits::NAME_BYTES) {
            refuse!(
                "{field}: column {} holds {}, over {} bytes long; {advice}",
                quote(column),
                quote(name),
                limits::NAME_BYTES
            );
        }
        Ok(())
    }
}
