//! Ordinary, slightly flawed experiments get the right value or the right finding, and its advice mends them.

use rand::Rng;
use serde_json::{Value, json};

use super::{arm, assert_covers, noise, train, training};
use crate::support::Lab;
use crate::support::table::Table;

const NOTHING: [&str; 0] = [];

/// Members do better anyway, and get the offer more often. It takes 0.2 off.
fn targeted() -> Table {
    Table::drawn("x,p_offer,arm,y", 8000, |rng| {
        let member = rng.random_bool(0.5);
        let chance = if member { 0.95 } else { 0.6 };
        let treated = rng.random_bool(chance);
        let outcome = 2.0 * f64::from(member) - 0.2 * f64::from(treated) + noise(rng);
        format!("{},{chance},{},{outcome}", rng.random_range(0..9), arm(treated))
    })
}

fn logged(column: &str) -> Value {
    json!({"train": {"treatment": {"probabilityColumn": column}}})
}

#[test]
fn the_chance_of_treatment_is_refused_with_the_line_that_mends_it() {
    let table = targeted();
    let (_, refused) = train(&table, logged("p_offer"));
    let message = refused.failure();
    assert!(message.contains("holds the chance of being treated"), "{message}");

    let (_, sql) = message.rsplit_once("own_chance: ").unwrap();
    let mut mended = logged("own_chance");
    mended["train"]["input"] = json!({"derive": {"own_chance": serde_json::from_str::<String>(sql).unwrap()}});
    let (_lab, outcome) = train(&table, mended);
    assert_covers(&outcome.result()["effects"]["offer"], -0.2, 0.4);
    assert_eq!(outcome.codes(), NOTHING);
}

#[test]
fn chances_that_are_too_small_are_refused() {
    let table = targeted().with_column("p", |_| "0.3".into());
    let (_, outcome) = train(&table, logged("p"));
    let message = outcome.failure();
    assert!(
        message.contains("on the rows of \"offer\", adds up to 2.5"),
        "{message}"
    );
}

#[test]
fn rows_that_had_no_chance_of_an_arm_point_to_eligible() {
    let table = Table::drawn("x,phone,p,arm,y", 6000, |rng| {
        let phone = rng.random_bool(0.5);
        let treated = phone && rng.random_bool(0.5);
        let chance = if phone { 0.5 } else { 1.0 };
        let outcome = f64::from(treated) + noise(rng);
        format!(
            "{},{},{chance},{},{outcome}",
            rng.random_range(0..9),
            u8::from(phone),
            arm(treated)
        )
    });
    let (_lab, outcome) = train(&table, logged("p"));
    assert!(outcome.finding("PoorOverlap").contains("decision.eligible: {\"offer\""));
    assert!(outcome.result()["effects"]["offer"]["low"].as_f64().unwrap() < 0.0);

    let mut mended = logged("p");
    mended["decision"] = json!({"eligible": {"offer": "phone = 1"}});
    let (_lab, outcome) = train(&table, mended);
    assert_covers(&outcome.result()["effects"]["offer"], 1.0, 0.2);
    assert_eq!(outcome.codes(), NOTHING);
}

#[test]
fn a_ramp_up_is_found_in_a_column_that_is_no_feature_and_strata_mend_it() {
    let table = Table::drawn("x,sent,arm,y", 20_000, |rng| {
        let day = rng.random_range(1..=14);
        let is_early = day <= 7;
        let treated = rng.random_bool(if is_early { 0.1 } else { 0.5 });
        let bought = rng.random_bool(if is_early { 0.3 } else { 0.1 } + 0.02 * f64::from(treated));
        let sent = format!(
            "2025-03-{day:02} {:02}:{:02}:00",
            rng.random_range(0..24),
            rng.random_range(0..60)
        );
        format!(
            "{},{sent},{},{}",
            rng.random_range(0..9),
            arm(treated),
            u8::from(bought)
        )
    });
    let (_lab, outcome) = train(&table, json!({}));
    let finding = outcome.finding("ChangingShares");
    assert!(
        finding.contains("\"sent\"") && finding.contains("train.treatment.strata"),
        "{finding}"
    );

    let stratified = json!({"input": {"derive": {"late": "sent >= '2025-03-08'"}}, "treatment": {"strata": ["late"]}});
    let (_lab, outcome) = train(&table, json!({"train": stratified}));
    assert_covers(&outcome.result()["effects"]["offer"], 0.02, 0.05);
    assert_eq!(outcome.codes(), NOTHING);
}

#[test]
fn a_feature_from_after_the_treatment_is_named_whatever_the_assignment() {
    let table = Table::drawn("x,x_delivered,arm,y", 4000, |rng| {
        let treated = rng.random_bool(0.5);
        let old_phone = rng.random_bool(0.3);
        let delivered = treated && !old_phone;
        let outcome = 80.0 - 30.0 * f64::from(old_phone) + 3.0 * f64::from(delivered) + 10.0 * noise(rng);
        format!(
            "{},{},{},{outcome}",
            rng.random_range(0..9),
            u8::from(delivered),
            arm(treated)
        )
    });
    for assignment in ["Randomized", "Observational"] {
        let (_lab, outcome) = train(&table, json!({"train": {"treatment": {"assignment": assignment}}}));
        let finding = outcome.finding("AfterTreatment");
        assert!(
            finding.contains("\"x_delivered\"") && finding.contains("train.exclude"),
            "{finding}"
        );
        assert!(!outcome.warnings().contains("Observational"));
    }
    let (_lab, outcome) = train(&table, json!({"train": {"exclude": ["x_delivered"]}}));
    assert_covers(&outcome.result()["effects"]["offer"], 2.1, 2.5);
    assert_eq!(outcome.codes(), NOTHING);
}

/// Whole schools get the offer, which adds 0.2. They differ by `spread`, and have a size that tells them apart.
fn schools(count: usize, spread: f64) -> Table {
    let mut row = 0;
    let mut traits = [0.0; 2];
    Table::drawn("pupil,x,x_size,school,arm,y", 100 * count, |rng| {
        let school = row / 100;
        if row % 100 == 0 {
            traits = [noise(rng), spread * noise(rng)];
        }
        row += 1;
        let [size, quality] = traits;
        let treated = school % 2 == 1;
        let outcome = 0.2 * f64::from(treated) + quality + noise(rng);
        format!(
            "{row},{},{size:.3},{school},{},{outcome}",
            rng.random_range(0..9),
            arm(treated)
        )
    })
}

#[test]
fn clusters_are_named_for_id_unless_they_do_no_harm() {
    let table = schools(40, 0.5);
    for id in [json!(null), json!("pupil")] {
        let (_lab, outcome) = train(&table, json!({"train": {"id": id}}));
        assert_eq!(outcome.codes(), ["Clusters"]);
        assert!(outcome.finding("Clusters").ends_with("Set train.id: \"school\"."));
    }
    let (_lab, outcome) = train(&table, json!({"train": {"id": "school", "folds": 5}}));
    assert_covers(&outcome.result()["effects"]["offer"], 0.2, 0.9);
    assert_eq!(outcome.result()["evaluation"]["verdict"], "SingleArm");
    assert_eq!(outcome.codes(), NOTHING);

    let (_lab, outcome) = train(&schools(40, 0.0), json!({"train": {"features": ["x"]}}));
    assert_eq!(outcome.codes(), NOTHING);
}

#[test]
fn few_units_get_a_finding_and_the_interval_of_so_few() {
    let (_lab, outcome) = train(&schools(10, 0.5), json!({"train": {"id": "school", "folds": 5}}));
    assert!(outcome.finding("FewUnits").contains("only 10 values of \"school\""));
    let effect = &outcome.result()["effects"]["offer"];
    let [value, error, high] = ["value", "standardError", "high"].map(|field| effect[field].as_f64().unwrap());
    assert!(
        (2.3..2.4).contains(&((high - value) / error)),
        "t at 8 degrees of freedom is 2.31: {effect}"
    );
}

#[test]
fn a_control_with_no_events_is_not_said_to_have_a_rate_of_zero() {
    let rows = (0..10_000).map(|row| {
        let treated = row % 10 > 0;
        format!("{},{},{}", row % 7, arm(treated), u8::from(treated && row % 333 == 1))
    });
    let (_lab, outcome) = train(&Table::of("x,arm,y", rows), json!({}));
    assert_covers(&outcome.result()["evaluation"]["arms"]["none"], 0.003, 0.03);
    assert_covers(&outcome.result()["effects"]["offer"], 0.0, 0.008);
    assert!(outcome.finding("FewEvents").contains("0 in \"none\""));
}

#[test]
fn an_arm_that_loses_outcomes_is_named_with_the_shares() {
    let lossy = |lost_from_control: f64| {
        Table::drawn("x,arm,y", 4000, |rng| {
            let treated = rng.random_bool(0.5);
            let outcome = noise(rng);
            let is_lost = rng.random_bool(if treated { 0.25 } else { lost_from_control });
            let cell = if is_lost { String::new() } else { outcome.to_string() };
            format!("{},{},{cell}", rng.random_range(0..9), arm(treated))
        })
    };
    let (_lab, outcome) = train(&lossy(0.0), json!({}));
    let finding = outcome.finding("Attrition");
    assert!(
        finding.contains("0.0% of \"none\", 2") && finding.contains("% of \"offer\""),
        "{finding}"
    );
    let (_lab, outcome) = train(&lossy(0.25), json!({}));
    assert_eq!(outcome.codes(), ["SkippedRows"]);
}

#[test]
fn outcomes_that_a_left_join_leaves_null_lead_the_summary() {
    let lab = Lab::new();
    let table = Table::of(
        "id,x,arm",
        (0..10_000).map(|row| format!("{row},{},{}", row % 7, arm(row % 2 == 0))),
    );
    let orders = Table::of(
        "id,y",
        (0..200).map(|order| format!("{},{}", order * 49, 10 + order % 13)),
    );
    let join = json!([{"paths": [lab.write("orders.csv", orders.csv())], "keys": ["id"]}]);
    let printed = lab.call(
        &["run"],
        &training(&lab, &table, json!({"train": {"input": {"join": join}}})),
    );
    let first_line = printed.text.lines().nth(1).unwrap();
    assert!(
        first_line.starts_with("In doubt (MissingOutcomes): 9,800 rows, 98.0%"),
        "{}",
        printed.text
    );
    assert!(first_line.contains("coalesce(\"y\", 0)"), "{first_line}");
}

#[test]
fn weights_that_undo_a_thinning_do_not_look_like_a_broken_lottery() {
    let table = Table::drawn("x,w,arm,y", 25_000, |rng| {
        loop {
            let x = rng.random_range(0..10);
            let treated = rng.random_bool(0.5);
            let bought = rng.random_bool(0.03 + f64::from(treated) * if x < 5 { 0.03 } else { -0.01 });
            if bought || rng.random_bool(0.1) {
                return format!(
                    "{x},{},{},{}",
                    if bought { 1 } else { 10 },
                    arm(treated),
                    u8::from(bought)
                );
            }
        }
    });
    let (_lab, outcome) = train(&table, json!({"train": {"weight": "w"}}));
    assert_covers(&outcome.result()["effects"]["offer"], 0.01, 0.005);
    assert_eq!(outcome.codes(), NOTHING);
    let (_lab, unweighted) = train(&table, json!({}));
    assert_eq!(unweighted.codes(), ["Imbalance"]);
}

#[test]
fn a_value_that_rests_on_one_heavy_row_says_so() {
    let heavy = |row: usize| if row.is_multiple_of(1500) { "100000" } else { "1" }.into();
    let table = Table::experiment(3000, 1).with_column("w", heavy);
    let changes = json!({"train": {"weight": "w", "holdoutWhere": "id LIKE '%0'", "learner": {"kind": "Tree"}}});
    let (_lab, outcome) = train(&table, changes);
    let policy = &outcome.result()["evaluation"]["policy"];
    assert!(
        policy["high"].as_f64().unwrap() - policy["low"].as_f64().unwrap() > 2.0,
        "{policy}"
    );
    assert_eq!(outcome.result()["evaluation"]["verdict"], "SingleArm");
}

#[test]
fn fail_on_stops_the_commit_and_judges_a_reused_result_again() {
    let lab = Lab::new();
    let mut table = Table::experiment(2000, 1);
    table.set(0, "y", "");
    let job = |codes: Value| {
        let changes = json!({"failOn": codes, "output": {"path": "out"}, "train": {"learner": {"kind": "Tree"}}});
        let mut job = training(&Lab::new(), &table, changes);
        job["train"]["input"]["paths"] = json!(["data.csv"]);
        job
    };
    lab.write("data.csv", table.csv());
    let failed = lab.run(&job(json!(["SkippedRows"])));
    assert!(failed.failure().starts_with("failOn: SkippedRows: 1 rows have no arm"));
    assert!(!lab.path("out/latest.json").exists());

    let passed = lab.run(&job(json!(["Drift"])));
    assert_eq!(
        (passed.result()["reused"].as_bool(), passed.tasks("Grow")),
        (Some(false), 0)
    );
    assert_eq!(lab.run(&job(json!(null))).result()["reused"], true);
    assert!(lab.run(&job(json!(["SkippedRows"]))).failure().starts_with("failOn"));
    assert_eq!(lab.run(&job(json!(["Drifts"]))).code, Some(2));
}
