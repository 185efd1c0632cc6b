//! One file of scores, in Parquet or CSV: the kept columns, `action`, each arm's score, and `gain`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, RecordBatch, StringArray, new_null_array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use policyjob_learn::data::arms::{self, ArmId};
use policyjob_learn::policy::{FORMAT_VERSION, Policy};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::job::OutputFormat;

use crate::input::select::PassThrough;
use crate::input::{Batch, Widened};

enum FormatWriter {
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    Csv(Box<csv::Writer<Vec<u8>>>),
}

pub struct ScoreFile<'a> {
    policy: &'a Policy,
    kept: &'a [PassThrough],
    format: OutputFormat,
    score_columns: Vec<String>,
    writer: Option<FormatWriter>,
}

fn unwritable(error: impl std::fmt::Display) -> Failure {
    Failure::Invalid(format!("score.keep: the kept columns cannot be written: {error}"))
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A number is left as it is.
fn defuse(cell: &mut String) {
    let runs = cell.starts_with(['\t', '\r'])
        || cell
            .trim_start()
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if runs && !cell.trim_matches(' ').parse::<f64>().is_ok_and(f64::is_finite) {
        cell.insert(0, '\'');
    }
}

fn write_csv(writer: &mut csv::Writer<Vec<u8>>, batch: &RecordBatch) -> Result<()> {
    let (options, mut cell) = (FormatOptions::new(), String::new());
    let columns = batch
        .columns()
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &options).map_err(unwritable));
    let columns: Vec<ArrayFormatter> = columns.collect::<Result<_>>()?;
    for row in 0..batch.num_rows() {
        for column in &columns {
            cell.clear();
            column.value(row).write(&mut cell).map_err(unwritable)?;
            defuse(&mut cell);
            writer.write_field(&cell).map_err(unwritable)?;
        }
        writer.write_record(None::<&[u8]>).map_err(unwritable)?;
    }
    Ok(())
}

fn copy(batch: &Batch, PassThrough { column, widened, .. }: &PassThrough) -> Result<ArrayRef> {
    let to = match widened {
        Widened::Integer => DataType::Int64,
        Widened::Float => DataType::Float64,
        Widened::Same | Widened::Text => DataType::Utf8,
    };
    Ok(match (batch.find(column), widened) {
        (None, _) => new_null_array(&to, batch.rows()),
        (Some(array), Widened::Same) => array.clone(),
        (Some(_), Widened::Text) => Arc::new(batch.text(column)?),
        (Some(_), _) => batch.cast(column, &to)?,
    })
}

impl<'a> ScoreFile<'a> {
    pub fn new(policy: &'a Policy, kept: &'a [PassThrough], format: OutputFormat) -> Self {
        Self {
            policy,
            kept,
            format,
            score_columns: arms::score_columns(&policy.contract().arms),
            writer: None,
        }
    }

    pub fn add(&mut self, batch: &Batch, scores: Vec<Vec<f32>>, actions: &[ArmId], gains: Vec<f32>) -> Result<()> {
        let mut columns = Vec::new();
        for kept in self.kept {
            columns.push((kept.name.as_str(), copy(batch, kept)?, true));
        }
        let (arms, floats) = (&self.policy.contract().arms, |values: Vec<f32>| {
            Arc::new(Float32Array::from(values)) as ArrayRef
        });
        columns.push((
            "action",
            Arc::new(StringArray::from_iter_values(
                actions.iter().map(|arm| &arms[arm.index()]),
            )),
            false,
        ));
        columns.extend(
            self.score_columns
                .iter()
                .zip(scores)
                .map(|(name, scores)| (name.as_str(), floats(scores), false)),
        );
        columns.push(("gain", floats(gains), false));
        let scored = RecordBatch::try_from_iter_with_nullable(columns).map_err(unwritable)?;
        let writer = self.writer.take().map_or_else(|| self.start(&scored), Ok)?;
        match self.writer.insert(writer) {
            FormatWriter::Parquet(writer) => writer.write(&scored).map_err(unwritable),
            FormatWriter::Csv(writer) => write_csv(writer, &scored),
        }
    }

    fn start(&self, first: &RecordBatch) -> Result<FormatWriter> {
        if self.format == OutputFormat::Csv {
            let mut names: Vec<String> = first
                .schema()
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .collect();
            names.iter_mut().for_each(defuse);
            // Where a spreadsheet splits at semicolons or tabs, only quotes keep what follows one in its cell.
            let mut writer = csv::WriterBuilder::new()
                .quote_style(csv::QuoteStyle::NonNumeric)
                .from_writer(Vec::new());
            writer.write_record(names).map_err(unwritable)?;
            return Ok(FormatWriter::Csv(Box::new(writer)));
        }
        let metadata = [
            ("formatVersion", FORMAT_VERSION.to_string()),
            ("policySignature", self.policy.signature().into()),
        ];
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_key_value_metadata(Some(
                metadata
                    .map(|(key, value)| KeyValue::new(format!("policyjob.{key}"), value))
                    .into(),
            ));
        // Numbers seldom repeat enough to pay for a dictionary.
        for field in first
            .schema_ref()
            .fields()
            .iter()
            .filter(|field| field.data_type().is_numeric())
        {
            properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
        Ok(FormatWriter::Parquet(Box::new(
            ArrowWriter::try_new(Vec::new(), first.schema(), Some(properties.build())).map_err(unwritable)?,
        )))
    }

    /// The file, if any row was added.
    pub fn finish(self) -> Result<Option<Bytes>> {
        let bytes = self.writer.map(|writer| match writer {
            FormatWriter::Parquet(writer) => writer.into_inner().map_err(unwritable),
            FormatWriter::Csv(writer) => writer.into_inner().map_err(unwritable),
        });
        Ok(bytes.transpose()?.map(Bytes::from))
    }
}
