//! SQL as text: parsing it, finding its columns, and putting derived columns' own SQL in their place.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr, Ident, Value, visit_expressions, visit_expressions_mut};
use datafusion_sql::sqlparser::dialect::GenericDialect;
use datafusion_sql::sqlparser::parser::Parser;
use datafusion_sql::sqlparser::tokenizer::{Token, Tokenizer};
use policyjob_learn::data::text::fold;
use policyjob_learn::phrase::shorten;
use policyjob_learn::{Invalid, refuse};

use super::functions;

/// The most names and operators in one expression, which bounds its depth. Listed values do not count.
const MAX_TERMS: usize = 1000;
/// How many derived columns may stand on one another.
const MAX_CHAIN: usize = 32;
/// How deeply the parser may recurse.
const MAX_NESTING: usize = 200;
/// How much of the SQL a message shows.
const MAX_SHOWN_CHARS: usize = 200;

/// Parses one expression, and refuses it if it is too large or uses what is not allowed.
pub fn parse(sql: &str) -> Result<Expr, Invalid> {
    let expression = parse_unchecked(sql)?;
    into_result(visit_expressions(&expression, |part| {
        stop_at_error(check_allowed(part))
    }))?;
    Ok(expression)
}

/// Parses one expression of any kind, unless it is too large.
pub(crate) fn parse_unchecked(sql: &str) -> Result<Expr, Invalid> {
    let tokens = Tokenizer::new(&GenericDialect, sql)
        .tokenize_with_location()
        .map_err(|error| unreadable(sql, error))?;
    let terms = tokens.iter().filter(|spanned| is_term(&spanned.token)).count();
    if terms > MAX_TERMS {
        refuse!("it has more than {MAX_TERMS} names and operators, with those of the derived columns in it");
    }

    let mut parser = Parser::new(&GenericDialect)
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(tokens);
    let expression = parser.parse_expr().map_err(|error| unreadable(sql, error))?;
    parser
        .expect_token(&Token::EOF)
        .map_err(|error| unreadable(sql, error))?;
    Ok(expression)
}

/// Whether a token counts towards [`MAX_TERMS`].
fn is_term(token: &Token) -> bool {
    !matches!(
        token,
        Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) | Token::RParen
    )
}

fn unreadable(sql: &str, error: impl Display) -> Invalid {
    let cause = error.to_string().replace("sql parser error: ", "");
    let sql = shorten(sql, MAX_SHOWN_CHARS);
    Invalid(format!("this is not SQL that can be read: {cause}\n  in: {sql}"))
}

fn check_allowed(expression: &Expr) -> Result<(), Invalid> {
    match expression {
        Expr::Function(call) => functions::find(&call.name.to_string().to_lowercase()).map(drop),
        Expr::CompoundIdentifier(_) => refuse!("{expression} is not a column; put a name with a dot in double quotes"),
        Expr::Value(literal) if matches!(literal.value, Value::Placeholder(_)) => {
            refuse!("{expression} is not a value; write a number with no currency sign")
        }
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => refuse!("a subquery cannot be used"),
        _ => Ok(()),
    }
}

/// Refuses a date without its quotes, which SQL would take for two subtractions.
pub(crate) fn check_dates_are_quoted(sql: &str) -> Result<(), Invalid> {
    use Token::{Minus, Number};

    let tokens = Tokenizer::new(&GenericDialect, sql)
        .tokenize()
        .map_err(|error| unreadable(sql, error))?;
    for window in tokens.windows(5) {
        if let [Number(year, _), Minus, Number(month, _), Minus, Number(day, _)] = window
            && year.len() == "2000".len()
        {
            let date = format!("{year}-{month}-{day}");
            refuse!("{date} is a subtraction; put a date in quotes, as '{date}'");
        }
    }
    Ok(())
}

/// A result, as sqlparser's visitors take it.
fn stop_at_error(result: Result<(), Invalid>) -> ControlFlow<Invalid> {
    match result {
        Ok(()) => ControlFlow::Continue(()),
        Err(cause) => ControlFlow::Break(cause),
    }
}

/// The inverse of [`stop_at_error`].
fn into_result(flow: ControlFlow<Invalid>) -> Result<(), Invalid> {
    match flow {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(cause) => Err(cause),
    }
}

/// The names of the columns that an expression reads.
pub fn columns(expression: &Expr) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let _ = visit_expressions(expression, |part| {
        if let Expr::Identifier(name) = part {
            names.insert(name.value.clone());
        }
        ControlFlow::<()>::Continue(())
    });
    names
}

/// The conditions that an `AND` joins.
pub fn conditions(expression: &Expr) -> Vec<String> {
    match expression {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::And,
            right,
        } => [conditions(left), conditions(right)].concat(),
        Expr::Nested(inner) => conditions(inner),
        other => vec![other.to_string()],
    }
}

/// Writes derived columns out in terms of a file's own. Inside its own SQL, a derived name means the file's column.
pub(crate) struct Expander<'a> {
    derive: &'a BTreeMap<String, String>,
    /// The derived columns that are being written out, the innermost last.
    in_progress: Vec<&'a str>,
    expanded: BTreeMap<&'a str, Expr>,
}

impl<'a> Expander<'a> {
    pub fn new(derive: &'a BTreeMap<String, String>) -> Self {
        Self {
            derive,
            in_progress: Vec::new(),
            expanded: BTreeMap::new(),
        }
    }

    /// The SQL of a derived column, written out.
    pub(crate) fn expand_column(&mut self, name: &'a str) -> Result<Expr, Invalid> {
        if let Some(expression) = self.expanded.get(name) {
            return Ok(expression.clone());
        }
        if self.in_progress.contains(&name) || self.in_progress.len() > MAX_CHAIN {
            refuse!(
                "these columns are derived from one another, in a circle or too deeply: {}",
                self.in_progress.join(", ")
            );
        }

        let sql = self.derive.get(name).map_or("", String::as_str);
        self.in_progress.push(name);
        let expression = self.expand(sql)?;
        self.in_progress.pop();

        self.expanded.insert(name, expression.clone());
        Ok(expression)
    }

    /// The expression with no derived name left, and with every name in quotes.
    pub(crate) fn expand(&mut self, sql: &str) -> Result<Expr, Invalid> {
        let mut expression = parse(sql)?;
        into_result(visit_expressions_mut(&mut expression, |part| {
            stop_at_error(self.replace_name(part))
        }))?;

        // It is stored as text, so that text must be within the limits and mean the same.
        let reparsed = parse(&expression.to_string())?;
        if reparsed != expression {
            refuse!("it changes when it is written out; simplify its quoting");
        }
        Ok(reparsed)
    }

    /// Puts a derived column's SQL in the place of its name, and quotes around any other name.
    fn replace_name(&mut self, part: &mut Expr) -> Result<(), Invalid> {
        let Expr::Identifier(Ident { value: name, .. }) = part else {
            return Ok(());
        };
        *part = match find_derived(self.derive, name).map(|(derived, _)| derived.as_str()) {
            Some(derived) if self.in_progress.last() != Some(&derived) => {
                Expr::Nested(Box::new(self.expand_column(derived)?))
            }
            _ => Expr::Identifier(Ident::with_quote('"', name.as_str())),
        };
        Ok(())
    }
}

/// The name and SQL of the derived column of exactly this name, or else of the first whose name folds to the same.
pub(crate) fn find_derived<'a>(derive: &'a BTreeMap<String, String>, name: &str) -> Option<(&'a String, &'a String)> {
    let folded = fold(name);
    derive
        .get_key_value(name)
        .or_else(|| derive.iter().find(|(derived, _)| fold(derived) == folded))
}

/// The expression with some derived columns' SQL, which is written out already, in the place of their names.
pub(crate) fn substitute(sql: &str, written_out: &BTreeMap<String, String>) -> Result<String, Invalid> {
    let mut expression = parse(sql)?;
    let replace = |part: &mut Expr| {
        if let Expr::Identifier(Ident { value: name, .. }) = part {
            *part = match find_derived(written_out, name) {
                Some((_, sql)) => Expr::Nested(Box::new(parse(sql)?)),
                None => Expr::Identifier(Ident::with_quote('"', name.as_str())),
            };
        }
        Ok(())
    };
    into_result(visit_expressions_mut(&mut expression, |part| {
        stop_at_error(replace(part))
    }))?;
    Ok(expression.to_string())
}
