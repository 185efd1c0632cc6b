//! Reading a piece of a CSV file into columns of text.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;
use csv::ByteRecord;
use policyjob_learn::phrase::quote;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;

use super::records::{Records, unquoted};
use super::syntax::is_line_break;
use crate::input::cells::Cells;
use crate::input::formats::{BatchSink, ReadRequest};
use crate::input::schema::lookup::NameLookup;

/// A column that is asked for, and its cells in the batch so far.
struct CsvColumn {
    /// In the header.
    place: usize,
    cells: StringBuilder,
}

/// Checks a piece's records, and gathers them into batches.
struct CsvBatcher<'a> {
    request: ReadRequest<'a>,
    /// The whole piece.
    text: &'a [u8],
    header: Vec<String>,
    /// For each name that is asked for, if the file has it.
    columns: Vec<Option<CsvColumn>>,
    /// Where in `text` each row of the batch starts.
    offsets: Vec<usize>,
}

pub fn read(request: ReadRequest, sink: &mut BatchSink) -> Result<()> {
    let ReadRequest { file, format, .. } = request;
    let syntax = format.dialect.syntax;
    let header = format.dialect.read_names(request.access(), &format.codec)?;
    let text = format.codec.read_piece(request.access(), request.piece.range.clone())?;
    let batch_rows = request.batch_rows();

    let mut batcher = CsvBatcher::new(request, &text, header);
    let mut records = Records::new(file, text.as_ref(), syntax);
    loop {
        let start = records.offset() as usize;
        if !records.advance(|| batcher.line(start))? {
            return batcher.flush(sink);
        }
        if records.is_blank(batcher.header.len()) {
            continue;
        }

        let end = text.len().min(records.offset() as usize);
        if records.spans_lines() && syntax.has_stray_quote(&text[start..end]) {
            refuse!(
                "{}: a quote opens here, and the next one, on a later line, does not end a value",
                batcher.place(start)
            );
        }
        batcher.add(&records.record, start)?;
        if batcher.offsets.len() == batch_rows {
            batcher.flush(sink)?;
        }
    }
}

impl<'a> CsvBatcher<'a> {
    fn new(request: ReadRequest<'a>, text: &'a [u8], header: Vec<String>) -> Self {
        let lookup = NameLookup::new(&header);
        let column = |place| CsvColumn {
            place,
            cells: StringBuilder::new(),
        };
        Self {
            request,
            text,
            header,
            columns: request.names.iter().map(|name| lookup.find(name).map(column)).collect(),
            offsets: Vec::new(),
        }
    }

    /// The line on which the record after `offset` bytes starts.
    fn line(&self, offset: usize) -> String {
        let offset = offset.min(self.text.len());
        let blank = self.text[offset..]
            .iter()
            .take_while(|&&byte| is_line_break(byte))
            .count();
        let ending = if self.text.contains(&b'\n') { b'\n' } else { b'\r' };
        let lines_before = self.text[..offset + blank]
            .iter()
            .filter(|&&byte| byte == ending)
            .count();
        format!("line {}", self.request.piece.first_row + lines_before as u64)
    }

    fn place(&self, offset: usize) -> String {
        format!("{}, {}", self.request.file.address, self.line(offset))
    }

    fn add(&mut self, record: &ByteRecord, offset: usize) -> Result<()> {
        let width = self.header.len();
        let has_spare_cell = self.request.format.dialect.trailing_separator
            && record.get(width).is_some_and(|last| last.trim_ascii().is_empty());
        if record.len() != width + usize::from(has_spare_cell) {
            let has_header = self.request.format.dialect.given_names.is_none();
            let names = if has_header { "the header" } else { "csv.columns" };
            refuse!(
                "{}: the row has {} values, but {names} has {width} names",
                self.place(offset),
                record.len()
            );
        }

        for column in self.columns.iter_mut().flatten() {
            let Ok(cell) = str::from_utf8(unquoted(&record[column.place])) else {
                let name = quote(&self.header[column.place]);
                refuse!(
                    "{}, column {name}: the text is not UTF-8, unlike the rest; save the file in UTF-8, or set csv.encoding",
                    self.place(offset)
                );
            };
            column.cells.append_option((!cell.is_empty()).then_some(cell));
        }
        self.offsets.push(offset);
        Ok(())
    }

    /// Hands on the rows that were added since the last batch, if there are any.
    fn flush(&mut self, sink: &mut BatchSink) -> Result<()> {
        if self.offsets.is_empty() {
            return Ok(());
        }
        let finish = |column: &mut CsvColumn| Cells::from(Arc::new(column.cells.finish()) as ArrayRef);
        let columns = self
            .columns
            .iter_mut()
            .map(|column| column.as_mut().map(finish))
            .collect();

        sink(columns, self.offsets.len(), &|row| self.line(self.offsets[row]))?;
        self.offsets.clear();
        Ok(())
    }
}
