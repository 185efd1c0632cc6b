//! JSON objects, one on each line or all in one array. Values are read as text, so a number keeps all its digits.

mod array;
mod schema;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;
use policyjob_learn::data::text::fold;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::InputFormat;
use policyjob_protocol::wire::encode;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use self::array::ArrayAsLines;
use self::schema::{JsonColumn, JsonSchemaBuilder};
use super::cursor::unreadable;
use super::text::stretch::{FileScan, PLANNING_ROWS, Stretch, StretchFindings};
use super::text::{PieceCutter, TextCodec};
use super::{BatchSink, FileFormat, FormatReader, InspectRequest, InspectedFile, Piece, ReadRequest};
use crate::input::cells::Cells;
use crate::input::schema::header::AbsentColumn;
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
        formatter.write_str("one JSON object for each row")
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

/// A file, for messages.
#[derive(Clone, Copy)]
struct JsonFile<'a> {
    pinned: &'a Pinned,
    is_array: bool,
}

impl JsonFile<'_> {
    fn place(self, line: u64) -> String {
        format!("{} {line}", if self.is_array { "item" } else { "line" })
    }
}

fn malformed(file: JsonFile, line: u64, error: &serde_json::Error) -> Failure {
    // The parser sees one line at a time, so its own count of lines is dropped.
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(message.as_str(), |(cause, _)| cause);
    Failure::Invalid(format!(
        "{}, {}, character {}: this is not {}: {cause}",
        file.pinned.address,
        file.place(line),
        error.column(),
        if file.is_array {
            "a JSON array of objects"
        } else {
            "JSON Lines"
        }
    ))
}

/// The way out of a common mistake, to follow the error's message.
fn advice(text: &[u8], error: &serde_json::Error) -> &'static str {
    let at_error = text.get(error.column().saturating_sub(1)..).unwrap_or_default();
    if at_error.starts_with(b"NaN") || at_error.starts_with(b"Infinity") {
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
fn parse_line<'a>(file: JsonFile, line: u64, text: &'a [u8]) -> Result<Option<JsonRow<'a>>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    if text.trim_ascii().is_empty() {
        return Ok(None);
    }
    match parse_object(text) {
        Ok(members) => Ok(Some(JsonRow { line, members })),
        Err(error) => refuse!("{}{}", malformed(file, line, &error), advice(text, &error)),
    }
}

/// A string's text, and any other value as it is written.
fn text_of(value: &RawValue) -> serde_json::Result<JsonString<'_>> {
    match value.get() {
        quoted if quoted.starts_with('"') => serde_json::from_str(quoted),
        other => Ok(JsonString(other.into())),
    }
}

/// The named columns of some rows. One that no row has is all null.
fn columns(file: JsonFile, rows: &[JsonRow], names: &[&str]) -> Result<Vec<Option<Cells>>> {
    let mut by_name: HashMap<String, usize> = HashMap::new();
    for name in names {
        let next = by_name.len();
        by_name.entry(fold(name)).or_insert(next);
    }

    // Only the values that are there and are wanted take room, however many keys the rows have.
    let mut places: HashMap<&str, Option<usize>> = HashMap::new();
    let mut values: Vec<Vec<(usize, &RawValue)>> = vec![Vec::new(); by_name.len()];
    for (index, row) in rows.iter().enumerate() {
        for (JsonString(key), value) in &row.members {
            if let Some(place) = *places.entry(key).or_insert_with(|| by_name.get(&fold(key)).copied()) {
                // Of a key that an object has twice, the last value stands.
                values[place].pop_if(|(earlier, _)| *earlier == index);
                values[place].push((index, value));
            }
        }
    }

    let column = |name: &&str| Ok(Some(text_column(file, rows, &values[by_name[&fold(name)]])?.into()));
    names.iter().map(column).collect()
}

/// The values as text, each in its row, and null in the other rows.
fn text_column(file: JsonFile, rows: &[JsonRow], values: &[(usize, &RawValue)]) -> Result<ArrayRef> {
    let mut column = StringBuilder::with_capacity(rows.len(), 0);
    let mut filled = 0;
    for &(index, value) in values.iter().filter(|(_, value)| value.get() != "null") {
        let JsonString(text) = text_of(value).map_err(|error| malformed(file, rows[index].line, &error))?;
        column.append_nulls(index - filled);
        column.append_value(text);
        filled = index + 1;
    }
    column.append_nulls(rows.len() - filled);
    Ok(Arc::new(column.finish()))
}

/// The start of a file's text, without white space.
fn opening(request: InspectRequest, codec: &TextCodec) -> Result<String> {
    let start = codec.read(request.access(), 0..OPENING_BYTES)?;
    Ok(String::from_utf8_lossy(&start).replace(['\u{feff}', ' ', '\t', '\r', '\n'], ""))
}

/// Passes over the lines once, for their columns and their pieces.
fn scan(
    file: JsonFile,
    lines: impl Read,
    mut cutter: PieceCutter,
    enough_rows: u64,
) -> Result<(JsonSchemaBuilder, PieceCutter)> {
    let mut reader = BufReader::new(lines);
    let mut schema = JsonSchemaBuilder::default();

    let mut text = Vec::new();
    let mut offset = 0;
    for line in 1.. {
        text.clear();
        let read = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut text);
        let length = read.map_err(|error| unreadable(file.pinned, error))? as u64;
        if length == 0 || cutter.rows == enough_rows {
            break;
        }

        if let Some(row) = parse_line(file, line, &text)? {
            cutter.add(offset..offset + length, line);
            schema.add(row);
        }
        if schema.columns.len() > MAX_KEYS {
            refuse!(
                "{}, {}: the objects have more than {MAX_KEYS} distinct keys",
                file.pinned.address,
                file.place(line)
            );
        }
        offset += length;
    }
    Ok((schema, cutter))
}

/// Takes what other workers have found in a file of lines, or else scans it here.
fn scan_anywhere(
    request: InspectRequest,
    file: JsonFile,
    codec: &TextCodec,
) -> Result<(JsonSchemaBuilder, Vec<Piece>)> {
    let mut enough_rows = request.enough_rows;
    let scans = request.scans;
    match scans.of_file::<Vec<JsonColumn>>(request, InputFormat::JsonLines, codec, &(), 0)? {
        FileScan::Here => {}
        FileScan::Planned => enough_rows = PLANNING_ROWS,
        FileScan::Found { pieces, columns } => {
            let mut schema = JsonSchemaBuilder::default();
            for column in columns.iter().flatten() {
                schema.merge(column);
            }
            if schema.columns.len() <= MAX_KEYS {
                return Ok((schema, pieces));
            }
        }
    }
    let cutter = PieceCutter::new(request.piece_bytes, 0);
    let (schema, cutter) = scan(file, codec.open(request.access())?, cutter, enough_rows)?;
    Ok((schema, cutter.finish()))
}

pub(crate) struct JsonLinesReader;

impl FormatReader for JsonLinesReader {
    fn recognises(&self, request: InspectRequest, _: &[u8]) -> Result<bool> {
        let start = opening(request, &TextCodec::detect(request.access(), request.csv)?)?;
        let opens_as_json = ["{\"", "{}", "[{"].iter().any(|opening| start.starts_with(opening));
        Ok(opens_as_json || start == "[]" || request.has_extension(&[".jsonl", ".ndjson"]))
    }

    fn inspect(&self, request: InspectRequest) -> Result<InspectedFile> {
        let codec = TextCodec::detect(request.access(), request.csv)?;
        let file = JsonFile {
            pinned: request.file,
            is_array: opening(request, &codec)?.starts_with('['),
        };

        let (schema, pieces) = if file.is_array {
            let mut lines = ArrayAsLines::new(codec.open(request.access())?, 0);
            let cutter = PieceCutter::new(request.piece_bytes, 0);
            let (schema, cutter) = scan(file, &mut lines, cutter, request.enough_rows)?;
            if !lines.is_closed() && cutter.rows < request.enough_rows {
                refuse!("{} is cut short: its array is never closed", request.file.address);
            }
            (schema, cutter.finish())
        } else {
            scan_anywhere(request, file, &codec)?
        };

        Ok(InspectedFile {
            evidence: schema.evidence(),
            fields: schema.fields(),
            absent_column: AbsentColumn::IsNull,
            pieces,
            pruned: 0,
            format: FileFormat {
                codec,
                is_array: file.is_array,
                ..FileFormat::of(InputFormat::JsonLines)
            },
        })
    }

    fn scan_stretch(
        &self,
        stretch: &Stretch,
        cutter: PieceCutter,
        text: &mut dyn Read,
    ) -> Result<Option<StretchFindings>> {
        let file = JsonFile {
            pinned: &stretch.file,
            is_array: false,
        };
        let (schema, cutter) = scan(file, text, cutter, u64::MAX)?;
        Ok(Some(StretchFindings {
            pieces: cutter.finish(),
            columns: encode(&schema.columns)?,
        }))
    }

    fn read(&self, request: ReadRequest, sink: &mut BatchSink) -> Result<()> {
        let ReadRequest { format, piece, .. } = request;
        let file = JsonFile {
            pinned: request.file,
            is_array: format.is_array,
        };
        let mut text = format.codec.read_piece(request.access(), piece.range.clone())?;
        if file.is_array {
            let mut lines = Vec::with_capacity(text.len());
            let mut array = ArrayAsLines::new(text.as_ref(), piece.range.start);
            array.read_to_end(&mut lines).map_err(Failure::bug)?;
            text = lines.into();
        }

        let mut lines = (piece.first_row..).zip(text.split(|&byte| byte == b'\n')).peekable();
        while lines.peek().is_some() {
            let mut rows = Vec::new();
            for (line, text) in lines.by_ref().take(request.batch_rows()) {
                rows.extend(parse_line(file, line, text)?);
            }
            let columns = columns(file, &rows, request.names)?;
            sink(columns, rows.len(), &|row| file.place(rows[row].line))?;
        }
        Ok(())
    }
}
