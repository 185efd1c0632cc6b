//! Plans are optimised to read less, give the same rows, and can be read by people.

use arrow_schema::DataType;
use policyjob_protocol::input::Input;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::support::reading::{Planning, input, read};
use crate::support::table::Table;
use crate::support::{Lab, Printed, spec, with};

/// Rows with a rising number `n`, and a `name` that rises too but is now and then padded.
fn table(rows: usize) -> Table {
    let name = |row: usize| format!("{}k{}", if row.is_multiple_of(397) { " " } else { "" }, row * 10 / rows);
    Table::experiment(rows, 8)
        .with_column("n", |row| row.to_string())
        .with_column("name", name)
}

/// The optimised plan gives this many rows, for more than `factor` times fewer bytes than the plain one.
struct Saving {
    rows: usize,
    factor: u64,
}

#[track_caller]
fn assert_saves(input: &Input, columns: &[&str], expected: Saving) {
    let plain = read(input, columns, Planning::Plain).unwrap();
    let optimised = read(input, columns, Planning::Optimised).unwrap();
    assert!(optimised.table == plain.table, "{input:?}");
    assert_eq!(optimised.table.rows.len(), expected.rows, "{input:?}");
    assert!(
        optimised.bytes * expected.factor < plain.bytes,
        "{input:?} reads {} of {} bytes",
        optimised.bytes,
        plain.bytes
    );
}

#[test]
fn projection_filters_and_limits_are_pushed_into_the_read() {
    let lab = Lab::new();
    let table = table(40_000);
    let file = lab.write("data.parquet", table.parquet(DataType::Float64, 8000));
    let csv = lab.write("data.csv", table.csv());
    for (day, part) in table.parts(10).iter().enumerate() {
        lab.write(&format!("days/day={day}/part.csv"), part.csv());
    }
    let filtered = |path, sql: &str| Input {
        filter: Some(sql.into()),
        ..input(path)
    };
    let limited = |path| Input {
        limit: Some(100),
        ..input(path)
    };
    let days = lab.path("days");
    let all: Vec<&str> = table.names.iter().map(String::as_str).collect();

    assert_saves(
        &input(&file),
        &["id"],
        Saving {
            rows: 40_000,
            factor: 4,
        },
    );
    assert_saves(
        &filtered(&file, "n BETWEEN 9000 AND 9999"),
        &all,
        Saving { rows: 1000, factor: 4 },
    );
    assert_saves(
        &filtered(&days, "day = 3 AND n >= 0"),
        &all,
        Saving { rows: 4000, factor: 8 },
    );
    assert_saves(&limited(&file), &all, Saving { rows: 100, factor: 4 });
    assert_saves(&limited(&csv), &all, Saving { rows: 100, factor: 20 });
}

/// A random condition, with up to `depth` levels of NOT, AND and OR.
fn condition(rng: &mut ChaCha8Rng, depth: u32) -> String {
    let number = rng.random_range(0..8) * 250;
    let digit = rng.random_range(0..11);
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
    let lab = Lab::new();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut nonempty = 0;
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
        let rows = |planning| match read(&input, &["id", "double", "x2", "part"], planning) {
            Err(failure) if failure.to_string().ends_with("no row meets the condition") => Vec::new(),
            other => other.unwrap().table.rows,
        };
        let expected = rows(Planning::Plain);
        assert!(rows(Planning::Optimised) == expected, "{input:?}");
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
        json!({
            "train": {"input": input, "features": ["x0", "x9"], "learner": {"trees": 2}},
            "output": {"path": "out"},
        }),
    );
    let Printed { code, text } = lab.call(&["explain"], &job);
    let [logical, optimised, physical] = text.split("\n\n").collect::<Vec<_>>()[..] else {
        panic!("{text}")
    };
    assert_eq!(code, Some(0), "{text}");
    assert!(logical.contains("Filter 1 = 1"), "{text}");
    assert!(logical.contains("Derive \"spare\""), "{text}");
    let read = "columns \"arm\", \"n\", \"x0\", \"y\", only where \"n\" < 1500 may hold, until 1,200 rows pass";
    let steps = "\n  -> Filter \"n\" < 1500\n  -> Limit 1,200\n  -> Derive \"x9\" = ln(\"n\" + 1)\n  -> Train Forest";
    assert!(optimised.contains(&format!("{read}{steps}")), "{text}");
    assert_eq!(physical.matches("[all-to-all").count(), 2, "{text}");
    assert!(physical.contains("3 file(s) or row group(s) ruled out"), "{text}");
    assert!(!physical.contains(" s)"), "{text}");

    let Printed { text, .. } = lab.call(&["explain", "--analyze"], &job);
    assert!(text.contains("Limit 1,200  (1,200 rows, "), "{text}");
    assert!(text.contains("Read  (3,000 rows, "), "{text}");
    assert!(text.contains(" bytes shuffled, "), "{text}");
    let unmeasured: Vec<&str> = text
        .split("Physical plan\n")
        .nth(1)
        .unwrap()
        .lines()
        .filter(|line| !line.ends_with([')', ':']))
        .collect();
    assert!(unmeasured.is_empty(), "{unmeasured:?}");
    assert!(text.contains("GrowTrees") && text.contains("Commit"), "{text}");
    assert!(!lab.path("out").exists());
}
