//! A table of text cells, which can be rearranged and saved as CSV or as typed Parquet.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::DataType;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::WriterProperties;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Map, Value};

/// An empty cell is a null.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub names: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A table whose header and rows are given as lines of CSV with no quotes.
    pub fn of(header: &str, rows: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let cells = |line: &str| line.split(',').map(String::from).collect();
        Self {
            names: cells(header),
            rows: rows.into_iter().map(|row| cells(row.as_ref())).collect(),
        }
    }

    /// The columns are id, `numbers` features from x0 on, region, arm and y.
    ///
    /// Three arms: `mail` works where x0 is above 0, and `call` in two regions. A tenth of the values are missing.
    pub fn experiment(rows: usize, numbers: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(7);
        let row = |id: usize| experiment_row(&mut rng, id, numbers);
        let features: Vec<String> = (0..numbers).map(|index| format!("x{index}")).collect();
        Self::of(&format!("id,{},region,arm,y", features.join(",")), (0..rows).map(row))
    }

    pub fn read_csv(path: &Path) -> Self {
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(path).unwrap();
        let mut rows = reader
            .records()
            .map(|row| row.unwrap().iter().map(String::from).collect());
        Self {
            names: rows.next().unwrap(),
            rows: rows.collect(),
        }
    }

    /// The Parquet files of a folder, in name order.
    pub fn read_parquet(folder: &Path) -> Self {
        let mut paths: Vec<_> = std::fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        paths.sort();

        let mut table = Self::default();
        for path in paths {
            let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
            for batch in reader.build().unwrap() {
                table.append(&batch.unwrap());
            }
        }
        table
    }

    fn append(&mut self, batch: &RecordBatch) {
        self.names = batch
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect();
        let as_text = |column: &ArrayRef| cast(column, &DataType::Utf8).unwrap();
        let columns: Vec<ArrayRef> = batch.columns().iter().map(as_text).collect();
        for row in 0..batch.num_rows() {
            let cells = columns
                .iter()
                .map(|column| column.as_string::<i32>().value(row).to_owned());
            self.rows.push(cells.collect());
        }
    }

    /// Where a column is in each row.
    #[track_caller]
    pub fn position(&self, name: &str) -> usize {
        match self.names.iter().position(|other| other == name) {
            Some(index) => index,
            None => panic!("no {name} in {:?}", self.names),
        }
    }

    pub fn set(&mut self, row: usize, name: &str, cell: &str) {
        let index = self.position(name);
        self.rows[row][index] = cell.into();
    }

    pub fn rename(&mut self, name: &str, to: &str) {
        let index = self.position(name);
        self.names[index] = to.into();
    }

    /// A table with the same columns and other rows.
    pub fn with_rows(&self, rows: impl Into<Vec<Vec<String>>>) -> Self {
        Self {
            names: self.names.clone(),
            rows: rows.into(),
        }
    }

    /// The table with its rows over and over, until it has this many.
    pub fn cycled(&self, rows: usize) -> Self {
        self.with_rows(self.rows.iter().cycle().take(rows).cloned().collect::<Vec<_>>())
    }

    pub fn column(&self, name: &str) -> Vec<&str> {
        let index = self.position(name);
        self.rows.iter().map(|row| row[index].as_str()).collect()
    }

    pub fn numbers(&self, name: &str) -> Vec<f64> {
        self.column(name)
            .into_iter()
            .map(|cell| cell.parse().unwrap())
            .collect()
    }

    /// The table with one more column, made from each row's number.
    pub fn with_column(mut self, name: &str, cell: impl Fn(usize) -> String) -> Self {
        self.names.push(name.into());
        for (index, row) in self.rows.iter_mut().enumerate() {
            row.push(cell(index));
        }
        self
    }

    /// A table whose rows are drawn at random, as lines of CSV with no quotes.
    pub fn drawn(header: &str, rows: usize, mut line: impl FnMut(&mut ChaCha8Rng) -> String) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        Self::of(header, (0..rows).map(|_| line(&mut rng)))
    }

    pub fn shuffled(mut self) -> Self {
        self.rows.shuffle(&mut ChaCha8Rng::seed_from_u64(1));
        self
    }

    /// With one column's cells dealt out to other rows.
    pub fn with_shuffled(self, name: &str) -> Self {
        let other = self.clone().shuffled();
        let cells = other.column(name);
        self.rewritten(name, |row, _| cells[row].into())
    }

    pub fn with_columns_reversed(mut self) -> Self {
        self.names.reverse();
        for row in &mut self.rows {
            row.reverse();
        }
        self
    }

    pub fn parts(&self, count: usize) -> Vec<Self> {
        self.rows
            .chunks(self.rows.len().div_ceil(count))
            .map(|rows| self.with_rows(rows))
            .collect()
    }

    pub fn csv(&self) -> String {
        self.separated(b',')
    }

    pub fn separated(&self, delimiter: u8) -> String {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(&self.names).unwrap();
        for row in &self.rows {
            writer.write_record(row).unwrap();
        }
        String::from_utf8(writer.into_inner().unwrap()).unwrap()
    }

    /// The table with each cell of one column made anew, from its row's number and what it was.
    pub fn rewritten(mut self, name: &str, rewrite: impl Fn(usize, &str) -> String) -> Self {
        let index = self.position(name);
        for (number, row) in self.rows.iter_mut().enumerate() {
            row[index] = rewrite(number, &row[index]);
        }
        self
    }

    /// The table with one column's cells changed. Nulls stay null.
    pub fn changed(self, name: &str, change: impl Fn(&str) -> String) -> Self {
        self.rewritten(
            name,
            |_, cell| if cell.is_empty() { String::new() } else { change(cell) },
        )
    }

    /// A cell that reads as JSON is that value, any other is a string, and a null is left out.
    pub fn json_lines(&self) -> String {
        let mut lines = String::new();
        for row in &self.rows {
            let mut object = Map::new();
            for (name, cell) in self.names.iter().zip(row).filter(|(_, cell)| !cell.is_empty()) {
                let value = serde_json::from_str(cell).unwrap_or_else(|_| Value::from(cell.as_str()));
                object.insert(name.clone(), value);
            }
            lines += &format!("{}\n", Value::Object(object));
        }
        lines
    }

    /// Each column is of integers, else of `floats`, else of text: the first that fits all its cells.
    pub fn batch(&self, floats: DataType) -> RecordBatch {
        let columns = self.names.iter().map(|name| (name, self.typed_column(name, &floats)));
        RecordBatch::try_from_iter(columns).unwrap()
    }

    fn typed_column(&self, name: &str, floats: &DataType) -> ArrayRef {
        let cells = self.column(name).into_iter();
        let text: StringArray = cells.map(|cell| (!cell.is_empty()).then_some(cell)).collect();
        let strict = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        for to in [&DataType::Int64, floats] {
            if let Ok(typed) = cast_with_options(&text, to, &strict) {
                return typed;
            }
        }
        Arc::new(text)
    }

    pub fn parquet(&self, floats: DataType, group_rows: usize) -> Vec<u8> {
        parquet(&self.batch(floats), group_rows)
    }
}

/// One line of [`Table::experiment`]. The pinned bits depend on the order of these draws.
fn experiment_row(rng: &mut ChaCha8Rng, id: usize, numbers: usize) -> String {
    let values: Vec<f64> = (0..numbers)
        .map(|_| f64::from(rng.random_range(-5000..5000)) / 1000.0)
        .collect();
    let region = rng.random_range(0..6);
    let arm = ["none", "mail", "call"][rng.random_range(0..3)];

    let responds = (arm == "mail" && values[0] > 0.0) || (arm == "call" && region % 3 == 0);
    let effect = if responds { 2.0 } else { -0.5 * f64::from(arm != "none") };
    let outcome = f64::from(rng.random_range(0..300)) / 100.0 + effect;

    let mut cells = Vec::new();
    for value in values {
        let missing = rng.random_bool(0.1);
        cells.push(if missing { String::new() } else { value.to_string() });
    }
    format!("c{id},{},r{region},{arm},{outcome:.2}", cells.join(","))
}

pub fn parquet(batch: &RecordBatch, group_rows: usize) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}
