//! JSON Lines: one object on each line. Values are read as text, so a number keeps all its digits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;
use arrow_schema::{DataType, Field, Fields};
use policyjob_learn::data::text::fold;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::csv::Dialect;
use super::lookup::Lookup;
use super::text::{Cutter, Text, unreadable};
use super::{BatchSink, FormatReader, InputFile, Inspected, Look, Piece, batch_rows};
use crate::storage::{Pinned, Storage};

const MAX_LINE_BYTES: u64 = 64 << 20;
/// More distinct keys than this are data and not names.
const MAX_KEYS: usize = 100_000;

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads an object's fields in order, without parsing their values.
struct Object;

impl<'a> Visitor<'a> for Object {
    type Value = Vec<(Key<'a>, &'a RawValue)>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("one JSON object on each line")
    }

    fn visit_map<Map: MapAccess<'a>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

fn malformed(file: &Pinned, line: u64, error: &serde_json::Error) -> Failure {
    let cause = error.to_string();
    let cause = cause
        .rsplit_once(" at line ")
        .map_or(cause.as_str(), |(cause, _)| cause);
    Failure::Invalid(format!(
        "{}, line {line}, character {}: this is not JSON Lines: {cause}",
        file.address,
        error.column()
    ))
}

/// A line's fields, unless it is blank.
fn fields<'a>(file: &Pinned, number: u64, line: &'a [u8]) -> Result<Option<Vec<(Key<'a>, &'a RawValue)>>> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let mut parser = serde_json::Deserializer::from_slice(line);
    let parse = || {
        parser
            .deserialize_map(Object)
            .and_then(|fields| parser.end().map(|()| fields))
    };
    (!line.trim_ascii().is_empty())
        .then(parse)
        .transpose()
        .map_err(|error| {
            let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
            let advice = match rest {
                _ if line.trim_ascii().starts_with(b"[") => {
                    "; this is a JSON array, so save it with one record to a line"
                }
                _ if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => {
                    "; JSON has no NaN or Infinity, so write null"
                }
                _ => "",
            };
            Failure::Invalid(format!("{}{advice}", malformed(file, number, &error)))
        })
}

pub struct JsonLines;

impl FormatReader for JsonLines {
    fn recognises(&self, look @ Look { storage, file, csv, .. }: Look, _: &[u8]) -> Result<bool> {
        let start = Text::detect(storage, file, csv)?.read(storage, file, 0..256)?;
        let start = String::from_utf8_lossy(&start).replace(['\u{feff}', ' ', '\t', '\r', '\n'], "");
        Ok(["{\"", "{}", "[{"].iter().any(|opening| start.starts_with(opening))
            || look.is_named(&[".jsonl", ".ndjson"]))
    }

    fn inspect(
        &self,
        Look {
            storage,
            file,
            csv,
            bytes,
            enough,
            ..
        }: Look,
    ) -> Result<Inspected> {
        let text = Text::detect(storage, file, csv)?;
        let (mut lines, mut cutter) = (BufReader::new(text.open(storage, file)?), Cutter::new(bytes));
        let (mut line, mut offset, mut places, mut found) = (Vec::new(), 0, HashMap::new(), Vec::<Field>::new());
        for number in 1.. {
            line.clear();
            let length = lines
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .map_err(|error| unreadable(file, error))? as u64;
            if length == 0 || cutter.rows == enough {
                break;
            }
            offset += length;
            let Some(fields) = fields(file, number, &line)? else {
                continue;
            };
            cutter.add(offset - length..offset, number);
            for (Key(key), value) in fields {
                let place = places.get(&*key).copied().unwrap_or_else(|| {
                    places.insert(key.to_string(), found.len());
                    found.push(Field::new(key, DataType::Utf8, true));
                    found.len() - 1
                });
                if value.get().starts_with(['{', '[']) {
                    found[place].set_data_type(DataType::Struct(Fields::empty()));
                }
            }
            if found.len() > MAX_KEYS {
                refuse!(
                    "{}, line {number}: the objects have more than {MAX_KEYS} distinct keys",
                    file.address
                );
            }
        }
        // Keys that differ only in case may be one column or two, so a job that uses them is told of both.
        let mut first = HashMap::new();
        found.iter_mut().for_each(|field| {
            field.set_name(
                first
                    .entry(fold(field.name()))
                    .or_insert_with(|| field.name().clone())
                    .clone(),
            )
        });
        Ok(Inspected {
            fields: found,
            pieces: cutter.pieces(&text),
            pruned: 0,
            dialect: Dialect::of(text),
            omits_nulls: true,
        })
    }

    fn read(
        &self,
        storage: &Storage,
        InputFile {
            pinned: file, dialect, ..
        }: &InputFile,
        piece: &Piece,
        names: &[&str],
        sink: &mut BatchSink,
    ) -> Result<()> {
        let bytes = dialect.text.read(storage, file, piece.range.clone())?;
        let mut lines = (piece.first..).zip(bytes.split(|&byte| byte == b'\n')).peekable();
        while lines.peek().is_some() {
            let (mut numbers, mut rows) = (Vec::new(), Vec::new());
            for (number, line) in lines.by_ref().take(batch_rows(names.len())) {
                rows.extend(fields(file, number, line)?);
                numbers.resize(rows.len(), number);
            }
            let mut by_key: HashMap<&str, Vec<Option<&RawValue>>> = HashMap::new();
            for (row, (Key(key), value)) in rows
                .iter()
                .enumerate()
                .flat_map(|(row, fields)| fields.iter().map(move |field| (row, field)))
            {
                by_key.entry(key).or_insert_with(|| vec![None; rows.len()])[row] = Some(value);
            }
            let (keys, values): (Vec<_>, Vec<_>) = by_key.into_iter().unzip();
            let lookup = Lookup::new(keys);
            let column = |name: &&str| {
                let (mut column, values) = (StringBuilder::new(), lookup.find(name).map(|place| &values[place]));
                for (row, &number) in numbers.iter().enumerate() {
                    match values.and_then(|values| values[row]).map(RawValue::get) {
                        None | Some("null") => column.append_null(),
                        Some(quoted) if quoted.starts_with('"') => {
                            column.append_value(
                                serde_json::from_str::<Key>(quoted)
                                    .map_err(|error| malformed(file, number, &error))?
                                    .0,
                            );
                        }
                        Some(other) => column.append_value(other),
                    }
                }
                Ok(Some((Arc::new(column.finish()) as ArrayRef).into()))
            };
            sink(names.iter().map(column).collect::<Result<_>>()?, rows.len(), &|row| {
                format!("line {}", numbers[row])
            })?;
        }
        Ok(())
    }
}
