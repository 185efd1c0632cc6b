//! Packed cells: a signed integer with a count in its low bits and a sum in the rest, so that a row takes one add.

use std::ops::AddAssign;

pub(super) struct Unpacked {
    pub rows: u64,
    pub sum: i128,
}

pub(super) trait Packed: Copy + Default + AddAssign {
    const BYTES: usize;

    fn one_row(value: i64, count_bits: u8) -> Self;

    fn write(cells: &[Self], out: &mut Vec<u8>);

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

            fn write(cells: &[Self], out: &mut Vec<u8>) {
                out.extend(cells.iter().flat_map(|cell| cell.to_le_bytes()));
            }

            #[inline]
            fn read(bytes: &[u8], count_bits: u8) -> impl Iterator<Item = Unpacked> {
                let (cells, _) = bytes.as_chunks();
                cells.iter().map(move |&bytes| {
                    let cell = Self::from_le_bytes(bytes);
                    Unpacked {
                        rows: (cell & ((1 << count_bits) - 1)) as u64,
                        sum: (cell >> count_bits).into(),
                    }
                })
            }
        }
    )*};
}

packed!(i32, i64, i128);
