//! The functions that SQL may use, with their signatures. Each gives the same bits on every machine and every day.

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use datafusion_expr::ScalarUDF;
use datafusion_functions::{core, string, unicode};
use policyjob_learn::phrase::suggestion;
use policyjob_learn::{Invalid, refuse};

use super::types::Type::{self, Boolean, Date, Number, Text};
use super::udfs;

/// What a function takes in one place.
#[derive(Clone, Copy)]
pub(crate) enum SqlParameter {
    Of(Type),
    /// A number without its fraction.
    Whole,
    /// Of the type of the function's own value.
    Same,
}

pub(crate) struct SqlFunction {
    /// The first is the one that DataFusion knows it by, and the last the one that messages offer.
    names: &'static [&'static str],
    pub(crate) udf: Arc<ScalarUDF>,
    /// The last may be repeated.
    parameters: Vec<SqlParameter>,
    /// How many arguments it takes.
    pub(crate) arity: RangeInclusive<usize>,
    /// None if it is the type of the arguments.
    pub(crate) returns: Option<Type>,
}

impl SqlFunction {
    /// A function that takes one argument for each parameter.
    fn new(names: &'static [&'static str], udf: Arc<ScalarUDF>, parameters: &[SqlParameter], returns: Type) -> Self {
        Self {
            names,
            udf,
            parameters: parameters.into(),
            arity: parameters.len()..=parameters.len(),
            returns: Some(returns),
        }
    }

    /// A function from one number to another.
    fn unary(names: &'static [&'static str], apply: fn(f64) -> f64) -> Self {
        Self::new(names, udfs::unary(names[0], apply), &[SqlParameter::Of(Number)], Number)
    }

    /// A function whose arguments and value all have one type, which may be any.
    fn generic(names: &'static [&'static str], udf: Arc<ScalarUDF>, arity: RangeInclusive<usize>) -> Self {
        Self {
            names,
            udf,
            parameters: vec![SqlParameter::Same],
            arity,
            returns: None,
        }
    }

    fn with_arity(self, arity: RangeInclusive<usize>) -> Self {
        Self { arity, ..self }
    }

    /// The parameter that takes the argument at `index`.
    pub(crate) fn parameter(&self, index: usize) -> SqlParameter {
        self.parameters[index.min(self.parameters.len() - 1)]
    }
}

/// In the order in which a message lists them.
static FUNCTIONS: LazyLock<Vec<SqlFunction>> = LazyLock::new(|| {
    const NUMBER: SqlParameter = SqlParameter::Of(Number);
    const TEXT: SqlParameter = SqlParameter::Of(Text);
    const DATE: SqlParameter = SqlParameter::Of(Date);
    const WHOLE: SqlParameter = SqlParameter::Whole;
    const ONE_OR_MORE: RangeInclusive<usize> = 1..=usize::MAX;

    vec![
        SqlFunction::unary(&["abs"], f64::abs),
        SqlFunction::unary(&["ceil"], libm::ceil),
        SqlFunction::unary(&["floor"], libm::floor),
        SqlFunction::unary(&["trunc"], libm::trunc),
        SqlFunction::unary(&["sqrt"], f64::sqrt),
        SqlFunction::unary(&["exp"], libm::exp),
        SqlFunction::unary(&["ln"], libm::log),
        SqlFunction::unary(&["log2"], libm::log2),
        SqlFunction::unary(&["log10"], libm::log10),
        SqlFunction::new(&["power", "pow"], udfs::power(), &[NUMBER, NUMBER], Number),
        SqlFunction::new(&["round"], udfs::round(), &[NUMBER], Number).with_arity(1..=2),
        SqlFunction::new(&["greatest"], core::greatest(), &[NUMBER], Number).with_arity(ONE_OR_MORE),
        SqlFunction::new(&["least"], core::least(), &[NUMBER], Number).with_arity(ONE_OR_MORE),
        SqlFunction::generic(&["coalesce"], core::coalesce(), ONE_OR_MORE),
        SqlFunction::generic(&["nullif"], core::nullif(), 2..=2),
        SqlFunction::new(&["lower"], string::lower(), &[TEXT], Text),
        SqlFunction::new(&["upper"], string::upper(), &[TEXT], Text),
        SqlFunction::new(&["btrim", "trim"], string::btrim(), &[TEXT], Text),
        SqlFunction::new(&["replace"], string::replace(), &[TEXT, TEXT, TEXT], Text),
        SqlFunction::new(&["starts_with"], string::starts_with(), &[TEXT, TEXT], Boolean),
        SqlFunction::new(&["ends_with"], string::ends_with(), &[TEXT, TEXT], Boolean),
        SqlFunction::new(
            &["character_length", "length"],
            unicode::character_length(),
            &[TEXT],
            Number,
        ),
        SqlFunction::new(&["concat"], string::concat(), &[TEXT], Text).with_arity(ONE_OR_MORE),
        SqlFunction::new(&["substr", "substring"], unicode::substr(), &[TEXT, WHOLE], Text).with_arity(2..=3),
        SqlFunction::new(&["left"], unicode::left(), &[TEXT, WHOLE], Text),
        SqlFunction::new(&["right"], unicode::right(), &[TEXT, WHOLE], Text),
        SqlFunction::new(&["date_part"], udfs::date_part(), &[TEXT, DATE], Number),
    ]
});

/// The function of this name, which is in lower case.
pub fn find(name: &str) -> Result<&'static SqlFunction, Invalid> {
    if let Some(function) = FUNCTIONS.iter().find(|function| function.names.contains(&name)) {
        return Ok(function);
    }

    let offered: Vec<&str> = FUNCTIONS
        .iter()
        .filter_map(|function| function.names.last().copied())
        .collect();
    refuse!(
        "{name}() cannot be used: only functions that always give the same result can\n  they are: {}{}",
        offered.join(", "),
        suggestion(name, offered.iter().copied())
    )
}

/// The name by which DataFusion knows each function.
pub(crate) fn planner_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|function| function.names[0])
}
