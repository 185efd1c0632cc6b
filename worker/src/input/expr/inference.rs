//! What type an expression has by itself, and in what type several expressions meet.

use datafusion_expr::expr::{Cast, TryCast};
use datafusion_expr::{BinaryExpr, Expr, Operator};

use super::functions;
use super::types::Type::{self, Boolean, Number, Text};
use crate::input::cells::parse;

/// Where types meet, the first of these that occurs is taken.
const PRECEDENCE: [Type; 3] = [Number, Text, Boolean];

/// The type that an expression has whatever is wanted of it. A column has none.
pub(crate) fn natural_type(expression: &Expr) -> Option<Type> {
    match expression {
        Expr::Column(_) => None,
        Expr::Alias(alias) => natural_type(&alias.expr),
        Expr::Literal(value, _) => Type::from_arrow(&value.data_type()),
        Expr::Negative(_) => Some(Number),
        Expr::BinaryExpr(BinaryExpr { op, .. }) if *op == Operator::StringConcat => Some(Text),
        Expr::BinaryExpr(BinaryExpr { op, .. }) if op.is_numerical_operators() => Some(Number),
        Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) => Type::from_arrow(field.data_type()),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, then)| then.as_ref());
            common_type(results.chain(case.else_expr.as_deref()))
        }
        Expr::ScalarFunction(call) => {
            let function = functions::find(call.name()).ok()?;
            function.returns.or_else(|| common_type(&call.args))
        }
        _ => Some(Boolean),
    }
}

/// The type in which some expressions meet. A date in quotes is a date.
pub(crate) fn common_type<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> Option<Type> {
    let type_of = |expression| match quoted_date(expression) {
        Some(_) => Some(Number),
        None => natural_type(expression),
    };
    let types: Vec<Type> = expressions.into_iter().filter_map(type_of).collect();
    PRECEDENCE.into_iter().find(|kind| types.contains(kind))
}

/// The type in which some expressions are tested for equality.
pub(crate) fn equality_type<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> Type {
    common_type(expressions).unwrap_or(Type::Value)
}

/// The type in which some expressions are put in order.
pub(crate) fn ordering_type(expressions: &[&Expr]) -> Type {
    let may_be_number = |expression: &&Expr| natural_type(expression).is_none() || quoted_number(expression).is_some();
    if expressions.iter().all(may_be_number) {
        return Number;
    }
    common_type(expressions.iter().copied()).unwrap_or(Number)
}

fn quoted_text(expression: &Expr) -> Option<&str> {
    expression.as_literal()?.try_as_str().flatten()
}

/// A date in quotes, as days since 1970.
pub(crate) fn quoted_date(expression: &Expr) -> Option<f64> {
    parse::date(quoted_text(expression)?)
}

/// A number in quotes, unless a leading zero shows that it is a code.
pub(crate) fn quoted_number(expression: &Expr) -> Option<f64> {
    let text = quoted_text(expression)?;
    let number: f64 = text.parse().ok()?;
    let is_code = text.starts_with('0') && number.abs() >= 1.0;
    (number.is_finite() && !is_code).then_some(number)
}

/// Whether it is a date in quotes, or a cast to a date or a time.
pub(crate) fn is_date(expression: &Expr) -> bool {
    match expression {
        Expr::Cast(Cast { field, .. }) => field.data_type().is_temporal(),
        _ => quoted_date(expression).is_some(),
    }
}
