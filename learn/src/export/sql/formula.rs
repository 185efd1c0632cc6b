//! A [`Formula`] in an engine's own SQL, written so that the engine's types and its errors do not change its value.

use super::bins::null_words;
use super::dialect::Dialect;
use crate::export::formula::{Arithmetic, CaseBranch, Formula, Function, ValueKind};
use crate::{Invalid, refuse};

/// A guard repeats its operand, so nested ones multiply.
const MAX_BYTES: usize = 1 << 20;

const DATE_PATTERN: &str = "____-__-__%";
const ENDS_IN_OFFSET: &str = ":[0-9.]+ ?([+-][0-9:]+|Z)$";
const MILLIS_PER_DAY: &str = "864e5";
/// The largest argument of `EXP` that gives a finite double. PostgreSQL fails below its negative too.
const MAX_EXPONENT: f64 = 709.0;

impl Dialect {
    pub(super) fn formula(self, formula: &Formula) -> Result<String, Invalid> {
        let write = |formula: &Formula| self.formula(formula);
        let sql = match formula {
            Formula::Column(name, kind) => self.typed_column(&self.column(name)?, *kind),
            Formula::Null(ValueKind::Number) => self.as_double("NULL"),
            Formula::Null(_) => "NULL".into(),
            Formula::Number(number) => format!("({})", self.double(*number)),
            Formula::Text(text) => self.text(text),
            Formula::Boolean(true) => "(1 = 1)".into(),
            Formula::Boolean(false) => "(1 = 0)".into(),
            Formula::Arithmetic(left, Arithmetic::Divide, right) => {
                format!("({} / NULLIF({}, 0))", self.finite(left)?, write(right)?)
            }
            Formula::Arithmetic(left, operator, right) => {
                format!("({} {operator} {})", self.finite(left)?, self.finite(right)?)
            }
            Formula::Comparison(left, relation, right) => format!("({} {relation} {})", write(left)?, write(right)?),
            Formula::And(left, right) => format!("({} AND {})", write(left)?, write(right)?),
            Formula::Or(left, right) => format!("({} OR {})", write(left)?, write(right)?),
            Formula::Not(inner) => format!("(NOT {})", write(inner)?),
            Formula::IsNull(inner) => format!("({} IS NULL)", write(inner)?),
            Formula::In(subject, items) => format!("({} IN ({}))", write(subject)?, self.each(items)?.join(", ")),
            Formula::Case(branches, otherwise) => {
                let mut sql = String::from("CASE");
                for CaseBranch { condition, value } in branches {
                    sql += &format!(" WHEN {} THEN {}", write(condition)?, write(value)?);
                }
                format!("{sql} ELSE {} END", write(otherwise)?)
            }
            Formula::Call(function, arguments) => self.call(*function, arguments)?,
        };
        if sql.len() > MAX_BYTES {
            refuse!("it is nested too deeply");
        }
        Ok(sql)
    }

    fn each(self, formulas: &[Formula]) -> Result<Vec<String>, Invalid> {
        formulas.iter().map(|formula| self.formula(formula)).collect()
    }

    /// An operand, or NULL where it is infinite.
    fn finite(self, operand: &Formula) -> Result<String, Invalid> {
        let sql = self.formula(operand)?;
        Ok(match operand {
            Formula::Number(_) | Formula::Arithmetic(..) => sql,
            _ => format!("CASE WHEN ABS({sql}) < 1e308 THEN {sql} END"),
        })
    }

    fn typed_column(self, column: &str, kind: ValueKind) -> String {
        match kind {
            ValueKind::Stored => column.into(),
            ValueKind::Number => self.read_number(column),
            ValueKind::Boolean => format!("({} <> 0)", self.read_number(column)),
            ValueKind::Text => self.read_text(column),
        }
    }

    /// The days since 1970 in UTC of a date or a moment of any type, and NULL for anything else.
    pub(super) fn days(self, value: &str) -> String {
        let text = self.as_trimmed_text(value);
        // A moment with no offset is in UTC, whatever the session's time zone.
        let by_offset = |has_offset: String, millis: &dyn Fn(&str) -> String| {
            let [with_offset, without] =
                ["TIMESTAMPTZ", "TIMESTAMP"].map(|kind| millis(&format!("CAST({text} AS {kind})")));
            format!("CASE WHEN {has_offset} THEN {with_offset} ELSE {without} END")
        };
        let millis = match self {
            Self::Standard | Self::DuckDb => {
                by_offset(format!("regexp_matches({text}, '{ENDS_IN_OFFSET}')"), &|moment| {
                    format!("EPOCH_MS({moment})")
                })
            }
            Self::Postgres => by_offset(format!("{text} ~ '{ENDS_IN_OFFSET}'"), &|moment| {
                format!("1000 * EXTRACT(EPOCH FROM {moment})")
            }),
            Self::Spark => {
                format!(
                    "timestampdiff(MILLISECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', CAST({text} AS TIMESTAMP_NTZ))"
                )
            }
            Self::BigQuery => format!("UNIX_MILLIS(CAST({text} AS TIMESTAMP))"),
            Self::Snowflake => format!("DATE_PART(EPOCH_MILLISECOND, CAST({text} AS TIMESTAMP_NTZ))"),
            Self::Sqlite => format!("ROUND((julianday({text}) - julianday('1970-01-01')) * {MILLIS_PER_DAY})"),
        };
        let days = format!("{} / {MILLIS_PER_DAY}", self.as_double(&millis));
        format!("CASE WHEN {text} LIKE '{DATE_PATTERN}' THEN {days} END")
    }

    /// A number, a boolean or a date as a double. It goes by way of text, since the column's type is not known.
    fn read_number(self, value: &str) -> String {
        let text = self.as_trimmed_text(value);
        format!(
            "CASE WHEN {text} IN ({}) THEN NULL WHEN LOWER({text}) IN ('true', 'yes') THEN 1 \
             WHEN LOWER({text}) IN ('false', 'no') THEN 0 WHEN {text} LIKE '{DATE_PATTERN}' THEN {} ELSE {} END",
            null_words(self),
            self.days(value),
            self.spelt_number(value)
        )
    }

    /// A column as text, in which a whole number has no decimals.
    fn read_text(self, column: &str) -> String {
        let text = self.as_trimmed_text(column);
        let whole_double = match self {
            Self::DuckDb | Self::Spark | Self::Sqlite => format!(
                " WHEN LOWER(typeof({column})) IN ('double', 'float', 'real') AND {text} LIKE '%.0' \
                 THEN SUBSTR({text}, 1, LENGTH({text}) - 2)"
            ),
            _ => String::new(),
        };
        format!(
            "CASE{whole_double} WHEN {text} NOT IN ({}) THEN {text} END",
            null_words(self)
        )
    }

    /// The number that a value of any type spells.
    pub(super) fn spelt_number(self, value: &str) -> String {
        // These two do not print all of a double's digits.
        match self {
            Self::Sqlite => self.as_double(value),
            Self::Snowflake => self.as_double(&format!("TO_VARIANT({value})")),
            _ => self.as_double(&self.as_trimmed_text(value)),
        }
    }

    fn call(self, function: Function, arguments: &[Formula]) -> Result<String, Invalid> {
        use Function::*;

        let of_numbers = matches!(
            function,
            Abs | Ceil | Floor | Trunc | Round | Sqrt | Ln | Log2 | Log10 | Power
        );
        let values = if of_numbers {
            arguments.iter().map(|argument| self.finite(argument)).collect()
        } else {
            self.each(arguments)
        }?;
        let floor = |value: &str| self.as_double(&format!("FLOOR({value})"));
        let logarithm = |value: &str, name: &str| format!("CASE WHEN {value} > 0 THEN {name}({value}) END");

        Ok(match (function, &values[..], arguments) {
            (Abs, [value], _) => format!("ABS({value})"),
            (Floor, [value], _) => floor(value),
            (Ceil, [value], _) => self.as_double(&format!("CEIL({value})")),
            (Trunc, [value], _) => format!("(SIGN({value}) * {})", floor(&format!("ABS({value})"))),
            (Round, [value, _], [_, Formula::Number(decimals)]) => {
                let factor = self.double(libm::pow(10.0, decimals.abs().trunc()));
                let (there, back) = if *decimals < 0.0 { ("/", "*") } else { ("*", "/") };
                let size = floor(&format!("ABS({value}) {there} {factor} + 5e-1"));
                format!("(SIGN({value}) * {size} {back} {factor})")
            }
            (Sqrt, [value], _) => format!("CASE WHEN {value} >= 0 THEN SQRT({value}) END"),
            (Exp, [value], _) => {
                format!(
                    "CASE WHEN {value} < -{MAX_EXPONENT} THEN 0 WHEN {value} <= {MAX_EXPONENT} THEN EXP({value}) END"
                )
            }
            (Ln, [value], _) => logarithm(value, "LN"),
            (Log10, [value], _) if self != Self::Snowflake => logarithm(value, "LOG10"),
            (Log10, [value], _) => format!("CASE WHEN {value} > 0 THEN LOG(10, {value}) END"),
            (Log2, [value], _) if matches!(self, Self::DuckDb | Self::Spark | Self::Sqlite) => logarithm(value, "LOG2"),
            (Log2, [value], _) => format!("({} / {})", logarithm(value, "LN"), self.double(std::f64::consts::LN_2)),
            (Power, [base, exponent], _) => format!(
                "CASE WHEN {base} > 0 OR ({base} = 0 AND {exponent} >= 0) OR ({base} < 0 AND {exponent} = {}) \
                 THEN POWER({base}, {exponent}) END",
                floor(exponent)
            ),
            (Greatest | Least | Coalesce, [only], _) => only.clone(),
            (Greatest | Least, _, _) => self.extreme(function, &values),
            (Coalesce | Lower | Upper | Replace, _, _) => {
                format!("{}({})", function.to_string().to_uppercase(), values.join(", "))
            }
            (Btrim, [text], _) => format!("TRIM({text})"),
            (CharacterLength, [text], _) => self.as_double(&format!("LENGTH({text})")),
            (Join, [left, right], _) => format!("({left} || {right})"),
            (StartsWith, [text, start], _) => format!("(SUBSTR({text}, 1, LENGTH({start})) = {start})"),
            (EndsWith, [text, end], _) => format!("({} = {end})", self.last_letters(text, &format!("LENGTH({end})"))),
            (Left, [text, _], [_, Formula::Number(length @ 0.0..)]) => format!("SUBSTR({text}, 1, {})", length.trunc()),
            (Right, [text, _], [_, Formula::Number(length @ 0.0..)]) => {
                self.last_letters(text, &length.trunc().to_string())
            }
            (Substr, [text, _], [_, Formula::Number(start @ 1.0..)]) => format!("SUBSTR({text}, {})", start.trunc()),
            (Substr, [text, ..], [_, Formula::Number(start @ 1.0..), Formula::Number(length @ 0.0..)]) => {
                format!("SUBSTR({text}, {}, {})", start.trunc(), length.trunc())
            }
            (Like, [text, _], [_, Formula::Text(pattern)]) if !pattern.contains('\\') => self.like(text, pattern),
            (ReadNumber, [text], _) => self.read_number(text),
            (DatePart, [_, days], [Formula::Text(part), _]) => self.date_part(&part.to_lowercase(), days)?,
            _ => {
                refuse!("{function} means the same in other engines only with plain constants after its first argument")
            }
        })
    }

    /// The greatest or the least of some values, of which those that are NULL are passed over.
    fn extreme(self, function: Function, values: &[String]) -> String {
        let name = match (self, function) {
            (Self::Sqlite, Function::Greatest) => "MAX",
            (Self::Sqlite, _) => "MIN",
            (_, Function::Greatest) => "GREATEST",
            _ => "LEAST",
        };
        let all = values.join(", ");
        if matches!(self, Self::DuckDb | Self::Postgres | Self::Spark) {
            return format!("{name}({all})");
        }
        let present: Vec<String> = values.iter().map(|value| format!("COALESCE({value}, {all})")).collect();
        format!("{name}({})", present.join(", "))
    }

    fn last_letters(self, text: &str, length: &str) -> String {
        match self {
            Self::Sqlite => format!("SUBSTR({text}, -{length}, {length})"),
            _ => format!("RIGHT({text}, {length})"),
        }
    }

    fn like(self, text: &str, pattern: &str) -> String {
        if self != Self::Sqlite {
            return format!("({text} LIKE {})", self.text(pattern));
        }
        // Its LIKE ignores letter case.
        let as_glob = |letter: char| match letter {
            '%' => "*".into(),
            '_' => "?".into(),
            '*' | '?' | '[' => format!("[{letter}]"),
            _ => letter.to_string(),
        };
        let glob: String = pattern.chars().map(as_glob).collect();
        format!("({text} GLOB {})", self.text(&glob))
    }

    fn date_part(self, part: &str, days: &str) -> Result<String, Invalid> {
        let floor = |value: &str| self.as_double(&format!("FLOOR({value})"));
        let hours = floor(&format!("({days} * {MILLIS_PER_DAY} + 5e-1) / 36e5"));
        let whole_days = floor(&format!("{hours} / 24"));
        let extract = |field: &str, sqlite_field: &str| {
            let since_1970 = format!("CAST({whole_days} AS INTEGER)");
            self.as_double(&match self {
                Self::Sqlite => format!("strftime('{sqlite_field}', {since_1970} * 86400, 'unixepoch')"),
                _ => format!("EXTRACT({field} FROM (DATE '1970-01-01' + {since_1970}))"),
            })
        };
        Ok(match part {
            "year" => extract("YEAR", "%Y"),
            "month" => extract("MONTH", "%m"),
            "day" => extract("DAY", "%d"),
            "doy" if self == Self::BigQuery => extract("DAYOFYEAR", "%j"),
            "doy" => extract("DOY", "%j"),
            "quarter" => floor(&format!("({} + 2) / 3", extract("MONTH", "%m"))),
            "hour" => format!("({hours} - 24 * {whole_days})"),
            // 1970 began on a Thursday, which is day 4.
            "dow" => format!("({whole_days} + 4 - 7 * {})", floor(&format!("({whole_days} + 4) / 7"))),
            _ => refuse!("date_part has no part {part}"),
        })
    }
}
