//! The default learner on what users mostly have: rare outcomes, small trials, many categories and uneven weights.

use rand::Rng;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, auto_spec, read_json, with};

const HEADER: &str = "x0,x1,region,arm,y";
const STORES: usize = 600;

/// Near enough to normal, and the same on every platform.
fn noise(rng: &mut ChaCha8Rng) -> f64 {
    (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0
}

/// A rate that rises with `z`, with a bend.
fn rate(z: f64) -> f64 {
    0.5 + 0.5 * z / (2.0 + z * z).sqrt()
}

fn arm_name(treated: bool) -> &'static str {
    if treated { "mail" } else { "none" }
}

/// What a store is like, from -1.7 to 1.7, in no order of its name.
fn trait_of(store: usize) -> f64 {
    (store * 389 % STORES) as f64 / STORES as f64 * 3.4 - 1.7
}

fn run(lab: &Lab, table: &Table, changes: Value) -> Outcome {
    lab.run(&with(auto_spec(lab.write("data.csv", table.csv())), changes))
}

/// The share of the scored rows that are mailed exactly if `should_mail` says so of their cell in `column`.
fn share_right(outcome: &Outcome, column: &str, should_mail: impl Fn(&str) -> bool) -> f64 {
    let scores = outcome.scores();
    let rows = scores.column(column).into_iter().zip(scores.column("action"));
    rows.filter(|&(cell, action)| action == arm_name(should_mail(cell)))
        .count() as f64
        / scores.rows.len() as f64
}

fn is_positive(cell: &str) -> bool {
    cell.parse::<f64>().unwrap() > 0.0
}

fn store_number(cell: &str) -> usize {
    cell.trim_start_matches('s').parse().unwrap()
}

#[track_caller]
fn assert_effect_near(outcome: &Outcome, truth: f64, most_error: f64) {
    let effect = &outcome.evaluation()["treatments"]["mail"]["effect"];
    let standard_error = effect["standardError"].as_f64().unwrap();
    assert!(standard_error < most_error, "{effect}");
    assert!(
        (effect["value"].as_f64().unwrap() - truth).abs() < 2.5 * standard_error,
        "{effect}"
    );
}

/// Mail adds `size` where x0 is above 0, and takes as much away elsewhere, under noise of 1.
fn two_groups(rows: usize, size: f64) -> Table {
    Table::drawn(HEADER, rows, |rng| {
        let group = if rng.random() { 1.0 } else { -1.0 };
        let treated = rng.random();
        let outcome = f64::from(treated) * size * group + noise(rng);
        format!(
            "{group},{},r{},{},{outcome:.3}",
            rng.random_range(18..80),
            rng.random_range(0..4),
            arm_name(treated)
        )
    })
}

/// About 3% buy, the more the higher x0. Mail multiplies that by `ratio` of x1.
fn rare_purchases(rows: usize, ratio: impl Fn(f64) -> f64) -> Table {
    Table::drawn(HEADER, rows, |rng| {
        let [x0, x1] = [noise(rng), noise(rng)];
        let treated = rng.random();
        let bought = rng.random_bool(0.25 * rate(1.5 * x0 - 2.5) * if treated { ratio(x1) } else { 1.0 });
        format!(
            "{x0:.2},{x1:.2},r{},{},{}",
            rng.random_range(0..4),
            arm_name(treated),
            u8::from(bought)
        )
    })
}

#[test]
fn a_trial_of_400_finds_who_responds() {
    let lab = Lab::new();
    for kind in ["Auto", "Boosted"] {
        let outcome = run(
            &lab,
            &two_groups(400, 3.0),
            json!({"train": {"learner": {"kind": kind}}}),
        );
        assert_eq!(share_right(&outcome, "x0", is_positive), 1.0, "{kind}");
        assert_eq!(outcome.result()["evaluation"]["verdict"], "Personalize", "{kind}");
    }
}

#[test]
fn a_faint_effect_is_found_past_300_000_rows() {
    let lab = Lab::new();
    let outcome = run(&lab, &two_groups(310_000, 0.02), json!({"train": {"holdout": 0}}));
    assert_eq!(share_right(&outcome, "x0", is_positive), 1.0);
}

#[test]
fn a_confounder_with_600_categories_is_adjusted_for() {
    let table = Table::drawn(HEADER, 30_000, |rng| {
        let store = rng.random_range(0..STORES);
        let treated = rng.random_bool(rate(0.7 * trait_of(store)));
        let outcome = trait_of(store) - 0.3 * f64::from(treated) + noise(rng);
        format!(
            "{},0,s{store},{},{outcome:.3}",
            rng.random_range(18..80),
            arm_name(treated)
        )
    });
    let lab = Lab::new();
    let outcome = run(
        &lab,
        &table,
        json!({"train": {"treatment": {"assignment": "Observational"}}}),
    );
    assert_effect_near(&outcome, -0.3, 0.04);
    assert_eq!(outcome.result()["decision"]["actions"]["mail"], 0);
}

#[test]
fn effects_that_differ_among_600_categories_are_found_and_survive_the_policys_file() {
    let table = Table::drawn(HEADER, 30_000, |rng| {
        let store = rng.random_range(0..STORES);
        let treated = rng.random();
        let outcome = f64::from(treated) * trait_of(store) + noise(rng);
        format!(
            "{},0,s{store},{},{outcome:.3}",
            rng.random_range(18..80),
            arm_name(treated)
        )
    });
    let lab = Lab::new();
    let outcome = run(&lab, &table, json!({}));
    assert!(share_right(&outcome, "region", |store| trait_of(store_number(store)) > 0.0) > 0.88);
    assert_eq!(outcome.result()["rootSplit"]["feature"], "region");

    let again = lab.run(&json!({"score": {"input": {"paths": ["data.csv"]}, "policy": outcome.folder()}}));
    assert_eq!(again.result()["scoresSignature"], outcome.result()["scoresSignature"]);
}

#[test]
fn a_category_with_two_rows_to_a_value_does_not_leak_their_outcomes() {
    let table = Table::drawn(HEADER, 8_000, |rng| {
        let treated = rng.random();
        let outcome = 0.2 * f64::from(treated) + noise(rng);
        format!(
            "{:.2},0,s{},{},{outcome:.3}",
            noise(rng),
            rng.random_range(0..4_000),
            arm_name(treated)
        )
    });
    let lab = Lab::new();
    let outcome = run(&lab, &table, json!({}));
    assert_eq!(outcome.result()["decision"]["actions"]["none"], 0);
    assert_eq!(outcome.evaluation()["importance"], json!([]));
    assert_eq!(read_json(outcome.folder().join("policy.json"))["formatVersion"], 1);
}

#[test]
fn smooth_confounding_leaves_no_bias() {
    let table = Table::drawn(HEADER, 20_000, |rng| {
        let [x0, x1] = [noise(rng), noise(rng)];
        let treated = rng.random_bool(rate(0.7 * x0 + 0.35 * x1));
        let outcome = 2.0 * x0 + x1 + 0.5 * f64::from(treated) + noise(rng);
        format!("{x0:.3},{x1:.3},r0,{},{outcome:.3}", arm_name(treated))
    });
    let lab = Lab::new();
    let train = json!({"treatment": {"assignment": "Observational"}, "holdout": 0.7});
    assert_effect_near(&run(&lab, &table, json!({"train": train})), 0.5, 0.025);
}

#[test]
fn a_confounders_long_tails_do_not_hide_in_the_outer_bins() {
    let table = Table::drawn(HEADER, 40_000, |rng| {
        let x0 = noise(rng);
        let treated = rng.random_bool(rate(0.8 * x0));
        let outcome = 4.0 * x0 + 0.5 * f64::from(treated) + 0.1 * noise(rng);
        format!("{x0:.4},0,r0,{},{outcome:.3}", arm_name(treated))
    });
    let lab = Lab::new();
    let train = json!({"treatment": {"assignment": "Observational"}});
    assert_effect_near(&run(&lab, &table, json!({"train": train})), 0.5, 0.008);
}

#[test]
fn one_extreme_weight_or_propensity_is_held_down_and_warned_of() {
    let lab = Lab::new();
    let mut table = two_groups(10_000, 0.3)
        .with_column("weight", |row| if row == 0 { "1e4" } else { "1" }.into())
        .with_column("propensity", |row| if row == 0 { "1e-6" } else { "0.5" }.into());
    table.rows[0][..5].clone_from_slice(&["1", "40", "r0", "mail", "-3"].map(String::from));

    let cases = [
        (json!({"weight": "weight"}), "Extreme weights: 1 of"),
        (
            json!({"treatment": {"probabilityColumn": "propensity"}}),
            "Extreme propensities: 1 of",
        ),
    ];
    for (train, warning) in cases {
        for kind in ["Auto", "Forest"] {
            let train = with(train.clone(), json!({"holdout": 0, "learner": {"kind": kind}}));
            let outcome = run(&lab, &table, json!({"train": train}));
            assert!(share_right(&outcome, "x0", is_positive) > 0.99, "{train}");
            assert!(outcome.warnings().contains(warning), "{}", outcome.warnings());
        }
    }
}

#[test]
fn every_learners_scores_of_a_rare_outcome_lie_between_0_and_1() {
    let lab = Lab::new();
    let purchases = rare_purchases(6_000, |x1| if x1 > 0.0 { 3.0 } else { 0.1 });
    let refusals = purchases
        .clone()
        .changed("y", |bought| u8::from(bought == "0").to_string());
    for table in [purchases, refusals] {
        for kind in ["Auto", "Boosted", "Forest", "Tree", "OptimalTree"] {
            let scores = run(&lab, &table, json!({"train": {"learner": {"kind": kind}}})).scores();
            for column in ["score_none", "score_mail"] {
                assert!(
                    scores.numbers(column).iter().all(|score| (0.0..=1.0).contains(score)),
                    "{kind}"
                );
            }
        }
    }
}

#[test]
fn a_lift_in_proportion_goes_to_those_likely_to_buy_and_its_scores_are_calibrated() {
    let lab = Lab::new();
    let table = rare_purchases(40_000, |_| 1.6);
    let outcome = run(&lab, &table, json!({"decision": {"costs": {"mail": 0.02}}}));
    let pays = |x0: &str| 0.6 * 0.25 * rate(1.5 * x0.parse::<f64>().unwrap() - 2.5) > 0.02;
    assert!(share_right(&outcome, "x0", pays) > 0.9);

    let scores = outcome.scores();
    let expected: f64 = scores.numbers("x0").iter().map(|x0| 0.25 * rate(1.5 * x0 - 2.5)).sum();
    for (column, ratio) in [("score_none", 1.0), ("score_mail", 1.6)] {
        let predicted: f64 = scores.numbers(column).iter().sum();
        assert!(
            (predicted / (ratio * expected) - 1.0).abs() < 0.1,
            "{column}: {predicted} against {expected}"
        );
    }
    assert_eq!(read_json(outcome.folder().join("policy.json"))["formatVersion"], 2);
    assert_eq!(outcome.record()["formatVersion"], 1);
}

#[test]
fn an_outcome_that_never_happens_or_happens_once_gives_scores_near_zero() {
    let lab = Lab::new();
    let mut table = two_groups(500, 0.0).changed("y", |_| "0".into());
    for first in ["0", "1", "59.9"] {
        table.rows[0][4] = first.into();
        let scores = run(&lab, &table, json!({"train": {"holdout": 0}})).scores();
        let most = 0.05 * first.parse::<f64>().unwrap() + 1e-9;
        assert!(
            scores
                .numbers("score_mail")
                .iter()
                .all(|score| (0.0..most).contains(score)),
            "{first}"
        );
    }
}
