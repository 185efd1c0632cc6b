//! Plans are optimised to read less, give the same rows, and can be read by people.

use arrow_schema::DataType;
use policyjob_protocol::input::Input;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::support::reading::{input, read};
use crate::support::table::Table;
use crate::support::{Lab, spec, with};

/// Rows with a rising number `n`, and a `name` that rises too but is now and then padded.
fn table(rows: usize) -> Table {
    let name = |row: usize| format!("{}k{}", if row.is_multiple_of(397) { " " } else { "" }, row * 10 / rows);
    Table::experiment(rows, 8)
        .with_column("n", |row| row.to_string())
        .with_column("name", name)
}

#[test]
fn projection_filters_and_limits_are_pushed_into_the_read() {
    let (lab, table) = (Lab::new(), table(40_000));
    let (file, csv) = (
        lab.write("data.parquet", table.parquet(DataType::Float64, 8000)),
        lab.write("data.csv", table.csv()),
    );
    table
        .parts(10)
        .iter()
        .enumerate()
        .for_each(|(day, part)| drop(lab.write(&format!("days/day={day}/part.csv"), part.csv())));
    let filtered = |path, sql: &str| Input {
        filter: Some(sql.into()),
        ..input(path)
    };
    let (days, all) = (
        lab.path("days"),
        table.names.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let cases = [
        (input(&file), &all[..1], 40_000, 4),
        (filtered(&file, "n BETWEEN 9000 AND 9999"), &all[..], 1000, 4),
        (filtered(&days, "day = 3 AND n >= 0"), &all[..], 4000, 8),
        (
            Input {
                limit: Some(100),
                ..input(&file)
            },
            &all[..],
            100,
            4,
        ),
        (
            Input {
                limit: Some(100),
                ..input(&csv)
            },
            &all[..],
            100,
            20,
        ),
    ];
    for (input, columns, rows, saving) in cases {
        let [(plain, plain_bytes), (optimised, bytes)] =
            [false, true].map(|optimised| read(&input, columns, optimised).unwrap());
        assert!(optimised == plain && optimised.rows.len() == rows, "{input:?}");
        assert!(
            bytes * saving < plain_bytes,
            "{input:?} reads {bytes} of {plain_bytes} bytes"
        );
    }
}

fn condition(rng: &mut ChaCha8Rng, depth: u32) -> String {
    let (number, digit) = (rng.random_range(0..8) * 250, rng.random_range(0..11));
    let operator = ["<", "<=", "=", "<>", ">=", ">"].choose(rng).unwrap();
    match rng.random_range(0..if depth == 0 { 8 } else { 12 }) {
        0 => format!("n {operator} {number}"),
        1 => format!("{number} {operator} double"),
        2 => format!(
            "n {} {number} AND {}",
            ["BETWEEN", "NOT BETWEEN"][digit % 2],
            number + 250
        ),
        3 => format!("name {} ('k{digit}', 'k3')", ["IN", "NOT IN"][digit % 2]),
        4 => format!("name {operator} 'k{digit}'"),
        5 => format!("part {operator} {}", digit % 3),
        6 => format!("x0 {operator} {}", digit as f64 - 5.0),
        7 => ["x1 IS NULL", "1 = 1", "TRUE", "n IN (249, 250, 1999)"][digit % 4].into(),
        8 => format!("NOT ({})", condition(rng, depth - 1)),
        choice => {
            format!(
                "({} {} {})",
                condition(rng, depth - 1),
                ["OR", "AND"][choice % 2],
                condition(rng, depth - 1)
            )
        }
    }
}

#[test]
fn an_optimised_plan_gives_the_rows_of_the_plain_one() {
    let (lab, mut rng, mut nonempty) = (Lab::new(), ChaCha8Rng::seed_from_u64(1), 0);
    for (index, part) in table(2000).parts(4).iter().enumerate() {
        let content = if index == 2 {
            part.csv().into()
        } else {
            part.parquet(DataType::Float32, 125)
        };
        lab.write(&format!("data/part={}/{index}", index % 3), content);
    }
    for _ in 0..120 {
        let input = Input {
            filter: rng.random_bool(0.9).then(|| condition(&mut rng, 2)),
            limit: rng.random_bool(0.5).then(|| rng.random_range(1..900)),
            derive: [("double", "n * 2"), ("x2", "-x2"), ("unused", "x3 + 1")]
                .map(|(name, sql)| (name.into(), sql.into()))
                .into(),
            ..input(lab.path("data"))
        };
        let rows = |optimised| match read(&input, &["id", "double", "x2", "part"], optimised) {
            Err(failure) if failure.to_string().ends_with("no row meets the condition") => Vec::new(),
            other => other.unwrap().0.rows,
        };
        let expected = rows(false);
        assert!(rows(true) == expected, "{input:?}");
        nonempty += usize::from(!expected.is_empty());
    }
    assert!(nonempty > 80);
}

#[test]
fn explain_prints_three_plans_and_analyze_measures_them_without_a_result() {
    let lab = Lab::new();
    let input = json!({"where": "1 = 1 AND n < 1500", "derive": {"x9": "ln(n + 1)", "spare": "n"}, "limit": 1200});
    let job = spec(lab.write("data.parquet", table(3000).parquet(DataType::Float64, 500)));
    let job = with(
        job,
        json!({"train": {"input": input, "features": ["x0", "x9"], "learner": {"trees": 2}}, "output": {"path": "out"}}),
    );
    let (code, text) = lab.call(&["explain"], &job);
    let [logical, optimised, physical] = text.split("\n\n").collect::<Vec<_>>()[..] else {
        panic!("{text}")
    };
    assert!(
        code == Some(0) && logical.contains("Filter 1 = 1") && logical.contains("Derive \"spare\""),
        "{text}"
    );
    let read = "columns \"arm\", \"n\", \"x0\", \"y\", only where \"n\" < 1500 may hold, until 1,200 rows pass";
    let steps = "\n  -> Filter \"n\" < 1500\n  -> Limit 1,200\n  -> Derive \"x9\" = ln(\"n\" + 1)\n  -> Train Forest";
    assert!(optimised.contains(&format!("{read}{steps}")), "{text}");
    assert!(
        physical.matches("[all-to-all").count() == 2
            && physical.contains("3 file(s) or row group(s) ruled out")
            && !physical.contains(" s)"),
        "{text}"
    );

    let (_, text) = lab.call(&["explain", "--analyze"], &job);
    assert!(
        text.contains("Limit 1,200  (1,200 rows, ")
            && text.contains("Read  (3,000 rows, ")
            && text.contains(" bytes shuffled, "),
        "{text}"
    );
    let unmeasured: Vec<&str> = text
        .split("Physical plan\n")
        .nth(1)
        .unwrap()
        .lines()
        .filter(|line| !line.ends_with([')', ':']))
        .collect();
    assert!(
        unmeasured.iter().all(|line| line.contains("Save")) && !lab.path("out").exists(),
        "{unmeasured:?}"
    );
}
