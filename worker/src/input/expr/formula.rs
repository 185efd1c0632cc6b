//! A typed expression as a [`Formula`], which an export can write for another engine.

use arrow_schema::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{Between, Case, Cast, InList, Like, ScalarFunction};
use datafusion_expr::{BinaryExpr, Expr, Operator};
use policyjob_learn::decision::terms::TermKind;
use policyjob_learn::export::formula::{Arithmetic, CaseBranch, Formula, Function, Relation, ValueKind};
use policyjob_learn::{Invalid, refuse};

use super::types::Type;
use super::{Expression, inference, typing};

/// The most parts of a formula. Some operators repeat an operand, so nested ones multiply.
const MAX_PARTS: usize = 100_000;

/// Reads a term of some kind, or else a derived column.
pub(crate) fn read_formula(sql: &str, kind: Option<TermKind>) -> Result<Formula, Invalid> {
    let expression = match kind {
        Some(kind) => Expression::of_term(sql, kind)?,
        None => Expression::new(sql, None)?,
    };
    let mut translator = FormulaTranslator {
        inputs: &expression.inputs,
        parts: 0,
    };
    translator.formula(&expression.typed)
}

fn value_kind(kind: Type) -> ValueKind {
    match kind {
        Type::Number | Type::Date => ValueKind::Number,
        Type::Text => ValueKind::Text,
        Type::Boolean => ValueKind::Boolean,
        Type::Unknown | Type::Value => ValueKind::Stored,
    }
}

fn negated_if(is_negated: bool, formula: Formula) -> Formula {
    if is_negated {
        Formula::Not(formula.into())
    } else {
        formula
    }
}

/// A condition with NULL taken as false.
fn surely(condition: Formula) -> Formula {
    Formula::Call(Function::Coalesce, vec![condition, Formula::Boolean(false)])
}

fn only_if(condition: Formula, value: Formula, otherwise: Formula) -> Formula {
    Formula::Case(vec![CaseBranch { condition, value }], otherwise.into())
}

struct FormulaTranslator<'a> {
    inputs: &'a [(String, Type)],
    parts: usize,
}

impl FormulaTranslator<'_> {
    fn boxed(&mut self, expression: &Expr) -> Result<Box<Formula>, Invalid> {
        self.formula(expression).map(Box::new)
    }

    fn each(&mut self, expressions: &[Expr]) -> Result<Vec<Formula>, Invalid> {
        expressions.iter().map(|expression| self.formula(expression)).collect()
    }

    fn comparison(&mut self, left: &Expr, relation: Relation, right: &Expr) -> Result<Formula, Invalid> {
        Ok(Formula::Comparison(self.boxed(left)?, relation, self.boxed(right)?))
    }

    fn between(&mut self, subject: &Expr, low: &Expr, high: &Expr) -> Result<Formula, Invalid> {
        let above = self.comparison(subject, Relation::AtLeast, low)?;
        let below = self.comparison(subject, Relation::AtMost, high)?;
        Ok(Formula::And(above.into(), below.into()))
    }

    fn formula(&mut self, expression: &Expr) -> Result<Formula, Invalid> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            refuse!("it is nested too deeply");
        }
        Ok(match expression {
            Expr::Column(column) if let Some(index) = typing::input_index(&column.name) => {
                let (name, kind) = &self.inputs[index];
                Formula::Column(name.clone(), value_kind(*kind))
            }
            Expr::Literal(ScalarValue::Float64(Some(number)), _) => Formula::Number(*number),
            Expr::Literal(ScalarValue::Boolean(Some(truth)), _) => Formula::Boolean(*truth),
            Expr::Literal(ScalarValue::Utf8(Some(text)), _) => Formula::Text(text.clone()),
            Expr::BinaryExpr(binary) => self.binary(binary)?,
            Expr::Negative(inner) => match self.formula(inner)? {
                Formula::Number(number) => Formula::Number(-number),
                other => Formula::Arithmetic(Formula::Number(0.0).into(), Arithmetic::Subtract, other.into()),
            },
            Expr::Not(inner) => Formula::Not(self.boxed(inner)?),
            Expr::IsNull(inner) => Formula::IsNull(self.boxed(inner)?),
            Expr::IsNotNull(inner) => Formula::Not(Formula::IsNull(self.boxed(inner)?).into()),
            Expr::IsTrue(inner) => surely(self.formula(inner)?),
            Expr::IsNotTrue(inner) => Formula::Not(surely(self.formula(inner)?).into()),
            Expr::IsFalse(inner) => surely(Formula::Not(self.boxed(inner)?)),
            Expr::IsNotFalse(inner) => Formula::Not(surely(Formula::Not(self.boxed(inner)?)).into()),
            Expr::Between(Between {
                expr,
                negated,
                low,
                high,
            }) => negated_if(*negated, self.between(expr, low, high)?),
            Expr::InList(InList { expr, list, negated }) => {
                negated_if(*negated, Formula::In(self.boxed(expr)?, self.each(list)?))
            }
            Expr::Like(like) if like.escape_char.is_none() => self.like(like)?,
            Expr::Case(case) => self.case(case)?,
            Expr::Cast(Cast { expr, field }) => self.cast(expr, field.data_type())?,
            Expr::ScalarFunction(call) => self.call(call)?,
            _ => refuse!("it uses what not every engine has"),
        })
    }

    fn binary(&mut self, BinaryExpr { left, op, right }: &BinaryExpr) -> Result<Formula, Invalid> {
        let mut arithmetic = |operator| Ok(Formula::Arithmetic(self.boxed(left)?, operator, self.boxed(right)?));
        match op {
            Operator::Plus => arithmetic(Arithmetic::Add),
            Operator::Minus => arithmetic(Arithmetic::Subtract),
            Operator::Multiply => arithmetic(Arithmetic::Multiply),
            Operator::Divide => arithmetic(Arithmetic::Divide),
            Operator::Eq => self.comparison(left, Relation::Equal, right),
            Operator::NotEq => self.comparison(left, Relation::Unequal, right),
            Operator::Lt => self.comparison(left, Relation::Less, right),
            Operator::LtEq => self.comparison(left, Relation::AtMost, right),
            Operator::Gt => self.comparison(left, Relation::Greater, right),
            Operator::GtEq => self.comparison(left, Relation::AtLeast, right),
            Operator::And => Ok(Formula::And(self.boxed(left)?, self.boxed(right)?)),
            Operator::Or => Ok(Formula::Or(self.boxed(left)?, self.boxed(right)?)),
            Operator::StringConcat => Ok(Formula::Call(
                Function::Join,
                vec![self.formula(left)?, self.formula(right)?],
            )),
            Operator::IsDistinctFrom | Operator::IsNotDistinctFrom => {
                let [left_null, right_null] = [self.boxed(left)?, self.boxed(right)?].map(Formula::IsNull);
                let both_null = Formula::And(left_null.into(), right_null.into());
                let equal = self.comparison(left, Relation::Equal, right)?;
                let same = Formula::Call(Function::Coalesce, vec![equal, both_null]);
                Ok(negated_if(*op == Operator::IsDistinctFrom, same))
            }
            _ => refuse!("it uses the operator {op}"),
        }
    }

    fn like(&mut self, like: &Like) -> Result<Formula, Invalid> {
        let mut text = self.formula(&like.expr)?;
        let mut pattern = self.formula(&like.pattern)?;
        if like.case_insensitive
            && let Formula::Text(pattern) = &mut pattern
        {
            *pattern = pattern.to_lowercase();
            text = Formula::Call(Function::Lower, vec![text]);
        }
        Ok(negated_if(
            like.negated,
            Formula::Call(Function::Like, vec![text, pattern]),
        ))
    }

    fn case(&mut self, case: &Case) -> Result<Formula, Invalid> {
        let mut branches = Vec::new();
        for (when, then) in &case.when_then_expr {
            let condition = match &case.expr {
                Some(subject) => self.comparison(subject, Relation::Equal, when)?,
                None => self.formula(when)?,
            };
            let value = self.formula(then)?;
            branches.push(CaseBranch { condition, value });
        }
        let otherwise = case.else_expr.as_ref().map(|value| self.formula(value)).transpose()?;
        Ok(Formula::Case(
            branches,
            otherwise.unwrap_or(Formula::Null(ValueKind::Stored)).into(),
        ))
    }

    /// Whether a typed expression is a condition.
    fn is_condition(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Column(column) => {
                typing::input_index(&column.name).is_some_and(|at| self.inputs[at].1 == Type::Boolean)
            }
            Expr::Case(case) => case.when_then_expr.iter().any(|(_, then)| self.is_condition(then)),
            Expr::ScalarFunction(call) => call.name() == "between",
            other => inference::natural_type(other) == Some(Type::Boolean),
        }
    }

    /// Typing casts a NULL, a condition that is wanted as something else, and each call to its own type.
    fn cast(&mut self, inner: &Expr, target: &DataType) -> Result<Formula, Invalid> {
        let kind = Type::from_arrow(target).map_or(ValueKind::Stored, value_kind);
        if matches!(inner, Expr::Literal(ScalarValue::Null, _)) {
            return Ok(Formula::Null(kind));
        }
        let [no, yes] = match kind {
            _ if !self.is_condition(inner) => return self.formula(inner),
            ValueKind::Number => [0.0, 1.0].map(Formula::Number),
            ValueKind::Text => ["false", "true"].map(|word| Formula::Text(word.into())),
            ValueKind::Boolean | ValueKind::Stored => return self.formula(inner),
        };
        let if_false = only_if(Formula::Not(self.boxed(inner)?), no, Formula::Null(kind));
        Ok(only_if(self.formula(inner)?, yes, if_false))
    }

    fn call(&mut self, call: &ScalarFunction) -> Result<Formula, Invalid> {
        Ok(match (call.name(), &call.args[..]) {
            ("tidy", [value]) => self.formula(value)?,
            ("between", [subject, low, high]) => self.between(subject, low, high)?,
            ("nullif", [value, unwanted]) => {
                let is_unwanted = self.comparison(value, Relation::Equal, unwanted)?;
                only_if(is_unwanted, Formula::Null(ValueKind::Stored), self.formula(value)?)
            }
            ("concat", parts) => {
                let mut joined = Formula::Text(String::new());
                for part in self.each(parts)? {
                    let part = Formula::Call(Function::Coalesce, vec![part, Formula::Text(String::new())]);
                    joined = Formula::Call(Function::Join, vec![joined, part]);
                }
                joined
            }
            (name, arguments) if let Ok(function) = name.parse() => Formula::Call(function, self.each(arguments)?),
            ("remainder", _) => refuse!("it uses %, which engines work out differently"),
            ("try_number", _) => refuse!("it uses TRY_CAST, which not every engine has"),
            _ => refuse!("it takes a number as text, which engines spell differently"),
        })
    }
}
