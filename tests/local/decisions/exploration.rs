//! The control group, the lottery, and the probabilities that are logged.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::programme::{self, ARMS, worth_of, worths};
use crate::support::table::Table;
use crate::support::{Lab, with};

#[test]
fn the_logged_probabilities_are_true_and_the_limits_count_the_lottery() {
    const ROWS: usize = 30_000;

    let lab = Lab::new();
    let job = programme::job(lab.write("data.csv", programme::table(ROWS).csv()));
    let limits = json!({"decision": {
        "budget": 16_000,
        "capacity": {"call": 2500},
        "explore": {"control": 0.1, "uniform": 0.3},
    }});
    let scores = lab.run(&with(job, limits)).scores();
    let actions = scores.column("action");
    let recommended = scores.column("recommended_action");
    let probabilities = scores.numbers("action_probability");
    let rows = worths(&scores);

    let mut spend = 0.0;
    for (row, open) in rows.iter().enumerate() {
        spend += worth_of(open, actions[row]).spend;
        let by_control = if actions[row] == "none" { 0.1 } else { 0.0 };
        let by_policy = if actions[row] == recommended[row] { 0.6 } else { 0.0 };
        let probability = by_control + 0.3 / open.len() as f64 + by_policy;
        assert!((probabilities[row] - probability).abs() < 1e-12, "row {row}");
    }
    assert!((15_990.0..=16_000.0).contains(&spend), "{spend}");
    assert!(actions.iter().filter(|&&action| action == "call").count() <= 2500);

    for arm in ARMS {
        let eligible = (0..ROWS).filter(|&row| rows[row].iter().any(|worth| worth.arm == arm));
        let weights: Vec<f64> = eligible
            .map(|row| f64::from(actions[row] == arm) / probabilities[row])
            .collect();
        let count = weights.len() as f64;
        let mean = weights.iter().sum::<f64>() / count;
        let error = weights.iter().map(|weight| (weight - mean).powi(2)).sum::<f64>().sqrt() / count;
        assert!((mean - 1.0).abs() < 3.0 * error, "{arm}: {mean} ± {error}");
        assert!(error < 0.025, "{arm}: {error}");
    }
}

#[test]
fn the_control_group_follows_its_unit_and_its_own_seed_alone() {
    let lab = Lab::new();
    let table = programme::table(4000).with_column("household", |row| format!("h{}", row / 4));
    let trained = lab.run(&programme::job(lab.write("data.csv", table.csv())));
    let actions = |table: &Table, explore: Value| {
        // Control is so dear that only exploration gives it.
        let decision = json!({"costs": {"none": 100}, "eligible": {"call": "true"}, "explore": explore});
        let input =
            json!({"paths": [lab.write("month.csv", table.clone().rewritten("minutes", |_, _| "1".into()).csv())]});
        let job = json!({"score": {"input": input, "policy": trained.folder()}, "decision": decision});
        let scores = lab.run(&job).scores();
        let rows = scores.column("id").into_iter().zip(scores.column("action"));
        BTreeMap::from_iter(rows.map(|(id, action)| (id.to_owned(), action.to_owned())))
    };
    let untreated = |table: &Table, explore: Value| -> BTreeSet<String> {
        let rows = actions(table, explore).into_iter();
        rows.filter(|(_, action)| action == "none").map(|(id, _)| id).collect()
    };

    let group = untreated(&table, json!({"control": 0.1}));
    assert!((340..460).contains(&group.len()), "{}", group.len());
    let next_month = table.clone().shuffled().changed("x0", |_| "1".into());
    assert_eq!(untreated(&next_month, json!({"control": 0.1, "seed": 5})), group);
    assert!(untreated(&table, json!({"control": 0.2, "uniform": 0.1})).is_superset(&group));
    let drawn_anew = untreated(&table, json!({"control": 0.1, "controlSeed": 1}));
    assert!(drawn_anew.intersection(&group).count() < 70);

    let by_household = actions(&table, json!({"uniform": 1, "unit": "household"}));
    let action = |row: usize| &by_household[&format!("c{row}")];
    assert!((0..4000).all(|row| action(row) == action(row / 4 * 4)));
    assert_ne!(
        actions(&table, json!({"uniform": 1, "unit": "household", "seed": 1})),
        by_household
    );
}

#[test]
fn a_unit_with_few_values_is_warned_of() {
    let lab = Lab::new();
    let table = programme::table(2000).with_column("country", |_| "one".into());
    let job = programme::job(lab.write("data.csv", table.csv()));
    let warnings = |unit: &str| {
        let explore = json!({"decision": {"explore": {"control": 0.25, "unit": unit}}});
        lab.run(&with(job.clone(), explore)).warnings()
    };
    assert!(!warnings("id").contains("Exploration"));
    assert!(warnings("country").contains("where about 500 were expected"));
}
