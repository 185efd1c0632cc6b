//! YAML as kubectl reads it: version 1.1, in which `No` is a boolean and `010` is eight, turned into JSON.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle};
use policyjob_learn::phrase::quote;
use policyjob_learn::{Invalid, refuse};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 100;

/// Aliases may expand to this many values in all.
const MAX_VALUES: usize = 1_000_000;

fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text
        .strip_prefix('-')
        .map_or((1, text.strip_prefix('+').unwrap_or(text)), |digits| (-1, digits));
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    Some(
        sign * i64::from_str_radix(digits, radix)
            .ok()
            .filter(|_| !digits.starts_with(['+', '-']))?,
    )
}

/// The value of a scalar without quotes.
fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => return Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => return true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => return false.into(),
        _ if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => return text.into(),
        _ => {}
    }
    let digits = text.replace('_', "");
    match (integer(&digits), digits.parse::<f64>()) {
        (Some(integer), _) => integer.into(),
        // JSON as Go writes it has no 1.0, only 1.
        (_, Ok(number)) if number.fract() == 0.0 && number.abs() < 9e18 => (number as i64).into(),
        (_, Ok(number)) if number.is_finite() => number.into(),
        _ => text.into(),
    }
}

struct Loader<'a> {
    events: std::vec::IntoIter<(Event<'a>, usize)>,
    /// Each anchor's value, and how many values that holds.
    anchors: HashMap<usize, (Value, usize)>,
    values: usize,
}

impl Loader<'_> {
    /// The next value and its line, or `None` at the end of a list, a mapping or the file.
    fn next(&mut self, depth: usize) -> Result<Option<(Value, usize)>, Invalid> {
        while let Some((event, line)) = self.events.next() {
            let before = self.values;
            self.values += 1;
            if depth > MAX_DEPTH || self.values > MAX_VALUES {
                refuse!("line {line}: the file is nested too deeply, or its aliases expand too far");
            }
            let (value, anchor) = match event {
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    let is_text = tag.map_or(!matches!(style, ScalarStyle::Plain { .. }), |tag| {
                        tag.to_string().ends_with("str")
                    });
                    (if is_text { value.into() } else { resolve(&value) }, anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => {
                    let items = std::iter::from_fn(|| self.next(depth + 1).transpose());
                    (
                        items.map(|item| Ok(item?.0)).collect::<Result<_, Invalid>>()?,
                        anchor_id,
                    )
                }
                Event::MappingStart { anchor_id, .. } => (self.mapping(depth + 1)?.into(), anchor_id),
                Event::Alias { anchor_id, .. } => {
                    let Some((value, values)) = self.anchors.get(&anchor_id) else {
                        refuse!("line {line}: an alias has no anchor")
                    };
                    self.values += values;
                    (value.clone(), 0)
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
                _ => continue,
            };
            if anchor != 0 {
                self.anchors.insert(anchor, (value.clone(), self.values - before));
            }
            return Ok(Some((value, line)));
        }
        Ok(None)
    }

    fn mapping(&mut self, depth: usize) -> Result<Map<String, Value>, Invalid> {
        let (mut fields, mut merged) = (Map::new(), Vec::new());
        while let Some((key, line)) = self.next(depth)? {
            let key = match key {
                Value::String(text) => text,
                Value::Bool(_) | Value::Number(_) => key.to_string(),
                _ => refuse!("line {line}: a key must be text; put it in quotes"),
            };
            match self.next(depth)?.unwrap_or_default().0 {
                Value::Array(items) if key == "<<" => merged.extend(items),
                value if key == "<<" => merged.push(value),
                _ if fields.contains_key(&key) => refuse!("line {line}: the key {} is set twice", quote(&key)),
                value => drop(fields.insert(key, value)),
            }
        }
        for (key, value) in merged.iter().filter_map(Value::as_object).flatten() {
            fields.entry(key).or_insert_with(|| value.clone());
        }
        Ok(fields)
    }
}

/// A file's documents.
pub fn documents(text: &str) -> Result<Vec<Value>, Invalid> {
    let events = Parser::new_from_str(text.trim_start_matches('\u{feff}'))
        .map(|event| event.map(|(event, span)| (event, span.start.line())));
    let events = events
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| Invalid(format!("it is not valid YAML: {error}")))?;
    let mut loader = Loader {
        events: events.into_iter(),
        anchors: HashMap::new(),
        values: 0,
    };
    std::iter::from_fn(|| loader.next(0).transpose())
        .map(|document| Ok(document?.0))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_and_keys_resolve_as_in_yaml_1_1() {
        let loaded = documents("[No, 'No', !!str y, 010, 09, 1_000, 1.0, 1e-3, 2026-03, -inf, ~, {Yes: 1, 2: a}]");
        let expected = json!([false, "No", "y", 8, 9, 1000, 1, 0.001, "2026-03", "-inf", null, {"true": 1, "2": "a"}]);
        assert_eq!(loaded, Ok(vec![expected]));
    }

    #[test]
    fn aliases_and_merges_expand_within_a_limit() {
        assert_eq!(
            documents("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}").unwrap()[0]["b"],
            json!({"p": 1, "q": 3})
        );
        let levels = (1..9).map(|level| format!("k{level}: &k{level} [{}]\n", format!("*k{},", level - 1).repeat(9)));
        assert!(documents(&format!("k0: &k0 x\n{}", levels.collect::<String>())).is_err());
    }

    #[test]
    fn a_repeated_key_is_refused_with_its_line() {
        assert_eq!(
            documents("a: 1\na: 2"),
            Err(Invalid("line 2: the key \"a\" is set twice".into()))
        );
    }
}
