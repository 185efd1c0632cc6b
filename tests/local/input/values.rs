//! Values that have two spellings, or more digits than a number keeps, and files in unusual layouts.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::support::reading::{self, Planning};
use crate::support::table::{Table, parquet};
use crate::support::{Lab, read_json, spec, with};

fn job(path: &str, train: Value) -> Value {
    with(
        with(spec(path), json!({"train": {"learner": {"trees": 3}}})),
        json!({"train": train}),
    )
}

fn numbered_arms() -> Table {
    let number = |arm: &str| {
        ["none", "mail", "call"]
            .iter()
            .position(|name| *name == arm)
            .unwrap()
            .to_string()
    };
    Table::experiment(1500, 1)
        .changed("arm", number)
        .with_column("n", |row| (row * 10).to_string())
}

fn with_replaced(batch: &RecordBatch, name: &str, replace: impl Fn(&ArrayRef) -> ArrayRef) -> RecordBatch {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let column = |(field, values): (&Arc<arrow_schema::Field>, &ArrayRef)| {
        (
            field.name().clone(),
            if field.name() == name {
                replace(values)
            } else {
                values.clone()
            },
        )
    };
    RecordBatch::try_from_iter(columns.map(column)).unwrap()
}

#[test]
fn an_arm_or_an_id_is_one_value_however_many_zeros_follow_its_point() {
    let lab = Lab::new();
    let table = numbered_arms();
    lab.write("plain.csv", table.csv());
    let halves = table.parts(2);
    lab.write("mixed/a.csv", halves[0].csv());
    lab.write(
        "mixed/b.csv",
        halves[1].clone().changed("arm", |arm| format!("{arm}.0")).csv(),
    );
    let decimal = |values: &ArrayRef| arrow_cast::cast(values, &DataType::Decimal128(38, 9)).unwrap();
    let decimals = with_replaced(
        &with_replaced(&table.batch(DataType::Float64), "arm", decimal),
        "n",
        decimal,
    );
    lab.write("decimals.parquet", parquet(&decimals, 1000));

    let bits = |path| {
        lab.run(&job(path, json!({"id": "n", "treatment": {"control": 0}})))
            .bits()
    };
    assert_eq!(bits("mixed"), bits("plain.csv"));
    assert_eq!(bits("decimals.parquet"), bits("plain.csv"));
}

#[test]
fn a_byte_and_the_text_of_its_digits_are_two_categories() {
    let lab = Lab::new();
    let batch = Table::experiment(600, 1).batch(DataType::Float64);
    let bytes = (0..600).map(|row| if row % 2 == 0 { &b"ab"[..] } else { &[0xab] });
    let bytes: ArrayRef = Arc::new(BinaryArray::from_iter_values(bytes));
    lab.write(
        "data.parquet",
        parquet(&with_replaced(&batch, "region", |_| bytes.clone()), 1000),
    );
    let contract = read_json(lab.run(&job("data.parquet", json!({}))).folder().join("contract.json")).to_string();
    assert!(contract.contains(r#"["\\xab","ab"]"#), "{contract}");
}

#[test]
fn long_codes_are_categories_and_a_measure_that_loses_digits_is_warned_of() {
    let lab = Lab::new();
    let table = Table::experiment(2000, 1).with_column("x_store", |row| (4_100_000_000 + row % 40).to_string());
    let table = table.with_column("x_serial", |row| (4_100_000_000 + row).to_string());
    lab.write("data.csv", table.csv());
    let outcome = lab.run_with(&job("data.csv", json!({})), &["--split-bytes=9000"]);
    assert!(
        read_json(outcome.folder().join("contract.json"))
            .to_string()
            .contains("\"4100000039\"")
    );
    let warnings = outcome.warnings();
    assert!(
        warnings.contains("\"x_serial\" has numbers that differ only past"),
        "{warnings}"
    );
    assert!(!warnings.contains("x_store"), "{warnings}");
}

fn derived(text: &str, sql: &str) -> Result<String, String> {
    let lab = Lab::new();
    let mut input = reading::input(lab.write("data", text));
    input.derive = [("value".into(), sql.into())].into();
    let read = reading::read(&input, &["value"], Planning::Optimised).map_err(|failure| failure.to_string())?;
    Ok(read.table.column("value").join("|"))
}

#[test]
fn sql_keeps_a_long_id_s_last_digits_or_says_that_it_cannot() {
    let ids = "id\n1234567890123456789\n-1234567890123456781\n17\n";
    assert_eq!(derived(ids, "id % 10").unwrap(), "9.0|-1.0|7.0");
    assert_eq!(derived(ids, "CAST(id AS BIGINT) % 100").unwrap(), "89.0|-81.0|17.0");
    assert!(
        derived(ids, "(id + 1) % 10")
            .unwrap_err()
            .contains("too many digits for %")
    );
    assert!(
        derived(ids, "id > 2024-01-31")
            .unwrap_err()
            .contains("put a date in quotes")
    );

    let nested = (0..40).fold("a".to_owned(), |inner, _| format!("({inner} BETWEEN 1 AND b)"));
    // Planning recurses deeply, so it needs a task's stack.
    let planned = policyjob_worker::threads::thread().spawn(move || derived("a,b\n1,2\n3,2\n0,\n1,\n", &nested));
    assert_eq!(planned.unwrap().join().unwrap().unwrap(), "true|false|false|");
}

#[test]
fn spaces_row_names_and_spark_s_quotes_are_read() {
    for text in [
        "a b c\nx 1 2\n\"y z\" 3 4\n",
        "a       b   c\n  x     1   2 \n\"y z\"  3   4\n",
        "\"a\" \"b\" \"c\"\n\"1\" \"x\" 1 2\n\"2\" \"y z\" 3 4\n",
        "a b d c\nx 1  2\n\"y z\" 3 0 4\n",
        "d,a,b,c\n\"say \\\"hi\\\", \\\\\",x,1,2\n\"\",y z,3,4\n",
        "d,a,b,c\n\"C:\\\",x,1,2\n\"\"\"\",y z,3,4\n",
    ] {
        assert_eq!(derived(text, "a || (b + c)").as_deref(), Ok("x3|y z7"), "{text}");
    }
    assert_eq!(derived("a\nNew York\nRome\n", "a").unwrap(), "New York|Rome");
    assert!(
        derived("a,b\n1,2\n\0\0\0\0\0\0\0\n3,4\n", "a")
            .unwrap_err()
            .contains("line 3: the row has 1 values")
    );
    assert!(
        derived("[{\"a\": 1}, {\"a\": 2}", "a")
            .unwrap_err()
            .contains("its array is never closed")
    );
    assert!(derived("[{\"a\": 1},\n 2]", "a").unwrap_err().contains("item 2"));
    assert!(
        derived("<stata_dta><header>", "a")
            .unwrap_err()
            .contains("is a Stata file")
    );
}

#[test]
fn a_file_with_no_header_takes_its_names_from_the_job() {
    let lab = Lab::new();
    let table = Table::experiment(900, 2);
    let text = table.csv();
    lab.write("plain.csv", &text);
    lab.write("bare.csv", text.split_once('\n').unwrap().1);
    let named = |path| {
        let input = json!({"input": {"csv": {"columns": table.names}}});
        lab.run_with(
            &with(job(path, input.clone()), json!({"score": input})),
            &["--split-bytes=5000"],
        )
    };
    let plain = lab.run(&job("plain.csv", json!({}))).bits();
    assert_eq!(named("bare.csv").bits(), plain);
    assert_eq!(named("plain.csv").bits(), plain);
    assert!(lab.run(&job("bare.csv", json!({}))).failure().contains("csv.columns"));
}

#[test]
fn no_file_is_passed_over_in_silence_and_no_table_is_read_as_its_files() {
    let rows = |lab: &Lab, path: &str, condition: &str| {
        let mut input = reading::input(lab.path(path));
        input.filter = Some(condition.into());
        let read = reading::read(&input, &["a"], Planning::Optimised);
        read.map(|read| read.table.column("a").join("|"))
            .map_err(|failure| failure.to_string())
    };
    let lab = Lab::new();
    lab.write("in/export#2.csv", "a\n1\n");
    lab.write("in/export%203.csv", "a\n2\n");
    assert_eq!(rows(&lab, "in", "true").unwrap(), "1|2");
    std::os::unix::fs::symlink("gone.csv", lab.path("in/link.csv")).unwrap();
    assert!(rows(&lab, "in", "true").unwrap_err().contains("is a link to gone.csv"));

    lab.write("own/a=New+York/0.csv", "a,b\nNew York,1\n");
    lab.write("own/a=Rome/0.csv", "a,b\nRome,1\n");
    assert_eq!(rows(&lab, "own", "a = 'New York'").unwrap(), "New York");

    for (marker, path, cause) in [
        ("metadata/v1.metadata.json", "t", "is an Iceberg table"),
        ("metadata/v1.metadata.json", "t/data/day=1", "is an Iceberg table"),
        (".hoodie/hoodie.properties", "t/*/*/*.csv", "is a Hudi table"),
        ("_spark_metadata/0", "t", "is the output of a Spark stream"),
        ("_temporary/0/part-1.csv", "t", "is half written"),
    ] {
        let lab = Lab::new();
        lab.write("t/data/day=1/0.csv", "a\n1\n");
        lab.write(&format!("t/{marker}"), "{}");
        assert!(rows(&lab, path, "true").unwrap_err().contains(cause), "{path}");
    }
}
