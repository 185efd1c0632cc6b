//! The innermost layer of the SQL: from a feature's column to its bin. Bin 0 is for missing values.

use std::collections::BTreeSet;

use super::syntax::string_literal;
use crate::data::contract::{Binning, Feature, KnownCategories, Values};
use crate::data::date;

/// A feature's bin, as far as the `cuts` can tell: a number takes the next bin at which some split cuts.
pub fn expression(feature: &Feature, column: &str, cuts: &BTreeSet<u8>) -> String {
    match &feature.binning {
        Binning::Category { categories, rare } => category_bin(column, categories, rare),
        Binning::Number { boundaries, values } => {
            let feature = NumericColumn {
                column,
                boundaries,
                cuts,
            };
            match values {
                Values::Dates => feature.date_bin(),
                Values::Binary => feature.binary_bin(),
                Values::Numbers => feature.number_bin(),
            }
        }
    }
}

fn as_text(column: &str) -> String {
    format!("TRIM(CAST({column} AS VARCHAR))")
}

fn category_bin(column: &str, categories: &[String], rare: &[String]) -> String {
    let rare_bin = categories.len() + 1;
    let in_own_bins = (1..).zip(categories);
    let in_rare_bin = rare.iter().map(|name| (rare_bin, name));

    by_name(column, in_own_bins.chain(in_rare_bin))
}

/// A category's level, which tells the rare ones apart too.
pub(super) fn category_level(column: &str, known: KnownCategories) -> String {
    by_name(column, (1..).zip(known.iter()))
}

fn by_name<'a>(column: &str, numbered: impl Iterator<Item = (usize, &'a String)>) -> String {
    let mut tests = String::new();
    for (bin, name) in numbered {
        tests += &format!(" WHEN {} THEN {bin}", string_literal(name));
    }
    if tests.is_empty() {
        return "0".into();
    }
    format!("CASE {}{tests} ELSE 0 END", as_text(column))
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

/// A column that is binned by boundaries.
struct NumericColumn<'a> {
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
        let last = self.last_bin();
        let tests = self.cut_tests(|boundary| at_most(column, boundary));
        // NULL and NaN fail every test, also where an engine puts NaN above all numbers.
        format!("CASE{tests} WHEN {column} <= 1e308 THEN {last} ELSE 0 END")
    }

    /// Engines share no function of dates, but they print them alike, and in an order that sorts.
    fn date_bin(&self) -> String {
        let column = self.column;
        let last = self.last_bin();
        let text = as_text(column);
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

        let text = as_text(column);
        let word = format!("LOWER({text})");
        let number = format!("CAST({text} AS DOUBLE PRECISION)");
        let tests = self.cut_tests(|boundary| at_most(&number, boundary));
        format!(
            "CASE WHEN {word} IN ('false', 'no') THEN {no} WHEN {word} IN ('true', 'yes') THEN {yes} \
             WHEN {word} IN ('', 'na', 'n/a', 'null', 'nan') THEN 0{tests} \
             WHEN {column} IS NOT NULL THEN {last} ELSE 0 END"
        )
    }
}
