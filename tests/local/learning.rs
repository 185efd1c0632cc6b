//! What is learned, on experiments whose answer is planted.

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, read_json, spec, with};

/// Grows one stump on all rows of a table with the columns x, arm and y.
fn stump(rows: impl IntoIterator<Item = String>, changes: Value) -> (Lab, Outcome) {
    let lab = Lab::new();
    let job = spec(lab.write("data.csv", Table::of("x,arm,y", rows).csv()));
    let learner = json!({"kind": "Tree", "maxDepth": 1, "honest": false});
    let outcome =
        lab.run(&with(with(job, json!({"train": {"features": ["x"], "holdout": 0, "learner": learner}})), changes));
    (lab, outcome)
}

/// Rows whose x runs through `values`, each under both arms; the offer has the given effect.
fn rows(values: &[&str], effect: impl Fn(&str) -> f64) -> Vec<String> {
    let pair = |x: &&str| [format!("{x},none,5"), format!("{x},offer,{}", 5.0 + effect(x))];
    values.iter().cycle().take(3000).flat_map(pair).collect()
}

fn number(cell: &str) -> f64 {
    cell.parse().unwrap()
}

#[test]
fn every_criterion_finds_who_responds() {
    let mut table = Table::experiment(9000, 3);
    table.rows.iter_mut().for_each(|row| row[6] = u8::from(number(&row[6]) > 2.0).to_string());
    let lab = Lab::new();
    let job = spec(lab.write("data.csv", table.csv()));
    for criterion in ["Effect", "DdpEnvelope", "KL", "Euclidean", "ChiSquared"] {
        let outcome = lab.run(&with(
            job.clone(),
            json!({"train": {"learner": {"criterion": criterion, "trees": 20, "featureShare": 1}}}),
        ));
        let scores = outcome.scores();
        let rows = scores.column("x0").into_iter().zip(scores.column("region")).zip(scores.column("action"));
        let only_mail: Vec<_> = rows
            .filter(|((x0, region), _)| !x0.is_empty() && number(x0) > 0.5 && !["r0", "r3"].contains(region))
            .collect();
        assert!(
            only_mail.iter().filter(|(_, action)| *action == "mail").count() * 10 > only_mail.len() * 9,
            "{criterion}"
        );
        assert_eq!(outcome.result()["evaluation"]["verdict"], "Personalize", "{criterion}");
    }
}

#[test]
fn missing_against_present_is_a_split() {
    let (_lab, outcome) = stump(rows(&["1", "2", "3", ""], |x| if x.is_empty() { 1.0 } else { -1.0 }), json!({}));
    assert_eq!(
        with(outcome.result()["rootSplit"].clone(), json!({"score": null})),
        json!({"feature": "x", "missing": "Right"})
    );
    assert_eq!(
        outcome.scores().column("action")[..8],
        ["none", "none", "none", "none", "none", "none", "offer", "offer"]
    );
}

#[test]
fn categories_that_respond_alike_share_a_side_even_if_some_look_like_numbers() {
    let (_lab, outcome) =
        stump(rows(&["A", "B", "C", "D", "7"], |x| if ["A", "C"].contains(&x) { 1.0 } else { -1.0 }), json!({}));
    assert_eq!(outcome.result()["rootSplit"]["categories"], json!(["7", "B", "D"]));
}

#[test]
fn a_continuous_outcome_keeps_its_size_and_costs_and_goal_apply() {
    let gain = |changes| {
        let (_lab, outcome) = stump(rows(&["1", "2"], |_| 45.0), changes);
        let scores = outcome.scores();
        (scores.column("action")[0].to_owned(), number(scores.column("gain")[0]))
    };
    assert_eq!(gain(json!({})), ("offer".into(), 45.0));
    assert_eq!(gain(json!({"decision": {"outcomeValue": 2, "costs": {"offer": 10}}})), ("offer".into(), 80.0));
    assert_eq!(gain(json!({"train": {"outcome": {"goal": "Minimize"}}})), ("none".into(), 0.0));
}

#[test]
fn a_tiny_lucky_arm_is_warned_of_never_wins_and_hides_no_split() {
    let lucky = ["1,lucky,99", "2,lucky,99", "3,lucky,99"].map(String::from);
    let (_lab, outcome) =
        stump(rows(&["1", "2", "3"], |x| if x == "3" { 1.0 } else { -1.0 }).into_iter().chain(lucky), json!({}));
    assert_eq!(outcome.result()["rootSplit"]["threshold"], 2.0);
    assert_eq!(outcome.result()["decision"]["actions"]["lucky"], 0);
    assert_eq!(
        outcome.status["warnings"],
        json!(["The arm \"lucky\" has only 3 training rows, so it is never chosen."])
    );
}

#[test]
fn cents_still_count_beside_an_outcome_of_a_trillion() {
    let rows = (0..4000).map(|row| format!("{},{}", row % 2, ["none,0.01", "offer,0.03"][row / 2 % 2]));
    let (_lab, outcome) = stump(rows.chain(["0,other,1e12".into()]), json!({}));
    assert!((number(outcome.scores().column("gain")[0]) - 0.02).abs() < 1e-6);
}

#[test]
fn many_arms_each_get_their_own_rows() {
    let rows = (0..22_000)
        .map(|row| (row % 11, row / 11 % 11))
        .map(|(x, arm)| format!("{x},a{arm:02},{}", u8::from(x == arm)));
    let (_lab, outcome) = stump(rows, json!({"train": {"treatment": {"control": "a00"}, "learner": {"maxDepth": 10}}}));
    assert_eq!(outcome.scores().column("action")[..11], (0..11).map(|arm| format!("a{arm:02}")).collect::<Vec<_>>());
}

#[test]
fn no_held_out_row_reaches_the_trees() {
    // With an id, the holdout does not depend on outcomes. So changing one unit's outcome changes either the policy or,
    // if the unit is held out, only the evaluation.
    let (lab, mut table) = (Lab::new(), Table::experiment(1500, 1));
    table.rows.iter_mut().enumerate().for_each(|(index, row)| row[0] = (index % 15).to_string());
    let run = |table: &Table| {
        let train = json!({"id": "id", "holdout": 0.4, "boundaries": {"x0": [0]}, "learner": {"kind": "Tree"}});
        let outcome = lab.run(&with(spec(lab.write("data.csv", table.csv())), json!({"train": train, "score": null})));
        (read_json(outcome.folder().join("policy.json"))["trees"].clone(), outcome.bits())
    };
    let (trees, result) = run(&table);
    let changed = |unit: usize| {
        let mut table = table.clone();
        table.rows[unit][4] = "3.5".into();
        run(&table)
    };
    let held_out: Vec<_> = (0..15).map(changed).filter(|(changed, _)| *changed == trees).collect();
    assert_eq!(result["rows"]["heldOut"], held_out.len() * 100);
    assert!(held_out.len() > 1 && held_out.iter().all(|(_, changed)| changed["evaluation"] != result["evaluation"]));
}
