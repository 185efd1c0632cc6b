//! YAML as kubectl reads it: version 1.1, in which `No` is a boolean and `010` is eight, turned into JSON.
//!
//! Not `serde-saphyr`: it leaves the key `Yes` as text and `1.0` as a fraction, so `run` would differ from a cluster.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle};
use policyjob_learn::phrase::quote;
use policyjob_learn::{Invalid, refuse};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 100;
/// About the most memory that the copies of anchored values may take in all.
const MAX_COPIED_BYTES: usize = 64 << 20;
/// A whole number below this fits an `i64`.
const MAX_WHOLE: f64 = 9e18;

const BYTE_ORDER_MARK: char = '\u{feff}';
/// The parser's anchor ID for a value that has no anchor.
const NO_ANCHOR: usize = 0;
/// The key whose mappings supply the fields that its own mapping lacks.
const MERGE_KEY: &str = "<<";

/// A file's documents.
pub fn documents(text: &str) -> Result<Vec<Value>, Invalid> {
    let mut events = Vec::new();
    for parsed in Parser::new_from_str(text.trim_start_matches(BYTE_ORDER_MARK)) {
        let (event, span) = parsed.map_err(|error| Invalid(format!("it is not valid YAML: {error}")))?;
        events.push(AtLine {
            item: event,
            line: span.start.line(),
        });
    }

    let mut loader = YamlLoader {
        events: events.into_iter(),
        anchors: HashMap::new(),
        loaded_bytes: 0,
        copied_bytes: 0,
    };
    loader.sequence(0)
}

struct AtLine<T> {
    item: T,
    line: usize,
}

struct AnchoredValue {
    value: Value,
    /// About how much memory it takes.
    bytes: usize,
}

struct YamlLoader<'a> {
    events: std::vec::IntoIter<AtLine<Event<'a>>>,
    anchors: HashMap<usize, AnchoredValue>,
    /// About how much memory the values so far take, and the copies that anchors and aliases have made.
    loaded_bytes: usize,
    copied_bytes: usize,
}

impl YamlLoader<'_> {
    /// The next value, or `None` at the end of a list, a mapping or the file.
    fn next_value(&mut self, depth: usize) -> Result<Option<AtLine<Value>>, Invalid> {
        while let Some(AtLine { item: event, line }) = self.events.next() {
            let bytes_before = self.loaded_bytes;
            self.loaded_bytes += size_of::<Value>();
            if depth > MAX_DEPTH {
                refuse!("line {line}: the file is nested too deeply");
            }

            let (value, anchor_id) = match event {
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    self.loaded_bytes += value.len();
                    let is_text = match tag {
                        Some(tag) => tag.to_string().ends_with("str"),
                        None => !matches!(style, ScalarStyle::Plain { .. }),
                    };
                    let value = if is_text { value.into() } else { plain_scalar(&value) };
                    (value, anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => (self.sequence(depth + 1)?.into(), anchor_id),
                Event::MappingStart { anchor_id, .. } => (self.mapping(depth + 1)?.into(), anchor_id),
                Event::Alias { anchor_id, .. } => (self.expand_alias(anchor_id, line)?, NO_ANCHOR),
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return Ok(None),
                _ => continue,
            };

            if anchor_id != NO_ANCHOR {
                let bytes = self.loaded_bytes - bytes_before;
                self.count_copy(bytes, line)?;
                let anchored = AnchoredValue {
                    value: value.clone(),
                    bytes,
                };
                self.anchors.insert(anchor_id, anchored);
            }
            return Ok(Some(AtLine { item: value, line }));
        }
        Ok(None)
    }

    fn count_copy(&mut self, bytes: usize, line: usize) -> Result<(), Invalid> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_COPIED_BYTES {
            refuse!("line {line}: the file's aliases expand too far");
        }
        Ok(())
    }

    fn expand_alias(&mut self, anchor_id: usize, line: usize) -> Result<Value, Invalid> {
        let Some(&AnchoredValue { bytes, .. }) = self.anchors.get(&anchor_id) else {
            refuse!("line {line}: an alias has no anchor")
        };
        self.count_copy(bytes, line)?;
        self.loaded_bytes += bytes;
        Ok(self.anchors[&anchor_id].value.clone())
    }

    fn sequence(&mut self, depth: usize) -> Result<Vec<Value>, Invalid> {
        let mut items = Vec::new();
        while let Some(next) = self.next_value(depth)? {
            items.push(next.item);
        }
        Ok(items)
    }

    fn mapping(&mut self, depth: usize) -> Result<Map<String, Value>, Invalid> {
        let mut fields = Map::new();
        let mut merged = Vec::new();
        while let Some(AtLine { item: key, line }) = self.next_value(depth)? {
            let key = match key {
                Value::String(text) => text,
                Value::Bool(_) | Value::Number(_) => key.to_string(),
                _ => refuse!("line {line}: a key must be text; put it in quotes"),
            };
            let value = self.next_value(depth)?.map_or(Value::Null, |next| next.item);

            if key == MERGE_KEY {
                match value {
                    Value::Array(mappings) => merged.extend(mappings),
                    mapping => merged.push(mapping),
                }
            } else if fields.contains_key(&key) {
                refuse!("line {line}: the key {} is set twice", quote(&key));
            } else {
                fields.insert(key, value);
            }
        }

        for (key, value) in merged.iter().filter_map(Value::as_object).flatten() {
            fields.entry(key).or_insert_with(|| value.clone());
        }
        Ok(fields)
    }
}

/// The value of a scalar without quotes.
fn plain_scalar(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let digits = text.replace('_', "");
    if let Some(integer) = integer(&digits) {
        return Some(integer.into());
    }

    let number: f64 = digits.parse().ok()?;
    // JSON as Go writes it has no 1.0, only 1.
    if number.fract() == 0.0 && number.abs() < MAX_WHOLE {
        return Some((number as i64).into());
    }
    number.is_finite().then(|| number.into())
}

fn integer(text: &str) -> Option<i64> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    Some(sign * i64::from_str_radix(digits, radix).ok()?)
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
