//! Whether a condition can hold anywhere in a row group, judged by its columns' lowest and highest values.
//!
//! DataFusion's `PruningPredicate` needs bounds on the text that is compared, but Parquet's are on the untidied bytes.

use datafusion_common::ScalarValue;
use datafusion_expr::expr::{Between, InList};
use datafusion_expr::{BinaryExpr, Expr, Operator};

use super::types::Type;
use super::typing::input_index;

/// A column's lowest and highest value.
#[derive(Clone, Debug)]
pub enum ColumnRange {
    Numbers {
        low: f64,
        high: f64,
    },
    /// Of the cells as they are stored, before they are trimmed.
    Texts {
        low: String,
        high: String,
    },
}

/// False only if no row can meet the typed `condition`, given the `bounds` of each of its inputs where they are known.
pub(crate) fn may_hold(condition: &Expr, bounds: &[Option<ColumnRange>]) -> bool {
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And => may_hold(left, bounds) && may_hold(right, bounds),
            Operator::Or => may_hold(left, bounds) || may_hold(right, bounds),
            // The column may be on either side.
            _ => {
                comparison_may_hold(left, *op, right, bounds)
                    && op
                        .swap()
                        .is_none_or(|swapped| comparison_may_hold(right, swapped, left, bounds))
            }
        },
        Expr::Between(Between {
            expr,
            negated: false,
            low,
            high,
        }) => {
            comparison_may_hold(expr, Operator::GtEq, low, bounds)
                && comparison_may_hold(expr, Operator::LtEq, high, bounds)
        }
        Expr::InList(InList {
            expr,
            list,
            negated: false,
        }) => list
            .iter()
            .any(|item| comparison_may_hold(expr, Operator::Eq, item, bounds)),
        _ => true,
    }
}

/// Only a comparison of a column with a literal, in that order, can be ruled out.
fn comparison_may_hold(left: &Expr, operator: Operator, right: &Expr, bounds: &[Option<ColumnRange>]) -> bool {
    match (column_range(left, bounds), right.as_literal()) {
        (Some(&ColumnRange::Numbers { low, high }), Some(&ScalarValue::Float64(Some(value)))) => match operator {
            Operator::Eq => low <= value && value <= high,
            Operator::NotEq => low != value || high != value,
            Operator::Lt => low < value,
            Operator::LtEq => low <= value,
            Operator::Gt => high > value,
            Operator::GtEq => high >= value,
            _ => true,
        },
        (Some(ColumnRange::Texts { low, high }), Some(ScalarValue::Utf8(Some(value)))) if operator == Operator::Eq => {
            text_may_occur(low, high, value)
        }
        _ => true,
    }
}

/// The range of an expression that is a bare column, if it is known.
fn column_range<'a>(expression: &Expr, bounds: &'a [Option<ColumnRange>]) -> Option<&'a ColumnRange> {
    let column = expression.try_as_col()?;
    bounds.get(input_index(&column.name)?)?.as_ref()
}

/// Whether some stored text from `low` to `high` could be `wanted`, once it is tidied.
fn text_may_occur(low: &str, high: &str, wanted: &str) -> bool {
    // A cell may be padded in front, unless it lies between two that start with a visible ASCII character.
    let is_unpadded = |text: &str| text.starts_with(|first: char| first.is_ascii_graphic());
    if !is_unpadded(low) || !is_unpadded(high) {
        return true;
    }

    // Every cell that is tidied into `wanted` starts with this prefix.
    let prefix_length = wanted.find(|letter| !has_one_spelling(letter)).unwrap_or(wanted.len());
    let prefix = &wanted[..prefix_length];
    prefix <= high && (low <= prefix || low.starts_with(prefix))
}

/// Whether no other character is tidied into this one. K has another spelling: the sign for kelvin.
fn has_one_spelling(letter: char) -> bool {
    (letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')) && letter != 'K'
}

/// A value that a column of numbers or dates does not pass.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ColumnBound {
    pub column: String,
    pub value: f64,
    pub is_lower: bool,
}

/// The bounds that a typed condition sets by comparing one of its `inputs` with a literal.
pub(crate) fn bounds(condition: &Expr, inputs: &[(String, Type)]) -> Vec<ColumnBound> {
    let of_comparison = |column: &Expr, operator: Operator, literal: &Expr| {
        let (name, _) = inputs.get(input_index(&column.try_as_col()?.name)?)?;
        let &ScalarValue::Float64(Some(value)) = literal.as_literal()? else {
            return None;
        };
        let sides: &[bool] = match operator {
            Operator::Eq => &[true, false],
            Operator::Gt | Operator::GtEq => &[true],
            Operator::Lt | Operator::LtEq => &[false],
            _ => &[],
        };
        let bound = |&is_lower: &bool| ColumnBound {
            column: name.clone(),
            value,
            is_lower,
        };
        Some(sides.iter().map(bound).collect::<Vec<_>>())
    };
    let found = match condition {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => [
            of_comparison(left, *op, right),
            op.swap().and_then(|swapped| of_comparison(right, swapped, left)),
        ],
        Expr::Between(between) if !between.negated => [
            of_comparison(&between.expr, Operator::GtEq, &between.low),
            of_comparison(&between.expr, Operator::LtEq, &between.high),
        ],
        _ => [None, None],
    };
    found.into_iter().flatten().flatten().collect()
}
