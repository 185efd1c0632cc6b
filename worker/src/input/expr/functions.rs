//! The functions that SQL may use. Each gives the same bits on every machine and every day.

use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, StringArray};
use chrono::{Datelike, Timelike};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{TableReference, exec_err, plan_err};
use datafusion_expr::planner::{ContextProvider, ExprPlanner};
use datafusion_expr::{
    AggregateUDF, ColumnarValue, HigherOrderUDF, ScalarUDF, TableSource, Volatility, WindowUDF, create_udf,
};
use datafusion_functions::{core, datetime, string, unicode};
use policyjob_learn::data::date;
use policyjob_learn::data::text::{self, Reading};
use policyjob_learn::phrase::{quote, suggestion};
use policyjob_learn::{Invalid, refuse};

use super::Type::{self, Boolean, Number, Text};

type Computed<T> = datafusion_common::Result<T>;

#[derive(Clone, Copy)]
pub enum Argument {
    Of(Type),
    /// A number without its fraction.
    Whole,
    /// Of the type of the function's own value.
    Same,
}

pub struct Function {
    /// The first is the one that DataFusion knows it by.
    pub names: &'static [&'static str],
    pub udf: Arc<ScalarUDF>,
    /// The last may be repeated.
    pub arguments: Vec<Argument>,
    pub count: std::ops::RangeInclusive<usize>,
    /// None if it is that of the arguments.
    pub value: Option<Type>,
}

fn own(
    name: &str,
    inputs: &[Type],
    value: Type,
    compute: impl Fn(&[ArrayRef]) -> Computed<ArrayRef> + Send + Sync + 'static,
) -> Arc<ScalarUDF> {
    let call = move |values: &[ColumnarValue]| {
        let result = compute(&ColumnarValue::values_to_arrays(values)?)?;
        match values.iter().all(|value| matches!(value, ColumnarValue::Scalar(_))) {
            true => datafusion_common::ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
            false => Ok(ColumnarValue::Array(result)),
        }
    };
    let inputs = inputs.iter().map(|input| input.arrow()).collect();
    Arc::new(create_udf(
        name,
        inputs,
        value.arrow(),
        Volatility::Immutable,
        Arc::new(call),
    ))
}

fn numbers(array: &ArrayRef) -> impl Iterator<Item = Option<f64>> {
    array.as_primitive::<Float64Type>().iter()
}

/// A column in which what is not finite is NULL, and −0 is 0.
fn finite(values: impl Iterator<Item = Option<f64>>) -> Computed<ArrayRef> {
    Ok(Arc::new(
        values
            .map(|value| value.filter(|value| value.is_finite()).map(|value| value + 0.0))
            .collect::<Float64Array>(),
    ))
}

fn unary(name: &str, apply: fn(f64) -> f64) -> Arc<ScalarUDF> {
    own(name, &[Number], Number, move |inputs| {
        finite(numbers(&inputs[0]).map(|value| value.map(apply)))
    })
}

/// Follows all arithmetic.
pub fn tidy() -> Arc<ScalarUDF> {
    unary("tidy", |value| value)
}

pub fn number_to_text() -> Arc<ScalarUDF> {
    own("text", &[Number], Text, |inputs| {
        Ok(Arc::new(
            numbers(&inputs[0])
                .map(|value| Some(value?.to_string()))
                .collect::<StringArray>(),
        ))
    })
}

/// If it is `lenient`, what is not a number gives NULL and not an error.
pub fn text_to_number(lenient: bool) -> Arc<ScalarUDF> {
    own(
        if lenient { "try_number" } else { "number" },
        &[Text],
        Number,
        move |inputs| {
            let number = |cell: Option<&str>| match text::read(cell.map(str::trim).filter(|cell| !cell.is_empty())) {
                Reading::Number(number) | Reading::Date(number) => Ok(Some(number)),
                Reading::Boolean(value) => Ok(Some(value.into())),
                Reading::Word(word) if !lenient => {
                    exec_err!("{} is not a number; TRY_CAST would give NULL", quote(word))
                }
                _ => Ok(None),
            };
            finite(
                inputs[0]
                    .as_string::<i32>()
                    .iter()
                    .map(number)
                    .collect::<Computed<Vec<_>>>()?
                    .into_iter(),
            )
        },
    )
}

fn date_part(inputs: &[ArrayRef]) -> Computed<ArrayRef> {
    let part = |(part, days): (Option<&str>, Option<f64>)| {
        let Some(moment) = days.and_then(date::moment) else {
            return Ok(None);
        };
        Ok(Some(match part.unwrap_or_default().to_lowercase().as_str() {
            "year" => moment.year().into(),
            "quarter" => moment.quarter().into(),
            "month" => moment.month().into(),
            "day" => moment.day().into(),
            "dow" => moment.weekday().num_days_from_sunday().into(),
            "doy" => moment.ordinal().into(),
            "hour" => moment.hour().into(),
            other => {
                return exec_err!(
                    "{} is not one of year, quarter, month, day, dow, doy and hour",
                    quote(other)
                );
            }
        }))
    };
    finite(
        inputs[0]
            .as_string::<i32>()
            .iter()
            .zip(numbers(&inputs[1]))
            .map(part)
            .collect::<Computed<Vec<_>>>()?
            .into_iter(),
    )
}

fn power(inputs: &[ArrayRef]) -> Computed<ArrayRef> {
    finite(
        numbers(&inputs[0])
            .zip(numbers(&inputs[1]))
            .map(|(base, exponent)| Some(libm::pow(base?, exponent?))),
    )
}

static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    use Argument::{Of, Same, Whole};
    let fixed = |names, udf, arguments: &[Argument], value| Function {
        names,
        udf,
        arguments: arguments.into(),
        count: arguments.len()..=arguments.len(),
        value: Some(value),
    };
    let of_number = |names: &'static [&'static str], apply| fixed(names, unary(names[0], apply), &[Of(Number)], Number);
    let of_texts = |names, udf, count: usize, value| fixed(names, udf, &vec![Of(Text); count], value);
    let alike = |names, udf, count| Function {
        names,
        udf,
        arguments: vec![Same],
        count,
        value: None,
    };
    let ordering = |names, udf| Function {
        count: 1..=usize::MAX,
        ..fixed(names, udf, &[Of(Number)], Number)
    };
    vec![
        of_number(&["abs"], f64::abs),
        of_number(&["ceil"], libm::ceil),
        of_number(&["floor"], libm::floor),
        of_number(&["trunc"], libm::trunc),
        of_number(&["sqrt"], f64::sqrt),
        of_number(&["exp"], libm::exp),
        of_number(&["ln"], libm::log),
        of_number(&["log2"], libm::log2),
        of_number(&["log10"], libm::log10),
        fixed(
            &["power", "pow"],
            own("power", &[Number; 2], Number, power),
            &[Of(Number); 2],
            Number,
        ),
        Function {
            count: 1..=2,
            ..fixed(
                &["round"],
                own("round", &[Number; 2], Number, round),
                &[Of(Number)],
                Number,
            )
        },
        ordering(&["greatest"], core::greatest()),
        ordering(&["least"], core::least()),
        alike(&["coalesce"], core::coalesce(), 1..=usize::MAX),
        alike(&["nullif"], core::nullif(), 2..=2),
        of_texts(&["lower"], string::lower(), 1, Text),
        of_texts(&["upper"], string::upper(), 1, Text),
        of_texts(&["btrim", "trim"], string::btrim(), 1, Text),
        of_texts(&["replace"], string::replace(), 3, Text),
        of_texts(&["starts_with"], string::starts_with(), 2, Boolean),
        of_texts(&["ends_with"], string::ends_with(), 2, Boolean),
        of_texts(&["character_length", "length"], unicode::character_length(), 1, Number),
        Function {
            count: 1..=usize::MAX,
            ..of_texts(&["concat"], string::concat(), 1, Text)
        },
        Function {
            count: 2..=3,
            ..fixed(&["substr", "substring"], unicode::substr(), &[Of(Text), Whole], Text)
        },
        fixed(&["left"], unicode::left(), &[Of(Text), Whole], Text),
        fixed(&["right"], unicode::right(), &[Of(Text), Whole], Text),
        fixed(
            &["date_part"],
            own("date_part", &[Text, Number], Number, date_part),
            &[Of(Text), Of(Type::Date)],
            Number,
        ),
    ]
});

/// To a number of decimals, with halves away from zero.
fn round(inputs: &[ArrayRef]) -> Computed<ArrayRef> {
    finite(numbers(&inputs[0]).zip(numbers(&inputs[1])).map(|(value, decimals)| {
        let factor = libm::pow(10.0, libm::trunc(decimals?.abs()));
        Some(if decimals? < 0.0 {
            libm::round(value? / factor) * factor
        } else {
            libm::round(value? * factor) / factor
        })
    }))
}

pub fn find(name: &str) -> Result<&'static Function, Invalid> {
    if let Some(function) = FUNCTIONS.iter().find(|function| function.names.contains(&name)) {
        return Ok(function);
    }
    let names = || FUNCTIONS.iter().filter_map(|function| function.names.last().copied());
    refuse!(
        "{name}() cannot be used: only functions that always give the same result can\n  they are: {}{}",
        names().collect::<Vec<_>>().join(", "),
        suggestion(name, names())
    )
}

pub fn check_name(name: &str) -> Result<(), Invalid> {
    find(name).map(drop)
}

/// What DataFusion's planner may look up: these functions, and no table.
pub struct Catalogue {
    options: ConfigOptions,
    planners: [Arc<dyn ExprPlanner>; 2],
}

impl Catalogue {
    pub fn new() -> Self {
        let planners: [Arc<dyn ExprPlanner>; 2] = [
            Arc::new(unicode::planner::UnicodeFunctionPlanner),
            Arc::new(datetime::planner::DatetimeFunctionPlanner),
        ];
        Self {
            options: ConfigOptions::default(),
            planners,
        }
    }
}

impl ContextProvider for Catalogue {
    fn get_table_source(&self, name: TableReference) -> Computed<Arc<dyn TableSource>> {
        plan_err!("there is no table {name}")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        find(&name.to_lowercase()).ok().map(|function| function.udf.clone())
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<arrow_schema::DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        FUNCTIONS.iter().map(|function| function.names[0].into()).collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
