//! Other people's test files for readers: apache/parquet-testing and csv-spectrum.

use std::fs::File;
use std::path::{Path, PathBuf};

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use policyjob_protocol::failure::Failure;
use policyjob_worker::input::Expected;
use policyjob_worker::storage::Storage;
use serde_json::Value;

use crate::support::reading::{Planning, input, open, read};
use crate::support::table::Table;
use crate::support::{read_json, real_data};

const MILLIS_PER_DAY: f64 = 864e5;
const MICROS_PER_DAY: f64 = 864e8;

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(real_data(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut paths: Vec<PathBuf> = paths
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .collect();
    paths.sort();
    paths
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn every_csv_spectrum_file_has_its_expected_values() {
    let files = files("csv-spectrum/csvs", "csv");
    assert_eq!(files.len(), 11);
    for file in files {
        let expected = read_json(real_data(&format!("csv-spectrum/json/{}.json", stem(&file))));
        let names: Vec<&str> = expected[0].as_object().unwrap().keys().map(String::as_str).collect();
        let rows = read(&input(&file), &names, Planning::Optimised).unwrap().table.rows;
        let object = |row: Vec<String>| names.iter().copied().zip(row).collect::<Value>();
        assert_eq!(rows.into_iter().map(object).collect::<Value>(), expected, "{file:?}");
    }
}

/// Whether a cell agrees with what the Parquet crate's row reader, which does not go through Arrow, finds.
fn agrees(expected: &Field, text: &str, number: Option<f64>) -> bool {
    let close = |value: f64| {
        number.is_some_and(|number| {
            number == value || (number - value).abs() <= 1e-6 * value.abs() || (number.is_nan() && value.is_nan())
        })
    };
    match expected {
        Field::Null => text.is_empty(),
        Field::Str(expected) => text == expected,
        Field::Bytes(bytes) => {
            let hex: String = bytes.data().iter().map(|byte| format!("{byte:02x}")).collect();
            text.as_bytes() == bytes.data() || text == hex
        }
        Field::Bool(value) => close(f64::from(*value)),
        Field::Date(days) => close(f64::from(*days)),
        Field::TimestampMillis(millis) => close(*millis as f64 / MILLIS_PER_DAY),
        Field::TimestampMicros(micros) => close(*micros as f64 / MICROS_PER_DAY),
        Field::Float16(value) => close(value.to_f64()),
        other => close(other.to_string().parse().unwrap()),
    }
}

/// A column as numbers, with none in a batch that is not numeric. Reading it as a feature must work too.
fn numbers(file: &Path, name: &str) -> Result<Vec<Option<f64>>, Failure> {
    let storage = Storage::default();
    let (source, _) = open(&storage, &input(file), &[name], Planning::Optimised).unwrap();
    let mut numbers = Vec::new();
    for split in 0..source.splits() {
        source.read(&storage, split, |batch| {
            batch.feature(Expected {
                column: name,
                categories: None,
            })?;
            match batch.numbers(name, "value", true) {
                Ok(values) => numbers.extend(values.into_iter().map(Some)),
                Err(_) => numbers.extend(vec![None; batch.rows()]),
            }
            Ok(())
        })?;
    }
    Ok(numbers)
}

/// A column as the Parquet crate's row reader finds it.
fn expected_fields(file: &Path, name: &str) -> Vec<Field> {
    let reader = SerializedFileReader::new(File::open(file).unwrap()).unwrap();
    let root = reader.metadata().file_metadata().schema();
    let field = root.get_fields().iter().find(|field| field.name() == name).unwrap();
    let projection = Type::group_type_builder(root.name())
        .with_fields(vec![field.clone()])
        .build()
        .unwrap();
    let mut fields = Vec::new();
    for row in reader.get_row_iter(Some(projection)).unwrap() {
        let (_, field) = row.unwrap().into_columns().remove(0);
        fields.push(field);
    }
    fields
}

fn check_column(file: &Path, name: &str) -> Result<(), Failure> {
    let numbers = numbers(file, name)?;
    if numbers[0].is_some() && stem(file) == "int96_from_spark" {
        // The third of its times is 9999-12-31 03:00, which nanoseconds cannot hold.
        assert_eq!(numbers[2], Some(2_932_896.125));
        return Ok(());
    }

    let table = read(&input(file), &[name], Planning::Optimised)?.table;
    let fields = expected_fields(file, name);
    assert_eq!(fields.len(), table.rows.len(), "{file:?}");
    for (row, expected) in fields.iter().enumerate() {
        let text = &table.rows[row][0];
        assert!(
            agrees(expected, text, numbers[row]),
            "{file:?}, {name}, row {row}: {text:?} against {expected}"
        );
    }
    Ok(())
}

/// Checks the values of each flat column of a file, and returns how many there are.
fn check(file: &Path) -> Result<usize, Failure> {
    let (_, header) = open(&Storage::default(), &input(file), &[], Planning::Plain)?;
    let mut flat = 0;
    for name in &header.names {
        if let Err(refusal) = header.require("f", name) {
            assert!(refusal.to_string().contains(&format!("{name:?} is nested")));
            continue;
        }
        check_column(file, name)?;
        flat += 1;
    }
    Ok(flat)
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn every_flat_column_of_parquet_testing_has_its_expected_values() {
    let mut columns = 0;
    let mut refusals = Vec::new();
    for file in files("parquet-testing", "parquet") {
        match check(&file) {
            Ok(flat) => columns += flat,
            Err(cause) => refusals.push(
                cause
                    .to_string()
                    .replace(real_data("parquet-testing/").to_str().unwrap(), ""),
            ),
        }
    }
    assert_eq!(
        refusals,
        ["input: column_chunk_key_value_metadata.parquet is empty: it has column names but no rows"]
    );
    assert!(columns > 200, "{columns}");
    for file in files("parquet-testing", "csv") {
        let expected = Table::read_csv(&file);
        let parquet = real_data(&format!(
            "parquet-testing/{}.parquet",
            stem(&file).replace("_expect", "")
        ));
        let (_, header) = open(&Storage::default(), &input(&parquet), &[], Planning::Plain).unwrap();
        let names: Vec<&str> = header.names.iter().map(String::as_str).collect();
        let found = read(&input(&parquet), &names, Planning::Optimised).unwrap().table;
        assert!(found.rows == expected.rows, "{file:?}");
    }
}
