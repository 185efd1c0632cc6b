//! A cell means the same whatever file it is in, and whatever the order of its neighbours.

use std::collections::BTreeSet;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::support::reading::{self, Planning};
use crate::support::table::Table;
use crate::support::{Lab, spec, with};

/// Ways to write a column. Each has cells that can be read in two ways, and cells that tell which.
const SPELLINGS: [(&[&str], &[&str]); 6] = [
    (&["54.350", "1.200", "7"], &["1.234,5", "12,5"]),
    (&["54.350", "7", "NA"], &["0.5", "1,234.5"]),
    (&["1,234", "15"], &["2,5", "1 234,5", "2.5"]),
    (&["01/02/2024", "03/03/2024"], &["13/02/2024"]),
    (&["01/02/2024 10:00 CET", ""], &["02/13/2024", "13/02/2024 9:00"]),
    (&["54.350", "3"], &["unknown", "3,25"]),
];

/// A few rows of two columns, each with up to three cells that tell.
fn mixed_table(rng: &mut ChaCha8Rng) -> Table {
    let mut table = Table::of("id,a,b", (0..24).map(|id| format!("{id},,")));
    for column in ["a", "b"] {
        let (unclear, telling) = SPELLINGS.choose(rng).unwrap();
        let telling_rows = rng.random_range(0..=3);
        for row in 0..table.rows.len() {
            let cells = if row < telling_rows { telling } else { unclear };
            table.set(row, column, cells.choose(rng).unwrap());
        }
    }
    table
}

/// The rows as numbers, in order of their ids, or nothing if they are refused.
fn meaning(parts: &[Table], delimiter: u8) -> Option<Vec<Vec<String>>> {
    let lab = Lab::new();
    for (index, part) in parts.iter().enumerate() {
        lab.write(&format!("in/{index}.csv"), part.separated(delimiter));
    }
    let mut input = reading::input(lab.path("in"));
    input.derive = ["a", "b"]
        .map(|name| (format!("{name}2"), format!("TRY_CAST({name} AS DOUBLE)")))
        .into();
    let mut rows = reading::read(&input, &["id", "a2", "b2"], Planning::Optimised)
        .ok()?
        .table
        .rows;
    rows.sort();
    Some(rows)
}

#[test]
fn however_mixed_spellings_are_cut_and_shuffled_they_have_one_meaning_or_are_refused() {
    let mut endings = BTreeSet::new();
    for seed in 0..120 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut table = mixed_table(&mut rng);
        let delimiter = *b",;\t".choose(&mut rng).unwrap();
        let whole = meaning(&[table.clone()], delimiter);
        endings.insert(whole.is_some());
        for parts in [1, 2, 6] {
            table.rows.shuffle(&mut rng);
            assert_eq!(meaning(&table.parts(parts), delimiter), whole, "seed {seed}");
        }
    }
    assert_eq!(endings.len(), 2, "some must be read, and some refused");
}

#[test]
fn a_file_with_no_telling_cell_follows_the_others_to_one_signature() {
    let amount = |row: usize| {
        if row == 0 {
            "1.234,5".into()
        } else {
            format!("{}.{}50", 1 + row % 90, row % 7)
        }
    };
    let table = Table::experiment(1200, 1)
        .changed("x0", |x| x.replace('.', ","))
        .changed("y", |y| y.replace('.', ","));
    let table = table
        .with_column("x1", amount)
        .with_column("x2", |row| format!("{:02}/02/2024", 1 + row / 60));
    let lab = Lab::new();
    lab.write("whole.csv", table.separated(b';'));
    for (index, part) in table.parts(4).iter().enumerate() {
        lab.write(&format!("parts/{index}.csv"), part.separated(b';'));
    }

    let limited = json!({"where": "x2 > '2024-02-02' AND x1 > 2000", "limit": 900});
    let job = |path| {
        with(
            spec(path),
            json!({"train": {"input": limited, "learner": {"trees": 3}}}),
        )
    };
    assert_eq!(lab.run(&job("parts")).bits(), lab.run(&job("whole.csv")).bits());
    assert_eq!(lab.call(&["verify"], &job("parts")).code, Some(0));
}

#[test]
fn json_has_day_first_dates_too_and_its_numbers_are_its_own() {
    let lab = Lab::new();
    lab.write("in/a.jsonl", "{\"day\": \"01/02/1970\", \"x\": 1.250}\n");
    lab.write(
        "in/b.json",
        "[\n  {\"day\": \"13/01/1970\",\n \"x\": 2, \"note\": [\"],\\\"{\"]},\n  {\"x\": 3}\n]\n",
    );
    let mut input = reading::input(lab.path("in"));
    input.derive = [("sum".into(), "day + x".into())].into();
    let read = reading::read(&input, &["sum"], Planning::Optimised).unwrap();
    assert_eq!(read.table.column("sum"), ["32.25", "14.0", ""]);
}

#[test]
fn one_stray_cell_is_refused_or_warned_of_and_does_not_turn_its_column_in_silence() {
    let lab = Lab::new();
    let run = |cell: fn(usize) -> String, stray: &str, settings| {
        let mut table = Table::experiment(900, 1).with_column("x1", cell);
        table.set(500, "x1", stray);
        lab.write("data.csv", table.csv());
        lab.run(&with(
            spec("data.csv"),
            json!({"train": {"input": {"csv": settings}, "learner": {"trees": 1}}, "score": null}),
        ))
    };
    let fractions = run(|row| format!("{}.{:03}", 1 + row % 9, row), "2,5", json!({}));
    assert!(
        fractions
            .failure()
            .contains("line 502, column \"x1\": \"2,5\" is spelt unlike")
    );

    let month = |row: usize| format!("{:02}/01/2024", 1 + row % 12);
    assert!(
        run(month, "13/01/2024", json!({}))
            .warnings()
            .contains("01/02/2024 as 1 February")
    );
    assert!(
        !run(month, "13/01/2024", json!({"dateOrder": "DayFirst"}))
            .warnings()
            .contains("February")
    );
}

#[test]
fn two_countries_exports_each_keep_their_spelling() {
    let lab = Lab::new();
    lab.write("in/de.csv", "x;v\n0,25;1.234\n");
    lab.write("in/us.csv", "x,v\n0.25,1.234\n");
    let mut input = reading::input(lab.path("in"));
    input.derive = [("sum".into(), "x + v".into())].into();
    let read = reading::read(&input, &["sum"], Planning::Optimised).unwrap();
    assert_eq!(read.table.column("sum"), ["1234.25", "1.484"]);
}
