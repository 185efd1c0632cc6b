//! Gives every part of an expression one of three types, and decides how each column is read.

use arrow_schema::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{Between, Case, Cast, InList, Like, ScalarFunction, TryCast};
use datafusion_expr::{BinaryExpr, Expr, Operator, binary_expr, cast, ident, lit};
use policyjob_learn::data::{date, text};
use policyjob_learn::{Invalid, refuse};

use self::Type::{Boolean, Date, Number, Text, Unknown, Value};
use super::functions::{self, Argument};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// A date is one too, in days since 1970.
    Number,
    Text,
    Boolean,
    /// Passed on as text, in which numbers and dates have their usual spelling.
    Unknown,
    /// A column that must hold dates.
    Date,
    /// Text that is equal wherever the values are, however each is spelt.
    Value,
}

impl Type {
    pub fn arrow(self) -> DataType {
        match self {
            Number | Date => DataType::Float64,
            Text | Unknown | Value => DataType::Utf8,
            Boolean => DataType::Boolean,
        }
    }

    fn of(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Null => None,
            DataType::Boolean => Some(Boolean),
            DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => Some(Text),
            _ => Some(Number),
        }
    }
}

pub fn input_name(place: usize) -> String {
    place.to_string()
}

/// The type that an expression has whatever is wanted of it. A column has none.
fn natural(expression: &Expr) -> Option<Type> {
    match expression {
        Expr::Column(_) => None,
        Expr::Alias(alias) => natural(&alias.expr),
        Expr::Literal(value, _) => Type::of(&value.data_type()),
        Expr::Negative(_) => Some(Number),
        Expr::BinaryExpr(BinaryExpr {
            op: Operator::StringConcat,
            ..
        }) => Some(Text),
        Expr::BinaryExpr(BinaryExpr { op, .. }) if op.is_numerical_operators() => Some(Number),
        Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) => Type::of(field.data_type()),
        Expr::Case(case) => common(
            case.when_then_expr
                .iter()
                .map(|(_, then)| &**then)
                .chain(case.else_expr.as_deref()),
        ),
        Expr::ScalarFunction(call) => functions::find(call.name()).ok()?.value.or_else(|| common(&call.args)),
        _ => Some(Boolean),
    }
}

fn as_date(expression: &Expr) -> Option<f64> {
    date::parse(expression.as_literal()?.try_as_str()??)
}

fn is_date(expression: &Expr) -> bool {
    matches!(expression, Expr::Cast(Cast { field, .. }) if field.data_type().is_temporal())
        || as_date(expression).is_some()
}

/// A number in quotes, unless a leading zero shows that it is a code.
fn as_number(expression: &Expr) -> Option<f64> {
    let text = expression.as_literal()?.try_as_str()??;
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && (!text.starts_with('0') || number.abs() < 1.0))
}

/// The type in which some expressions are put in order.
fn ordered(parts: &[&Expr]) -> Type {
    let numeric = parts
        .iter()
        .all(|part| natural(part).is_none() || as_number(part).is_some());
    if numeric {
        Number
    } else {
        common(parts.iter().copied()).unwrap_or(Number)
    }
}

/// The type in which some expressions meet. A date in quotes is a date.
fn common<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> Option<Type> {
    let types: Vec<Type> = expressions
        .into_iter()
        .filter_map(|part| as_date(part).map_or_else(|| natural(part), |_| Some(Number)))
        .collect();
    [Number, Text, Boolean].into_iter().find(|kind| types.contains(kind))
}

fn literal(value: &ScalarValue) -> Result<Expr, Invalid> {
    let whole = |number: i128| match number.abs() <= 1 << 53 {
        true => Ok(lit(number as f64)),
        false => refuse!("{number} has too many digits for a number; put it in quotes to compare it as text"),
    };
    match value {
        ScalarValue::Int64(Some(number)) => whole((*number).into()),
        ScalarValue::UInt64(Some(number)) => whole((*number).into()),
        ScalarValue::Float64(Some(number)) => Ok(lit(number + 0.0)),
        ScalarValue::Boolean(Some(value)) => Ok(lit(*value)),
        other => match other.try_as_str().flatten() {
            Some(value) if date::resembles(value) && date::parse(value).is_none() => {
                refuse!("'{value}' could be read in several ways; write a date as '2024-01-31'")
            }
            // As a column's text is, but with its padding, which may be meant.
            Some(value) => Ok(lit(value.replacen(value.trim(), &text::tidy(value), 1))),
            None => refuse!("{other} cannot be used; dates are days, so write an interval as a number"),
        },
    }
}

#[derive(Default)]
struct Typist {
    inputs: Vec<(String, Type)>,
}

impl Typist {
    fn boxed(&mut self, expression: &Expr, wanted: Type) -> Result<Box<Expr>, Invalid> {
        self.give(expression, wanted).map(Box::new)
    }

    /// The expression as the wanted type.
    fn give(&mut self, expression: &Expr, wanted: Type) -> Result<Expr, Invalid> {
        if let (Some(number), Number) = (as_date(expression).or_else(|| as_number(expression)), wanted) {
            return Ok(lit(number + 0.0));
        }
        if wanted == Date && !matches!(expression, Expr::Column(_)) {
            return self.give(expression, Number);
        }
        let own = natural(expression).unwrap_or(wanted);
        let typed = self.rewrite(expression, own)?;
        Ok(match (own, wanted) {
            (Text, Unknown) => typed,
            _ if own == wanted => typed,
            (Boolean, _) => cast(typed, wanted.arrow()),
            (Number, Text | Unknown) => functions::number_to_text().call(vec![typed]),
            (_, Boolean) => refuse!(
                "{} is not true or false; compare it with something",
                expression.human_display()
            ),
            _ => refuse!(
                "{} is text where a number is needed; use CAST(… AS DOUBLE)",
                expression.human_display()
            ),
        })
    }

    fn binary(&mut self, BinaryExpr { left, op, right }: &BinaryExpr) -> Result<Expr, Invalid> {
        use Operator::*;
        let operands = match op {
            And | Or => Boolean,
            StringConcat => Text,
            Plus | Minus | Multiply | Divide | Modulo => Number,
            Lt | LtEq | Gt | GtEq => ordered(&[left, right]),
            Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom => common([&**left, right]).unwrap_or(Value),
            _ => refuse!("the operator {op} cannot be used"),
        };
        let dates = !op.is_numerical_operators() && operands == Number && (is_date(left) || is_date(right));
        let operands = if dates { Date } else { operands };
        let value = binary_expr(self.give(left, operands)?, *op, self.give(right, operands)?);
        Ok(if op.is_numerical_operators() {
            functions::tidy().call(vec![value])
        } else {
            value
        })
    }

    fn cast(&mut self, inner: &Expr, to: &DataType, lenient: bool) -> Result<Expr, Invalid> {
        let number = match (Type::of(to), natural(inner)) {
            (Some(Text), _) => return self.give(inner, Text),
            (Some(Boolean), None | Some(Boolean)) => return self.give(inner, Boolean),
            (_, Some(Text)) if as_date(inner).is_none() => {
                functions::text_to_number(lenient).call(vec![self.give(inner, Text)?])
            }
            (_, None) if lenient => functions::text_to_number(lenient).call(vec![self.give(inner, Unknown)?]),
            _ => self.give(inner, if to.is_temporal() { Date } else { Number })?,
        };
        Ok(match to {
            DataType::Boolean => number.not_eq(lit(0.0)),
            DataType::Date32 if let Some(days) = as_date(inner) => lit(days.floor()),
            DataType::Date32 => functions::find("floor")?.udf.call(vec![number]),
            _ if to.is_integer() => functions::find("trunc")?.udf.call(vec![number]),
            DataType::Float32 | DataType::Float64 | DataType::Timestamp(..) => number,
            _ => refuse!("CAST takes DOUBLE, BIGINT, VARCHAR, BOOLEAN, DATE or TIMESTAMP"),
        })
    }

    fn call(&mut self, call: &ScalarFunction, own: Type) -> Result<Expr, Invalid> {
        let function = functions::find(call.name())?;
        if !function.count.contains(&call.args.len()) {
            refuse!("{}() does not take {} argument(s)", call.name(), call.args.len());
        }
        let kinds = function
            .arguments
            .iter()
            .chain(function.arguments.last().into_iter().cycle());
        let argument = |(argument, kind): (&Expr, &Argument)| match *kind {
            Argument::Of(kind) => self.give(argument, kind),
            Argument::Whole => Ok(cast(self.give(argument, Number)?, DataType::Int64)),
            Argument::Same => self.give(argument, own),
        };
        let mut arguments: Vec<Expr> = call.args.iter().zip(kinds).map(argument).collect::<Result<_, _>>()?;
        if call.name() == "round" {
            arguments.resize(2, lit(0.0));
        }
        Ok(cast(function.udf.call(arguments), own.arrow()))
    }

    fn case(&mut self, case: &Case, own: Type) -> Result<Expr, Invalid> {
        let whens = case.when_then_expr.iter().map(|(when, _)| &**when);
        let compared = case
            .expr
            .as_deref()
            .map_or(Boolean, |subject| common(whens.chain([subject])).unwrap_or(Value));
        let branches = case
            .when_then_expr
            .iter()
            .map(|(when, then)| Ok((self.boxed(when, compared)?, self.boxed(then, own)?)));
        Ok(Expr::Case(Case {
            when_then_expr: branches.collect::<Result<_, Invalid>>()?,
            expr: case
                .expr
                .as_deref()
                .map(|subject| self.boxed(subject, compared))
                .transpose()?,
            else_expr: case
                .else_expr
                .as_deref()
                .map(|otherwise| self.boxed(otherwise, own))
                .transpose()?,
        }))
    }

    /// The expression in its `own` type, with each of its parts in the type that it needs.
    fn rewrite(&mut self, expression: &Expr, own: Type) -> Result<Expr, Invalid> {
        Ok(match expression {
            Expr::Column(column) => {
                let input = (column.name.clone(), own);
                let place = self
                    .inputs
                    .iter()
                    .position(|known| *known == input)
                    .unwrap_or(self.inputs.len());
                self.inputs.extend((place == self.inputs.len()).then_some(input));
                ident(input_name(place))
            }
            Expr::Alias(alias) => self.rewrite(&alias.expr, own)?,
            Expr::Literal(ScalarValue::Null, _) => cast(expression.clone(), own.arrow()),
            Expr::Literal(value, _) => literal(value)?,
            Expr::BinaryExpr(binary) => self.binary(binary)?,
            Expr::Negative(inner) => functions::tidy().call(vec![-self.give(inner, Number)?]),
            Expr::Not(inner) => Expr::Not(self.boxed(inner, Boolean)?),
            Expr::IsTrue(inner) => Expr::IsTrue(self.boxed(inner, Boolean)?),
            Expr::IsFalse(inner) => Expr::IsFalse(self.boxed(inner, Boolean)?),
            Expr::IsNotTrue(inner) => Expr::IsNotTrue(self.boxed(inner, Boolean)?),
            Expr::IsNotFalse(inner) => Expr::IsNotFalse(self.boxed(inner, Boolean)?),
            Expr::IsNull(inner) => Expr::IsNull(self.boxed(inner, natural(inner).unwrap_or(Text))?),
            Expr::IsNotNull(inner) => Expr::IsNotNull(self.boxed(inner, natural(inner).unwrap_or(Text))?),
            Expr::Like(like) => Expr::Like(Like {
                expr: self.boxed(&like.expr, Text)?,
                pattern: self.boxed(&like.pattern, Text)?,
                ..*like
            }),
            Expr::Between(Between {
                expr,
                negated,
                low,
                high,
            }) => {
                let kind = if is_date(low) || is_date(high) {
                    Date
                } else {
                    ordered(&[expr, low, high])
                };
                Expr::Between(Between::new(
                    self.boxed(expr, kind)?,
                    *negated,
                    self.boxed(low, kind)?,
                    self.boxed(high, kind)?,
                ))
            }
            Expr::InList(InList { expr, list, negated }) => {
                let kind = common(list.iter().chain([&**expr])).unwrap_or(Value);
                let list = list
                    .iter()
                    .map(|item| self.give(item, kind))
                    .collect::<Result<_, _>>()?;
                self.give(expr, kind)?.in_list(list, *negated)
            }
            Expr::Case(case) => self.case(case, own)?,
            Expr::Cast(Cast { expr, field }) => self.cast(expr, field.data_type(), false)?,
            Expr::TryCast(TryCast { expr, field }) => self.cast(expr, field.data_type(), true)?,
            Expr::ScalarFunction(call) => self.call(call, own)?,
            other => refuse!("{} cannot be used", other.human_display()),
        })
    }
}

/// The expression with every part typed, and the columns that it then reads, each named by [`input_name`].
pub fn typed(expression: &Expr, wanted: Option<Type>) -> Result<(Expr, Vec<(String, Type)>), Invalid> {
    let mut typist = Typist::default();
    Ok((
        typist.give(expression, wanted.or_else(|| natural(expression)).unwrap_or(Unknown))?,
        typist.inputs,
    ))
}
