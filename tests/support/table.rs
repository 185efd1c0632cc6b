//! A table of text cells, which can be rearranged and saved as CSV or as typed Parquet.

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

    /// Three arms: `mail` works where x0 is above 0, and `call` in two regions. A tenth of the values are missing.
    pub fn experiment(rows: usize, numbers: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(7);
        let row = |id: usize| {
            let values: Vec<f64> = (0..numbers)
                .map(|_| f64::from(rng.random_range(-5000..5000)) / 1000.0)
                .collect();
            let (region, arm) = (rng.random_range(0..6), ["none", "mail", "call"][rng.random_range(0..3)]);
            let responds = (arm == "mail" && values[0] > 0.0) || (arm == "call" && region % 3 == 0);
            let outcome = f64::from(rng.random_range(0..300)) / 100.0
                + if responds { 2.0 } else { -0.5 * f64::from(arm != "none") };
            let cells: Vec<String> = values
                .iter()
                .map(|value| {
                    if rng.random_bool(0.1) {
                        String::new()
                    } else {
                        value.to_string()
                    }
                })
                .collect();
            format!("c{id},{},r{region},{arm},{outcome:.2}", cells.join(","))
        };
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
        let open = |path| {
            ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap())
                .unwrap()
                .build()
                .unwrap()
        };
        for batch in paths.iter().flat_map(open).map(Result::unwrap) {
            table.names = batch
                .schema()
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .collect();
            let columns: Vec<ArrayRef> = batch
                .columns()
                .iter()
                .map(|column| cast(column, &DataType::Utf8).unwrap())
                .collect();
            let row = |row| {
                columns
                    .iter()
                    .map(|column| column.as_string::<i32>().value(row).to_owned())
                    .collect()
            };
            table.rows.extend((0..batch.num_rows()).map(row));
        }
        table
    }

    pub fn column(&self, name: &str) -> Vec<&str> {
        let index = self
            .names
            .iter()
            .position(|other| other == name)
            .unwrap_or_else(|| panic!("no {name} in {:?}", self.names));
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
        self.rows
            .iter_mut()
            .enumerate()
            .for_each(|(index, row)| row.push(cell(index)));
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

    pub fn with_columns_reversed(mut self) -> Self {
        self.rows
            .iter_mut()
            .chain([&mut self.names])
            .for_each(|row| row.reverse());
        self
    }

    pub fn parts(&self, count: usize) -> Vec<Self> {
        self.rows
            .chunks(self.rows.len().div_ceil(count))
            .map(|rows| Self {
                names: self.names.clone(),
                rows: rows.into(),
            })
            .collect()
    }

    pub fn csv(&self) -> String {
        self.separated(b',')
    }

    pub fn separated(&self, delimiter: u8) -> String {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        [&self.names]
            .into_iter()
            .chain(&self.rows)
            .for_each(|row| writer.write_record(row).unwrap());
        String::from_utf8(writer.into_inner().unwrap()).unwrap()
    }

    /// A table with some of one column's cells changed.
    pub fn changed(mut self, name: &str, change: impl Fn(&str) -> String) -> Self {
        let index = self.names.iter().position(|other| other == name).unwrap();
        self.rows
            .iter_mut()
            .filter(|row| !row[index].is_empty())
            .for_each(|row| row[index] = change(&row[index]));
        self
    }

    pub fn json_lines(&self) -> String {
        let value =
            |cell: &String| serde_json::from_str(cell).unwrap_or_else(|_| serde_json::Value::from(cell.as_str()));
        let object = |row: &Vec<String>| {
            let present = self.names.iter().zip(row).filter(|(_, cell)| !cell.is_empty());
            format!(
                "{}\n",
                present
                    .map(|(name, cell)| (name.clone(), value(cell)))
                    .collect::<serde_json::Value>()
            )
        };
        self.rows.iter().map(object).collect()
    }

    /// Each column is of integers, else of `floats`, else of text: the first that fits all its cells.
    pub fn batch(&self, floats: DataType) -> RecordBatch {
        let column = |name: &String| {
            let text: ArrayRef = Arc::new(
                self.column(name)
                    .into_iter()
                    .map(|cell| (!cell.is_empty()).then_some(cell))
                    .collect::<StringArray>(),
            );
            let typed = |to: &DataType| {
                cast_with_options(
                    &text,
                    to,
                    &CastOptions {
                        safe: false,
                        ..CastOptions::default()
                    },
                )
                .ok()
            };
            (
                name.clone(),
                typed(&DataType::Int64).or_else(|| typed(&floats)).unwrap_or(text),
            )
        };
        RecordBatch::try_from_iter(self.names.iter().map(column)).unwrap()
    }

    pub fn parquet(&self, floats: DataType, group_rows: usize) -> Vec<u8> {
        parquet(&self.batch(floats), group_rows)
    }
}

pub fn parquet(batch: &RecordBatch, group_rows: usize) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}
