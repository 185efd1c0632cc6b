//! One file of scores, in Parquet or CSV: the kept columns, and then the [`ScoreColumns`].

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use policyjob_learn::policy::{FORMAT_VERSION, Policy};
use policyjob_protocol::failure::Result;
use policyjob_protocol::job::{Job, OutputFormat};

use super::score_columns::{ACTION, ScoreColumns, ScoredRows, unwritable};
use crate::input::Batch;
use crate::input::select::PassThrough;

/// What starts a formula in a spreadsheet, also in the full-width forms.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A file ends once it is this large, since kept text can be far longer than it is in a compressed input.
const FULL_BYTES: usize = 64 << 20;

/// A file of scores that is being written, in memory.
pub(crate) struct ScoreFile<'a> {
    policy: &'a Policy,
    kept: &'a [PassThrough],
    format: OutputFormat,
    score_columns: ScoreColumns<'a>,
    /// None until the first batch gives the columns' types.
    writer: Option<FormatWriter>,
}

enum FormatWriter {
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Csv(Box<csv::Writer<Vec<u8>>>),
}

impl<'a> ScoreFile<'a> {
    pub fn new(job: &Job, policy: &'a Policy, kept: &'a [PassThrough]) -> Self {
        Self {
            policy,
            kept,
            format: job.output_format,
            score_columns: ScoreColumns::new(job, policy.contract(), policy.decision()),
            writer: None,
        }
    }

    pub fn add(&mut self, batch: &Batch, scored: ScoredRows) -> Result<()> {
        let rows = self.score_columns.with_kept(batch, self.kept, scored)?;
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.start(self.stored_schema(&rows.schema()))?,
        };
        match self.writer.insert(writer) {
            FormatWriter::Parquet(writer) => writer.write(&rows).map_err(unwritable),
            FormatWriter::Csv(writer) => write_csv(writer, &rows),
        }
    }

    pub fn is_full(&self) -> bool {
        match &self.writer {
            None => false,
            Some(FormatWriter::Parquet(writer)) => writer.bytes_written() + writer.in_progress_size() > FULL_BYTES,
            Some(FormatWriter::Csv(writer)) => writer.get_ref().len() > FULL_BYTES,
        }
    }

    /// The file, if any row was added. Further rows start another.
    pub fn finish(&mut self) -> Result<Option<Bytes>> {
        let bytes = match self.writer.take() {
            None => return Ok(None),
            Some(FormatWriter::Parquet(writer)) => writer.into_inner().map_err(unwritable)?,
            Some(FormatWriter::Csv(writer)) => writer.into_inner().map_err(unwritable)?,
        };
        Ok(Some(bytes.into()))
    }

    /// To a file's readers, the arms are plain text.
    fn stored_schema(&self, schema: &Schema) -> SchemaRef {
        let mut fields: Vec<FieldRef> = schema.fields().to_vec();
        for field in &mut fields[self.kept.len()..] {
            if let DataType::Dictionary(..) = field.data_type() {
                Arc::make_mut(field).set_data_type(DataType::Utf8);
            }
        }
        Arc::new(Schema::new(fields))
    }

    fn start(&self, schema: SchemaRef) -> Result<FormatWriter> {
        Ok(match self.format {
            OutputFormat::Parquet => FormatWriter::Parquet(Box::new(start_parquet(schema, self.policy)?)),
            OutputFormat::Csv => FormatWriter::Csv(Box::new(start_csv(schema)?)),
        })
    }
}

fn start_parquet(schema: SchemaRef, policy: &Policy) -> Result<ArrowWriter<Vec<u8>>> {
    let metadata = vec![
        KeyValue::new("policyjob.formatVersion".into(), FORMAT_VERSION.to_string()),
        KeyValue::new("policyjob.policySignature".into(), policy.signature().to_owned()),
    ];
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        // Nearly every file has every arm, so their range would let no reader pass over one.
        .set_column_statistics_enabled(ACTION.into(), EnabledStatistics::None)
        .set_key_value_metadata(Some(metadata));
    for field in schema.fields() {
        // Numbers seldom repeat enough to pay for a dictionary.
        if field.data_type().is_numeric() {
            properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
    }
    ArrowWriter::try_new(Vec::new(), schema, Some(properties.build())).map_err(unwritable)
}

fn start_csv(schema: SchemaRef) -> Result<csv::Writer<Vec<u8>>> {
    let mut names: Vec<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
    for name in &mut names {
        escape_formula(name);
    }
    // Where a spreadsheet splits at semicolons or tabs, only quotes keep what follows one in its cell.
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(Vec::new());
    writer.write_record(names).map_err(unwritable)?;
    Ok(writer)
}

fn write_csv(writer: &mut csv::Writer<Vec<u8>>, batch: &RecordBatch) -> Result<()> {
    let options = FormatOptions::new();
    let mut columns = Vec::new();
    for column in batch.columns() {
        columns.push(ArrayFormatter::try_new(column, &options).map_err(unwritable)?);
    }

    let mut cell = String::new();
    for row in 0..batch.num_rows() {
        for column in &columns {
            cell.clear();
            column.value(row).write(&mut cell).map_err(unwritable)?;
            escape_formula(&mut cell);
            writer.write_field(&cell).map_err(unwritable)?;
        }
        // With no further fields, this only ends the line.
        writer.write_record(None::<&[u8]>).map_err(unwritable)?;
    }
    Ok(())
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A number is left as it is.
fn escape_formula(cell: &mut String) {
    let may_run = cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(FORMULA_STARTS);
    if may_run && !cell.trim_matches(' ').parse::<f64>().is_ok_and(f64::is_finite) {
        cell.insert(0, '\'');
    }
}
