//! A job's own SQL, with every part typed, so that it can be written for another engine and mean the same there.
//!
//! Every number is a double, a date is a number of days, and a result that is not finite is NULL.

use crate::Invalid;
use crate::decision::terms::TermKind;

/// Reads a job's SQL: a term of some kind, or else a derived column. It refuses what a formula cannot hold.
pub type FormulaReader<'a> = &'a dyn Fn(&str, Option<TermKind>) -> Result<Formula, Invalid>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Number,
    Text,
    Boolean,
    /// A column that is only passed on or compared with another, and so keeps its own type.
    Stored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Arithmetic {
    #[strum(to_string = "+")]
    Add,
    #[strum(to_string = "-")]
    Subtract,
    #[strum(to_string = "*")]
    Multiply,
    #[strum(to_string = "/")]
    Divide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Relation {
    #[strum(to_string = "=")]
    Equal,
    #[strum(to_string = "<>")]
    Unequal,
    #[strum(to_string = "<")]
    Less,
    #[strum(to_string = "<=")]
    AtMost,
    #[strum(to_string = ">")]
    Greater,
    #[strum(to_string = ">=")]
    AtLeast,
}

/// They are named as DataFusion names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Function {
    Abs,
    Ceil,
    Floor,
    Trunc,
    Round,
    Sqrt,
    Exp,
    Ln,
    Log2,
    Log10,
    Power,
    Greatest,
    Least,
    Coalesce,
    Lower,
    Upper,
    Btrim,
    Replace,
    StartsWith,
    EndsWith,
    CharacterLength,
    Substr,
    Left,
    Right,
    DatePart,
    /// `||`, which is NULL if either side is.
    #[strum(to_string = "||")]
    Join,
    Like,
    /// `CAST` of text to a number.
    #[strum(to_string = "number")]
    ReadNumber,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    Column(String, ValueKind),
    Null(ValueKind),
    Number(f64),
    Text(String),
    Boolean(bool),
    Arithmetic(Box<Self>, Arithmetic, Box<Self>),
    Comparison(Box<Self>, Relation, Box<Self>),
    And(Box<Self>, Box<Self>),
    Or(Box<Self>, Box<Self>),
    Not(Box<Self>),
    IsNull(Box<Self>),
    In(Box<Self>, Vec<Self>),
    /// The value of the first branch whose condition holds, and else the last value.
    Case(Vec<CaseBranch>, Box<Self>),
    Call(Function, Vec<Self>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CaseBranch {
    pub condition: Formula,
    pub value: Formula,
}
