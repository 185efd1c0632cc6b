//! What is learned, on experiments whose answer is planted.

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, auto_spec, read_json, spec, with};

/// Trains on all rows of a table with the columns x, arm and y. The result's files last as long as the lab.
fn learn(learner: &Value, rows: &[String], changes: Value) -> (Lab, Outcome) {
    let lab = Lab::new();
    let job = auto_spec(lab.write("data.csv", Table::of("x,arm,y", rows).csv()));
    let job = with(
        job,
        json!({"train": {"features": ["x"], "holdout": 0, "learner": learner}}),
    );
    let outcome = lab.run(&with(job, changes));
    (lab, outcome)
}

fn stump() -> Value {
    json!({"kind": "Tree", "maxDepth": 1, "honest": false})
}

fn every_learner() -> [Value; 6] {
    let forest = json!({"kind": "Forest", "trees": 8});
    let boosted = json!({"kind": "Boosted", "trees": 60, "maxDepth": 2});
    [
        stump(),
        with(stump(), json!({"criterion": "PolicyValue"})),
        json!({"kind": "OptimalTree"}),
        forest,
        boosted,
        json!({}),
    ]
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
    let table = Table::experiment(9000, 3).changed("y", |outcome| u8::from(number(outcome) > 2.0).to_string());
    let lab = Lab::new();
    let job = spec(lab.write("data.csv", table.csv()));
    for criterion in ["Effect", "PolicyValue", "DdpEnvelope", "KL", "Euclidean", "ChiSquared"] {
        let outcome = lab.run(&with(
            job.clone(),
            json!({"train": {"learner": {"criterion": criterion, "trees": 20, "featureShare": 1}}}),
        ));
        let scores = outcome.scores();
        let [x0, regions, actions] = ["x0", "region", "action"].map(|name| scores.column(name));
        let only_mail_works =
            |row: usize| !x0[row].is_empty() && number(x0[row]) > 0.5 && !["r0", "r3"].contains(&regions[row]);
        let responders: Vec<usize> = (0..scores.rows.len()).filter(|&row| only_mail_works(row)).collect();
        let mailed = responders.iter().filter(|&&row| actions[row] == "mail").count();
        assert!(mailed * 10 > responders.len() * 9, "{criterion}");
        assert_eq!(outcome.result()["evaluation"]["verdict"], "Personalize", "{criterion}");
    }
}

#[test]
fn missing_against_present_is_a_split() {
    let rows = rows(&["1", "2", "3", ""], |x| if x.is_empty() { 1.0 } else { -1.0 });
    for learner in every_learner() {
        let (_lab, outcome) = learn(&learner, &rows, json!({}));
        let root = with(outcome.result()["rootSplit"].clone(), json!({"score": null}));
        assert_eq!(root, json!({"feature": "x", "missing": "Right"}), "{learner}");
        assert_eq!(
            outcome.scores().column("action")[..8],
            ["none", "none", "none", "none", "none", "none", "offer", "offer"]
        );
    }
}

#[test]
fn categories_that_respond_alike_share_a_side_even_if_some_look_like_numbers() {
    let rows = rows(&["A", "B", "C", "D", "7"], |x| {
        if ["A", "C"].contains(&x) { 1.0 } else { -1.0 }
    });
    for learner in every_learner() {
        let (_lab, outcome) = learn(&learner, &rows, json!({}));
        let left = &outcome.bits()["rootSplit"]["categories"];
        assert!(
            *left == json!(["7", "B", "D"]) || *left == json!(["A", "C"]),
            "{learner}: {left}"
        );
    }
}

#[test]
fn a_continuous_outcome_keeps_its_size_and_costs_and_goal_apply() {
    for learner in every_learner() {
        let gain = |changes| {
            let (_lab, outcome) = learn(&learner, &rows(&["1", "2"], |_| 45.0), changes);
            let scores = outcome.scores();
            (scores.column("action")[0].to_owned(), scores.numbers("gain")[0])
        };
        assert_eq!(gain(json!({})), ("offer".into(), 45.0), "{learner}");
        assert_eq!(
            gain(json!({"decision": {"outcomeValue": 2, "costs": {"offer": 10}}})),
            ("offer".into(), 80.0)
        );
        assert_eq!(
            gain(json!({"train": {"outcome": {"goal": "Minimize"}}})),
            ("none".into(), 0.0)
        );
    }
}

#[test]
fn the_sign_holds_when_the_treated_arm_is_the_larger() {
    let row = |row: usize| match (row % 2, row / 2 % 10) {
        (x, 0) => format!("{x},none,5"),
        (x, _) => format!("{x},offer,{}", 3 + 4 * x),
    };
    for learner in every_learner() {
        let (_lab, outcome) = learn(&learner, &(0..6000).map(row).collect::<Vec<_>>(), json!({}));
        let scores = outcome.scores();
        assert_eq!(scores.column("action")[..2], ["none", "offer"], "{learner}");
        assert!(
            (scores.numbers("gain")[1] - 2.0).abs() < 0.3,
            "{learner}: {:?}",
            scores.rows[1]
        );
    }
}

#[test]
fn a_tiny_lucky_arm_is_warned_of_never_wins_and_hides_no_split() {
    let mut rows = rows(&["1", "2", "3"], |x| if x == "3" { 1.0 } else { -1.0 });
    rows.extend(["1,lucky,99", "2,lucky,99", "3,lucky,99"].map(String::from));
    for learner in every_learner() {
        let (_lab, outcome) = learn(&learner, &rows, json!({}));
        assert_eq!(outcome.result()["rootSplit"]["threshold"], 2.0, "{learner}");
        assert_eq!(
            outcome.result()["decision"]["actions"],
            json!({"lucky": 0, "none": 4002, "offer": 2001}),
            "{learner}"
        );
        assert_eq!(
            outcome.warnings(),
            "The arm \"lucky\" has only 3 training rows, so it is never chosen.\n"
        );
    }
}

#[test]
fn a_tiny_control_hides_no_split_between_treatments() {
    let row = |row: usize| {
        format!(
            "{},{},{}",
            row % 2,
            ["a", "b"][row / 2 % 2],
            u8::from(row % 2 == row / 2 % 2)
        )
    };
    let rows: Vec<String> = (0..4000).map(row).chain(vec!["0,none,0".into(); 15]).collect();
    for learner in every_learner() {
        let (_lab, outcome) = learn(&learner, &rows, json!({}));
        assert_eq!(outcome.scores().column("action")[..2], ["a", "b"], "{learner}");
    }
}

#[test]
fn a_region_with_no_control_rows_has_finite_scores() {
    let mut rows = rows(&["north", "south"], |x| if x == "north" { 1.0 } else { -1.0 });
    rows.extend((0..900).map(|row| format!("west,offer,{}", row % 9)));
    for (learner, assignment) in every_learner()
        .iter()
        .zip(["Randomized", "Observational"].iter().cycle())
    {
        let (_lab, outcome) = learn(
            learner,
            &rows,
            json!({"train": {"holdout": 0.2, "treatment": {"assignment": assignment}}}),
        );
        let scores = outcome.scores();
        for name in ["score_none", "score_offer"] {
            assert!(
                scores.numbers(name).iter().all(|score| (0.0..9.0).contains(score)),
                "{learner}"
            );
        }
        assert!(outcome.result()["evaluation"]["policy"]["standardError"].is_f64());
    }
}

#[test]
fn cents_still_count_beside_an_outcome_of_a_trillion() {
    let cents = |row: usize| match (row % 2, row / 2 % 2) {
        (x, 0) => format!("{x},none,0.02"),
        (0, _) => "0,offer,0.01".into(),
        _ => "1,offer,0.05".into(),
    };
    let rows: Vec<String> = (0..8000).map(cents).chain(["0,offer,1e12".into()]).collect();
    for (learner, tolerance) in [(stump(), 1e-4), (json!({}), 1e-3)] {
        let (_lab, outcome) = learn(&learner, &rows, json!({}));
        let gain = outcome.scores().numbers("gain")[1];
        assert!((gain - 0.03).abs() < tolerance, "{learner}: {gain}");
        assert!(outcome.warnings().contains("Outliers: 1 of the outcomes"));
    }
}

#[test]
fn many_arms_each_get_their_own_rows() {
    let rows: Vec<_> = (0..22_000)
        .map(|row| (row % 11, row / 11 % 11))
        .map(|(x, arm)| format!("{x},a{arm:02},{}", u8::from(x == arm)))
        .collect();
    for learner in [with(stump(), json!({"maxDepth": 10})), json!({"trees": 100})] {
        let (_lab, outcome) = learn(&learner, &rows, json!({"train": {"treatment": {"control": "a00"}}}));
        assert_eq!(
            outcome.scores().column("action")[..11],
            (0..11).map(|arm| format!("a{arm:02}")).collect::<Vec<_>>()
        );
    }
}

#[test]
fn an_optimal_tree_finds_an_interaction_that_no_single_split_shows() {
    let line = |row: usize| {
        let x0 = row % 2;
        let x1 = row / 2 % 2;
        let offer = row / 4 % 2;
        format!("{x0},{x1},{},{}", ["none", "offer"][offer], u8::from(x0 ^ x1 == offer))
    };
    let lab = Lab::new();
    let job = spec(lab.write("data.csv", Table::of("x0,x1,arm,y", (0..4000).map(line)).csv()));
    let outcome = lab.run(&with(
        job,
        json!({"train": {"features": ["x*"], "learner": {"kind": "OptimalTree"}}}),
    ));
    assert_eq!(
        outcome.scores().column("action")[..4],
        ["none", "offer", "offer", "none"]
    );
    let shown = outcome.read_with("show");
    let rules: Vec<&str> = shown
        .lines()
        .filter_map(|line| line.split_once("%  "))
        .map(|(_, rule)| rule)
        .collect();
    let expected = [
        "x0 <= 0:",
        "  x1 <= 0: none",
        "  x1 > 0: offer",
        "x0 > 0:",
        "  x1 <= 0: offer",
        "  x1 > 0: none",
    ]
    .join("\n");
    let mirrored = expected.replace("x0", "@").replace("x1", "x0").replace('@', "x1");
    assert!([expected, mirrored].contains(&rules.join("\n")), "{shown}");
}

#[test]
fn no_held_out_row_reaches_the_trees() {
    // With an id, the holdout does not depend on outcomes. So changing one unit's outcome changes either the policy or,
    // if the unit is held out, only the evaluation.
    const UNITS: usize = 15;
    const UNIT_ROWS: usize = 100;
    let lab = Lab::new();
    let table = Table::experiment(UNITS * UNIT_ROWS, 1).rewritten("id", |row, _| (row % UNITS).to_string());
    let run = |table: &Table| {
        let train = json!({"id": "id", "holdout": 0.4, "boundaries": {"x0": [0]}, "learner": {"kind": "Tree"}});
        let outcome = lab.run(&with(
            spec(lab.write("data.csv", table.csv())),
            json!({"train": train, "score": null}),
        ));
        (
            read_json(outcome.folder().join("policy.json"))["trees"].clone(),
            outcome.bits(),
        )
    };
    let (trees, result) = run(&table);

    let mut held_out_units = 0;
    for unit in 0..UNITS {
        let mut changed = table.clone();
        changed.set(unit, "y", "3.5");
        let (changed_trees, changed_result) = run(&changed);
        if changed_trees == trees {
            held_out_units += 1;
            assert_ne!(changed_result["evaluation"], result["evaluation"]);
        }
    }
    assert!(held_out_units > 1);
    assert_eq!(result["rows"]["heldOut"], held_out_units * UNIT_ROWS);
}
