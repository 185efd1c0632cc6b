//! An experiment whose rows each have their own value, costs and open arms.

use std::path::Path;

use serde_json::{Value, json};

use super::specs::{spec, with};
use super::table::Table;

pub const ARMS: [&str; 3] = ["none", "mail", "call"];

/// A [`Table::experiment`] with three more columns, none of them a feature. Half of the rows have no phone or do not say.
pub fn table(rows: usize) -> Table {
    let minutes = |row: usize| match row % 4 {
        0 | 1 => (row % 7).to_string(),
        _ => String::new(),
    };
    Table::experiment(rows, 3)
        .with_column("basket", |row| (8 + row % 17).to_string())
        .with_column("phone", |row| ["1", "1", "0", ""][row % 4].into())
        .with_column("minutes", minutes)
}

/// A spec that trains a small forest on it, and scores it with all its columns kept.
pub fn job(data: impl AsRef<Path>) -> Value {
    let changes = json!({
        "train": {"id": "id", "learner": {"trees": 6, "maxDepth": 4}},
        "decision": {
            "outcomeValue": "0.125 * basket",
            "costs": {"mail": 0.25, "call": "1 + 0.25 * minutes"},
            "costsPerOutcome": {"mail": "0.03125 * basket"},
            "eligible": {"call": "phone = 1"},
        },
        "score": {"keep": ["id", "basket", "phone", "minutes", "x0", "region"]},
    });
    with(spec(data), changes)
}

/// A budget and two capacities, all of which bind on a table of so many rows, and exploration within them.
pub fn limits(rows: usize) -> Value {
    json!({"decision": {
        "budget": rows as f64 * 0.47,
        "capacity": {"mail": rows / 5, "call": rows / 20},
        "explore": {"control": 0.1, "uniform": 0.06},
    }})
}

/// Folds, segments and another outcome for a [`job`], and its comparison with a rule on a second table.
pub fn evidence(log: impl AsRef<Path>) -> Value {
    let train = &spec(log)["train"];
    json!({
        "train": {"folds": 2},
        "evaluate": {
            "input": train["input"],
            "treatment": train["treatment"],
            "outcome": train["outcome"],
            "policies": {"old": {"sql": "CASE WHEN basket > 15 THEN 'mail' ELSE 'none' END"}},
            "baseline": "old",
        },
        "report": {"segments": ["region", "basket"], "outcomes": ["minutes"]},
    })
}

/// One arm for one scored row, worked out from the manual's formulas.
#[derive(Clone, Copy, Debug)]
pub struct Worth {
    pub arm: &'static str,
    pub spend: f64,
    pub net: f64,
}

/// For each scored row its open arms, with control first.
pub fn worths(scores: &Table) -> Vec<Vec<Worth>> {
    let of_row = |row: &Vec<String>| {
        let cell = |name: &str| row[scores.position(name)].as_str();
        let number = |name: &str| cell(name).parse::<f64>().unwrap();
        let worth = |arm: &'static str| {
            let score = f64::from(number(&format!("score_{arm}")) as f32);
            let spend = match arm {
                "mail" => 0.25 + 0.03125 * number("basket") * score.max(0.0),
                "call" => 1.0 + 0.25 * number("minutes"),
                _ => 0.0,
            };
            let net = 0.125 * number("basket") * score - spend;
            Worth { arm, spend, net }
        };
        let open = ARMS.into_iter().filter(|&arm| arm != "call" || cell("phone") == "1");
        open.map(worth).collect()
    };
    scores.rows.iter().map(of_row).collect()
}

/// The worth of an arm, which must be open.
#[track_caller]
pub fn worth_of(open: &[Worth], arm: &str) -> Worth {
    *open.iter().find(|worth| worth.arm == arm).expect("an open arm")
}
