//! JSON Lines: one object on each line. Values are read as text, so a number keeps all its digits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;
use arrow_schema::{DataType, Field, Fields};
use policyjob_learn::data::text::fold;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::InputFormat;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cursor::unreadable;
use super::text::{PieceCutter, TextCodec};
use super::{BatchSink, FileFormat, FormatReader, InspectRequest, InspectedFile, ReadRequest};
use crate::input::cells::Cells;
use crate::input::schema::header::AbsentColumn;
use crate::input::schema::lookup::NameLookup;
use crate::storage::Pinned;

const MAX_LINE_BYTES: u64 = 64 << 20;
/// More distinct keys than this are data and not names.
const MAX_KEYS: usize = 100_000;
/// How much of a file is searched for an opening brace.
const OPENING_BYTES: u64 = 256;

/// A string that is copied only if it has an escape.
#[derive(Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's keys in order, with their values unparsed.
type JsonMembers<'a> = Vec<(JsonString<'a>, &'a RawValue)>;

struct MembersVisitor;

impl<'a> Visitor<'a> for MembersVisitor {
    type Value = JsonMembers<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("one JSON object on each line")
    }

    fn visit_map<Map: MapAccess<'a>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
        let mut members = Vec::new();
        while let Some(member) = map.next_entry()? {
            members.push(member);
        }
        Ok(members)
    }
}

/// One object of a file.
struct JsonRow<'a> {
    line: u64,
    members: JsonMembers<'a>,
}

fn malformed(file: &Pinned, line: u64, error: &serde_json::Error) -> Failure {
    // The parser sees one line at a time, so its own count of lines is dropped.
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(cause, _)| cause);
    Failure::Invalid(format!(
        "{}, line {line}, character {}: this is not JSON Lines: {cause}",
        file.address,
        error.column()
    ))
}

/// The way out of a common mistake, to follow the error's message.
fn advice(text: &[u8], error: &serde_json::Error) -> &'static str {
    let at_error = text.get(error.column().saturating_sub(1)..).unwrap_or_default();
    if text.trim_ascii().starts_with(b"[") {
        "; this is a JSON array, so save it with one record to a line"
    } else if at_error.starts_with(b"NaN") || at_error.starts_with(b"Infinity") {
        "; JSON has no NaN or Infinity, so write null"
    } else {
        ""
    }
}

fn parse_object(text: &[u8]) -> serde_json::Result<JsonMembers<'_>> {
    let mut parser = serde_json::Deserializer::from_slice(text);
    let members = parser.deserialize_map(MembersVisitor)?;
    parser.end()?;
    Ok(members)
}

/// A line's object, unless it is blank.
fn parse_line<'a>(file: &Pinned, line: u64, text: &'a [u8]) -> Result<Option<JsonRow<'a>>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    if text.trim_ascii().is_empty() {
        return Ok(None);
    }
    match parse_object(text) {
        Ok(members) => Ok(Some(JsonRow { line, members })),
        Err(error) => refuse!("{}{}", malformed(file, line, &error), advice(text, &error)),
    }
}

/// The columns that the objects so far have, in order of first appearance.
#[derive(Default)]
struct JsonSchemaBuilder {
    fields: Vec<Field>,
    places: HashMap<String, usize>,
}

impl JsonSchemaBuilder {
    fn add(&mut self, row: JsonRow) {
        for (JsonString(key), value) in row.members {
            let place = match self.places.get(&*key) {
                Some(&place) => place,
                None => {
                    let place = self.fields.len();
                    self.places.insert(key.to_string(), place);
                    self.fields.push(Field::new(key, DataType::Utf8, true));
                    place
                }
            };
            if value.get().starts_with(['{', '[']) {
                self.fields[place].set_data_type(DataType::Struct(Fields::empty()));
            }
        }
    }

    /// Keys that differ only in case may be one column or two. They get one name, so a job using it is told of both.
    fn finish(mut self) -> Vec<Field> {
        let mut first_spellings = HashMap::new();
        for field in &mut self.fields {
            let name = first_spellings
                .entry(fold(field.name()))
                .or_insert_with(|| field.name().clone());
            field.set_name(name.clone());
        }
        self.fields
    }
}

/// The named columns of some rows. One that no row has is all null.
fn columns(file: &Pinned, rows: &[JsonRow], names: &[&str]) -> Result<Vec<Option<Cells>>> {
    let mut by_key: HashMap<&str, Vec<Option<&RawValue>>> = HashMap::new();
    for (index, row) in rows.iter().enumerate() {
        for (JsonString(key), value) in &row.members {
            let values = by_key.entry(key).or_insert_with(|| vec![None; rows.len()]);
            values[index] = Some(value);
        }
    }
    let (keys, values): (Vec<_>, Vec<_>) = by_key.into_iter().unzip();
    let lookup = NameLookup::new(keys);

    let mut columns = Vec::new();
    for name in names {
        let values = lookup.find(name).map_or(&[][..], |place| &values[place]);
        columns.push(Some(text_column(file, rows, values)?.into()));
    }
    Ok(columns)
}

/// Each row's value as text, and null where `values` has none.
fn text_column(file: &Pinned, rows: &[JsonRow], values: &[Option<&RawValue>]) -> Result<ArrayRef> {
    let mut column = StringBuilder::new();
    for (index, row) in rows.iter().enumerate() {
        match values.get(index).copied().flatten().map(RawValue::get) {
            None | Some("null") => column.append_null(),
            Some(quoted) if quoted.starts_with('"') => {
                let JsonString(text) =
                    serde_json::from_str(quoted).map_err(|error| malformed(file, row.line, &error))?;
                column.append_value(text);
            }
            Some(other) => column.append_value(other),
        }
    }
    Ok(Arc::new(column.finish()))
}

pub(crate) struct JsonLinesReader;

impl FormatReader for JsonLinesReader {
    fn recognises(&self, request: InspectRequest, _: &[u8]) -> Result<bool> {
        let InspectRequest { storage, file, csv, .. } = request;
        let start = TextCodec::detect(storage, file, csv)?.read(storage, file, 0..OPENING_BYTES)?;
        let start = String::from_utf8_lossy(&start).replace(['\u{feff}', ' ', '\t', '\r', '\n'], "");
        let opens_as_json = ["{\"", "{}", "[{"].iter().any(|opening| start.starts_with(opening));
        Ok(opens_as_json || request.has_extension(&[".jsonl", ".ndjson"]))
    }

    fn inspect(&self, request: InspectRequest) -> Result<InspectedFile> {
        let InspectRequest { storage, file, csv, .. } = request;
        let codec = TextCodec::detect(storage, file, csv)?;
        let mut reader = BufReader::new(codec.open(storage, file)?);
        let mut cutter = PieceCutter::new(request.piece_bytes);
        let mut schema = JsonSchemaBuilder::default();

        let mut text = Vec::new();
        let mut offset = 0;
        for line in 1.. {
            text.clear();
            let read = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut text);
            let length = read.map_err(|error| unreadable(file, error))? as u64;
            if length == 0 || cutter.rows == request.enough_rows {
                break;
            }

            if let Some(row) = parse_line(file, line, &text)? {
                cutter.add(offset..offset + length, line);
                schema.add(row);
            }
            if schema.fields.len() > MAX_KEYS {
                refuse!(
                    "{}, line {line}: the objects have more than {MAX_KEYS} distinct keys",
                    file.address
                );
            }
            offset += length;
        }

        Ok(InspectedFile {
            fields: schema.finish(),
            absent_column: AbsentColumn::IsNull,
            pieces: cutter.finish(codec.access()),
            pruned: 0,
            format: FileFormat {
                codec,
                ..FileFormat::of(InputFormat::JsonLines)
            },
        })
    }

    fn read(&self, request: ReadRequest, sink: &mut BatchSink) -> Result<()> {
        let ReadRequest {
            storage, file, piece, ..
        } = request;
        let text = request.format.codec.read(storage, file, piece.range.clone())?;

        let mut lines = (piece.first_row..).zip(text.split(|&byte| byte == b'\n')).peekable();
        while lines.peek().is_some() {
            let mut rows = Vec::new();
            for (line, text) in lines.by_ref().take(request.batch_rows()) {
                rows.extend(parse_line(file, line, text)?);
            }
            let columns = columns(file, &rows, request.names)?;
            sink(columns, rows.len(), &|row| format!("line {}", rows[row].line))?;
        }
        Ok(())
    }
}
