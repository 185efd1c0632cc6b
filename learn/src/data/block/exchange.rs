//! Bringing rows together by key: the two sides of the shuffle that makes blocks.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::layout::{ARM, Field, KEY, OUTCOME, RowLayout};
use crate::data::bin_matrix::BinMatrix;
use crate::data::contract::Contract;
use crate::data::table::{BadCell, ExtraColumn, Rows};
use crate::numeric::hash::{self, Draw, Purpose};
use crate::numeric::kernel::Kernel;
use crate::phrase::quote;

/// Room for a trailer and a checksum after a stored block, which would otherwise cost a copy.
const SPARE_BYTES: usize = 16;

/// The one of so many blocks that a row's record belongs to.
///
/// It goes by a remainder, so rows that were dealt to a divisor of `blocks` can be dealt again: the block with the
/// number `b` then takes all its rows from `b % divisor`.
pub fn block_of(record: &[u8], blocks: usize) -> usize {
    block_of_key(record.first_chunk().map_or(0, |&key| u64::from_le_bytes(key)), blocks)
}

fn block_of_key(key: u64, blocks: usize) -> usize {
    (key % blocks as u64) as usize
}

/// Bins a batch and appends each row to the one of `blocks` that its id, or else its content, picks.
pub fn scatter(
    kernel: Kernel,
    contract: &Contract,
    layout: &RowLayout,
    rows: &Rows,
    blocks: &mut [Vec<u8>],
) -> Result<(), BadCell> {
    let features = contract.features.len();
    let mut keys = match &rows.ids {
        Some(ids) => ids.iter().map(|id| hash::text(id)).collect(),
        None => rows.start_hashes(),
    };
    let mut bins = BinMatrix::new(features, rows.arms.len());
    for (index, (feature, column)) in contract.features.iter().zip(&rows.features).enumerate() {
        let content_hashes = if rows.ids.is_none() { &mut keys[..] } else { &mut [] };
        feature.bin(kernel, column, bins.column_mut(index), content_hashes)?;
    }
    let extra = |&column: &ExtraColumn| match column {
        ExtraColumn::Level(feature) => {
            let feature = usize::from(feature);
            contract.features[feature]
                .row_levels(&rows.features[feature])
                .into_iter()
                .map(|level| level as f32)
                .collect()
        }
        _ => rows.extra(column).to_vec(),
    };
    let extras: Vec<Vec<f32>> = layout.extras.iter().map(extra).collect();

    for (row, (key, bins)) in keys.into_iter().zip(bins.to_rows().chunks(features)).enumerate() {
        let Some(arm) = contract.arm(rows.arms[row]) else {
            let message = format!("the arm {} is not in the contract", quote(rows.arms[row]));
            return Err(BadCell { row, message });
        };
        let block = &mut blocks[block_of_key(key, blocks.len())];
        block.extend(key.to_le_bytes());
        // Adding zero gives -0 the bytes of 0.
        block.extend((rows.outcomes[row] + 0.0).to_le_bytes());
        block.push(arm.0);
        for values in &extras {
            block.extend(values[row].to_le_bytes());
        }
        block.extend(bins);
    }
    Ok(())
}

/// How rows are drawn for the holdout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HoldoutDraw {
    /// Whether the keys come from an id, so that rows which share one stay together.
    pub has_id: bool,
    pub seed: u64,
    /// A unit draws a number from 0 to 1, and is held out if that lies here. So is a row that is marked as held out.
    pub shares: Range<f64>,
}

impl HoldoutDraw {
    fn test(&self) -> impl Fn(u64) -> bool {
        let draw = Draw::new(self.seed, Purpose::Holdout);
        let drawn = Draw::cutoff(self.shares.start)..Draw::cutoff(self.shares.end);
        move |key| drawn.contains(&draw.of(key))
    }

    /// Whether the unit with this id is drawn, whatever other rows there are.
    pub fn draws_unit(&self, id: &str) -> bool {
        self.test()(hash::text(id))
    }
}

/// A block's two parts, each as [`super::Block::new`] takes it.
pub struct GatheredBlock {
    pub training: Vec<u8>,
    pub holdout: Vec<u8>,
}

struct KeyedRecord<'a> {
    key: u64,
    record: &'a [u8],
}

/// Joins what each [`scatter`] wrote for one block.
///
/// Without an id, each copy of a row gets a key of its own. Otherwise thousands of identical rows would all fall on
/// one side of the holdout.
pub fn gather<'a>(layout: &RowLayout, scattered: &[&'a [u8]], holdout: HoldoutDraw) -> GatheredBlock {
    let mut rows: Vec<KeyedRecord> = scattered
        .iter()
        .flat_map(|records| records.chunks_exact(layout.width()))
        .filter_map(|record| {
            Some(KeyedRecord {
                key: u64::from_le_bytes(*record.first_chunk()?),
                record,
            })
        })
        .collect();
    // What only an evaluation reads decides last, so that asking for a report does not change the policy.
    let evaluation_start = layout.evaluation_start();
    let bins = layout.bins().in_record().start;
    let in_order = |record: &'a [u8]| {
        [
            &record[..evaluation_start],
            &record[bins..],
            &record[evaluation_start..bins],
        ]
    };
    rows.sort_unstable_by(|a, b| {
        a.key
            .cmp(&b.key)
            .then_with(|| in_order(a.record).cmp(&in_order(b.record)))
    });
    if !holdout.has_id {
        for copies in rows.chunk_by_mut(|a, b| a.key == b.key) {
            for (copy, row) in (0..).zip(copies) {
                row.key = hash::chain(row.key, hash::mix(copy));
            }
        }
    }
    let is_drawn = holdout.test();
    let mark = layout.extra(ExtraColumn::HeldOut);
    let is_held_out = |row: &mut KeyedRecord| {
        let is_marked = mark.is_some_and(|mark| row.record[mark.in_record()] != 0.0_f32.to_le_bytes());
        is_marked || is_drawn(row.key)
    };
    let held_out: Vec<_> = rows.extract_if(.., is_held_out).collect();
    GatheredBlock {
        training: store(layout, &rows),
        holdout: store(layout, &held_out),
    }
}

fn store(layout: &RowLayout, rows: &[KeyedRecord]) -> Vec<u8> {
    let length = rows.len() * layout.width();
    let mut bytes = Vec::with_capacity(length + SPARE_BYTES);
    bytes.resize(length, 0);
    for (index, row) in rows.iter().enumerate() {
        let mut put = |field: Field, value: &[u8]| {
            let start = field.stored(rows.len()).start + index * field.width;
            bytes[start..][..field.width].copy_from_slice(value);
        };
        put(KEY, &row.key.to_le_bytes());
        put(OUTCOME, &row.record[OUTCOME.in_record()]);
        put(ARM, &row.record[ARM.in_record()]);
        for field in layout.extra_fields() {
            put(field, &row.record[field.in_record()]);
        }
        put(layout.bins(), &row.record[layout.bins().in_record()]);
    }
    bytes
}
