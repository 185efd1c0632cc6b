//! The SQL of `where` and `derive`: what it computes, what is refused, and what scoring repeats.

use std::path::Path;

use arrow_schema::DataType;
use serde_json::json;

use crate::support::reading::{Planning, input, read};
use crate::support::table::Table;
use crate::support::{Lab, read_json, spec, with};

/// An expression's value on a file's first row, or why it is refused, in words that do not depend on the format.
fn value_in(file: &Path, sql: &str) -> String {
    let mut input = input(file);
    input.derive.insert("value".into(), sql.into());
    input.derive.insert("twice".into(), "n * 2".into());
    if sql == "loop" {
        input.derive.insert("loop".into(), "value".into());
    }
    match read(&input, &["value"], Planning::Optimised) {
        Ok(reading) => reading.table.rows[0][0].clone(),
        Err(failure) => {
            // The list of a file's columns differs between formats.
            let message = failure.to_string();
            let lines: Vec<&str> = message
                .lines()
                .filter(|line| !line.contains("the columns are"))
                .collect();
            lines.join("\n").replace("line 2", "row 1").replace("line 1", "row 1")
        }
    }
}

/// An expression's value on one row, or why it is refused. Every format must agree.
fn value(lab: &Lab, sql: &str) -> String {
    let table = Table::of(
        "n,f,Full Name,day,flag,none,m",
        ["7,0.1,Ann Lee,2024-03-31 18:00:00,yes,,7.0"],
    );
    let csv = value_in(&lab.write("data", table.csv()), sql);
    let json = value_in(&lab.write("data", table.json_lines()), sql);
    let parquet = value_in(&lab.write("data", table.parquet(DataType::Float32, 1)), sql);
    assert_eq!(csv, parquet, "{sql}");
    // The JSON leaves out nulls, so it has no column `none`.
    if !sql.contains("none") {
        assert_eq!(csv, json, "{sql}");
    }
    csv
}

#[test]
fn every_function_and_operator_has_its_pinned_value() {
    let lab = Lab::new();
    let cases = [
        ("abs(-n) + ceil(f) + floor(-f) + trunc(-1.5)", "6.0"),
        ("sqrt(n)", "2.6457513110645907"),
        ("exp(f)", "1.1051709180756477"),
        ("ln(n + 1)", "2.0794415416798357"),
        ("log2(8) + log10(1000)", "6.0"),
        ("power(n, 0.5) = pow(n, 0.5) AND POW(2, 10) = 1024", "true"),
        (
            "round(2.5) || ' ' || round(-n / 3, 2) || ' ' || round(1250, -2)",
            "3 -2.33 1300",
        ),
        ("greatest(n, 9, none) - least(n, 9)", "2.0"),
        ("coalesce(none, f, 1)", "0.1"),
        ("coalesce(none, \"Full Name\")", "Ann Lee"),
        ("nullif(n, 7) IS NULL", "true"),
        ("n / 2 + n % 4", "6.5"),
        ("ln(0) IS NULL AND n / 0 IS NULL AND sqrt(-1) IS NULL", "true"),
        (
            "f <= 0.1 AND twice = 14 AND N BETWEEN 7 AND 8 AND n NOT IN (1, 2) AND flag AND flag = true",
            "true",
        ),
        (
            "lower(\"full name\") || upper('é') || trim(' x ') || length(\"Full Name\")",
            "ann leeÉx7",
        ),
        (
            "concat(substr(\"Full Name\", 5), left('abc', 1), right('abc', 1), none, replace('a-b', '-', '+'))",
            "Leeaca+b",
        ),
        (
            "starts_with(\"Full Name\", 'A') AND ends_with(\"Full Name\", 'e') AND \"Full Name\" ILIKE 'ann%'",
            "true",
        ),
        ("SUBSTRING(\"Full Name\" FROM 1 FOR 3) IN ('Ann', 'O''Neil')", "true"),
        ("CASE WHEN n > 9 THEN 'many' WHEN n > 1 THEN 'some' END", "some"),
        ("CASE n WHEN 7 THEN f ELSE 0 END", "0.1"),
        (
            "CAST('12.7' AS INT) + CAST(flag AS INT) + coalesce(TRY_CAST(\"Full Name\" AS DOUBLE), 100)",
            "113.0",
        ),
        ("n = m AND n < '10' AND n BETWEEN '2' AND '10'", "true"),
        ("CAST('1970-01-03 18:00' AS DATE)", "2.0"),
        ("day - DATE '2024-03-01'", "30.75"),
        ("day > '2024-03-31' AND CAST(day AS DATE) = '2024-03-31'", "true"),
        (
            "concat(extract(year FROM day), date_part('quarter', day), date_part('month', day), date_part('day', day))",
            "20241331",
        ),
        (
            "concat(date_part('dow', day), date_part('doy', day), date_part('hour', day))",
            "09118",
        ),
    ];
    for (sql, expected) in cases {
        assert_eq!(value(&lab, sql), expected, "{sql}");
    }
}

#[test]
fn what_cannot_be_computed_alike_everywhere_is_refused_with_its_cause() {
    let lab = Lab::new();
    let deep = format!("n{}", " + 1".repeat(2000));
    let cases = [
        ("random()", "random() cannot be used"),
        ("now()", "now() cannot be used"),
        ("current_date", "current_date() cannot be used"),
        ("sum(n)", "sum() cannot be used"),
        ("(SELECT 1)", "a subquery cannot be used"),
        ("n >> AND 3", "found: 3 at Line: 1, Column: 10\n  in: n >> AND 3"),
        ("n + length(\"pro\")", "put it in single quotes"),
        ("n +", "this is not SQL that can be read"),
        ("n; DROP TABLE x", "this is not SQL that can be read"),
        ("ln(n, 2)", "ln() does not take 2 argument(s)"),
        ("dya + 1", "there is no column \"dya\""),
        (
            "\"Full Name\" + 1",
            "row 1, column \"Full Name\": the value \"Ann Lee\" is neither a number",
        ),
        ("lower('a') + 1", "is text where a number is needed"),
        ("n = 12345678901234567", "put it in quotes"),
        ("day >= '01/06/2024'", "write a date as '2024-01-31'"),
        ("n >= '2024-01-01'", "\"7\" is not a date"),
        ("date_part('year', n)", "\"7\" is not a date"),
        ("loop", "in a circle"),
        (&deep, "more than 1000 names and operators"),
    ];
    for (sql, cause) in cases {
        let found = value(&lab, sql);
        assert!(found.contains(cause), "{sql:.40}: {found}");
    }
}

#[test]
fn scoring_repeats_the_derivations_that_the_features_need() {
    let lab = Lab::new();
    let table = Table::experiment(3000, 2);
    let derive = json!({"x0": "x0 * x0 * x0", "size": "abs(x0)", "unused": "absent + 1", "won": "y > 2"});
    let train = json!({
        "input": {"derive": derive, "where": "region <> 'r5' AND size < 100"},
        "features": ["x0", "size"],
        "outcome": {"column": "won"},
        "learner": {"trees": 5},
    });
    let trained = lab.run(&with(spec(lab.write("data.csv", table.csv())), json!({"train": train})));
    let contract = read_json(trained.folder().join("contract.json"));
    assert_eq!(
        contract["derive"],
        json!({"x0": "\"x0\" * \"x0\" * \"x0\"", "size": "abs((\"x0\" * \"x0\" * \"x0\"))"})
    );
    assert_eq!(
        trained.scores().column("x0"),
        table.column("x0"),
        "a kept column is the file's own"
    );

    let renamed = lab.write("later.csv", table.csv().replacen("x0", "first", 1));
    let input = json!({"paths": [renamed], "derive": {"x0": "first"}});
    let scored = |input| lab.run(&json!({"score": {"input": input, "policy": trained.folder()}}));
    assert!(scored(input).failure().contains("\"x0\" is derived differently"));
    assert_eq!(
        scored(json!({"paths": ["data.csv"]})).result()["scoresSignature"],
        trained.result()["scoresSignature"]
    );
    assert!(
        scored(json!({"paths": ["data.csv"], "where": "x1 > 99"}))
            .failure()
            .ends_with("score.input.where: no row meets the condition")
    );
}
