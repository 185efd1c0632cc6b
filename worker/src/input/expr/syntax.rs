//! SQL as text: parsing it, finding its columns, and putting derived columns' own SQL in their place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr, Ident, visit_expressions, visit_expressions_mut};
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

fn unreadable(sql: &str, error: impl std::fmt::Display) -> Invalid {
    let cause = error.to_string().replace("sql parser error: ", "");
    Invalid(format!(
        "this is not SQL that can be read: {cause}\n  in: {}",
        shorten(sql, 200)
    ))
}

fn check(expression: &Expr) -> Result<(), Invalid> {
    match expression {
        Expr::Function(call) => functions::check_name(&call.name.to_string().to_lowercase()),
        Expr::CompoundIdentifier(_) => refuse!("{expression} is not a column; put a name with a dot in double quotes"),
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => refuse!("a subquery cannot be used"),
        _ => Ok(()),
    }
}

pub fn parse(sql: &str) -> Result<Expr, Invalid> {
    let tokens = Tokenizer::new(&GenericDialect, sql)
        .tokenize_with_location()
        .map_err(|error| unreadable(sql, error))?;
    let free = |token: &&Token| {
        matches!(
            token,
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) | Token::RParen
        )
    };
    if tokens.len() - tokens.iter().map(|token| &token.token).filter(free).count() > MAX_TERMS {
        refuse!("it has more than {MAX_TERMS} names and operators, with those of the derived columns in it");
    }
    let mut parser = Parser::new(&GenericDialect)
        .with_recursion_limit(200)
        .with_tokens_with_locations(tokens);
    let expression = parser.parse_expr().map_err(|error| unreadable(sql, error))?;
    parser
        .expect_token(&Token::EOF)
        .map_err(|error| unreadable(sql, error))?;
    match visit_expressions(&expression, |part| {
        check(part).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }) {
        ControlFlow::Break(cause) => Err(cause),
        ControlFlow::Continue(()) => Ok(expression),
    }
}

pub fn columns(expression: &Expr) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let _ = visit_expressions(expression, |part| {
        names.extend(if let Expr::Identifier(name) = part {
            Some(name.value.clone())
        } else {
            None
        });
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
pub struct Expander<'a> {
    derive: &'a BTreeMap<String, String>,
    open: Vec<&'a str>,
    done: BTreeMap<&'a str, Expr>,
}

impl<'a> Expander<'a> {
    pub fn new(derive: &'a BTreeMap<String, String>) -> Self {
        Self {
            derive,
            open: Vec::new(),
            done: BTreeMap::new(),
        }
    }

    pub fn derived(&mut self, name: &'a str) -> Result<Expr, Invalid> {
        if let Some(done) = self.done.get(name) {
            return Ok(done.clone());
        }
        if self.open.contains(&name) || self.open.len() > MAX_CHAIN {
            refuse!(
                "these columns are derived from one another, in a circle or too deeply: {}",
                self.open.join(", ")
            );
        }
        self.open.push(name);
        let expanded = self.expand(self.derive.get(name).map_or("", String::as_str))?;
        self.open.pop();
        Ok(self.done.entry(name).or_insert(expanded).clone())
    }

    /// The expression with no derived name left, and with every name in quotes.
    pub fn expand(&mut self, sql: &str) -> Result<Expr, Invalid> {
        let mut expression = parse(sql)?;
        let replaced = visit_expressions_mut(&mut expression, |part| {
            let Expr::Identifier(Ident { value, .. }) = part else {
                return ControlFlow::Continue(());
            };
            let exact = self.derive.get_key_value(value).map(|(name, _)| name);
            let derived = exact.or_else(|| self.derive.keys().find(|name| fold(name) == fold(value)));
            *part = match derived
                .filter(|name| self.open.last() != Some(&name.as_str()))
                .map(|name| self.derived(name))
            {
                None => Expr::Identifier(Ident::with_quote('"', value.as_str())),
                Some(Ok(inner)) => Expr::Nested(Box::new(inner)),
                Some(Err(cause)) => return ControlFlow::Break(cause),
            };
            ControlFlow::Continue(())
        });
        if let ControlFlow::Break(cause) = replaced {
            return Err(cause);
        }
        // It is stored as text, so that text must be within the limits and mean the same.
        match parse(&expression.to_string()) {
            Ok(again) if again != expression => refuse!("it changes when it is written out; simplify its quoting"),
            checked => checked,
        }
    }
}
