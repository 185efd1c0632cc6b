//! Delta tables, joins and workbooks give the bits of the plain table that another engine makes of them.

use serde_json::{Value, json};

use crate::support::outside::{job_on, lab_with, three_table_job};
use crate::support::{Lab, with};

const SMALL_SPLITS: [&str; 1] = ["--split-bytes=20000"];

fn job(path: &str, more: Value) -> Value {
    job_on(with(json!({"paths": [path]}), more), "id")
}

#[track_caller]
fn assert_as_plain(lab: &Lab, table: &str, more: Value) {
    let plain = lab.run(&job(&format!("{table}.parquet"), more.clone()));
    assert_eq!(
        lab.run_with(&job(table, more), &SMALL_SPLITS).bits_of_rows(),
        plain.bits()
    );
}

#[test]
#[ignore = "needs deltalake"]
fn a_delta_table_is_read_at_one_version_with_its_updates_and_deletes() {
    let lab = lab_with(&["delta"], 4000);
    for table in ["edited", "mapped"] {
        for condition in [
            "true",
            "n BETWEEN 900 AND 3100.5",
            "day > '2024-01-03' AND sent_at < '2024-01-03 10:00'",
            "region != 'far north/50%'",
        ] {
            assert_as_plain(&lab, table, json!({"where": condition}));
        }
    }
    let explained = lab
        .call(&["explain"], &job("edited", json!({"where": "n > 3000"})))
        .text;
    assert!(explained.contains("Version 5 of the Delta table"), "{explained}");
    assert!(!explained.contains("with 0 file(s)"), "{explained}");

    let at = |version: Value| {
        with(
            job("edited", json!({"version": version})),
            json!({"output": {"path": "out"}}),
        )
    };
    let earlier = lab.run(&at(json!(2)));
    assert_eq!(
        earlier.bits_of_rows(),
        lab.run(&job("version-2.parquet", json!({}))).bits()
    );
    assert_eq!(lab.run(&at(Value::Null)).bits()["deltaTables"][0]["version"], 5);
    assert!(
        lab.run(&at(json!(9)))
            .failure()
            .contains("has no version 9; its newest is 5")
    );
    assert_eq!(lab.call(&["verify"], &at(json!(4))).code, Some(0));

    for part in ["edited/region=r2", "edited/*/*.parquet"] {
        assert!(
            lab.run(&job(part, json!({})))
                .failure()
                .contains("edited is a Delta table"),
            "{part}"
        );
    }
}

#[test]
#[ignore = "needs deltalake and Sail"]
fn the_rows_of_a_deletion_vector_are_gone() {
    let lab = lab_with(&["vectors"], 4000);
    assert_as_plain(&lab, "vectors", json!({}));
    assert_as_plain(&lab, "vectors", json!({"where": "n > 1000"}));
    let limited = lab.run_with(&job("vectors", json!({"limit": 1500})), &SMALL_SPLITS);
    assert_eq!(limited.result()["rows"]["scored"], 1500);
}

#[test]
#[ignore = "needs DuckDB and deltalake"]
fn three_tables_are_joined_as_duckdb_joins_them() {
    let lab = lab_with(&["joins"], 4000);
    let plain = lab
        .run(&job_on(json!({"paths": ["joined.parquet"]}), "customer_id"))
        .bits();
    for arguments in [&[][..], &SMALL_SPLITS, &["--split-bytes=50000", "--workers=2"]] {
        let joined = lab.run_with(&three_table_job(""), arguments);
        assert_eq!(joined.bits_of_rows(), plain, "{arguments:?}");
        assert_eq!(
            joined.result()["joins"][0],
            json!({"join": "train.input.join[0]", "rows": 4000, "unmatched": 400})
        );
    }
    assert_eq!(lab.call(&["verify"], &three_table_job("")).code, Some(0));
}

#[test]
#[ignore = "needs openpyxl"]
fn a_workbook_gives_the_bits_of_its_table() {
    let lab = lab_with(&["workbooks"], 1500);
    let dated = |path, more| {
        with(
            job(path, more),
            json!({"train": {"features": ["x*", "region", "day", "sent_at"]}}),
        )
    };
    let plain = lab.run(&dated("workbook.parquet", json!({}))).bits();
    assert_eq!(lab.run_with(&dated("one.xlsx", json!({})), &SMALL_SPLITS).bits(), plain);
    assert_eq!(lab.run(&dated("two.xlsx", json!({"sheet": "results"}))).bits(), plain);

    for (path, more, cause) in [
        (
            "two.xlsx",
            json!({}),
            "has data in several sheets: \"Results\", \"Notes\"",
        ),
        ("two.xlsx", json!({"sheet": "Result"}), "has no sheet \"Result\""),
        ("formula.xlsx", json!({}), "the formula in row 9, column 3 has no value"),
        (
            "workbook.parquet",
            json!({"sheet": "Results"}),
            "none of the files is a workbook",
        ),
    ] {
        let outcome = lab.run(&job(path, more));
        assert!(outcome.failure().contains(cause), "{}", outcome.failure());
    }
}
