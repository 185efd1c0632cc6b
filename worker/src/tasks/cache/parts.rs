//! What is kept of each block, and what goes to disk first.

use bytes::Bytes;
use policyjob_learn::boosting::BoosterState;
use policyjob_learn::data::block::Block;
use policyjob_learn::labels::{LabelStage, Labels, QuantizedLabels};
use policyjob_learn::tree::net_values::NetValueRows;
use policyjob_learn::tree::row_sample::RowSample;
use policyjob_protocol::blocks::DivisionId;

use super::store::{Part, Ranked};

/// In the order of their ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BlockPart {
    Holdout,
    Labels(LabelStage),
    Rows,
    Quantized,
    /// The rows with net values for outcomes, at the prices of the candidate tree with this number.
    NetValues(u32),
    /// Of the tree with this number.
    RowSample(u32),
    /// Of the booster with this id.
    Residuals(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartKey {
    pub part: BlockPart,
    pub division: DivisionId,
    pub block: u32,
}

impl Ranked for PartKey {
    /// A holdout is read once or twice, labels for each model, and rows for each tree. What changes at each level of a
    /// tree would have to be written back as often.
    fn rank(&self) -> u8 {
        match self.part {
            BlockPart::Holdout => 0,
            BlockPart::Labels(_) => 1,
            BlockPart::Rows | BlockPart::Quantized | BlockPart::NetValues(_) => 2,
            BlockPart::RowSample(_) | BlockPart::Residuals(_) => 3,
        }
    }
}

macro_rules! sized_by_their_own_method {
    ($($part:ty),*) => {$(
        impl Part for $part {
            fn bytes(&self) -> usize {
                <$part>::bytes(self)
            }
        }
    )*};
}

sized_by_their_own_method!(Block, Labels, QuantizedLabels, RowSample, BoosterState);

impl Part for Bytes {
    fn bytes(&self) -> usize {
        self.len()
    }
}

impl Part for NetValueRows {
    fn bytes(&self) -> usize {
        self.block.bytes() + self.labels.bytes()
    }
}
