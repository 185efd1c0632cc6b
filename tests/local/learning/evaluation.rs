//! What a policy is said to be worth, on experiments whose truth is known.

use rand::Rng;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, assert_near, auto_spec, with};

fn run(lab: &Lab, table: &Table, changes: Value) -> Outcome {
    let job = with(
        auto_spec(lab.write("data.csv", table.csv())),
        json!({"train": {"features": ["x"]}}),
    );
    lab.run(&with(job, changes))
}

/// One field of each point of a curve.
fn column(points: &Value, field: &str) -> Vec<f64> {
    points
        .as_array()
        .unwrap()
        .iter()
        .map(|point| point[field].as_f64().unwrap())
        .collect()
}

/// Rows with a high x do better anyway, and get the offer more often. It adds 1 below x = 0.5, and takes 2 above.
fn confounded() -> Table {
    Table::drawn("x,p,arm,y", 20_000, |rng| {
        let x = f64::from(rng.random_range(0..1000)) / 1000.0;
        let offer_propensity = 0.1 + 0.8 * x;
        let offer_effect = if x < 0.5 { 1.0 } else { -2.0 };
        let offered = rng.random_bool(offer_propensity);
        let outcome = 10.0 * x + f64::from(offered) * offer_effect + rng.random_range(-1.0..1.0);
        if offered {
            format!("{x},{offer_propensity},offer,{outcome}")
        } else {
            format!("{x},{},none,{outcome}", 1.0 - offer_propensity)
        }
    })
}

#[test]
fn estimated_and_logged_propensities_both_undo_confounding() {
    let lab = Lab::new();
    let table = confounded();
    for treatment in [
        json!({"assignment": "Observational"}),
        json!({"probabilityColumn": "p"}),
    ] {
        for kind in ["Auto", "Tree", "OptimalTree"] {
            let outcome = run(
                &lab,
                &table,
                json!({"train": {"treatment": treatment, "learner": {"kind": kind}}}),
            );
            let evaluation = outcome.evaluation();
            assert_near(&evaluation["treatments"]["offer"]["effect"], -0.5, 0.05);
            assert_near(&evaluation["policy"], 5.495, 0.06);
            assert_near(&evaluation["overBestArm"], 0.5, 0.03);
            assert_eq!(evaluation["verdict"], "Personalize");
            assert!(!outcome.warnings().contains("randomised"));
        }
    }
}

#[test]
fn weights_say_how_much_rows_count() {
    // The offer adds 1 for nine rows in ten, and takes 1 from the tenth, which weighs 27.
    let table = Table::drawn("x,w,arm,y", 20_000, |rng| {
        let heavy = rng.random_bool(0.1);
        let offer = rng.random_bool(0.5);
        let (weight, effect) = if heavy { (27, -1.0) } else { (1, 1.0) };
        format!(
            "{},{weight},{},{}",
            rng.random_range(0..5),
            ["none", "offer"][usize::from(offer)],
            f64::from(offer) * effect
        )
    });
    let lab = Lab::new();
    for (weight, effect, action) in [(json!(null), 0.8, "offer"), (json!("w"), -0.5, "none")] {
        for kind in ["Auto", "Forest"] {
            let outcome = run(
                &lab,
                &table,
                json!({"train": {"weight": weight, "learner": {"kind": kind}}}),
            );
            assert_near(&outcome.evaluation()["treatments"]["offer"]["effect"], effect, 0.08);
            assert_eq!(outcome.result()["decision"]["actions"][action], 20_000);
        }
    }
}

#[test]
fn bad_weights_and_propensities_are_refused_by_line_and_weightless_rows_are_skipped() {
    let lab = Lab::new();
    let with_first = |cell: &str, train: Value| {
        let rows = (0..400).map(|row| {
            format!(
                "{},{},{},{}",
                row % 5,
                ["none", "offer"][row % 2],
                row % 3,
                if row == 0 { cell } else { "0.5" }
            )
        });
        run(&lab, &Table::of("x,arm,y,f", rows), json!({"train": train}))
    };
    let weight = json!({"weight": "f"});
    let propensity = json!({"treatment": {"probabilityColumn": "f"}});
    for (cell, train, cause) in [
        ("-1", &weight, "weight is -1"),
        ("", &weight, "weight is missing"),
        ("0", &propensity, "probability is 0"),
        ("50", &propensity, "probability is 50"),
    ] {
        let outcome = with_first(cell, train.clone());
        assert!(
            outcome
                .failure()
                .contains(&format!("line 2, column \"f\": the {cause}, and must be")),
            "{}",
            outcome.errors
        );
    }
    assert_eq!(with_first("0", weight).result()["rows"]["skipped"], 1);
}

#[test]
fn copies_of_a_unit_do_not_narrow_the_interval() {
    let lab = Lab::new();
    let once = Table::experiment(2000, 1);
    let tenfold = once.cycled(20_000);
    let error = |table| {
        let train = json!({
            "features": ["x0"],
            "id": "id",
            "learner": {"kind": "Tree", "criterion": "Euclidean", "maxDepth": 1},
        });
        run(&lab, table, json!({"train": train})).result()["evaluation"]["arms"]["mail"]["standardError"]
            .as_f64()
            .unwrap()
    };
    assert!((error(&tenfold) / error(&once) - 1.0).abs() < 0.05);
}

#[test]
fn a_harmful_offer_has_negative_curves_and_goes_to_nobody_unless_less_is_better() {
    let table = Table::drawn("x,arm,y", 20_000, |rng| {
        let (arm, rate) = if rng.random() { ("offer", 0.2) } else { ("none", 0.4) };
        format!("{},{arm},{}", rng.random_range(0..50), u8::from(rng.random_bool(rate)))
    });
    let lab = Lab::new();
    for (goal, sign, treated) in [("Maximize", -1.0, 0), ("Minimize", 1.0, 20_000)] {
        let outcome = run(&lab, &table, json!({"train": {"outcome": {"goal": goal}}}));
        let evaluation = outcome.evaluation();
        let result = outcome.result();
        assert_near(&evaluation["treatments"]["offer"]["effect"], -0.2, 0.02);
        for curve in ["qini", "uplift"] {
            let heights = column(&evaluation["treatments"]["offer"]["curves"]["points"], curve);
            assert!(heights[1..].iter().all(|height| height * sign > 0.0));
        }
        assert_eq!(result["decision"]["actions"]["offer"], treated);
        assert_eq!(evaluation["verdict"], "SingleArm");
        assert!(
            result["rootSplit"].is_null(),
            "nothing varies, so the default falls back to one arm"
        );
    }
}

#[test]
fn deciles_spend_and_importance_show_what_was_planted() {
    let table = Table::drawn("x,noise,arm,y", 30_000, |rng| {
        let x = rng.random_range(0..100);
        let offer = rng.random_bool(0.5);
        let outcome = f64::from(offer) * f64::from(x) / 100.0 + rng.random_range(0.0..1.0);
        format!(
            "{x},{},{},{outcome}",
            rng.random_range(0..100),
            ["none", "offer"][usize::from(offer)]
        )
    });
    let lab = Lab::new();
    let evaluation = run(
        &lab,
        &table,
        json!({"train": {"features": ["x", "noise"]}, "decision": {"costs": {"offer": 0.5}}}),
    )
    .evaluation();
    let curves = &evaluation["treatments"]["offer"]["curves"];
    for field in ["predicted", "observed"] {
        let effects = column(&curves["deciles"], field);
        assert_eq!(effects.len(), 10);
        for (tenth, effect) in effects.iter().enumerate() {
            let planted = 0.95 - tenth as f64 / 10.0;
            assert!((effect - planted).abs() < 0.09, "{effects:?}");
        }
    }
    assert!(curves["qiniArea"].as_f64().unwrap() > 0.1);
    assert!(curves["upliftArea"].is_null());
    // Treating the top half costs 0.25 a row, and adds 0.125 to the 0.5 that comes anyway.
    let [spend, value] = ["spend", "value"].map(|field| column(&evaluation["valueBySpend"], field));
    assert_eq!(spend[0], 0.0);
    assert!((spend[spend.len() - 1] - 0.25).abs() < 0.03);
    assert!(spend.is_sorted());
    assert!((value[0] - evaluation["arms"]["none"]["value"].as_f64().unwrap()).abs() < 1e-9);
    assert!((value[value.len() - 1] - evaluation["policy"]["value"].as_f64().unwrap()).abs() < 1e-9);
    assert_near(&evaluation["policy"], 0.625, 0.01);
    assert_eq!(evaluation["importance"][0][0], "x");
    assert!(evaluation["importance"][0][1].as_f64().unwrap() > 0.9);
}

#[test]
fn one_heavy_row_does_not_tilt_the_effect() {
    let lab = Lab::new();
    let table = Table::experiment(3000, 1);
    let effect = |heavy: usize| {
        let table = table
            .clone()
            .with_column("w", |row| if row == heavy { "10000" } else { "1" }.into());
        let outcome = run(
            &lab,
            &table,
            json!({"train": {"features": ["x0"], "id": "id", "weight": "w", "learner": {"kind": "Tree"}}}),
        );
        outcome.evaluation()["treatments"]["mail"]["effect"]["value"]
            .as_f64()
            .unwrap()
    };
    // The mail adds 2 or takes 0.5, and noise is within 3, whichever rows count.
    assert!((0..4).map(effect).all(|effect| (-3.5..5.0).contains(&effect)));
}

#[test]
fn an_arm_with_no_row_in_the_holdout_is_not_said_to_be_measured() {
    let rows = (0..2000).map(|row| {
        let arm = if row == 0 { "lone" } else { ["none", "offer"][row % 2] };
        format!("{},{arm},{}", row % 7, row % 3)
    });
    let lab = Lab::new();
    let outcome = run(&lab, &Table::of("x,arm,y", rows), json!({"train": {"holdout": 0.05}}));
    let lone = &outcome.result()["evaluation"]["arms"]["lone"];
    assert!(lone["standardError"].as_f64().unwrap() > 0.8);
}
