//! A join's aggregates. Each is made of one or two measures: a number for each matching row, and a way to combine them.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, TimestampMicrosecondArray};
use arrow_schema::{DataType, TimeUnit};
use datafusion_sql::sqlparser::ast::{DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArguments};
use policyjob_learn::{Invalid, refuse};
use serde::{Deserialize, Serialize};

use super::SqlInput;
use super::measures::Combine;
use crate::input::cells::parse::MICROS_PER_DAY;
use crate::input::expr::{Expression, Type, syntax};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum AggregateFunction {
    Sum,
    Count,
    Min,
    Max,
    Avg,
}

/// An aggregate as the job writes it.
pub(super) struct AggregateCall {
    function: AggregateFunction,
    /// None for `count(*)`.
    argument: Option<Expr>,
    filter: Option<Expr>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Measure {
    pub combine: Combine,
    /// NULL for a row that does not count.
    pub sql: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Aggregate {
    pub name: String,
    function: AggregateFunction,
    is_date: bool,
    pub measures: Vec<Measure>,
    /// What its measures read of the left rows, and of the right ones.
    left_inputs: Vec<SqlInput>,
    right_inputs: Vec<SqlInput>,
}

impl AggregateCall {
    pub(super) fn parse(sql: &str) -> Result<Self, Invalid> {
        let usage = "write one of sum, count, min, max and avg, as in sum(amount) FILTER (WHERE status = 'paid'); \
                     compute with its result in derive";
        syntax::check_dates_are_quoted(sql)?;
        let Expr::Function(call) = syntax::parse_unchecked(sql)? else {
            refuse!("{usage}")
        };
        let function = match call.name.to_string().to_lowercase().as_str() {
            "sum" => AggregateFunction::Sum,
            "count" => AggregateFunction::Count,
            "min" => AggregateFunction::Min,
            "max" => AggregateFunction::Max,
            "avg" => AggregateFunction::Avg,
            _ => refuse!("{usage}"),
        };
        let FunctionArguments::List(arguments) = call.args else {
            refuse!("{usage}")
        };
        if arguments.duplicate_treatment == Some(DuplicateTreatment::Distinct) {
            refuse!("DISTINCT cannot be used");
        }
        let has_clauses = call.over.is_some() || call.null_treatment.is_some() || !call.within_group.is_empty();
        let argument = match &arguments.args[..] {
            _ if has_clauses || !arguments.clauses.is_empty() || call.parameters != FunctionArguments::None => {
                refuse!("{usage}")
            }
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if function == AggregateFunction::Count => None,
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] => Some(argument.clone()),
            _ => refuse!("{usage}"),
        };
        Ok(Self {
            function,
            argument,
            filter: call.filter.map(|filter| *filter),
        })
    }

    /// The column whose lowest or highest value it is, if it is that.
    pub(super) fn extreme_of(&self) -> Option<&str> {
        match (self.function, &self.argument) {
            (AggregateFunction::Min | AggregateFunction::Max, Some(Expr::Identifier(name))) => Some(&name.value),
            _ => None,
        }
    }

    fn measures(&self, is_date: bool) -> Vec<Measure> {
        let measure = |combine: Combine, value: String| Measure {
            combine,
            sql: match &self.filter {
                Some(filter) => format!("CASE WHEN {filter} THEN {value} END"),
                None => value,
            },
        };
        let Some(argument) = &self.argument else {
            return vec![measure(Combine::Sum, "1".into())];
        };
        let value = if is_date {
            format!("CAST({argument} AS TIMESTAMP)")
        } else {
            argument.to_string()
        };
        let count = measure(Combine::Sum, format!("CASE WHEN ({argument}) IS NOT NULL THEN 1 END"));
        match self.function {
            AggregateFunction::Sum => vec![measure(Combine::Sum, value)],
            AggregateFunction::Count => vec![count],
            AggregateFunction::Min => vec![measure(Combine::Min, value)],
            AggregateFunction::Max => vec![measure(Combine::Max, value)],
            AggregateFunction::Avg => vec![measure(Combine::Sum, value), count],
        }
    }

    /// `is_left` says on which side a column is.
    pub(super) fn bind(
        &self,
        name: &str,
        is_date: bool,
        is_left: impl Fn(&str) -> Result<bool, Invalid>,
    ) -> Result<Aggregate, Invalid> {
        let mut aggregate = Aggregate {
            name: name.into(),
            function: self.function,
            is_date,
            measures: self.measures(is_date),
            left_inputs: Vec::new(),
            right_inputs: Vec::new(),
        };
        for measure in &aggregate.measures {
            for input in measure.expression()?.inputs {
                let side = if is_left(&input.0)? {
                    &mut aggregate.left_inputs
                } else {
                    &mut aggregate.right_inputs
                };
                side.push(input);
            }
        }
        Ok(aggregate)
    }
}

impl Measure {
    pub(super) fn expression(&self) -> Result<Expression, Invalid> {
        Expression::new(&self.sql, Some(Type::Number))
    }
}

/// What some aggregates read of one side, each once.
pub(super) fn inputs(aggregates: &[Aggregate], of_left: bool) -> Vec<SqlInput> {
    let mut inputs = Vec::new();
    for aggregate in aggregates {
        for input in if of_left {
            &aggregate.left_inputs
        } else {
            &aggregate.right_inputs
        } {
            if !inputs.contains(input) {
                inputs.push(input.clone());
            }
        }
    }
    inputs
}

impl Aggregate {
    pub(super) fn data_type(&self) -> DataType {
        match self.function {
            AggregateFunction::Count => DataType::Int64,
            _ if self.is_date => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ => DataType::Float64,
        }
    }

    /// Its column, from those of its measures, in which NaN stands for no row.
    pub(super) fn finish(&self, measures: &[Vec<f64>]) -> ArrayRef {
        let first = measures[0]
            .iter()
            .map(|&value| (!value.is_nan()).then_some(value + 0.0));
        match self.function {
            AggregateFunction::Sum => Arc::new(Float64Array::from_iter_values(first.map(|sum| sum.unwrap_or(0.0)))),
            AggregateFunction::Count => Arc::new(Int64Array::from_iter_values(
                first.map(|count| count.unwrap_or(0.0) as i64),
            )),
            AggregateFunction::Avg => {
                let means = first
                    .zip(&measures[1])
                    .map(|(sum, &count)| sum.filter(|_| count > 0.0).map(|sum| sum / count));
                Arc::new(means.collect::<Float64Array>())
            }
            AggregateFunction::Min | AggregateFunction::Max if self.is_date => {
                let micros = first.map(|days| Some((days? * MICROS_PER_DAY as f64).round() as i64));
                Arc::new(micros.collect::<TimestampMicrosecondArray>())
            }
            AggregateFunction::Min | AggregateFunction::Max => Arc::new(first.collect::<Float64Array>()),
        }
    }
}
