//! Formats, types and partition folders in, and CSV out.

use std::io::Write;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, ListArray, RecordBatch};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, TimeUnit};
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

fn arrow(table: &Table) -> [Vec<u8>; 2] {
    let schema = table.batch(DataType::Float64).schema();
    let (mut file, mut stream) = (
        FileWriter::try_new(Vec::new(), &schema).unwrap(),
        StreamWriter::try_new(Vec::new(), &schema).unwrap(),
    );
    for part in table.parts(9).iter().map(|part| part.batch(DataType::Float64)) {
        file.write(&part).and_then(|()| stream.write(&part)).unwrap();
    }
    [file.into_inner().unwrap(), stream.into_inner().unwrap()]
}

#[test]
fn every_format_gives_the_same_bits_and_spreads_over_tasks() {
    let (lab, table) = (Lab::new(), Table::experiment(1500, 2));
    let (csv, lines, [file, stream]) = (table.csv().into_bytes(), table.json_lines().into_bytes(), arrow(&table));
    lab.write("plain", &csv);
    let expected = run(&lab, "plain", json!({}));
    let (first, second) = csv.split_at(20_000);
    let compressed = [
        [gzip(first), gzip(second)].concat(),
        gzip(&lines),
        zstd::encode_all(&csv[..], 1).unwrap(),
    ];
    for (index, content) in [lines, file, stream, table.parquet(DataType::Float64, 1500)]
        .into_iter()
        .chain(compressed)
        .enumerate()
    {
        lab.write("data", content);
        let outcome = run(&lab, "data", json!({}));
        assert_eq!(outcome.bits(), expected.bits(), "format {index}");
        assert!(
            outcome.tasks("Score") > 2 && outcome.scores().column("id") == expected.scores().column("id"),
            "format {index}"
        );
    }
}

#[test]
fn a_damaged_or_foreign_file_is_refused_by_name() {
    let (lab, table) = (Lab::new(), Table::experiment(600, 2));
    let (packed, lines) = (gzip(table.csv().as_bytes()), table.json_lines());
    let cases = [
        (packed[..packed.len() / 2].to_vec(), "data cannot be read to its end"),
        (arrow(&table)[0][..3000].to_vec(), "data cannot be read as Arrow"),
        (
            lines.replacen("\"c2\"", "c2", 1).into_bytes(),
            "data, line 3, character ",
        ),
        (
            format!("[{}]", lines.trim().replace('\n', ",")).into_bytes(),
            "expected one JSON object on each line",
        ),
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
            "data is a zip archive or a spreadsheet",
        ),
    ];
    for (content, message) in cases {
        lab.write("data", content);
        let refused = run(&lab, "data", json!({}));
        assert!(refused.failure().contains(message), "{message}: {}", refused.errors);
    }
}

#[test]
fn every_type_reads_as_its_text_does_and_an_unused_column_stops_nothing() {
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
    let kinds = [
        (&numbers[..], "#"),
        (&[Date32, Date64], "2024-03-1#"),
        (&times, "2024-03-1#T0#:30:00Z"),
        (&[Boolean], "?"),
    ];
    let texts = [LargeUtf8, Utf8View, Binary, dictionary(Utf8)];
    let typed: Vec<_> = kinds
        .into_iter()
        .chain([(&texts[..], "name #")])
        .flat_map(|(types, text)| types.iter().map(move |own| (own, text)))
        .collect();
    let mut table = Table::experiment(900, 1);
    for (index, (_, text)) in typed.iter().enumerate() {
        let cell = |row: usize| {
            text.replace('#', &((row + index) % 7).to_string())
                .replace('?', &row.is_multiple_of(3).to_string())
        };
        table = table.with_column(&format!("x{}", index + 1), |row| {
            if row % 11 == 0 { String::new() } else { cell(row) }
        });
    }
    let plain = table.batch(Float64);
    let types = [None; 5].into_iter().chain(typed.iter().map(|(own, _)| Some(*own)));
    let cast = |(column, to): (&ArrayRef, Option<&DataType>)| {
        to.map_or(column.clone(), |to| arrow_cast::cast(column, to).unwrap())
    };
    let nested: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
        (0..900).map(|row| Some([Some(row)])),
    ));
    let columns = table
        .names
        .iter()
        .cloned()
        .zip(plain.columns().iter().zip(types).map(cast))
        .chain([("tags".into(), nested)]);
    let lab = Lab::new();
    lab.write(
        "data.parquet",
        parquet(&RecordBatch::try_from_iter(columns).unwrap(), 900),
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
    let (lab, table) = (
        Lab::new(),
        Table::experiment(1500, 1)
            .changed("id", |id| id[1..].into())
            .changed("region", |name| name.replace("r0", "a/b é").replace("r1", "")),
    );
    lab.write("whole.csv", table.csv());
    for (index, region) in ["a/b é", "", "r2", "r3", "r4", "r5"].into_iter().enumerate() {
        let rows = table.rows.iter().filter(|row| row[2] == region).cloned().collect();
        let batch = Table {
            names: table.names.clone(),
            rows,
        }
        .batch(DataType::Float64)
        .project(&[0, 1, 3, 4])
        .unwrap();
        let narrow = arrow_cast::cast(batch.column(0), &[DataType::Int16, DataType::Int64][index % 2]).unwrap();
        let columns = ["id", "x0", "arm", "y"]
            .into_iter()
            .zip([narrow].into_iter().chain(batch.columns()[1..].iter().cloned()));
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
    let written = parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    assert_eq!(written.schema().field(0).data_type(), &DataType::Int64);
}

#[test]
fn csv_scores_equal_parquet_ones_and_hold_no_formula() {
    let cells = [
        "=1+1",
        "+cmd|' /C calc'!A0",
        "-2+3",
        "@SUM(A1)",
        "\t=1",
        " =1",
        "-5.5",
        "007",
        "a,\"b\"\nc;=1",
    ];
    let table = Table::experiment(900, 1)
        .changed("arm", |arm| arm.replace("mail", "=mail"))
        .with_column("=note", |row| cells[row % 9].into());
    let lab = Lab::new();
    lab.write("data.csv", table.csv());
    let scored = |format: &str| {
        run(
            &lab,
            "data.csv",
            json!({"score": {"keep": ["id", "=note"]}, "output": {"format": format}}),
        )
    };
    let (csv, parquet) = (scored("Csv"), scored("Parquet"));
    assert_eq!(csv.bits(), parquet.bits());
    let written = Table::read_csv(&csv.folder().join("scores/part-00000.csv"));
    let defused = cells
        .iter()
        .enumerate()
        .map(|(index, cell)| format!("{}{cell}", if index < 6 { "'" } else { "" }));
    assert_eq!(written.column("'=note")[..9], defused.collect::<Vec<_>>());
    assert!(
        written.column("action").contains(&"'=mail")
            && parquet.scores().column("gain").starts_with(&written.column("gain"))
    );
}

#[test]
fn a_number_that_stands_for_missing_does_so_in_every_format() {
    let (lab, table) = (Lab::new(), Table::experiment(1500, 1));
    let mut marked = table.clone();
    marked
        .rows
        .iter_mut()
        .filter(|row| row[1].is_empty())
        .for_each(|row| row[1] = "-999.0".into());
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
