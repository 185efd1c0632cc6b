//! A [`Formula`] in an ONNX graph. Each value is a double: NaN for NULL, and 1 or 0 for a condition.

use std::collections::BTreeSet;

use super::graph::{OnnxGraph, Tensor};
use super::proto::ElementType;
use crate::data::text::{NULLS, fold};
use crate::export::formula::{Arithmetic, CaseBranch, Formula, Function, Relation, ValueKind};
use crate::{Invalid, refuse};

/// Adds the folded names of the columns that a formula reads as numbers.
pub(super) fn add_numeric_columns(formula: &Formula, names: &mut BTreeSet<String>) {
    let parts: Vec<&Formula> = match formula {
        Formula::Column(name, ValueKind::Number | ValueKind::Boolean) => {
            names.insert(fold(name));
            return;
        }
        Formula::Column(..) | Formula::Null(_) | Formula::Number(_) | Formula::Text(_) | Formula::Boolean(_) => return,
        Formula::Arithmetic(left, _, right)
        | Formula::Comparison(left, _, right)
        | Formula::And(left, right)
        | Formula::Or(left, right) => vec![left, right],
        Formula::Not(inner) | Formula::IsNull(inner) => vec![inner],
        Formula::In(subject, items) => items.iter().chain([&**subject]).collect(),
        Formula::Case(branches, otherwise) => {
            let parts = branches.iter().flat_map(|branch| [&branch.condition, &branch.value]);
            parts.chain([&**otherwise]).collect()
        }
        Formula::Call(_, arguments) => arguments.iter().collect(),
    };
    for part in parts {
        add_numeric_columns(part, names);
    }
}

impl OnnxGraph {
    /// Whether a condition's value is neither 0 nor NULL.
    pub fn holds(&self, value: &str) -> Tensor {
        self.apply("Greater", &[&self.apply("Abs", &[value]), &self.double(0.0)])
    }

    pub fn is_present(&self, value: &str) -> Tensor {
        self.apply("Equal", &[value, value])
    }

    fn or_null(&self, is_known: &str, value: &str) -> Tensor {
        self.apply("Where", &[is_known, value, &self.double(f64::NAN)])
    }

    fn finite(&self, value: &str) -> Tensor {
        let is_finite = self.apply("Less", &[&self.apply("Abs", &[value]), &self.double(f64::INFINITY)]);
        self.or_null(&is_finite, value)
    }

    fn negation(&self, condition: &str) -> Tensor {
        self.apply("Sub", &[&self.double(1.0), condition])
    }

    /// It is true if either is, and otherwise NULL if either is.
    fn either(&self, left: &str, right: &str) -> Tensor {
        let one_holds = self.apply("Or", &[&self.holds(left), &self.holds(right)]);
        self.apply(
            "Where",
            &[&one_holds, &self.double(1.0), &self.apply("Add", &[left, right])],
        )
    }

    fn coalesce(&self, value: &str, otherwise: &str) -> Tensor {
        self.apply("Where", &[&self.is_present(value), value, otherwise])
    }

    fn compare(&self, left: &str, relation: Relation, right: &str) -> Tensor {
        // The inputs are floats, so an input of 0.1 equals the constant 0.1 only once that is rounded too.
        let rounded = [left, right].map(|value| self.cast(value, ElementType::Float));
        let operator = match relation {
            Relation::Equal | Relation::Unequal => "Equal",
            Relation::Less => "Less",
            Relation::AtMost => "LessOrEqual",
            Relation::Greater => "Greater",
            Relation::AtLeast => "GreaterOrEqual",
        };
        let mut truth = self.cast(&self.apply(operator, &[&rounded[0], &rounded[1]]), ElementType::Double);
        if relation == Relation::Unequal {
            truth = self.negation(&truth);
        }
        let are_present = self.apply("And", &[&self.is_present(left), &self.is_present(right)]);
        self.or_null(&are_present, &truth)
    }

    /// Whether a column's text is one of some constants.
    fn text_among(&self, column: &str, items: &[Formula]) -> Result<Tensor, Invalid> {
        let mut pairs = Vec::new();
        for item in items {
            let Formula::Text(text) = item else {
                refuse!("it compares text with other than a constant")
            };
            pairs.push((text.as_str(), 1.0));
        }
        pairs.extend([""].into_iter().chain(NULLS).map(|null| (null, f32::NAN)));
        let texts = self.column(column, ElementType::String)?;
        Ok(self.cast(&self.encode(&texts, pairs), ElementType::Double))
    }

    fn number_column(&self, name: &str) -> Result<Tensor, Invalid> {
        Ok(self.cast(&self.column(name, ElementType::Float)?, ElementType::Double))
    }
}

pub(super) struct FormulaWriter<'a> {
    pub graph: &'a OnnxGraph,
    /// The folded names of the columns that some term reads as numbers.
    pub numeric_columns: &'a BTreeSet<String>,
}

impl FormulaWriter<'_> {
    pub fn write(&self, formula: &Formula) -> Result<Tensor, Invalid> {
        let graph = self.graph;
        Ok(match formula {
            Formula::Column(name, ValueKind::Number) => graph.number_column(name)?,
            Formula::Column(name, ValueKind::Boolean) => {
                graph.compare(&graph.number_column(name)?, Relation::Unequal, &graph.double(0.0))
            }
            Formula::Column(..) | Formula::Text(_) => refuse!("it works on text, or compares two columns"),
            Formula::Null(_) => graph.double(f64::NAN),
            Formula::Number(number) => graph.double(*number),
            Formula::Boolean(truth) => graph.double(f64::from(*truth)),
            Formula::Arithmetic(left, operator, right) => {
                let operator = match operator {
                    Arithmetic::Add => "Add",
                    Arithmetic::Subtract => "Sub",
                    Arithmetic::Multiply => "Mul",
                    Arithmetic::Divide => "Div",
                };
                graph.finite(&graph.apply(operator, &[&self.write(left)?, &self.write(right)?]))
            }
            Formula::Comparison(left, relation, right) => self.comparison(left, *relation, right)?,
            Formula::And(left, right) => {
                let [left, right] = [self.write(left)?, self.write(right)?].map(|side| graph.negation(&side));
                graph.negation(&graph.either(&left, &right))
            }
            Formula::Or(left, right) => graph.either(&self.write(left)?, &self.write(right)?),
            Formula::Not(inner) => graph.negation(&self.write(inner)?),
            Formula::IsNull(inner) => {
                let is_present = graph.is_present(&self.tested_for_null(inner)?);
                graph.negation(&graph.cast(&is_present, ElementType::Double))
            }
            Formula::In(subject, items) => self.is_in(subject, items)?,
            Formula::Case(branches, otherwise) => {
                let mut result = self.write(otherwise)?;
                for CaseBranch { condition, value } in branches.iter().rev() {
                    let holds = graph.holds(&self.write(condition)?);
                    result = graph.apply("Where", &[&holds, &self.write(value)?, &result]);
                }
                result
            }
            Formula::Call(function, arguments) => self.call(*function, arguments)?,
        })
    }

    /// `IS NULL` reads any column as text, so this takes the column's type from its other uses.
    fn tested_for_null(&self, operand: &Formula) -> Result<Tensor, Invalid> {
        let Formula::Column(name, ValueKind::Text) = operand else {
            return self.write(operand);
        };
        if self.graph.column_type(name) == Some(ElementType::Float) || self.numeric_columns.contains(&fold(name)) {
            return self.graph.number_column(name);
        }
        self.graph.text_among(name, &[])
    }

    fn comparison(&self, left: &Formula, relation: Relation, right: &Formula) -> Result<Tensor, Invalid> {
        let graph = self.graph;
        Ok(match (left, right, relation) {
            (Formula::Column(name, ValueKind::Text), text, Relation::Equal | Relation::Unequal)
            | (text, Formula::Column(name, ValueKind::Text), Relation::Equal | Relation::Unequal) => {
                let is_equal = graph.text_among(name, std::slice::from_ref(text))?;
                match relation {
                    Relation::Equal => is_equal,
                    _ => graph.negation(&is_equal),
                }
            }
            _ => graph.compare(&self.write(left)?, relation, &self.write(right)?),
        })
    }

    fn is_in(&self, subject: &Formula, items: &[Formula]) -> Result<Tensor, Invalid> {
        let graph = self.graph;
        if let Formula::Column(name, ValueKind::Text) = subject {
            return graph.text_among(name, items);
        }
        let subject = self.write(subject)?;
        let mut result = graph.double(0.0);
        for item in items {
            result = graph.either(&result, &graph.compare(&subject, Relation::Equal, &self.write(item)?));
        }
        Ok(result)
    }

    fn call(&self, function: Function, arguments: &[Formula]) -> Result<Tensor, Invalid> {
        let graph = self.graph;
        let Some((first, rest)) = arguments.split_first() else {
            refuse!("it has {function} of nothing")
        };
        let operator = match function {
            Function::Abs => "Abs",
            Function::Sqrt => "Sqrt",
            Function::Exp => "Exp",
            Function::Ln => "Log",
            Function::Greatest => "Greater",
            Function::Least => "Less",
            Function::Coalesce => "",
            _ => refuse!("it uses {function}"),
        };

        let mut result = self.write(first)?;
        if !matches!(function, Function::Greatest | Function::Least | Function::Coalesce) {
            return Ok(graph.finite(&graph.apply(operator, &[&result])));
        }
        for argument in rest {
            let next = self.write(argument)?;
            result = graph.coalesce(&result, &next);
            if function != Function::Coalesce {
                result = graph.apply("Where", &[&graph.apply(operator, &[&next, &result]), &next, &result]);
            }
        }
        Ok(result)
    }
}
