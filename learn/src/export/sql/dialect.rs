//! What differs between SQL engines in names, literals and types.

use crate::data::contract::identifier;
use crate::phrase::quote;
use crate::{Invalid, refuse};

/// The words that Snowflake does not take as a bare column's name.
const SNOWFLAKE_RESERVED: &str = "ACCOUNT ALL ALTER AND ANY AS ASOF BETWEEN BY CASE CAST CHECK COLUMN CONNECT CONNECTION \
    CONSTRAINT CREATE CROSS CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DATABASE DELETE DISTINCT DROP \
    ELSE EXISTS FALSE FOLLOWING FOR FROM FULL GRANT GROUP GSCLUSTER HAVING ILIKE IN INCREMENT INNER INSERT INTERSECT INTO IS \
    ISSUE JOIN LATERAL LEFT LIKE LOCALTIME LOCALTIMESTAMP MATCH_CONDITION MINUS NATURAL NOT NULL OF ON OR ORDER ORGANIZATION \
    QUALIFY REGEXP REVOKE RIGHT RLIKE ROW ROWS SAMPLE SCHEMA SELECT SET SOME START TABLE TABLESAMPLE THEN TO TRIGGER TRUE \
    TRY_CAST UNION UNIQUE UPDATE USING VALUES VIEW WHEN WHENEVER WHERE WINDOW WITH";

/// An `IN` list of more values is written as a lookup, which is shorter. DuckDB would make a join of the list.
const MAX_LISTED_BINS: usize = 4;

/// The parameter of each lambda, where layers are lambdas. It would hide a column of the same name.
pub(super) const ROW: &str = "_pj";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Dialect {
    /// It has a job's own SQL as it stands.
    #[default]
    Standard,
    DuckDb,
    Postgres,
    Spark,
    BigQuery,
    Snowflake,
    Sqlite,
}

fn with_backslash_escapes(text: &str, quote: char) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace(quote, &format!("\\{quote}"))
        .replace('\n', "\\n")
        .replace('\r', "\\r");
    format!("{quote}{escaped}{quote}")
}

/// A bare name matches a column that was made without quotes, as most are in Snowflake.
fn snowflake_column(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let upper = name.to_ascii_uppercase();
    if !is_plain {
        identifier(name)
    } else if SNOWFLAKE_RESERVED.split(' ').any(|word| word == upper) {
        identifier(&upper)
    } else {
        name.into()
    }
}

impl Dialect {
    /// The names that a user can give.
    pub const ENGINES: [&str; 6] = ["duckdb", "postgres", "spark", "bigquery", "snowflake", "sqlite"];

    pub(super) fn column(self, name: &str) -> Result<String, Invalid> {
        Ok(match self {
            Self::Standard | Self::DuckDb | Self::Postgres => identifier(name),
            Self::Spark if name.contains("${") => {
                refuse!("Spark would take part of the name {} for a variable", quote(name))
            }
            // SQLite takes a name in double quotes for text if there is no such column.
            Self::Spark | Self::Sqlite => format!("`{}`", name.replace('`', "``")),
            Self::BigQuery => with_backslash_escapes(name, '`'),
            Self::Snowflake => snowflake_column(name),
        })
    }

    pub(super) fn text(self, text: &str) -> String {
        match self {
            // This form does not depend on standard_conforming_strings.
            Self::Postgres if text.contains('\\') => format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''")),
            Self::Standard | Self::DuckDb | Self::Postgres | Self::Sqlite => format!("'{}'", text.replace('\'', "''")),
            // Spark fills in ${name}, even between quotes.
            Self::Spark => with_backslash_escapes(text, '\'').replace("${", "$\\{"),
            Self::BigQuery | Self::Snowflake => with_backslash_escapes(text, '\''),
        }
    }

    pub(super) fn double(self, value: f64) -> String {
        match self {
            // They read such a literal as a decimal.
            Self::Postgres | Self::Snowflake => self.as_double(&format!("{value:e}")),
            _ => format!("{value:e}"),
        }
    }

    pub(super) fn as_double(self, value: &str) -> String {
        let kind = match self {
            Self::Standard | Self::Postgres | Self::Sqlite => "DOUBLE PRECISION",
            Self::DuckDb | Self::Spark | Self::Snowflake => "DOUBLE",
            Self::BigQuery => "FLOAT64",
        };
        format!("CAST({value} AS {kind})")
    }

    pub(super) fn as_trimmed_text(self, value: &str) -> String {
        let kind = match self {
            Self::Spark | Self::BigQuery => "STRING",
            _ => "VARCHAR",
        };
        format!("TRIM(CAST({value} AS {kind}))")
    }

    /// A column of the layer before, of any type.
    pub(super) fn untyped_field(self, name: &str) -> String {
        match self {
            Self::Spark => format!("{ROW}.{name}"),
            Self::Snowflake => format!("{ROW}:{name}"),
            _ => name.into(),
        }
    }

    /// A column of numbers of the layer before.
    pub(super) fn field(self, name: &str) -> String {
        let cast = if self == Self::Snowflake { "::DOUBLE" } else { "" };
        self.untyped_field(name) + cast
    }

    /// The one of `values` at `index`, which counts from 0. They are all `whole`, or else all doubles.
    pub(super) fn lookup(self, values: &[String], whole: bool, index: &str) -> String {
        let list = values.join(",");
        match self {
            Self::Standard | Self::Sqlite => {
                let cases = values.iter().enumerate();
                let cases: String = cases.map(|(at, value)| format!(" WHEN {at} THEN {value}")).collect();
                format!("CASE {index}{cases} END")
            }
            Self::DuckDb => {
                let kind = if whole { "INTEGER" } else { "DOUBLE" };
                format!("CAST('[{list}]' AS {kind}[])[{index} + 1]")
            }
            Self::Postgres => {
                let kind = if whole { "int" } else { "float8" };
                format!("('[0:{}]={{{list}}}'::{kind}[])[{index}]", values.len() - 1)
            }
            Self::Spark => format!("array({list})[{index}]"),
            Self::BigQuery => format!("[{list}][OFFSET({index})]"),
            Self::Snowflake => format!("GET([{list}], {index}::INT)::DOUBLE"),
        }
    }

    /// The test that a bin is one of `members`, which rise.
    pub(super) fn is_among(self, bin: &str, members: &[u8]) -> String {
        let Some(&last) = members.last() else {
            return "1 = 0".into();
        };
        match self {
            Self::DuckDb if members.len() > MAX_LISTED_BINS && u32::from(last) < i64::BITS - 1 => {
                let bits: i64 = members.iter().map(|member| 1 << member).sum();
                format!("(CAST({bits} AS BIGINT) >> {bin}) & 1 = 1")
            }
            _ if members.len() > MAX_LISTED_BINS => {
                let flag = |bin: u8| if members.contains(&bin) { '1' } else { '0' };
                let flags: String = (0..=last).map(flag).collect();
                format!("SUBSTR('{flags}', {bin} + 1, 1) = '1'")
            }
            _ => {
                let list: Vec<String> = members.iter().map(u8::to_string).collect();
                format!("{bin} IN ({})", list.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snowflake_gets_a_name_as_its_tables_have_it() {
        let names = ["recency", "order", "two words", "1st"].map(snowflake_column);
        assert_eq!(names, ["recency", "\"ORDER\"", "\"two words\"", "\"1st\""]);
    }
}
