//! Matching one partition's rows. The left keys are held, and the right shards pass by one at a time.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow_select::concat::concat_batches;
use arrow_select::interleave::interleave;
use arrow_select::take::take;
use policyjob_learn::phrase::{list, quote};
use policyjob_protocol::failure::{Failure, Result};

use super::measures::Accumulator;
use super::shards::{KeyMap, KeyNumbers, KeyedRows, RowGatherer, batch_of, measured};
use super::{JoinedTable, SqlInput, aggregate};
use crate::input::batch::JoinKey;
use crate::input::expr::Expression;
use crate::input::stored_batch;
use crate::storage::Storage;

/// How many pairs of rows are compared at once.
const PAIRS_AT_ONCE: usize = 8192;

/// Where a right row is: in which shard, and where in that.
type RightRow = (usize, usize);

/// Without aggregates, the right rows are held until the end.
#[derive(Default)]
struct RowLookup {
    rows: KeyMap<RightRow>,
    /// The columns of each shard.
    shards: Vec<Vec<ArrayRef>>,
}

/// Aggregates that read both sides are computed for each pair of rows.
struct PairMeasures {
    expressions: Vec<Expression>,
    left_inputs: Vec<SqlInput>,
    right_inputs: Vec<SqlInput>,
    /// For each distinct key its first left row, and for each left row the next with its key.
    first_rows: Vec<Option<u32>>,
    next_rows: Vec<Option<u32>>,
}

/// The aggregates so far. A group is a distinct key, or with `pairs` a left row.
struct Aggregation {
    distinct: KeyNumbers,
    /// For each left row, the number of its key.
    key_numbers: Vec<u32>,
    /// For each distinct key.
    is_matched: Vec<bool>,
    accumulators: Vec<Accumulator>,
    pairs: Option<PairMeasures>,
}

enum MatchState {
    Lookup(RowLookup),
    Aggregate(Box<Aggregation>),
}

pub(crate) struct Matcher<'a> {
    join: &'a JoinedTable,
    storage: &'a Storage,
    /// The rows of all the left shards, and how many each had.
    left: KeyedRows,
    shard_rows: Vec<usize>,
    state: MatchState,
    /// Of both sides, so far.
    pub rows: u64,
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(join: &'a JoinedTable, storage: &'a Storage, left_shards: Vec<impl AsRef<[u8]>>) -> Result<Self> {
        let mut left = RowGatherer::default();
        let mut shard_rows = Vec::new();
        for shard in left_shards {
            let rows = KeyedRows::read(shard.as_ref())?;
            shard_rows.push(rows.keys.len());
            left.push(rows);
        }
        let left = left.finish()?;

        let state = if join.is_aggregated {
            MatchState::Aggregate(Box::new(Aggregation::new(join, &left)?))
        } else {
            MatchState::Lookup(RowLookup::default())
        };
        Ok(Self {
            join,
            storage,
            rows: left.keys.len() as u64,
            left,
            shard_rows,
            state,
        })
    }

    pub(crate) fn add_right(&mut self, shard: &[u8]) -> Result<()> {
        let right = KeyedRows::read(shard)?;
        self.rows += right.keys.len() as u64;
        match &mut self.state {
            _ if right.keys.is_empty() => Ok(()),
            MatchState::Aggregate(aggregation) => aggregation.add(self.join, &self.left, &right),
            MatchState::Lookup(lookup) => match lookup.add(right) {
                Some(repeated) => Err(self.join.repeated_key(self.storage, repeated)?),
                None => Ok(()),
            },
        }
    }

    /// For each left shard, whether each of its rows has a match, and the joined values.
    pub(crate) fn finish(self) -> Result<Vec<Vec<u8>>> {
        let values = match self.state {
            MatchState::Lookup(lookup) => lookup.finish(self.join, &self.left.keys)?,
            MatchState::Aggregate(aggregation) => aggregation.finish(self.join)?,
        };
        let mut shards = Vec::new();
        let mut first_row = 0;
        for rows in self.shard_rows {
            shards.push(if rows == 0 {
                Vec::new()
            } else {
                stored_batch::write(&values.slice(first_row, rows))?
            });
            first_row += rows;
        }
        Ok(shards)
    }
}

impl RowLookup {
    /// Gives a key that it has had before, if there is one.
    fn add(&mut self, right: KeyedRows) -> Option<JoinKey> {
        let shard = self.shards.len();
        self.shards.push(right.columns);
        self.rows.reserve(right.keys.len());
        let mut keys = right.keys.into_iter().enumerate();
        keys.find_map(|(row, key)| self.rows.insert(key, (shard, row)).map(|_| key))
    }

    fn finish(self, join: &JoinedTable, keys: &[JoinKey]) -> Result<RecordBatch> {
        let no_match = (self.shards.len(), 0);
        let rows: Vec<RightRow> = keys
            .iter()
            .map(|key| self.rows.get(key).copied().unwrap_or(no_match))
            .collect();
        let is_matched: BooleanArray = rows.iter().map(|&row| Some(row != no_match)).collect();

        let mut columns: Vec<ArrayRef> = vec![Arc::new(is_matched)];
        for (place, missing) in join.unmatched_row()?.columns()[1..].iter().enumerate() {
            let parts = self.shards.iter().map(|columns| &columns[place]).chain([missing]);
            let parts: Vec<&dyn Array> = parts.map(AsRef::as_ref).collect();
            columns.push(interleave(&parts, &rows).map_err(Failure::bug)?);
        }
        batch_of(columns)
    }
}

impl Aggregation {
    fn new(join: &JoinedTable, left: &KeyedRows) -> Result<Self> {
        let mut distinct = KeyNumbers::with_capacity(left.keys.len());
        let key_numbers: Vec<u32> = left.keys.iter().map(|&key| distinct.number(key)).collect();

        let mut pairs = None;
        if !join.combines_first() {
            let mut first_rows = vec![None; distinct.keys.len()];
            let rows = (0..).zip(&key_numbers);
            pairs = Some(PairMeasures {
                expressions: join.measure_expressions()?,
                left_inputs: aggregate::inputs(&join.aggregates, true),
                right_inputs: aggregate::inputs(&join.aggregates, false),
                next_rows: rows.map(|(row, &key)| first_rows[key as usize].replace(row)).collect(),
                first_rows,
            });
        }

        let mut accumulators = join.accumulators();
        for accumulator in &mut accumulators {
            accumulator.grow_to(if pairs.is_some() {
                key_numbers.len()
            } else {
                distinct.keys.len()
            });
        }
        Ok(Self {
            is_matched: vec![false; distinct.keys.len()],
            distinct,
            key_numbers,
            accumulators,
            pairs,
        })
    }

    fn add(&mut self, join: &JoinedTable, left: &KeyedRows, right: &KeyedRows) -> Result<()> {
        let numbers: Vec<Option<u32>> = right
            .keys
            .iter()
            .map(|key| self.distinct.numbers.get(key).copied())
            .collect();
        for &number in numbers.iter().flatten() {
            self.is_matched[number as usize] = true;
        }

        let Some(pairs) = &self.pairs else {
            for (accumulator, values) in self.accumulators.iter_mut().zip(&right.columns) {
                accumulator.add_each(&numbers, values.as_primitive::<Float64Type>().values());
            }
            return Ok(());
        };

        let mut matches = (0..).zip(numbers).flat_map(|(right_row, number)| {
            let first = number.and_then(|number| pairs.first_rows[number as usize]);
            let left_rows = std::iter::successors(first, |&row| pairs.next_rows[row as usize]);
            left_rows.map(move |left_row| (left_row, right_row))
        });
        loop {
            let (left_rows, right_rows): (Vec<u32>, Vec<u32>) = matches.by_ref().take(PAIRS_AT_ONCE).unzip();
            if left_rows.is_empty() {
                return Ok(());
            }
            let left_rows = UInt32Array::from(left_rows);
            let measures = pairs.measure(left, &left_rows, right, &right_rows.into());
            let measures = measures.map_err(|failure| failure.in_field(&join.source.plan.field))?;
            for (accumulator, values) in self.accumulators.iter_mut().zip(measures) {
                for (&row, value) in left_rows
                    .values()
                    .iter()
                    .zip(measured(&join.source.plan.field, &values)?)
                {
                    accumulator.add(row, value);
                }
            }
        }
    }

    fn finish(self, join: &JoinedTable) -> Result<RecordBatch> {
        let of_each_row = |by_key: Vec<f64>| self.key_numbers.iter().map(|&key| by_key[key as usize]).collect();
        let measures = self.accumulators.into_iter().map(Accumulator::finish);
        let measures = measures.map(|values| {
            if self.pairs.is_some() {
                values
            } else {
                of_each_row(values)
            }
        });
        let is_matched: Vec<bool> = self
            .key_numbers
            .iter()
            .map(|&key| self.is_matched[key as usize])
            .collect();
        join.aggregated_rows(is_matched, measures)
    }
}

impl PairMeasures {
    /// Each measure's values for some pairs of rows.
    fn measure(
        &self,
        left: &KeyedRows,
        left_rows: &UInt32Array,
        right: &KeyedRows,
        right_rows: &UInt32Array,
    ) -> Result<Vec<ArrayRef>> {
        let mut columns = Vec::new();
        for (inputs, side, rows) in [
            (&self.left_inputs, left, left_rows),
            (&self.right_inputs, right, right_rows),
        ] {
            for (input, column) in inputs.iter().zip(&side.columns) {
                columns.push((input, take(column, rows, None).map_err(Failure::bug)?));
            }
        }
        let column = |wanted: &SqlInput| Some(columns.iter().find(|(input, _)| *input == wanted)?.1.clone());

        let mut measures = Vec::new();
        for expression in &self.expressions {
            let inputs = expression.inputs.iter().filter_map(column).collect();
            measures.push(expression.evaluate(inputs, left_rows.len())?);
        }
        Ok(measures)
    }
}

impl JoinedTable {
    fn aggregated_rows(
        &self,
        is_matched: Vec<bool>,
        mut measures: impl Iterator<Item = Vec<f64>>,
    ) -> Result<RecordBatch> {
        let mut columns: Vec<ArrayRef> = vec![Arc::new(BooleanArray::from(is_matched))];
        for aggregate in &self.aggregates {
            let own: Vec<Vec<f64>> = measures.by_ref().take(aggregate.measures.len()).collect();
            columns.push(aggregate.finish(&own));
        }
        batch_of(columns)
    }

    /// The values of a row that has no match.
    fn unmatched_row(&self) -> Result<RecordBatch> {
        let aggregated = self.aggregated_rows(vec![false], std::iter::repeat(vec![f64::NAN]))?;
        let types = stored_batch::read(&self.brought_types)?.schema();
        let brought = self
            .brought
            .iter()
            .map(|column| new_null_array(types.field(column.field).data_type(), 1));
        batch_of(aggregated.columns().iter().cloned().chain(brought))
    }

    /// Reads the right side again, to say which key occurs twice and where.
    fn repeated_key(&self, storage: &Storage, repeated: JoinKey) -> Result<Failure> {
        let mut values = Vec::new();
        let mut places = Vec::new();
        for split in 0..self.source.splits() {
            self.source.read(storage, split, |batch| {
                let keys = batch.join_keys(&self.right_keys)?;
                for row in (0..keys.len())
                    .filter(|&row| keys[row] == Some(repeated))
                    .take(2 - places.len())
                {
                    let value = |name: &String| Ok(format!("{name} = {}", quote(batch.text(name)?.value(row))));
                    values = self.right_keys.iter().map(value).collect::<Result<_>>()?;
                    places.push(batch.place(row));
                }
                Ok(())
            })?;
            if places.len() == 2 {
                break;
            }
        }
        Ok(Failure::Invalid(format!(
            "{}: the key {} occurs twice: in {}\n  add keys or a where that leave one row for each, or set aggregate",
            self.source.plan.field,
            list(values),
            places.join(", and in ")
        )))
    }
}

/// Joins what each partition found for one input split, and ends it with the values for a missing key.
pub(crate) fn collect(join: &JoinedTable, shards: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    let filled = shards.iter().map(AsRef::as_ref).filter(|shard| !shard.is_empty());
    let mut parts = filled.map(stored_batch::read).collect::<Result<Vec<_>>>()?;
    let unmatched = join.unmatched_row()?;
    let schema = unmatched.schema();
    parts.push(unmatched);
    stored_batch::write(&concat_batches(&schema, &parts).map_err(Failure::bug)?)
}
