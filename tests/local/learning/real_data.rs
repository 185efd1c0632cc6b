//! Published experiments, and the answers that are known for them.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::invariance::assert_invariant;
use crate::support::table::Table;
use crate::support::{
    Estimate, Lab, assert_near, auto_spec, hillstrom, read_json, real_data, repository, spec, starbucks, with,
};

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn hillstrom_has_the_same_bits_however_it_is_run() {
    let table = Table::read_csv(&real_data("hillstrom.csv"));
    assert_invariant(&table, |input| {
        with(hillstrom(input), json!({"train": {"learner": {"trees": 6}}}))
    });
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn the_hillstrom_example_scores_every_row() {
    let lab = Lab::new();
    std::fs::copy(real_data("hillstrom.csv"), lab.path("hillstrom.csv")).unwrap();
    let outcome = lab.run_file(&lab.write(
        "job.yaml",
        std::fs::read(repository("examples/hillstrom.yaml")).unwrap(),
    ));
    let scores = outcome.scores();
    assert_eq!(scores.rows.len(), 64_000);
    assert_eq!(
        scores.names[12..],
        [
            "action",
            "score_mens_e_mail",
            "score_no_e_mail",
            "score_womens_e_mail",
            "gain"
        ]
    );
    for (column, mean) in [
        ("score_no_e_mail", 0.106167),
        ("score_mens_e_mail", 0.182757),
        ("score_womens_e_mail", 0.151400),
    ] {
        let scored = scores.numbers(column).iter().sum::<f64>() / 64_000.0;
        assert!((scored - mean).abs() < 0.005, "{column}: {scored}");
    }
}

/// A feature's best split of Hillstrom's rows.
struct BestSplit {
    feature: &'static str,
    threshold: f64,
    visit_score: f64,
    spend_score: f64,
}

/// As computed by the Spark Policy Toolkit's own code (Bai, arXiv 2604.25061).
const BEST_SPLITS: [BestSplit; 5] = [
    BestSplit {
        feature: "recency",
        threshold: 3.5,
        visit_score: 0.039153556885636,
        spend_score: 0.588378277903050,
    },
    BestSplit {
        feature: "history",
        threshold: 500.005,
        visit_score: 0.048047670396492,
        spend_score: 1.058469138069971,
    },
    BestSplit {
        feature: "mens",
        threshold: 0.5,
        visit_score: 0.052232094039423,
        spend_score: 0.375232398312042,
    },
    BestSplit {
        feature: "womens",
        threshold: 0.5,
        visit_score: 0.071479649795645,
        spend_score: 0.562856413475438,
    },
    BestSplit {
        feature: "newbie",
        threshold: 0.5,
        visit_score: 0.035182507989737,
        spend_score: 0.846062721391646,
    },
];

/// The split that a stump takes when it may use these features.
fn hillstrom_root_split(lab: &Lab, outcome: &str, features: &[&str]) -> Value {
    let mut boundaries = json!({
        "recency": [3.5, 6.5, 9.5],
        "history": [100.005, 200.005, 500.005],
        "mens": [0.5],
        "womens": [0.5],
        "newbie": [0.5],
    });
    boundaries
        .as_object_mut()
        .unwrap()
        .retain(|name, _| features.contains(&name.as_str()));
    let train = json!({
        "features": features,
        "outcome": {"column": outcome},
        "holdout": 0,
        "boundaries": boundaries,
        "learner": {"kind": "Tree", "criterion": "DdpEnvelope", "maxDepth": 1, "honest": false},
    });
    let job = with(
        hillstrom(real_data("hillstrom.csv")),
        json!({"train": train, "score": null}),
    );
    lab.run(&job).bits()["rootSplit"].take()
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn hillstroms_root_splits_equal_the_reference() {
    let lab = Lab::new();
    let all = BEST_SPLITS.map(|split| split.feature);
    for (outcome, winner, tolerance) in [("visit", "womens", 1e-9), ("spend", "history", 1e-6)] {
        let assert_wins = |expected: &BestSplit, offered: &[&str]| {
            let root = hillstrom_root_split(&lab, outcome, offered);
            let score = if outcome == "visit" {
                expected.visit_score
            } else {
                expected.spend_score
            };
            assert_eq!(root["feature"], expected.feature);
            assert_eq!(root["threshold"], expected.threshold);
            assert!(
                (root["score"].as_f64().unwrap() - score).abs() < tolerance,
                "{outcome}: {root}"
            );
        };
        for split in &BEST_SPLITS {
            assert_wins(split, &[split.feature]);
        }
        assert_wins(BEST_SPLITS.iter().find(|split| split.feature == winner).unwrap(), &all);
    }
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn social_pressures_copies_are_spread_over_the_holdout() {
    let train = json!({
        "features": ["*"],
        "treatment": {"column": "messages", "control": "Control"},
        "outcome": {"column": "primary2006"},
        "learner": null,
    });
    let result = Lab::new()
        .run(&with(
            spec(real_data("social_pressure.csv")),
            json!({"train": train, "score": null}),
        ))
        .bits();
    // A fifth of 305,866 independent rows, within three standard deviations. Whole groups of copies would vary far more.
    assert!(
        (result["rows"]["heldOut"].as_f64().unwrap() - 61_173.2).abs() < 3.0 * 221.3,
        "{}",
        result["rows"]
    );
    for (arm, turnout) in [
        ("Control", 0.296638),
        ("Civic Duty", 0.314538),
        ("Hawthorne", 0.322375),
        ("Neighbors", 0.377948),
    ] {
        assert_near(&result["evaluation"]["arms"][arm], turnout, 0.006);
    }
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn starbucks_unquoted_no_and_yes_find_their_arms() {
    let lab = Lab::new();
    let outcome = lab.run_file(&lab.write(
        "job.yaml",
        starbucks(&real_data("starbucks_train.csv"), &json!({"output": {"path": "out"}})),
    ));
    let policy = read_json(outcome.folder().join("policy.json"));
    assert_eq!(policy["contract"]["arms"], json!(["No", "Yes"]));
    assert_eq!(policy["contract"]["control"], 0);
    assert_eq!(policy["decision"]["costs"], json!([0.0, 0.15]));
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn starbucks_earns_more_than_the_exercises_reference_model() {
    const REFERENCE_REVENUE: f64 = 189.45;

    let train = json!({
        "id": "ID",
        "features": ["V*"],
        "treatment": {"column": "Promotion", "control": "No"},
        "outcome": {"column": "purchase"},
    });
    let score = json!({"input": {"paths": [real_data("starbucks_test.csv")]}, "keep": ["Promotion", "purchase"]});
    let changes = json!({"train": train, "score": score, "decision": {"outcomeValue": 10, "costs": {"Yes": 0.15}}});
    let lab = Lab::new();
    let scores = lab
        .run(&with(auto_spec(real_data("starbucks_train.csv")), changes))
        .scores();

    // The exercise's measure: among the rows that the policy promotes, the treated less the controls.
    let promotions = scores.column("Promotion");
    let purchases = scores.numbers("purchase");
    let mut revenue = 0.0;
    for (row, action) in scores.column("action").into_iter().enumerate() {
        match (action, promotions[row]) {
            ("Yes", "Yes") => revenue += 10.0 * purchases[row] - 0.15,
            ("Yes", _) => revenue -= 10.0 * purchases[row],
            _ => {}
        }
    }
    println!("net incremental revenue: {revenue:.2}");
    assert!(revenue > REFERENCE_REVENUE);
}

/// The range of DoubleML's documented estimates of what eligibility for a 401(k) adds to a household's assets.
const PUBLISHED_401K_EFFECTS: RangeInclusive<f64> = 6133.0..=9580.0;
/// The difference in means, which is confounded.
const RAW_401K_DIFFERENCE: f64 = 19_559.0;

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn the_401k_effect_agrees_with_published_estimates_and_not_with_zero_or_the_raw_difference() {
    const SEEDS: u32 = 4;
    // The effect is measured on the holdout. On the default fifth of these 9,915 rows its interval reaches zero.
    const HOLDOUT: f64 = 0.5;

    let lab = Lab::new();
    let train = json!({
        "features": ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"],
        "treatment": {"column": "e401", "control": 0, "assignment": "Observational"},
        "outcome": {"column": "net_tfa"},
        "holdout": HOLDOUT,
    });
    let job = with(auto_spec(real_data("pension_401k.csv")), json!({"train": train}));

    let mut sum = 0.0;
    for seed in 0..SEEDS {
        let outcome = lab.run(&with(job.clone(), json!({"train": {"learner": {"seed": seed}}})));
        let effect = &outcome.evaluation()["treatments"]["1"]["effect"];
        let Estimate { value, standard_error } = Estimate::of(effect);
        let margin = 1.96 * standard_error;
        println!("seed {seed}: an effect of {value:.0} ± {margin:.0}");
        assert!(value - margin > 0.0, "seed {seed}: {effect}");
        assert!(value + margin < RAW_401K_DIFFERENCE, "seed {seed}: {effect}");
        sum += value;
    }

    let mean = sum / f64::from(SEEDS);
    println!("the effect of eligibility: {mean:.0}");
    assert!(PUBLISHED_401K_EFFECTS.contains(&mean), "{mean}");
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn the_womens_e_mail_lifts_those_who_bought_womens_goods() {
    let lab = Lab::new();
    let outcome = lab.run(&with(
        hillstrom(real_data("hillstrom.csv")),
        json!({"train": {"learner": null}}),
    ));
    let scores = outcome.scores();
    let [mens, womens, treated, control] =
        ["mens", "womens", "score_womens_e_mail", "score_no_e_mail"].map(|name| scores.numbers(name));
    for (bought, lift) in [([1.0, 0.0], 0.011), ([0.0, 1.0], 0.074)] {
        let rows: Vec<usize> = (0..64_000).filter(|&row| [mens[row], womens[row]] == bought).collect();
        let predicted = rows.iter().map(|&row| treated[row] - control[row]).sum::<f64>() / rows.len() as f64;
        println!("a lift of {predicted:.4}, against {lift}");
        assert!((predicted - lift).abs() < 0.01);
    }
    assert_eq!(outcome.warnings(), "");
}
