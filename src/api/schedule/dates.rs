//! Filling in `$(date)` and `$(date-7d)` in a job template.

use chrono::{NaiveDate, TimeDelta};
use policyjob_learn::phrase::{quote, shorten};
use policyjob_learn::{Invalid, refuse};
use serde_json::Value;

const OPENING: &str = "$(";
const MAX_QUOTED: usize = 24;

/// What a field of a job holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FieldContent {
    Path,
    Sql,
    Other,
}

impl FieldContent {
    /// `field` has the names that lead to it from the spec, and no places in lists.
    fn of(field: &[&str]) -> Self {
        match field {
            [_, "input", "derive", _] | [_, "input", "join", "aggregate", _] => Self::Sql,
            [_, "input", "paths"] | [_, "input", "join", "paths"] => Self::Path,
            [_, "input", "where"] | [_, "input", "join", "where"] => Self::Sql,
            ["output", "path"] | ["score", "policy"] | ["train", "contract"] => Self::Path,
            ["evaluate", "policies", _, "path"] => Self::Path,
            ["evaluate", "policies", _, "sql"] | ["train", "holdoutWhere"] => Self::Sql,
            ["decision", "outcomeValue"] | ["decision", "costs" | "costsPerOutcome" | "eligible", _] => Self::Sql,
            _ => Self::Other,
        }
    }
}

pub(super) fn has_date(text: &str) -> bool {
    text.contains("$(date")
}

/// Whether a job's own spec has a date where only a schedule would fill one in.
pub(crate) fn is_left_in(spec: &Value) -> bool {
    let mut filled = spec.clone();
    fill_in(&mut filled, NaiveDate::default()).is_ok() && filled != *spec
}

pub(super) fn fill_in(spec: &mut Value, day: NaiveDate) -> Result<(), Invalid> {
    fill_in_below(&mut Vec::new(), spec, day)
}

fn fill_in_below<'a>(field: &mut Vec<&'a str>, value: &'a mut Value, day: NaiveDate) -> Result<(), Invalid> {
    match value {
        // Kubernetes has a meaning of its own for `$(…)` in a pod.
        _ if field[..] == ["workers"] => {}
        Value::Object(fields) => {
            for (name, value) in fields {
                field.push(name);
                fill_in_below(field, value, day)?;
                field.pop();
            }
        }
        Value::Array(items) => {
            for item in items {
                fill_in_below(field, item, day)?;
            }
        }
        Value::String(text) => {
            let in_field = |Invalid(cause)| Invalid(format!("spec.jobTemplate.spec.{}: {cause}", field.join(".")));
            *text = filled(text, FieldContent::of(field), day).map_err(in_field)?;
        }
        _ => {}
    }
    Ok(())
}

fn filled(text: &str, content: FieldContent, day: NaiveDate) -> Result<String, Invalid> {
    if content == FieldContent::Other {
        if has_date(text) {
            refuse!("$(date) is filled in only in paths and in SQL");
        }
        return Ok(text.into());
    }

    let mut filled = String::new();
    let mut copied = 0;
    let mut sql = SqlPlace::Bare;
    for (start, _) in text.match_indices(OPENING) {
        let rest = &text[start + OPENING.len()..];
        if !rest.trim_start().starts_with(char::is_alphabetic) {
            continue;
        }
        let name = rest.split_once(')').map(|(name, _)| name);
        let Some((name, date)) = name.and_then(|name| Some((name, shifted(day, name)?))) else {
            let found = quote(&shorten(&text[start..], MAX_QUOTED));
            refuse!("{found} is not a date; write $(date), or one such as $(date-7d)");
        };
        let before = &text[copied..start];
        sql = sql.after(before);
        if content == FieldContent::Sql && sql == SqlPlace::Bare {
            refuse!("outside quotes, SQL would read $({name}) as a subtraction; write DATE '$({name})'");
        }
        if content == FieldContent::Sql && before.ends_with('"') && sql == SqlPlace::Until("\"") {
            refuse!("in double quotes, SQL would read $({name}) as a column's name; write DATE '$({name})'");
        }
        filled += before;
        filled += &date.to_string();
        copied = start + OPENING.len() + name.len() + ")".len();
    }
    Ok(filled + &text[copied..])
}

/// The day that `date`, `date-7d` or `date+1d` stands for.
fn shifted(day: NaiveDate, name: &str) -> Option<NaiveDate> {
    let days = match name.strip_prefix("date")? {
        "" => 0,
        shift if shift.starts_with(['-', '+']) => shift.strip_suffix('d')?.parse::<i16>().ok()?,
        _ => return None,
    };
    day.checked_add_signed(TimeDelta::days(days.into()))
}

/// Where in some SQL a reader is. No parser is used, since the controller parses no tenant's SQL.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SqlPlace {
    Bare,
    /// In quotes or in a comment, which this ends.
    Until(&'static str),
}

impl SqlPlace {
    const DELIMITERS: [(&str, &str); 4] = [("'", "'"), ("\"", "\""), ("--", "\n"), ("/*", "*/")];

    fn after(mut self, mut text: &str) -> Self {
        while let Some(first) = text.chars().next() {
            let change = match self {
                Self::Until(closing) => text.strip_prefix(closing).map(|rest| (Self::Bare, rest)),
                Self::Bare => Self::DELIMITERS
                    .iter()
                    .find_map(|(opening, closing)| Some((Self::Until(closing), text.strip_prefix(opening)?))),
            };
            (self, text) = change.unwrap_or((self, &text[first.len_utf8()..]));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn on_first_of_march(mut spec: Value) -> Result<Value, String> {
        let day = NaiveDate::from_ymd_opt(2028, 3, 1).unwrap();
        fill_in(&mut spec, day).map(|()| spec).map_err(|Invalid(cause)| cause)
    }

    fn filtered(sql: &str) -> Result<Value, String> {
        let spec = on_first_of_march(json!({"train": {"input": {"where": sql}}}))?;
        Ok(spec["train"]["input"]["where"].clone())
    }

    #[test]
    fn dates_reach_paths_and_sql_and_leave_the_pod_alone() {
        let spec = |first: &str, second: &str| {
            let join = json!({"paths": [format!("o/{first}")], "aggregate": {"n": format!("count(*) FILTER (WHERE d < '{second}')")}});
            json!({
                "score": {"input": {"paths": [format!("s3://b/{first}/{second}")], "join": [join]}},
                "decision": {"eligible": {"paths": format!("joined < DATE '{first}'")}},
                "workers": {"template": {"value": "$(date) $(HOME)"}},
            })
        };
        assert_eq!(
            on_first_of_march(spec("$(date-1d)", "$(date+31d)")),
            Ok(spec("2028-02-29", "2028-04-01"))
        );
    }

    #[test]
    fn a_date_outside_quotes_is_refused_whatever_comes_before_it() {
        for before in [
            "",
            "a = 'it''s' AND",
            "\"o'clock\" > 1 AND",
            "-- it's\n",
            "/* it's */",
            "d > '$(date)' OR",
        ] {
            assert!(
                filtered(&format!("{before} d = $(date)"))
                    .unwrap_err()
                    .contains("outside quotes"),
                "{before}"
            );
            assert!(filtered(&format!("{before} d = '$(date)'")).is_ok(), "{before}");
        }
    }

    #[test]
    fn a_misspelt_or_misplaced_date_is_refused() {
        for misspelt in [
            "$(Date)",
            "$(date-1w)",
            "$(date - 1d)",
            "$(date-1)",
            "$(day)",
            "$(date",
            "$(date-99999d)",
        ] {
            assert!(
                filtered(&format!("d = '{misspelt}'"))
                    .unwrap_err()
                    .contains("is not a date"),
                "{misspelt}"
            );
        }
        assert!(filtered("d = \"$(date)\"").unwrap_err().contains("in double quotes"));
        assert_eq!(filtered("price = '$(5)'").unwrap(), "price = '$(5)'");
        let refusal = on_first_of_march(json!({"train": {"features": ["x_$(date)"]}})).unwrap_err();
        assert!(
            refusal.starts_with("spec.jobTemplate.spec.train.features: "),
            "{refusal}"
        );
    }
}
