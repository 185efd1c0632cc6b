//! The innermost layer of the SQL: from a feature's column to its bin. Bin 0 is for missing values.

use std::collections::BTreeSet;

use chrono::NaiveDateTime;

use super::dialect::Dialect;
use crate::data::contract::{Binning, Feature, KnownCategories, Values};
use crate::data::{date, text};

/// A feature's bin, as far as the `cuts` can tell: a number takes the next bin at which some split cuts.
pub fn expression(dialect: Dialect, feature: &Feature, column: &str, cuts: &BTreeSet<u8>) -> String {
    match &feature.binning {
        Binning::Category { categories, rare } => category_bin(dialect, column, categories, rare),
        Binning::Number { boundaries, values } => {
            let feature = NumericColumn {
                dialect,
                column,
                boundaries,
                cuts,
            };
            match values {
                Values::Dates if dialect == Dialect::Standard => feature.date_bin(),
                Values::Binary => feature.binary_bin(),
                // A dialect has made days of a date already.
                Values::Numbers | Values::Dates => feature.number_bin(),
            }
        }
    }
}

/// The texts that stand for a missing value, as a list.
pub(super) fn null_words(dialect: Dialect) -> String {
    let words = [""].into_iter().chain(text::NULLS);
    words.map(|word| dialect.text(word)).collect::<Vec<_>>().join(", ")
}

fn category_bin(dialect: Dialect, column: &str, categories: &[String], rare: &[String]) -> String {
    let rare_bin = categories.len() + 1;
    let in_own_bins = (1..).zip(categories);
    let in_rare_bin = rare.iter().map(|name| (rare_bin, name));

    by_name(dialect, column, in_own_bins.chain(in_rare_bin))
}

/// A category's level, which tells the rare ones apart too.
pub(super) fn category_level(dialect: Dialect, column: &str, known: KnownCategories) -> String {
    by_name(dialect, column, (1..).zip(known.iter()))
}

/// How an engine may print a category that is a number, a boolean or a moment, where training spelt it otherwise.
fn other_spelling(name: &str) -> Option<String> {
    match name {
        "false" => Some("0".into()),
        "true" => Some("1".into()),
        _ if name.parse::<NaiveDateTime>().is_ok() => Some(name.replace('T', " ")),
        _ => text::in_other_number_type(name),
    }
}

fn by_name<'a>(dialect: Dialect, column: &str, numbered: impl Iterator<Item = (usize, &'a String)>) -> String {
    let mut numbered: Vec<(usize, String)> = numbered.map(|(bin, name)| (bin, name.clone())).collect();
    if dialect != Dialect::Standard {
        // Of two branches for one text, the first is taken.
        let others = numbered
            .iter()
            .filter_map(|(bin, name)| Some((*bin, other_spelling(name)?)));
        numbered.extend(others.collect::<Vec<_>>());
    }

    let mut tests = String::new();
    for (bin, name) in &numbered {
        tests += &format!(" WHEN {} THEN {bin}", dialect.text(name));
    }
    if tests.is_empty() {
        return "0".into();
    }
    format!("CASE {}{tests} ELSE 0 END", dialect.as_trimmed_text(column))
}

/// Where numbers stop rounding down to `boundary`.
fn rounding_limit(boundary: f32) -> f64 {
    (f64::from(boundary) + f64::from(boundary.next_up().min(f32::MAX))) / 2.0
}

/// The test that a number, once rounded to `f32`, is at most `boundary`.
fn at_most(value: &str, boundary: f32) -> String {
    let limit = rounding_limit(boundary);
    let operator = if limit as f32 == boundary { "<=" } else { "<" };
    format!("{value} {operator} {limit:e}")
}

/// The least number that is above `boundary` once it is rounded to `f32`.
fn least_above(boundary: f32) -> f64 {
    let limit = rounding_limit(boundary);
    if limit as f32 == boundary {
        limit.next_up()
    } else {
        limit
    }
}

/// A column that is binned by boundaries.
struct NumericColumn<'a> {
    dialect: Dialect,
    column: &'a str,
    boundaries: &'a [f32],
    cuts: &'a BTreeSet<u8>,
}

impl NumericColumn<'_> {
    fn last_bin(&self) -> usize {
        self.boundaries.len() + 1
    }

    fn bin_of(&self, value: f32) -> usize {
        1 + self.boundaries.iter().filter(|&&boundary| boundary < value).count()
    }

    /// A `WHEN` for each cut. `within` writes the test that the value does not pass a boundary.
    fn cut_tests(&self, within: impl Fn(f32) -> String) -> String {
        let mut tests = String::new();
        for &bin in self.cuts {
            if let Some(&boundary) = self.boundaries.get(usize::from(bin) - 1) {
                tests += &format!(" WHEN {} THEN {bin}", within(boundary));
            }
        }
        tests
    }

    fn number_bin(&self) -> String {
        let column = self.column;
        if self.dialect == Dialect::Postgres {
            let starts = self
                .boundaries
                .iter()
                .map(|&boundary| format!("{:e}", least_above(boundary)));
            let starts = starts.collect::<Vec<_>>().join(",");
            let number = format!("NULLIF({}, 'NaN')", self.dialect.as_double(column));
            return format!("COALESCE(1 + width_bucket({number}, '{{{starts}}}'::float8[]), 0)");
        }
        let last = self.last_bin();
        let tests = self.cut_tests(|boundary| at_most(column, boundary));
        // NULL and NaN fail every test, also where an engine puts NaN above all numbers.
        format!("CASE{tests} WHEN {column} <= 0 OR -1e0 * {column} < 0 THEN {last} ELSE 0 END")
    }

    /// Engines share no function of dates, but they print them alike, and in an order that sorts.
    fn date_bin(&self) -> String {
        let column = self.column;
        let last = self.last_bin();
        let text = self.dialect.as_trimmed_text(column);
        let moment = format!("REPLACE({text}, 'T', ' ')");
        let tests = self.cut_tests(|boundary| format!("{moment} < '{}'", date::format(rounding_limit(boundary))));
        format!(
            "CASE WHEN {text} NOT LIKE '____-__-__%' THEN 0{tests} WHEN {column} IS NOT NULL THEN {last} ELSE 0 END"
        )
    }

    /// The column may hold words for yes and no, or numbers.
    fn binary_bin(&self) -> String {
        let column = self.column;
        let last = self.last_bin();
        let no = self.bin_of(0.0);
        let yes = self.bin_of(1.0);

        let text = self.dialect.as_trimmed_text(column);
        let word = format!("LOWER({text})");
        let number = self.dialect.spelt_number(column);
        let nulls = null_words(self.dialect);
        let tests = self.cut_tests(|boundary| at_most(&number, boundary));
        format!(
            "CASE WHEN {word} IN ('false', 'no') THEN {no} WHEN {word} IN ('true', 'yes') THEN {yes} \
             WHEN {text} IN ({nulls}) THEN 0{tests} \
             WHEN {column} IS NOT NULL THEN {last} ELSE 0 END"
        )
    }
}
