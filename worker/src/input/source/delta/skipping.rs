//! From a `where`'s bounds to a predicate by which the kernel passes over files. It never rules out a row that passes.

use std::sync::Arc;

use delta_kernel::expressions::Scalar;
use delta_kernel::schema::{DataType, PrimitiveType, StructType};
use delta_kernel::{Expression, Predicate, PredicateRef};

use crate::input::cells::parse::{MAX_EXACT_INTEGER, MICROS_PER_DAY};
use crate::input::expr::ColumnBound;
use crate::input::schema::lookup::NameLookup;

/// A table's statistics of times are cut to milliseconds.
const TIME_SLACK_MICROS: f64 = 1000.0;

/// The bound in a column's type, rounded outwards.
fn scalar(bound: &ColumnBound, data_type: &DataType) -> Option<Scalar> {
    let whole = |value: f64, slack: f64| {
        let rounded = if bound.is_lower {
            (value - slack).floor()
        } else {
            (value + slack).ceil()
        };
        (rounded.abs() < MAX_EXACT_INTEGER as f64).then_some(rounded as i64)
    };
    let number = whole(bound.value, 0.0);
    let micros = whole(bound.value * MICROS_PER_DAY as f64, TIME_SLACK_MICROS);
    Some(match data_type.as_primitive_opt()? {
        PrimitiveType::Double => Scalar::Double(bound.value),
        PrimitiveType::Long => Scalar::Long(number?),
        PrimitiveType::Integer => Scalar::Integer(number?.try_into().ok()?),
        PrimitiveType::Short => Scalar::Short(number?.try_into().ok()?),
        PrimitiveType::Date => Scalar::Date(number?.try_into().ok()?),
        PrimitiveType::Timestamp => Scalar::Timestamp(micros?),
        PrimitiveType::TimestampNtz => Scalar::TimestampNtz(micros?),
        _ => return None,
    })
}

pub(super) fn predicate(schema: &StructType, bounds: &[ColumnBound]) -> Option<PredicateRef> {
    let fields: Vec<_> = schema.fields().collect();
    let lookup = NameLookup::new(fields.iter().map(|field| field.name()));
    let comparison = |bound: &ColumnBound| {
        let field = fields[lookup.find(&bound.column)?];
        let column = Expression::column([field.name().as_str()]);
        let value = Expression::literal(scalar(bound, field.data_type())?);
        Some(if bound.is_lower {
            column.ge(value)
        } else {
            column.le(value)
        })
    };
    let comparisons: Vec<Predicate> = bounds.iter().filter_map(comparison).collect();
    (!comparisons.is_empty()).then(|| Arc::new(Predicate::and_from(comparisons)))
}
