//! A split, and the order in which candidates for one are preferred.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::data::arms::ArmId;
use crate::data::contract::{Binning, Feature, MISSING};

/// A side of a split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Side {
    Right,
    Left,
}

/// Something of each side of a split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sides<T> {
    pub left: T,
    pub right: T,
}

impl<T> Sides<T> {
    pub fn on(self, side: Side) -> T {
        match side {
            Side::Left => self.left,
            Side::Right => self.right,
        }
    }
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

/// A set of bins: bit `b % 8` of byte `b / 8` stands for bin `b`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BinSet(pub [u8; 32]);

impl BinSet {
    pub fn insert(&mut self, bin: u8) {
        self.0[usize::from(bin / 8)] |= 1 << (bin % 8);
    }

    #[inline]
    pub fn contains(&self, bin: u8) -> bool {
        self.0[usize::from(bin / 8)] >> (bin % 8) & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..=u8::MAX).filter(move |&bin| self.contains(bin))
    }
}

impl FromIterator<u8> for BinSet {
    fn from_iter<I: IntoIterator<Item = u8>>(bins: I) -> Self {
        let mut set = Self::default();
        for bin in bins {
            set.insert(bin);
        }
        set
    }
}

/// Which present values go left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cut {
    /// The bins from 1 to this one.
    UpTo(u8),
    Among(BinSet),
}

impl Cut {
    pub(crate) fn among(bins: &[u8]) -> Self {
        Self::Among(bins.iter().copied().collect())
    }

    /// Sends every present value left, which sets them against the missing ones.
    pub(crate) fn all_present(is_category: bool, last_bin: u8) -> Self {
        if is_category {
            Self::Among((1..=last_bin).collect())
        } else {
            Self::UpTo(last_bin)
        }
    }

    /// Whether it is of the feature's kind, and names only bins of its present values.
    pub(crate) fn fits(self, feature: &Feature) -> bool {
        let is_present = |bin: u8| (1..feature.bins()).contains(&bin.into());
        match self {
            Self::UpTo(last) => !feature.is_category() && is_present(last),
            Self::Among(bins) => feature.is_category() && bins.iter().all(is_present),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    /// The feature's place in the contract.
    pub feature: u16,
    pub cut: Cut,
    pub missing: Side,
}

impl Split {
    pub fn goes_left(&self, bin: u8) -> bool {
        match &self.cut {
            _ if bin == MISSING => self.missing == Side::Left,
            Cut::UpTo(last) => bin <= *last,
            Cut::Among(bins) => bins.contains(bin),
        }
    }

    /// [`Self::goes_left`] of every bin, for loops over rows.
    pub(crate) fn left_bins(&self) -> [bool; 256] {
        std::array::from_fn(|bin| self.goes_left(bin as u8))
    }

    /// The largest value that goes left. There is none for categories, nor when all present values go left.
    pub fn threshold(&self, feature: &Feature) -> Option<f32> {
        match (&feature.binning, self.cut) {
            (Binning::Number { boundaries, .. }, Cut::UpTo(last)) => {
                boundaries.get(usize::from(last).checked_sub(1)?).copied()
            }
            _ => None,
        }
    }

    /// The categories that go left.
    pub fn categories<'a>(&self, feature: &'a Feature) -> Vec<&'a String> {
        let Binning::Category { categories, rare } = &feature.binning else {
            return Vec::new();
        };
        let frequent = (1..=u8::MAX)
            .zip(categories)
            .filter(|&(bin, _)| self.goes_left(bin))
            .map(|(_, name)| name);
        let rare = rare.iter().filter(|_| self.goes_left(categories.len() as u8 + 1));
        frequent.chain(rare).collect()
    }
}

/// A node's best split among some features. Its size does not depend on rows, features or bins.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub split: Split,
    pub score: f64,
    /// Only for breaking ties; infinite where the split has no threshold.
    pub threshold: f32,
    /// The side with fewer rows.
    pub smaller: Side,
    /// Whether each side has enough rows to be split again.
    pub divisible: Sides<bool>,
    /// In boosting, what the two sides add to the model.
    pub update: Option<Update>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Update {
    /// The arm that is moved against the others; none if all move together.
    pub moved: Option<ArmId>,
    pub steps: Sides<f32>,
    /// Whether those are on top of the node's own step, or in its place.
    pub(crate) adds_to_node: bool,
}

impl Candidate {
    /// `Less` if `self` is preferred: by higher score; then numbers by lower threshold, missing to the right and
    /// feature name; then categories by feature name, subset and missing to the right.
    pub fn preference(&self, other: &Self) -> Ordering {
        let a = self.split;
        let b = other.split;
        other.score.total_cmp(&self.score).then_with(|| match (a.cut, b.cut) {
            (Cut::UpTo(_), Cut::UpTo(_)) => self
                .threshold
                .total_cmp(&other.threshold)
                .then((a.missing, a.feature).cmp(&(b.missing, b.feature))),
            (Cut::UpTo(_), Cut::Among(_)) => Ordering::Less,
            (Cut::Among(_), Cut::UpTo(_)) => Ordering::Greater,
            (Cut::Among(mine), Cut::Among(theirs)) => a
                .feature
                .cmp(&b.feature)
                .then_with(|| mine.iter().cmp(theirs.iter()))
                .then(a.missing.cmp(&b.missing)),
        })
    }

    /// Those of its `children` that can be split again.
    pub fn divisible_among(&self, children: Sides<u32>) -> impl Iterator<Item = u32> + use<> {
        let left = self.divisible.left.then_some(children.left);
        let right = self.divisible.right.then_some(children.right);
        left.into_iter().chain(right)
    }

    /// Keeps the preferred one in `best`.
    pub fn offer(self, best: &mut Option<Self>) {
        if best.as_ref().is_none_or(|best| self.preference(best).is_lt()) {
            *best = Some(self);
        }
    }
}
