//! Cutting each side's rows by key. A shard holds keys and whatever columns go with them.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, Float64Array, RecordBatch, UInt32Array, UInt64Array};
use arrow_select::concat::concat;
use arrow_select::take::take;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};

use super::aggregate::{self, Measure};
use super::measures::{Accumulator, MAX_VALUE};
use super::{Joined, JoinedTable, SqlInput};
use crate::input::batch::{Batch, JoinKey};
use crate::input::expr::Expression;
use crate::input::source::Source;
use crate::input::{plan::PlanStep, stored_batch};
use crate::meter::OperatorUsage;
use crate::storage::Storage;

/// A key's own bits are its hash.
#[derive(Default)]
pub(super) struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = xxhash_rust::xxh3::xxh3_64(bytes);
    }

    fn write_u64(&mut self, bits: u64) {
        self.0 = bits;
    }
}

pub(super) type KeyMap<T> = HashMap<JoinKey, T, BuildHasherDefault<KeyHasher>>;

/// Distinct keys, numbered in the order in which they come.
#[derive(Default)]
pub(super) struct KeyNumbers {
    pub numbers: KeyMap<u32>,
    pub keys: Vec<JoinKey>,
}

impl KeyNumbers {
    pub(super) fn with_capacity(keys: usize) -> Self {
        Self {
            numbers: KeyMap::with_capacity_and_hasher(keys, Default::default()),
            keys: Vec::with_capacity(keys),
        }
    }

    #[inline]
    pub(super) fn number(&mut self, key: JoinKey) -> u32 {
        *self.numbers.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as u32 - 1
        })
    }
}

/// By bits that a hash table uses neither for its places nor for its tags.
fn partition_of(key: JoinKey, partitions: u32) -> usize {
    const UNUSED_HIGH_BITS: u32 = 8;
    (((key.high << UNUSED_HIGH_BITS >> u32::BITS) * u64::from(partitions)) >> u32::BITS) as usize
}

pub(super) fn batch_of(columns: impl IntoIterator<Item = ArrayRef>) -> Result<RecordBatch> {
    let named = columns.into_iter().map(|column| ("", column, true));
    RecordBatch::try_from_iter_with_nullable(named).map_err(Failure::bug)
}

/// Rows of either side.
#[derive(Default)]
pub(super) struct KeyedRows {
    pub keys: Vec<JoinKey>,
    pub columns: Vec<ArrayRef>,
}

impl KeyedRows {
    /// An empty shard has no columns.
    pub(super) fn read(shard: &[u8]) -> Result<Self> {
        if shard.is_empty() {
            return Ok(Self::default());
        }
        let batch = stored_batch::read(shard)?;
        let half = |place: usize| batch.column(place).as_primitive::<UInt64Type>().values().iter();
        Ok(Self {
            keys: half(0)
                .zip(half(1))
                .map(|(&high, &low)| JoinKey { high, low })
                .collect(),
            columns: batch.columns()[2..].to_vec(),
        })
    }

    fn rows_by_partition(&self, partitions: u32) -> Vec<Vec<u32>> {
        let mut rows = vec![Vec::new(); partitions as usize];
        for (row, &key) in (0..).zip(&self.keys) {
            rows[partition_of(key, partitions)].push(row);
        }
        rows
    }

    fn shard(&self, rows: Vec<u32>) -> Result<Vec<u8>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let keys = || rows.iter().map(|&row| self.keys[row as usize]);
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(UInt64Array::from_iter_values(keys().map(|key| key.high))),
            Arc::new(UInt64Array::from_iter_values(keys().map(|key| key.low))),
        ];
        let rows = UInt32Array::from(rows);
        for column in &self.columns {
            columns.push(take(column, &rows, None).map_err(Failure::bug)?);
        }
        stored_batch::write(&batch_of(columns)?)
    }
}

/// Keyed rows, gathered part by part.
#[derive(Default)]
pub(super) struct RowGatherer {
    keys: Vec<JoinKey>,
    /// For each column, its parts.
    columns: Vec<Vec<ArrayRef>>,
}

impl RowGatherer {
    pub(super) fn push(&mut self, rows: KeyedRows) {
        self.keys.extend(rows.keys);
        // An empty shard has no columns.
        self.columns
            .resize(self.columns.len().max(rows.columns.len()), Vec::new());
        for (parts, column) in self.columns.iter_mut().zip(rows.columns) {
            parts.push(column);
        }
    }

    /// Adds those of a batch's rows that have a key.
    fn add(&mut self, keys: &[Option<JoinKey>], columns: Vec<ArrayRef>) -> Result<()> {
        let keyed: UInt32Array = (0..).zip(keys).filter_map(|(row, key)| key.map(|_| row)).collect();
        let columns = columns
            .iter()
            .map(|column| take(column, &keyed, None).map_err(Failure::bug));
        self.push(KeyedRows {
            keys: keys.iter().flatten().copied().collect(),
            columns: columns.collect::<Result<_>>()?,
        });
        Ok(())
    }

    pub(super) fn finish(self) -> Result<KeyedRows> {
        let columns = self.columns.into_iter().map(|parts| concatenated(&parts));
        Ok(KeyedRows {
            keys: self.keys,
            columns: columns.collect::<Result<_>>()?,
        })
    }
}

fn concatenated(parts: &[ArrayRef]) -> Result<ArrayRef> {
    concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>()).map_err(Failure::bug)
}

fn sql_inputs(batch: &Batch, inputs: &[SqlInput]) -> Result<Vec<ArrayRef>> {
    inputs.iter().map(|(name, kind)| batch.sql_input(name, *kind)).collect()
}

/// A measure's values, with NaN for NULL.
pub(super) fn measured(field: &str, values: &ArrayRef) -> Result<Vec<f64>> {
    let values = values.as_primitive::<Float64Type>().iter();
    let values: Vec<f64> = values.map(|value| value.unwrap_or(f64::NAN)).collect();
    if let Some(value) = values.iter().find(|value| value.abs() > MAX_VALUE) {
        refuse!("{field}.aggregate: the value {value:e} is beyond ±{MAX_VALUE:e}");
    }
    Ok(values)
}

/// One side of an input split, cut by key.
pub(crate) struct Scattered {
    pub shards: Vec<Vec<u8>>,
    pub usage: Vec<OperatorUsage>,
}

impl Source {
    /// Cuts an input split's keys for a join. Also gives each row's position among the shards' rows, one after another.
    pub(crate) fn scatter_keys(
        &self,
        storage: &Storage,
        split: u32,
        earlier: &Joined,
        partitions: u32,
    ) -> Result<(Scattered, Vec<u8>)> {
        const NO_KEY: u32 = u32::MAX;

        let place = earlier.rows.len();
        let is_this_join = |step: &PlanStep| matches!(step, PlanStep::Join { place: other, .. } if *other == place);
        let Some((join, step)) = self.joins.get(place).zip(self.plan.steps.iter().position(is_this_join)) else {
            return Err(Failure::bug("no such join"));
        };
        let compared = aggregate::inputs(&join.aggregates, true);

        // A key is sent once, however many rows have it, unless an aggregate compares each row's own values.
        let mut distinct = KeyNumbers::with_capacity(if compared.is_empty() { self.most_rows(split) } else { 0 });
        let mut each = RowGatherer::default();
        let mut slots: Vec<u32> = Vec::new();
        let plan = self.plan.up_to(step, &join.left_columns());
        let usage = self.read_plan(storage, &plan, split, earlier, |batch| {
            let keys = batch.join_keys(&join.left_keys)?;
            if compared.is_empty() {
                slots.extend(keys.iter().map(|key| key.map_or(NO_KEY, |key| distinct.number(key))));
                return Ok(());
            }
            let mut next = each.keys.len() as u32..;
            slots.extend(keys.iter().map(|key| key.and_then(|_| next.next()).unwrap_or(NO_KEY)));
            each.add(&keys, sql_inputs(batch, &compared)?)
        })?;
        if compared.is_empty() {
            each.keys = distinct.keys;
        }
        let rows = each.finish()?;

        let by_partition = rows.rows_by_partition(partitions);
        let mut positions = vec![0; rows.keys.len()];
        for (position, &slot) in (0..).zip(by_partition.iter().flatten()) {
            positions[slot as usize] = position;
        }
        let position = |&slot: &u32| positions.get(slot as usize).copied().unwrap_or(positions.len() as u32);
        let positions: ArrayRef = Arc::new(UInt32Array::from_iter_values(slots.iter().map(position)));

        let shards = by_partition
            .into_iter()
            .map(|part| rows.shard(part))
            .collect::<Result<_>>()?;
        Ok((
            Scattered { shards, usage },
            stored_batch::write(&batch_of([positions])?)?,
        ))
    }

    /// How many rows an input split has before any step, up to a number that is safe to make room for.
    fn most_rows(&self, split: u32) -> usize {
        const MAX_RESERVED_ROWS: u64 = 1 << 20;
        let pieces = self.splits.get(split as usize).into_iter().flatten();
        pieces
            .map(|piece| piece.piece.rows)
            .fold(0, u64::saturating_add)
            .min(MAX_RESERVED_ROWS) as usize
    }
}

impl JoinedTable {
    pub(super) fn measures(&self) -> impl Iterator<Item = &Measure> {
        self.aggregates.iter().flat_map(|aggregate| &aggregate.measures)
    }

    pub(super) fn measure_expressions(&self) -> Result<Vec<Expression>> {
        Ok(self.measures().map(Measure::expression).collect::<Result<_, _>>()?)
    }

    pub(super) fn accumulators(&self) -> Vec<Accumulator> {
        self.measures()
            .map(|measure| Accumulator::new(measure.combine))
            .collect()
    }

    /// Whether its aggregates read the right rows alone, and so can be combined before the shuffle.
    pub fn combines_first(&self) -> bool {
        self.is_aggregated && aggregate::inputs(&self.aggregates, true).is_empty()
    }

    /// Cuts one of the right side's input splits.
    pub(crate) fn scatter(&self, storage: &Storage, split: u32, partitions: u32) -> Result<Scattered> {
        let (rows, usage) = if self.combines_first() {
            self.combine_split(storage, split)?
        } else {
            self.gather_split(storage, split)?
        };
        let shards = rows
            .rows_by_partition(partitions)
            .into_iter()
            .map(|part| rows.shard(part));
        Ok(Scattered {
            shards: shards.collect::<Result<_>>()?,
            usage,
        })
    }

    /// Each row, with the columns that it brings or that aggregates read.
    fn gather_split(&self, storage: &Storage, split: u32) -> Result<(KeyedRows, Vec<OperatorUsage>)> {
        let inputs = aggregate::inputs(&self.aggregates, false);
        let types = stored_batch::read(&self.brought_types)?.schema();
        let mut rows = RowGatherer::default();
        let usage = self.source.read(storage, split, |batch| {
            let mut columns = sql_inputs(batch, &inputs)?;
            for column in &self.brought {
                let values = batch.widened(&column.name, column.widened)?;
                columns.push(arrow_cast::cast(&values, types.field(column.field).data_type()).map_err(Failure::bug)?);
            }
            rows.add(&batch.join_keys(&self.right_keys)?, columns)
        })?;
        Ok((rows.finish()?, usage))
    }

    /// A few rows for each key, whose measures combine to the same as those of all its rows.
    fn combine_split(&self, storage: &Storage, split: u32) -> Result<(KeyedRows, Vec<OperatorUsage>)> {
        let source = &self.source;
        let expressions = self.measure_expressions()?;
        let mut accumulators = self.accumulators();
        let mut groups = KeyNumbers::with_capacity(source.most_rows(split));
        let usage = source.read_plan(storage, &source.plan, split, &Joined::default(), |batch| {
            let keys = batch.join_keys(&self.right_keys)?;
            let numbers: Vec<Option<u32>> = keys.iter().map(|key| key.map(|key| groups.number(key))).collect();
            for (expression, accumulator) in expressions.iter().zip(&mut accumulators) {
                accumulator.grow_to(groups.keys.len());
                accumulator.add_each(&numbers, &measured(&source.plan.field, &batch.evaluate(expression)?)?);
            }
            Ok(())
        })?;

        let mut keys = Vec::with_capacity(groups.keys.len());
        let mut columns = vec![Vec::with_capacity(groups.keys.len()); accumulators.len()];
        for (group, key) in (0..).zip(groups.keys) {
            for index in 0..accumulators
                .iter()
                .map(|accumulator| accumulator.parts(group))
                .max()
                .unwrap_or(1)
            {
                keys.push(key);
                for (column, accumulator) in columns.iter_mut().zip(&accumulators) {
                    column.push(accumulator.part(group, index));
                }
            }
        }
        let columns = columns
            .into_iter()
            .map(|values| Arc::new(Float64Array::from(values)) as ArrayRef)
            .collect();
        Ok((KeyedRows { keys, columns }, usage))
    }
}
