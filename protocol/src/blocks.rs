//! Which blocks a task works on.

use std::ops::{BitAnd, BitOr, Range, Sub};

use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

/// Blocks, by their numbers. They are kept as ranges, so a worker's share takes a few bytes however many it has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockSet(RangeSet<u32>);

impl BlockSet {
    pub fn one(block: u32) -> Self {
        (block..block + 1).into()
    }

    pub fn len(&self) -> u32 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, block: u32) -> bool {
        self.0.contains(&block)
    }

    /// Rising.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }
}

impl From<Range<u32>> for BlockSet {
    fn from(range: Range<u32>) -> Self {
        Self(std::iter::once(range).filter(|range| !range.is_empty()).collect())
    }
}

impl FromIterator<u32> for BlockSet {
    fn from_iter<Blocks: IntoIterator<Item = u32>>(blocks: Blocks) -> Self {
        Self(blocks.into_iter().map(|block| block..block + 1).collect())
    }
}

impl BitAnd for &BlockSet {
    type Output = BlockSet;

    fn bitand(self, other: Self) -> BlockSet {
        BlockSet(&self.0 & &other.0)
    }
}

impl BitOr for &BlockSet {
    type Output = BlockSet;

    fn bitor(self, other: Self) -> BlockSet {
        BlockSet(&self.0 | &other.0)
    }
}

impl Sub for &BlockSet {
    type Output = BlockSet;

    fn sub(self, other: Self) -> BlockSet {
        BlockSet(self.0.iter().flat_map(|range| other.0.gaps(range)).collect())
    }
}

/// One division of an experiment's rows into blocks. Each fold has its own, and so has the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DivisionId(pub u32);

/// Some of a division's blocks. A partial sum names those that it is over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Portion {
    pub blocks: BlockSet,
    /// How many blocks the division has.
    pub out_of: u32,
}

/// Checks that partial sums take in each block exactly once.
#[derive(Default)]
pub struct Coverage {
    seen: BlockSet,
    /// With any that came twice counted twice.
    counted: u64,
    out_of: Option<u32>,
}

impl Coverage {
    pub fn add(&mut self, portion: &Portion) {
        self.seen.add(&portion.blocks);
        self.counted += u64::from(portion.blocks.len());
        self.out_of = self.out_of.max(Some(portion.out_of));
    }

    /// It holds too if no sum was over blocks.
    pub fn is_exact(&self) -> bool {
        let all = self.out_of.unwrap_or(0);
        self.counted == u64::from(all) && self.seen == (0..all).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(portions: &[&[u32]]) -> bool {
        let mut coverage = Coverage::default();
        for blocks in portions {
            coverage.add(&Portion {
                blocks: blocks.iter().copied().collect(),
                out_of: 4,
            });
        }
        coverage.is_exact()
    }

    #[test]
    fn sums_must_cover_each_block_once() {
        assert!(covers(&[&[0, 3], &[2], &[1]]));
        assert!(!covers(&[&[0, 3], &[1]]));
        assert!(!covers(&[&[0, 1], &[1, 2]]));
        assert!(!covers(&[&[0, 1, 2, 3], &[3]]));
    }

    #[test]
    fn a_difference_keeps_what_the_other_lacks() {
        let rest = &BlockSet::from(0..6) - &[1, 2, 5, 9].into_iter().collect();
        assert!(rest.iter().eq([0, 3, 4]));
    }
}
