//! Text that is scanned in stretches, by several tasks, reads as it does from its start.

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, spec, with};

const ROWS: usize = 3000;

fn job(lab: &Lab, content: &str) -> Value {
    let changes = json!({"train": {"learner": {"trees": 2}}, "score": {"keep": ["id"]}});
    with(spec(lab.write("data", content)), changes)
}

fn in_stretches(lab: &Lab, content: &str) -> Outcome {
    lab.run_with(&job(lab, content), &["--split-bytes", "2000"])
}

#[test]
fn stretches_give_the_rows_and_bits_of_one_scan() {
    let lab = Lab::new();
    let table = Table::experiment(ROWS, 2);
    let expected = lab.run(&job(&lab, &table.csv()));
    assert_eq!(expected.tasks("Inspect"), 1);

    let noted = |note: &str| {
        table
            .clone()
            .with_column("note", |_| "NOTE".into())
            .csv()
            .replace("NOTE", note)
    };
    let texts = [
        ("plain", table.csv()),
        ("no last line break", table.csv().trim_end().into()),
        (
            "CRLF and a mark",
            format!("\u{feff}{}", table.csv().replace('\n', "\r\n")),
        ),
        ("CR alone", table.csv().replace('\n', "\r")),
        ("blank lines", table.csv().replace('\n', "\n\n")),
        ("a title", format!("Spring test\n\n{}", table.csv())),
        ("line breaks in quotes", noted("\"a\n1,2,3,4,5,6,7\nb\"")),
        ("backslashes", noted(r#""say \"hi, there\" now""#)),
        ("JSON lines", table.json_lines()),
    ];
    for (name, text) in texts {
        let outcome = in_stretches(&lab, &text);
        assert!(outcome.tasks("Inspect") > 8, "{name}");
        assert_eq!(outcome.bits(), expected.bits(), "{name}");
        assert!(outcome.scores().column("id") == table.column("id"), "{name}");
    }
}

#[test]
fn a_fault_in_a_late_stretch_is_named_as_in_one_scan() {
    let lab = Lab::new();
    let mut table = Table::experiment(ROWS, 2);
    table.set(2500, "y", "oops");
    let texts = [
        table.csv(),
        table.csv().replace('\n', "\r\n"),
        table.csv().replace("oops", "\"1"),
        table.json_lines(),
        table.json_lines().replace("\"oops\"", "oops"),
    ];
    for text in texts {
        let expected = lab.run(&job(&lab, &text));
        assert!(expected.failure().contains("line 250"), "{}", expected.failure());
        assert_eq!(in_stretches(&lab, &text).failure(), expected.failure());
    }
}

#[test]
fn a_key_that_only_late_objects_have_is_found() {
    let lab = Lab::new();
    let lines = Table::experiment(ROWS, 2).json_lines();
    let (early, late) = lines.split_at(lines.len() / 2);
    let text = [early, &late.replace("\n{", "\n{\"x_late\": 1, ")].concat();
    let outcome = in_stretches(&lab, &text);
    assert_eq!(outcome.bits(), lab.run(&job(&lab, &text)).bits());
    assert!(
        std::fs::read_to_string(outcome.folder().join("policy.json"))
            .unwrap()
            .contains("x_late")
    );
}
