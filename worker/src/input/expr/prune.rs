//! Whether a condition can hold anywhere in a row group, judged by its columns' lowest and highest values.

use datafusion_common::ScalarValue;
use datafusion_expr::expr::{Between, InList};
use datafusion_expr::{BinaryExpr, Expr, Operator};

#[derive(Clone, Debug)]
pub enum ColumnRange {
    Numbers(f64, f64),
    /// Of the cells as they are stored, before they are trimmed.
    Texts(String, String),
}

/// Whether some stored text within the bounds could be `wanted`, once it is tidied.
fn may_be(low: &str, high: &str, wanted: &str) -> bool {
    let unpadded = |text: &str| text.starts_with(|first: char| first.is_ascii_graphic());
    // These characters have no other spelling. K has: the sign for kelvin.
    let plain = |letter: char| (letter.is_ascii_alphanumeric() || "_-".contains(letter)) && letter != 'K';
    let start = &wanted[..wanted.find(|letter| !plain(letter)).unwrap_or(wanted.len())];
    !(unpadded(low) && unpadded(high)) || (start <= high && (low <= start || low.starts_with(start)))
}

fn compare(column: &Expr, operator: Operator, value: &Expr, bounds: &[Option<ColumnRange>]) -> bool {
    let bounds = column
        .try_as_col()
        .and_then(|column| bounds.get(column.name.parse::<usize>().ok()?)?.as_ref());
    match (bounds, value.as_literal()) {
        (Some(&ColumnRange::Numbers(low, high)), Some(&ScalarValue::Float64(Some(value)))) => match operator {
            Operator::Eq => low <= value && value <= high,
            Operator::NotEq => low != value || high != value,
            Operator::Lt => low < value,
            Operator::LtEq => low <= value,
            Operator::Gt => high > value,
            Operator::GtEq => high >= value,
            _ => true,
        },
        (Some(ColumnRange::Texts(low, high)), Some(ScalarValue::Utf8(Some(value)))) if operator == Operator::Eq => {
            may_be(low, high, value)
        }
        _ => true,
    }
}

pub fn may_hold(condition: &Expr, bounds: &[Option<ColumnRange>]) -> bool {
    match condition {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::And,
            right,
        }) => may_hold(left, bounds) && may_hold(right, bounds),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Or,
            right,
        }) => may_hold(left, bounds) || may_hold(right, bounds),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            compare(left, *op, right, bounds) && op.swap().is_none_or(|swapped| compare(right, swapped, left, bounds))
        }
        Expr::Between(Between {
            expr,
            negated: false,
            low,
            high,
        }) => compare(expr, Operator::GtEq, low, bounds) && compare(expr, Operator::LtEq, high, bounds),
        Expr::InList(InList {
            expr,
            list,
            negated: false,
        }) => list.iter().any(|item| compare(expr, Operator::Eq, item, bounds)),
        _ => true,
    }
}
