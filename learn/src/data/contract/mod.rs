//! The contract: the features, arms, categories and boundaries that a policy holds its data to.
//!
//! It maps each value to a bin, one byte. Bin 0 holds missing values; present values take the bins from 1 up.

pub mod request;
pub mod reuse;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::arms::ArmId;
use super::text;
use crate::numeric::signature::Signer;
use crate::phrase::quote;
use crate::{Invalid, limits, refuse};

/// The bin of null and NaN, and of a category that training never saw.
pub const MISSING: u8 = 0;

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

/// What the numbers of a feature stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Values {
    Numbers,
    /// Training saw only 0 and 1, for which false and true may stand.
    Binary,
    /// Days since 1970.
    Dates,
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

    pub fn is_category(&self) -> bool {
        matches!(self.binning, Binning::Category { .. })
    }

    /// All the categories that it knows, if it has categories.
    pub fn categories(&self) -> Option<[&[String]; 2]> {
        if let Binning::Category { categories, rare } = &self.binning {
            Some([categories, rare])
        } else {
            None
        }
    }

    /// A boundary as a person would write it.
    pub fn spell(&self, boundary: f32) -> String {
        match self.binning {
            Binning::Number {
                values: Values::Dates, ..
            } => super::date::format(boundary.into()),
            _ => boundary.to_string(),
        }
    }
}

fn rising<T: PartialOrd>(items: impl IntoIterator<Item = T>) -> bool {
    items.into_iter().is_sorted_by(|a, b| a < b)
}

impl Contract {
    pub fn arm(&self, name: &str) -> Option<ArmId> {
        self.arms
            .binary_search_by(|arm| arm.as_str().cmp(name))
            .ok()
            .map(|index| ArmId(index as u8))
    }

    /// Checks everything that binning and scoring rely on.
    pub fn check(&self) -> Result<(), Invalid> {
        if !(2..=limits::ARMS).contains(&self.arms.len())
            || !rising(&self.arms)
            || self.control.index() >= self.arms.len()
        {
            refuse!(
                "its arms must be 2 to {} names in order, one of them the control",
                limits::ARMS
            );
        }
        if !(1..=limits::FEATURES).contains(&self.features.len())
            || !rising(self.features.iter().map(|feature| feature_order(&feature.name)))
        {
            refuse!("its features must be 1 to {} names in order", limits::FEATURES);
        }
        for feature in &self.features {
            let ordered = match &feature.binning {
                Binning::Number { boundaries, .. } => {
                    rising(boundaries) && boundaries.iter().all(|value| value.is_finite())
                }
                Binning::Category { categories, rare } => rising(categories) && rising(rare),
            };
            if !ordered || feature.bins() > limits::BINS + 1 {
                refuse!(
                    "feature {} must have at most {} bins, in order",
                    quote(&feature.name),
                    limits::BINS
                );
            }
        }
        Ok(())
    }

    pub fn signature(&self) -> String {
        let mut signer = Signer::new("contract");
        signer.each(&self.features, |signer, feature| match &feature.binning {
            Binning::Number { boundaries, values } => {
                signer.text(&text::fold(&feature.name)).integer(*values as u64);
                signer.each(boundaries, |signer, &boundary| signer.number(boundary.into()))
            }
            Binning::Category { categories, rare } => {
                signer.text(&text::fold(&feature.name)).integer(3);
                signer
                    .each(categories, |signer, name| signer.text(name))
                    .each(rare, |signer, name| signer.text(name))
            }
        });
        signer.each(&self.derive.iter().collect::<Vec<_>>(), |signer, (name, sql)| {
            signer.text(name).text(sql)
        });
        signer
            .each(self.id.as_slice(), |signer, id| signer.text(id))
            .text(&self.treatment);
        signer
            .each(&self.arms, |signer, arm| signer.text(arm))
            .count(self.control.index())
            .text(&self.outcome)
            .finish()
    }
}

impl Contract {
    /// A feature's value in SQL.
    pub fn sql(&self, feature: &str) -> String {
        self.derive
            .get(feature)
            .map_or_else(|| identifier(feature), |sql| format!("({sql})"))
    }
}

/// A name in SQL's double quotes.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
