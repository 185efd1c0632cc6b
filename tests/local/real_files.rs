//! Other people's test files for readers: apache/parquet-testing and csv-spectrum.

use std::fs::File;
use std::path::{Path, PathBuf};

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use policyjob_worker::input::Expected;
use policyjob_worker::storage::Storage;
use serde_json::Value;

use crate::support::reading::{input, open, read};
use crate::support::table::Table;
use crate::support::{read_json, real_data};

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
        let rows = read(&input(&file), &names, true).unwrap().0.rows;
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
            text.as_bytes() == bytes.data()
                || text
                    == bytes
                        .data()
                        .iter()
                        .map(|byte| format!("{byte:02x}"))
                        .collect::<String>()
        }
        Field::Bool(value) => close(f64::from(*value)),
        Field::Date(days) => close(f64::from(*days)),
        Field::TimestampMillis(millis) => close(*millis as f64 / 864e5),
        Field::TimestampMicros(micros) => close(*micros as f64 / 864e8),
        Field::Float16(value) => close(value.to_f64()),
        other => close(other.to_string().parse().unwrap()),
    }
}

/// Reads each flat column of a file, checks its values, and returns how many there are.
fn check(file: &Path) -> Result<usize, String> {
    let storage = Storage::default();
    let (_, header) = open(&storage, &input(file), &[], false).map_err(|failure| failure.to_string())?;
    let (flat, nested): (Vec<&str>, Vec<&str>) = header
        .names
        .iter()
        .map(String::as_str)
        .partition(|name| header.require("f", name).is_ok());
    assert!(nested.iter().all(|name| {
        header
            .require("f", name)
            .unwrap_err()
            .to_string()
            .contains(&format!("{name:?} is nested"))
    }));
    let reader = SerializedFileReader::new(File::open(file).unwrap()).unwrap();
    let root = reader.metadata().file_metadata().schema();
    for name in &flat {
        let (source, mut numbers) = (open(&storage, &input(file), &[name], true).unwrap().0, Vec::new());
        for split in 0..source.splits() {
            let read = source.read(&storage, split, |batch| {
                batch.feature(Expected {
                    column: name,
                    categories: None,
                })?;
                numbers.extend(
                    batch
                        .numbers(name, "value", true)
                        .map_or(vec![None; batch.rows()], |values| {
                            values.into_iter().map(Some).collect()
                        }),
                );
                Ok(())
            });
            read.map_err(|failure| failure.to_string())?;
        }
        let is_time = numbers[0].is_some() && stem(file) == "int96_from_spark";
        if is_time {
            // The third of its times is 9999-12-31 03:00, which nanoseconds cannot hold.
            assert_eq!(numbers[2], Some(2_932_896.125));
            continue;
        }
        let texts = read(&input(file), &[name], true)
            .map_err(|failure| failure.to_string())?
            .0
            .rows;
        let field = root
            .get_fields()
            .iter()
            .find(|field| field.name() == *name)
            .unwrap()
            .clone();
        let projection = parquet::schema::types::Type::group_type_builder(root.name())
            .with_fields(vec![field])
            .build()
            .unwrap();
        let rows: Vec<Field> = reader
            .get_row_iter(Some(projection))
            .unwrap()
            .map(|row| row.unwrap().into_columns().remove(0).1)
            .collect();
        assert_eq!(rows.len(), texts.len(), "{file:?}");
        for (row, expected) in rows.iter().enumerate() {
            assert!(
                agrees(expected, &texts[row][0], numbers[row]),
                "{file:?}, {name}, row {row}: {:?} against {expected}",
                texts[row]
            );
        }
    }
    Ok(flat.len())
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn every_flat_column_of_parquet_testing_has_its_expected_values() {
    let (mut columns, mut refusals) = (0, Vec::new());
    for file in files("parquet-testing", "parquet") {
        match check(&file) {
            Ok(flat) => columns += flat,
            Err(cause) => refusals.push(cause.replace(real_data("parquet-testing/").to_str().unwrap(), "")),
        }
    }
    assert_eq!(
        refusals,
        ["input: column_chunk_key_value_metadata.parquet is empty: it has column names but no rows"]
    );
    assert!(columns > 200, "{columns}");
    for file in files("parquet-testing", "csv") {
        let (expected, parquet) = (
            Table::read_csv(&file),
            real_data(&format!(
                "parquet-testing/{}.parquet",
                stem(&file).replace("_expect", "")
            )),
        );
        let names = open(&Storage::default(), &input(&parquet), &[], false).unwrap().1.names;
        assert!(
            read(
                &input(&parquet),
                &names.iter().map(String::as_str).collect::<Vec<_>>(),
                true
            )
            .unwrap()
            .0
            .rows
                == expected.rows,
            "{file:?}"
        );
    }
}
