//! Formats, types and partition folders in, and CSV out.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ListArray, RecordBatch};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::table::{Table, parquet};
use crate::support::{Lab, Outcome, spec, with};

fn run(lab: &Lab, path: &str, changes: Value) -> Outcome {
    let train = json!({"id": "id", "learner": {"kind": "Tree", "criterion": "Euclidean", "minLeafRows": 20}});
    lab.run_with(
        &with(with(spec(path), json!({"train": train})), changes),
        &["--split-bytes=9000"],
    )
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A table in several batches, so that there is something to spread over tasks.
fn batches(table: &Table) -> Vec<RecordBatch> {
    table
        .parts(9)
        .iter()
        .map(|part| part.batch(DataType::Float64))
        .collect()
}

fn arrow_file(table: &Table) -> Vec<u8> {
    let mut writer = FileWriter::try_new(Vec::new(), &table.batch(DataType::Float64).schema()).unwrap();
    for batch in batches(table) {
        writer.write(&batch).unwrap();
    }
    writer.into_inner().unwrap()
}

fn arrow_stream(table: &Table) -> Vec<u8> {
    let mut writer = StreamWriter::try_new(Vec::new(), &table.batch(DataType::Float64).schema()).unwrap();
    for batch in batches(table) {
        writer.write(&batch).unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn every_format_gives_the_same_bits_and_spreads_over_tasks() {
    let lab = Lab::new();
    let table = Table::experiment(1500, 2);
    let csv = table.csv().into_bytes();
    let lines = table.json_lines().into_bytes();
    lab.write("plain", &csv);
    let expected = run(&lab, "plain", json!({}));

    let (first, second) = csv.split_at(20_000);
    let formats = [
        ("JSON lines", lines.clone()),
        ("an Arrow file", arrow_file(&table)),
        ("an Arrow stream", arrow_stream(&table)),
        ("Parquet", table.parquet(DataType::Float64, 1500)),
        ("CSV in two gzip members", [gzip(first), gzip(second)].concat()),
        ("JSON lines in gzip", gzip(&lines)),
        ("CSV in zstd", zstd::encode_all(&csv[..], 1).unwrap()),
    ];
    for (format, content) in formats {
        lab.write("data", content);
        let outcome = run(&lab, "data", json!({}));
        assert_eq!(outcome.bits(), expected.bits(), "{format}");
        assert!(outcome.tasks("Score") > 2, "{format}");
        assert!(
            outcome.scores().column("id") == expected.scores().column("id"),
            "{format}"
        );
    }
}

#[test]
fn a_damaged_or_foreign_file_is_refused_by_name() {
    let lab = Lab::new();
    let table = Table::experiment(600, 2);
    let packed = gzip(table.csv().as_bytes());
    let lines = table.json_lines();
    let cases = [
        (packed[..packed.len() / 2].to_vec(), "data cannot be read to its end"),
        (arrow_file(&table)[..3000].to_vec(), "data cannot be read as Arrow"),
        (
            lines.replacen("\"c2\"", "c2", 1).into_bytes(),
            "data, line 3, character ",
        ),
        (format!("[{}]", lines.trim()).into_bytes(), "item 1, character "),
        (
            lines.replacen("\"region\"", "\"Region\"", 9).into_bytes(),
            "two columns named \"region\"",
        ),
        (lines.replacen("\"c2\"", "NaN", 1).into_bytes(), "JSON has no NaN"),
        (
            lines.replacen("\"r1\"", "[1]", 1).into_bytes(),
            "column \"region\" is nested",
        ),
        (
            b"PK\x03\x04 and so on".to_vec(),
            "data is a zip archive, or a workbook that is damaged",
        ),
    ];
    for (content, message) in cases {
        lab.write("data", content);
        let refused = run(&lab, "data", json!({}));
        assert!(refused.failure().contains(message), "{message}: {}", refused.errors);
    }
}

/// Each Arrow type with the pattern of its cells, in which `#` stands for a digit and `?` for true or false.
fn every_type() -> Vec<(DataType, &'static str)> {
    use DataType::*;
    let dictionary = |values| Dictionary(Box::new(Int16), Box::new(values));
    let numbers = [
        Int8,
        Int16,
        Int32,
        Int64,
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        Float16,
        Float32,
        Decimal128(9, 2),
        Decimal256(40, 3),
        dictionary(Int64),
    ];
    let times = [
        Timestamp(TimeUnit::Second, None),
        Timestamp(TimeUnit::Nanosecond, Some("+02:00".into())),
    ];
    let texts = [LargeUtf8, Utf8View, Binary, dictionary(Utf8)];

    let mut types = Vec::new();
    types.extend(numbers.map(|number| (number, "#")));
    types.extend([Date32, Date64].map(|date| (date, "2024-03-1#")));
    types.extend(times.map(|time| (time, "2024-03-1#T0#:30:00Z")));
    types.push((Boolean, "?"));
    types.extend(texts.map(|text| (text, "name #")));
    types
}

#[test]
fn every_type_reads_as_its_text_does_and_an_unused_column_stops_nothing() {
    const ROWS: usize = 900;
    let mut table = Table::experiment(ROWS, 1);
    let mut types = BTreeMap::new();
    for (index, (data_type, pattern)) in every_type().into_iter().enumerate() {
        let name = format!("x{}", index + 1);
        table = table.with_column(&name, |row| {
            if row % 11 == 0 {
                return String::new();
            }
            let digit = (row + index) % 7;
            pattern
                .replace('#', &digit.to_string())
                .replace('?', &row.is_multiple_of(3).to_string())
        });
        types.insert(name, data_type);
    }

    let plain = table.batch(DataType::Float64);
    let mut columns = Vec::new();
    for (name, column) in table.names.iter().zip(plain.columns()) {
        let typed = match types.get(name) {
            Some(to) => arrow_cast::cast(column, to).unwrap(),
            None => column.clone(),
        };
        columns.push((name.as_str(), typed));
    }
    let tags = (0..ROWS as i32).map(|row| Some([Some(row)]));
    columns.push((
        "tags",
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(tags)),
    ));

    let lab = Lab::new();
    lab.write(
        "data.parquet",
        parquet(&RecordBatch::try_from_iter(columns).unwrap(), ROWS),
    );
    lab.write("data.csv", table.csv());
    assert_eq!(
        run(&lab, "data.parquet", json!({})).bits(),
        run(&lab, "data.csv", json!({})).bits()
    );
    let refused = run(&lab, "data.parquet", json!({"train": {"features": ["tags"]}}));
    assert!(
        refused
            .failure()
            .starts_with("train.features: column \"tags\" is nested")
    );
}

#[test]
fn partition_folders_are_columns_and_kept_types_are_widened() {
    let lab = Lab::new();
    let table = Table::experiment(1500, 1)
        .changed("id", |id| id[1..].into())
        .changed("region", |name| name.replace("r0", "a/b é").replace("r1", ""));
    lab.write("whole.csv", table.csv());
    let region_column = table.position("region");
    for (index, region) in ["a/b é", "", "r2", "r3", "r4", "r5"].into_iter().enumerate() {
        let mut part = table.clone();
        part.rows.retain(|row| row[region_column] == region);
        let batch = part.batch(DataType::Float64);
        let column = |name| batch.column_by_name(name).unwrap().clone();
        let id_type = if index % 2 == 0 {
            DataType::Int16
        } else {
            DataType::Int64
        };
        let ids = arrow_cast::cast(&column("id"), &id_type).unwrap();
        let columns = [
            ("id", ids),
            ("x0", column("x0")),
            ("arm", column("arm")),
            ("y", column("y")),
        ];
        let folder = if region.is_empty() {
            "__HIVE_DEFAULT_PARTITION__".into()
        } else {
            region.replace('/', "%2F")
        };
        lab.write(
            &format!("table/year=2026/region={folder}/part.parquet"),
            parquet(&RecordBatch::try_from_iter(columns).unwrap(), 999),
        );
    }
    let outcome = run(&lab, "table", json!({"score": {"keep": ["id", "year"]}}));
    assert_eq!(outcome.bits(), run(&lab, "whole.csv", json!({})).bits());
    assert_eq!(outcome.scores().column("year"), ["2026"; 1500]);
    let file = std::fs::File::open(outcome.folder().join("scores/part-00000.parquet")).unwrap();
    let written = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    assert_eq!(written.schema().field(0).data_type(), &DataType::Int64);
}

#[test]
fn csv_scores_equal_parquet_ones_and_hold_no_formula() {
    let formulas = ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", "\t=1", " =1"];
    let harmless = ["-5.5", "007", "a,\"b\"\nc;=1"];
    let cells = [&formulas[..], &harmless[..]].concat();
    let table = Table::experiment(900, 1)
        .changed("arm", |arm| arm.replace("mail", "=mail"))
        .with_column("=note", |row| cells[row % cells.len()].into());
    let lab = Lab::new();
    lab.write("data.csv", table.csv());
    let scored = |format: &str| {
        run(
            &lab,
            "data.csv",
            json!({"score": {"keep": ["id", "=note"]}, "output": {"format": format}}),
        )
    };
    let csv = scored("Csv");
    let parquet = scored("Parquet");
    assert_eq!(csv.bits(), parquet.bits());
    let written = Table::read_csv(&csv.folder().join("scores/part-00000.csv"));
    let notes = written.column("'=note");
    assert_eq!(notes[..formulas.len()], formulas.map(|formula| format!("'{formula}")));
    assert_eq!(notes[formulas.len()..cells.len()], harmless);
    assert!(written.column("action").contains(&"'=mail"));
    assert!(parquet.scores().column("gain").starts_with(&written.column("gain")));
}

#[test]
fn a_number_that_stands_for_missing_does_so_in_every_format() {
    let lab = Lab::new();
    let table = Table::experiment(1500, 1);
    let marked = table
        .clone()
        .rewritten("x0", |_, cell| if cell.is_empty() { "-999.0" } else { cell }.into());
    lab.write("plain", table.csv());
    let input = json!({"input": {"csv": {"nullValues": ["-999"]}}});
    for content in [marked.csv().into_bytes(), marked.parquet(DataType::Float32, 1500)] {
        lab.write("marked", content);
        assert_eq!(
            run(&lab, "marked", json!({"train": input, "score": input})).bits(),
            run(&lab, "plain", json!({})).bits()
        );
    }
}
