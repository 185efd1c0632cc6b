//! Ruling out a row group by the lowest and highest values that the footer gives for its columns.

use arrow_array::ArrayRef;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::Type as PhysicalType;

use crate::input::batch::Batch;
use crate::input::catch_panic;
use crate::input::expr::{ColumnRange, Expression, Type};
use crate::input::schema::lookup::NameLookup;

pub(crate) struct RowGroupStatistics<'a> {
    metadata: &'a ArrowReaderMetadata,
    lookup: NameLookup,
}

impl<'a> RowGroupStatistics<'a> {
    pub fn new(metadata: &'a ArrowReaderMetadata) -> Self {
        let lookup = NameLookup::new(metadata.schema().fields().iter().map(|field| field.name()));
        Self { metadata, lookup }
    }

    /// Whether some row of a row group may meet a condition.
    pub(crate) fn may_hold(&self, row_group: usize, condition: &Expression) -> bool {
        let mut ranges = Vec::new();
        for (name, kind) in &condition.inputs {
            // Damaged statistics rule nothing out.
            ranges.push(catch_panic(|| self.range(row_group, name, *kind)).unwrap_or(None));
        }
        condition.may_hold(&ranges)
    }

    /// A column's lowest and highest value in a row group, as an expression reads them, if they can be trusted.
    fn range(&self, row_group: usize, name: &str, kind: Type) -> Option<ColumnRange> {
        let schema = self.metadata.schema();
        let name = schema.field(self.lookup.find(name)?).name();
        let converter = StatisticsConverter::try_new(name, schema, self.metadata.parquet_schema()).ok()?;
        let row_group = self.metadata.metadata().row_group(row_group);
        let chunk = row_group.column(converter.parquet_column_index()?);
        // Old writers compared as signed whatever the type.
        if chunk.statistics()?.is_min_max_deprecated() || chunk.column_type() == PhysicalType::INT96 {
            return None;
        }

        let low = converter.row_group_mins([row_group]).ok()?;
        let high = converter.row_group_maxes([row_group]).ok()?;
        let stored = low.data_type().clone();
        match kind {
            Type::Number | Type::Date if stored.is_numeric() || stored.is_temporal() => Some(ColumnRange::Numbers {
                low: as_number(low)?,
                high: as_number(high)?,
            }),
            Type::Text if stored.is_string() => Some(ColumnRange::Texts {
                low: as_text(low)?,
                high: as_text(high)?,
            }),
            _ => None,
        }
    }
}

const BOUND: &str = "bound";

/// A batch of one cell, so that a bound is read just as the rows are.
fn single_cell(bound: ArrayRef) -> Batch<'static> {
    Batch::new([(BOUND, bound.into())], 1, "", &|_| String::new(), &[])
}

fn as_number(bound: ArrayRef) -> Option<f64> {
    let number = single_cell(bound).numbers_or_days(BOUND, "").ok()?.pop()?;
    (!number.is_nan()).then_some(number)
}

fn as_text(bound: ArrayRef) -> Option<String> {
    let texts = single_cell(bound).text(BOUND).ok()?;
    texts.iter().next().flatten().map(String::from)
}
