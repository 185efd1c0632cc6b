//! Gives every part of an expression one of three types, and decides how each column is read.

use arrow_schema::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{Between, Case, Cast, InList, Like, ScalarFunction, TryCast};
use datafusion_expr::{BinaryExpr, Expr, Operator, binary_expr, cast, ident, lit};
use policyjob_learn::data::text;
use policyjob_learn::{Invalid, refuse};

use super::functions::{self, SqlParameter};
use super::inference::{equality_type, is_date, natural_type, ordering_type, quoted_date, quoted_number};
use super::types::Type::{self, Boolean, Date, Number, Text, Unknown};
use super::udfs::{self, CastMode};
use crate::input::cells::parse;

/// An expression with every part typed.
pub(crate) struct TypedExpr {
    /// It refers to its inputs by [`input_name`].
    pub expression: Expr,
    /// The columns that it reads, each as some type. One column may be read as several.
    pub inputs: Vec<(String, Type)>,
}

/// Without a `wanted` type, the expression has its natural one.
pub(crate) fn assign_types(expression: &Expr, wanted: Option<Type>) -> Result<TypedExpr, Invalid> {
    let wanted = wanted.or_else(|| natural_type(expression)).unwrap_or(Unknown);
    let mut checker = TypeChecker::default();
    let expression = checker.coerce(expression, wanted)?;
    Ok(TypedExpr {
        expression,
        inputs: checker.inputs,
    })
}

/// The name of the input at `index`.
pub(crate) fn input_name(index: usize) -> String {
    index.to_string()
}

/// The inverse of [`input_name`].
pub(crate) fn input_index(name: &str) -> Option<usize> {
    name.parse().ok()
}

fn literal(value: &ScalarValue) -> Result<Expr, Invalid> {
    match value {
        ScalarValue::Int64(Some(number)) => integer_literal((*number).into()),
        ScalarValue::UInt64(Some(number)) => integer_literal((*number).into()),
        ScalarValue::Float64(Some(number)) => Ok(number_literal(*number)),
        ScalarValue::Boolean(Some(value)) => Ok(lit(*value)),
        other => match other.try_as_str().flatten() {
            Some(value) => text_literal(value),
            None => refuse!("{other} cannot be used; dates are days, so write an interval as a number"),
        },
    }
}

fn integer_literal(number: i128) -> Result<Expr, Invalid> {
    if number.abs() > parse::MAX_EXACT_INTEGER {
        refuse!("{number} has too many digits for a number; put it in quotes to compare it as text");
    }
    Ok(lit(number as f64))
}

fn number_literal(number: f64) -> Expr {
    // The addition turns −0 into 0.
    lit(number + 0.0)
}

fn text_literal(value: &str) -> Result<Expr, Invalid> {
    if parse::resembles_date(value) && parse::date(value).is_none() {
        refuse!("'{value}' could be read in several ways; write a date as '2024-01-31'");
    }
    // As a column's text is, but with its padding, which may be meant.
    Ok(lit(value.replacen(value.trim(), &text::tidy(value), 1)))
}

/// The name of a column that stands alone, or is only cast to a type of number.
fn column_under_casts(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Column(column) => Some(&column.name),
        Expr::Cast(Cast { expr, field }) if field.data_type().is_numeric() => column_under_casts(expr),
        _ => None,
    }
}

/// The type that both operands of an operator are given.
fn operand_type(BinaryExpr { left, op, right }: &BinaryExpr) -> Result<Type, Invalid> {
    use Operator::*;
    let compared_as = match op {
        And | Or => return Ok(Boolean),
        StringConcat => return Ok(Text),
        Plus | Minus | Multiply | Divide | Modulo => return Ok(Number),
        Lt | LtEq | Gt | GtEq => ordering_type(&[left, right]),
        Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom => equality_type([left.as_ref(), right]),
        _ => refuse!("the operator {op} cannot be used"),
    };
    let compares_dates = compared_as == Number && (is_date(left) || is_date(right));
    Ok(if compares_dates { Date } else { compared_as })
}

/// Rewrites an expression from the top down, and collects its inputs in the order in which it meets them.
#[derive(Default)]
struct TypeChecker {
    inputs: Vec<(String, Type)>,
}

impl TypeChecker {
    /// The expression as the wanted type.
    fn coerce(&mut self, expression: &Expr, wanted: Type) -> Result<Expr, Invalid> {
        if wanted == Number
            && let Some(number) = quoted_date(expression).or_else(|| quoted_number(expression))
        {
            return Ok(number_literal(number));
        }
        if wanted == Date && !matches!(expression, Expr::Column(_)) {
            return self.coerce(expression, Number);
        }

        let own = natural_type(expression).unwrap_or(wanted);
        let typed = self.rewrite(expression, own)?;
        match (own, wanted) {
            _ if own == wanted => Ok(typed),
            (Text, Unknown) => Ok(typed),
            (Boolean, _) => Ok(cast(typed, wanted.arrow())),
            (Number, Text | Unknown) => Ok(udfs::number_to_text().call(vec![typed])),
            (_, Boolean) => refuse!(
                "{} is not true or false; compare it with something",
                expression.human_display()
            ),
            _ => refuse!(
                "{} is text where a number is needed; use CAST(… AS DOUBLE)",
                expression.human_display()
            ),
        }
    }

    fn coerce_boxed(&mut self, expression: &Expr, wanted: Type) -> Result<Box<Expr>, Invalid> {
        self.coerce(expression, wanted).map(Box::new)
    }

    fn coerce_optional(&mut self, expression: Option<&Expr>, wanted: Type) -> Result<Option<Box<Expr>>, Invalid> {
        expression
            .map(|expression| self.coerce_boxed(expression, wanted))
            .transpose()
    }

    /// The expression in its `own` type, with each of its parts in the type that it needs.
    fn rewrite(&mut self, expression: &Expr, own: Type) -> Result<Expr, Invalid> {
        Ok(match expression {
            Expr::Column(column) => self.column(&column.name, own),
            Expr::Alias(alias) => self.rewrite(&alias.expr, own)?,
            Expr::Literal(ScalarValue::Null, _) => cast(expression.clone(), own.arrow()),
            Expr::Literal(value, _) => literal(value)?,
            Expr::BinaryExpr(binary) => self.binary(binary)?,
            Expr::Negative(inner) => udfs::tidy().call(vec![-self.coerce(inner, Number)?]),
            Expr::Not(inner) => Expr::Not(self.coerce_boxed(inner, Boolean)?),
            Expr::IsTrue(inner) => Expr::IsTrue(self.coerce_boxed(inner, Boolean)?),
            Expr::IsFalse(inner) => Expr::IsFalse(self.coerce_boxed(inner, Boolean)?),
            Expr::IsNotTrue(inner) => Expr::IsNotTrue(self.coerce_boxed(inner, Boolean)?),
            Expr::IsNotFalse(inner) => Expr::IsNotFalse(self.coerce_boxed(inner, Boolean)?),
            Expr::IsNull(inner) => Expr::IsNull(self.null_test_operand(inner)?),
            Expr::IsNotNull(inner) => Expr::IsNotNull(self.null_test_operand(inner)?),
            Expr::Like(like) => Expr::Like(Like {
                expr: self.coerce_boxed(&like.expr, Text)?,
                pattern: self.coerce_boxed(&like.pattern, Text)?,
                ..*like
            }),
            Expr::Between(between) => self.between(between)?,
            Expr::InList(in_list) => self.in_list(in_list)?,
            Expr::Case(case) => self.case(case, own)?,
            Expr::Cast(Cast { expr, field }) => self.cast(expr, field.data_type(), CastMode::Strict)?,
            Expr::TryCast(TryCast { expr, field }) => self.cast(expr, field.data_type(), CastMode::Lenient)?,
            Expr::ScalarFunction(call) => self.call(call, own)?,
            other => refuse!("{} cannot be used", other.human_display()),
        })
    }

    /// A reference to the input that reads a column as a type, which is added if it is new.
    fn column(&mut self, name: &str, kind: Type) -> Expr {
        let input = (name.to_owned(), kind);
        let index = match self.inputs.iter().position(|known| *known == input) {
            Some(index) => index,
            None => {
                self.inputs.push(input);
                self.inputs.len() - 1
            }
        };
        ident(input_name(index))
    }

    fn null_test_operand(&mut self, operand: &Expr) -> Result<Box<Expr>, Invalid> {
        self.coerce_boxed(operand, natural_type(operand).unwrap_or(Text))
    }

    fn binary(&mut self, binary: &BinaryExpr) -> Result<Expr, Invalid> {
        let kind = operand_type(binary)?;
        let left = self.coerce(&binary.left, kind)?;
        let right = self.coerce(&binary.right, kind)?;

        if binary.op == Operator::Modulo {
            let digits = match column_under_casts(&binary.left) {
                Some(name) => self.column(name, Unknown),
                None => lit(ScalarValue::Utf8(None)),
            };
            return Ok(udfs::remainder().call(vec![left, digits, right]));
        }
        let value = binary_expr(left, binary.op, right);
        if binary.op.is_numerical_operators() {
            return Ok(udfs::tidy().call(vec![value]));
        }
        Ok(value)
    }

    fn between(&mut self, between: &Between) -> Result<Expr, Invalid> {
        let Between { expr, low, high, .. } = between;
        let kind = if is_date(low) || is_date(high) {
            Date
        } else {
            ordering_type(&[expr, low, high])
        };

        let subject = self.coerce_boxed(expr, kind)?;
        let low = self.coerce_boxed(low, kind)?;
        let high = self.coerce_boxed(high, kind)?;
        if subject.try_as_col().is_some() {
            return Ok(Expr::Between(Between::new(subject, between.negated, low, high)));
        }
        // DataFusion computes the subject twice, which doubles the work with each BETWEEN inside it.
        let is_between = udfs::between(kind).call(vec![*subject, *low, *high]);
        Ok(if between.negated { !is_between } else { is_between })
    }

    fn in_list(&mut self, InList { expr, list, negated }: &InList) -> Result<Expr, Invalid> {
        let kind = equality_type(list.iter().chain([expr.as_ref()]));
        let mut items = Vec::new();
        for item in list {
            items.push(self.coerce(item, kind)?);
        }
        Ok(self.coerce(expr, kind)?.in_list(items, *negated))
    }

    fn case(&mut self, case: &Case, own: Type) -> Result<Expr, Invalid> {
        let subject = case.expr.as_deref();
        let when_type = match subject {
            Some(subject) => {
                let whens = case.when_then_expr.iter().map(|(when, _)| when.as_ref());
                equality_type(whens.chain([subject]))
            }
            None => Boolean,
        };

        let mut when_then_expr = Vec::new();
        for (when, then) in &case.when_then_expr {
            let when = self.coerce_boxed(when, when_type)?;
            let then = self.coerce_boxed(then, own)?;
            when_then_expr.push((when, then));
        }
        Ok(Expr::Case(Case {
            when_then_expr,
            expr: self.coerce_optional(subject, when_type)?,
            else_expr: self.coerce_optional(case.else_expr.as_deref(), own)?,
        }))
    }

    fn cast(&mut self, inner: &Expr, target: &DataType, mode: CastMode) -> Result<Expr, Invalid> {
        // Every cast that does not return here goes by way of a number.
        let number = match (natural_type(inner), Type::from_arrow(target)) {
            (_, Some(Text)) => return self.coerce(inner, Text),
            (None | Some(Boolean), Some(Boolean)) => return self.coerce(inner, Boolean),
            (Some(Text), _) if quoted_date(inner).is_none() => {
                udfs::text_to_number(mode).call(vec![self.coerce(inner, Text)?])
            }
            (None, _) if mode == CastMode::Lenient => {
                udfs::text_to_number(mode).call(vec![self.coerce(inner, Unknown)?])
            }
            _ if target.is_temporal() => self.coerce(inner, Date)?,
            _ => self.coerce(inner, Number)?,
        };

        Ok(match target {
            DataType::Boolean => number.not_eq(lit(0.0)),
            DataType::Date32 if let Some(days) = quoted_date(inner) => lit(days.floor()),
            DataType::Date32 => functions::find("floor")?.udf.call(vec![number]),
            _ if target.is_integer() => functions::find("trunc")?.udf.call(vec![number]),
            DataType::Float32 | DataType::Float64 | DataType::Timestamp(..) => number,
            _ => refuse!("CAST takes DOUBLE, BIGINT, VARCHAR, BOOLEAN, DATE or TIMESTAMP"),
        })
    }

    fn call(&mut self, call: &ScalarFunction, own: Type) -> Result<Expr, Invalid> {
        let function = functions::find(call.name())?;
        if !function.arity.contains(&call.args.len()) {
            refuse!("{}() does not take {} argument(s)", call.name(), call.args.len());
        }

        let mut arguments = Vec::new();
        for (index, argument) in call.args.iter().enumerate() {
            arguments.push(match function.parameter(index) {
                SqlParameter::Of(kind) => self.coerce(argument, kind)?,
                SqlParameter::Whole => cast(self.coerce(argument, Number)?, DataType::Int64),
                SqlParameter::Same => self.coerce(argument, own)?,
            });
        }
        if call.name() == "round" && arguments.len() == 1 {
            let decimals = lit(0.0);
            arguments.push(decimals);
        }
        Ok(cast(function.udf.call(arguments), own.arrow()))
    }
}
