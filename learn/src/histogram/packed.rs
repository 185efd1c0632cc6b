//! Packed cells: a signed integer with a count in its low bits and a sum in the rest, so that a row takes one add.

use std::ops::Add;

pub(super) struct Unpacked {
    pub rows: u64,
    pub sum: i128,
}

pub(super) trait Packed: Copy + Default + Add<Output = Self> {
    const BYTES: usize;

    fn one_row(value: i64, count_bits: u8) -> Self;

    fn unpacked(self, count_bits: u8) -> Unpacked;

    fn write(cells: impl ExactSizeIterator<Item = Self>, out: &mut Vec<u8>);

    fn read(bytes: &[u8], count_bits: u8) -> impl Iterator<Item = Unpacked>;
}

macro_rules! packed {
    ($($integer:ty),*) => {$(
        impl Packed for $integer {
            const BYTES: usize = size_of::<Self>();

            #[inline]
            fn one_row(value: i64, count_bits: u8) -> Self {
                ((value as Self) << count_bits) + 1
            }

            #[inline]
            fn unpacked(self, count_bits: u8) -> Unpacked {
                Unpacked {
                    rows: (self & ((1 << count_bits) - 1)) as u64,
                    sum: (self >> count_bits).into(),
                }
            }

            #[inline]
            fn write(cells: impl ExactSizeIterator<Item = Self>, out: &mut Vec<u8>) {
                let start = out.len();
                out.resize(start + cells.len() * Self::BYTES, 0);
                let (places, _) = out[start..].as_chunks_mut();
                for (place, cell) in places.iter_mut().zip(cells) {
                    *place = cell.to_le_bytes();
                }
            }

            #[inline]
            fn read(bytes: &[u8], count_bits: u8) -> impl Iterator<Item = Unpacked> {
                let (cells, _) = bytes.as_chunks();
                cells.iter().map(move |&bytes| Self::from_le_bytes(bytes).unpacked(count_bits))
            }
        }
    )*};
}

packed!(i64, i128);

pub(super) enum PackedCells {
    Narrow(Vec<i64>),
    Wide(Vec<i128>),
}

impl PackedCells {
    /// Adds cells of the same width, place by place.
    pub fn add(&mut self, other: &Self) {
        fn add<P: Packed>(mine: &mut [P], theirs: &[P]) {
            for (mine, &theirs) in mine.iter_mut().zip(theirs) {
                *mine = *mine + theirs;
            }
        }

        match (self, other) {
            (Self::Narrow(mine), Self::Narrow(theirs)) => add(mine, theirs),
            (Self::Wide(mine), Self::Wide(theirs)) => add(mine, theirs),
            _ => unreachable!("cells of one header have one width"),
        }
    }
}
