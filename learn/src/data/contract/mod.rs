//! The contract: the features, arms, categories and boundaries that a policy holds its data to.
//!
//! It maps each value to a bin, one byte. Bin 0 holds missing values; present values take the bins from 1 up.

pub mod request;
pub mod reuse;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::arms::ArmId;
use super::{date, text};
use crate::numeric::signature::Signer;
use crate::phrase::quote;
use crate::{Invalid, limits, refuse};

/// The bin of null and NaN, and of a category that training never saw.
pub const MISSING: u8 = 0;

/// What stands for a category feature in a signature. A numeric feature has the number of its [`Values`] there.
const CATEGORY_TAG: u64 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    /// In name order.
    pub features: Vec<Feature>,
    /// The SQL of the features, and any id, that are computed from a file's columns.
    pub derive: BTreeMap<String, String>,
    pub id: Option<String>,
    pub treatment: String,
    /// In name order.
    pub arms: Vec<String>,
    pub control: ArmId,
    pub outcome: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Feature {
    pub name: String,
    pub binning: Binning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Binning {
    /// A value's bin is 1 plus the number of boundaries below it.
    Number { boundaries: Vec<f32>, values: Values },
    /// Each of `categories` has a bin, and the `rare` ones share the next.
    Category { categories: Vec<String>, rare: Vec<String> },
}

/// What the numbers of a feature stand for. The order of the variants is part of a contract's signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Values {
    Numbers,
    /// Training saw only 0 and 1, for which false and true may stand.
    Binary,
    /// Days since 1970.
    Dates,
}

/// The categories that training saw, each list in name order.
#[derive(Clone, Copy, Debug, Default)]
pub struct KnownCategories<'a> {
    /// They have a bin each.
    pub frequent: &'a [String],
    /// They share the last bin.
    pub rare: &'a [String],
}

impl<'a> KnownCategories<'a> {
    pub fn iter(self) -> impl Iterator<Item = &'a String> {
        self.frequent.iter().chain(self.rare)
    }

    /// A name's place among them all, the frequent ones first.
    pub fn position(self, name: &str) -> Option<usize> {
        let among = |names: &[String]| names.binary_search_by(|known| known.as_str().cmp(name)).ok();
        among(self.frequent).or_else(|| Some(self.frequent.len() + among(self.rare)?))
    }
}

/// Features are in the order of this key, so that a header's letter case changes nothing.
pub fn feature_order(name: &str) -> (String, &str) {
    (text::fold(name), name)
}

impl Feature {
    /// The number of bins, with the one for missing values.
    pub fn bins(&self) -> usize {
        match &self.binning {
            Binning::Number { boundaries, .. } => boundaries.len() + 2,
            Binning::Category { categories, rare } => 1 + categories.len() + usize::from(!rare.is_empty()),
        }
    }

    /// The number of levels. They are the bins, except that each rare category has a level of its own.
    pub fn levels(&self) -> usize {
        self.categories()
            .map_or(self.bins(), |known| 1 + known.frequent.len() + known.rare.len())
    }

    /// Whether some level is no bin.
    pub fn has_rare_levels(&self) -> bool {
        self.levels() > self.bins()
    }

    pub fn is_category(&self) -> bool {
        matches!(self.binning, Binning::Category { .. })
    }

    pub(crate) fn is_date(&self) -> bool {
        matches!(
            self.binning,
            Binning::Number {
                values: Values::Dates,
                ..
            }
        )
    }

    pub fn categories(&self) -> Option<KnownCategories<'_>> {
        if let Binning::Category { categories, rare } = &self.binning {
            Some(KnownCategories {
                frequent: categories,
                rare,
            })
        } else {
            None
        }
    }

    /// A boundary as a person would write it.
    pub fn spell(&self, boundary: f32) -> String {
        match self.binning {
            Binning::Number {
                values: Values::Dates, ..
            } => date::format(boundary.into()),
            _ => boundary.to_string(),
        }
    }

    fn check(&self) -> Result<(), Invalid> {
        let ordered = match &self.binning {
            Binning::Number { boundaries, .. } => {
                is_rising(boundaries) && boundaries.iter().all(|value| value.is_finite())
            }
            Binning::Category { categories, rare } => is_rising(categories) && is_rising(rare),
        };
        // The limit does not count the bin for missing values.
        if !ordered || self.bins() > limits::BINS + 1 {
            refuse!(
                "feature {} must have at most {} bins, in order",
                quote(&self.name),
                limits::BINS
            );
        }
        Ok(())
    }

    fn sign<'a>(&self, signer: &'a mut Signer) -> &'a mut Signer {
        signer.text(&text::fold(&self.name));
        match &self.binning {
            Binning::Number { boundaries, values } => signer
                .integer(*values as u64)
                .each(boundaries, |signer, &boundary| signer.number(boundary.into())),
            Binning::Category { categories, rare } => signer
                .integer(CATEGORY_TAG)
                .each(categories, |signer, name| signer.text(name))
                .each(rare, |signer, name| signer.text(name)),
        }
    }
}

fn is_rising<T: PartialOrd>(items: impl IntoIterator<Item = T>) -> bool {
    items.into_iter().is_sorted_by(|a, b| a < b)
}

impl Contract {
    pub fn arm(&self, name: &str) -> Option<ArmId> {
        let index = self.arms.binary_search_by(|arm| arm.as_str().cmp(name)).ok()?;
        Some(ArmId(index as u8))
    }

    /// Adds an arm that it does not have.
    pub fn add_arm(&mut self, name: &str) {
        let place = self.arms.partition_point(|arm| arm.as_str() < name);
        self.arms.insert(place, name.into());
        self.control.0 += u8::from(place <= self.control.index());
    }

    /// Checks everything that binning and scoring rely on.
    pub fn check(&self) -> Result<(), Invalid> {
        let arms_are_valid = (2..=limits::ARMS).contains(&self.arms.len())
            && is_rising(&self.arms)
            && self.control.index() < self.arms.len();
        if !arms_are_valid {
            refuse!(
                "its arms must be 2 to {} names in order, one of them the control",
                limits::ARMS
            );
        }

        let feature_keys = self.features.iter().map(|feature| feature_order(&feature.name));
        let features_are_valid = (1..=limits::FEATURES).contains(&self.features.len()) && is_rising(feature_keys);
        if !features_are_valid {
            refuse!("its features must be 1 to {} names in order", limits::FEATURES);
        }

        self.features.iter().try_for_each(Feature::check)
    }

    pub fn signature(&self) -> String {
        let derived: Vec<_> = self.derive.iter().collect();
        Signer::new("contract")
            .each(&self.features, |signer, feature| feature.sign(signer))
            .each(&derived, |signer, (name, sql)| signer.text(name).text(sql))
            .each(self.id.as_slice(), |signer, id| signer.text(id))
            .text(&self.treatment)
            .each(&self.arms, |signer, arm| signer.text(arm))
            .count(self.control.index())
            .text(&self.outcome)
            .finish()
    }

    /// A feature's value in SQL.
    pub fn sql(&self, feature: &str) -> String {
        match self.derive.get(feature) {
            Some(sql) => format!("({sql})"),
            None => identifier(feature),
        }
    }
}

/// A name in SQL's double quotes.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
