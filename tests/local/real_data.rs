//! Published experiments, and the answers that are known for them.

use std::ops::RangeInclusive;

use serde_json::json;

use crate::support::table::Table;
use crate::support::{Lab, auto_spec, hillstrom, read_json, real_data, spec, starbucks, with};

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn hillstrom_has_the_same_bits_however_it_is_run() {
    let table = Table::read_csv(&real_data("hillstrom.csv"));
    crate::same_bits::assert_invariant(&table, |input| {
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
        std::fs::read(crate::support::repository("examples/hillstrom.yaml")).unwrap(),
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
        let scored = scores
            .column(column)
            .iter()
            .map(|score| score.parse::<f64>().unwrap())
            .sum::<f64>()
            / 64_000.0;
        assert!((scored - mean).abs() < 0.005, "{column}: {scored}");
    }
}

/// The expected values were computed by the Spark Policy Toolkit's own code (Bai, arXiv 2604.25061).
#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn hillstroms_root_splits_equal_the_reference() {
    let boundaries = json!({"recency": [3.5, 6.5, 9.5], "history": [100.005, 200.005, 500.005], "mens": [0.5], "womens": [0.5], "newbie": [0.5]});
    let features = ["recency", "history", "mens", "womens", "newbie"];
    let thresholds = [3.5, 500.005, 0.5, 0.5, 0.5];
    let visit = [
        0.039153556885636,
        0.048047670396492,
        0.052232094039423,
        0.071479649795645,
        0.035182507989737,
    ];
    let spend = [
        0.588378277903050,
        1.058469138069971,
        0.375232398312042,
        0.562856413475438,
        0.846062721391646,
    ];
    let lab = Lab::new();
    for (outcome, scores, best, tolerance) in [("visit", visit, 3, 1e-9), ("spend", spend, 1, 1e-6)] {
        let alone = (0..5).map(|index| (&features[index..=index], index));
        for (offered, winner) in alone.chain([(&features[..], best)]) {
            let boundaries: serde_json::Map<_, _> = offered
                .iter()
                .map(|&name| (name.to_owned(), boundaries[name].clone()))
                .collect();
            let learner = json!({"kind": "Tree", "criterion": "DdpEnvelope", "maxDepth": 1, "honest": false});
            let train = json!({"features": offered, "outcome": {"column": outcome}, "holdout": 0, "boundaries": boundaries, "learner": learner});
            let root = &lab
                .run(&with(
                    hillstrom(real_data("hillstrom.csv")),
                    json!({"train": train, "score": null}),
                ))
                .bits()["rootSplit"];
            assert_eq!(
                (&root["feature"], &root["threshold"]),
                (&json!(features[winner]), &json!(thresholds[winner]))
            );
            assert!(
                (root["score"].as_f64().unwrap() - scores[winner]).abs() < tolerance,
                "{outcome}: {root}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn social_pressures_copies_are_spread_over_the_holdout() {
    let train = json!({"features": ["*"], "treatment": {"column": "messages", "control": "Control"}, "outcome": {"column": "primary2006"}, "learner": null});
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
        let [value, error] =
            ["value", "standardError"].map(|field| result["evaluation"]["arms"][arm][field].as_f64().unwrap());
        assert!(
            (value - turnout).abs() < 3.0 * error && error < 0.006,
            "{arm}: {value} ± {error}"
        );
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
    let found = json!([
        policy["contract"]["arms"],
        policy["contract"]["control"],
        policy["decision"]["costs"]
    ]);
    assert_eq!(found, json!([["No", "Yes"], 0, [0.0, 0.15]]));
}

#[test]
#[cfg_attr(not(test_data), ignore = "needs POLICYJOB_TEST_DATA")]
fn starbucks_earns_more_than_the_exercises_reference_model() {
    let train = json!({"id": "ID", "features": ["V*"], "treatment": {"column": "Promotion", "control": "No"}, "outcome": {"column": "purchase"}});
    let score = json!({"input": {"paths": [real_data("starbucks_test.csv")]}, "keep": ["Promotion", "purchase"]});
    let changes = json!({"train": train, "score": score, "decision": {"outcomeValue": 10, "costs": {"Yes": 0.15}}});
    let lab = Lab::new();
    let scores = lab
        .run(&with(auto_spec(real_data("starbucks_train.csv")), changes))
        .scores();
    let rows = scores
        .column("action")
        .into_iter()
        .zip(scores.column("Promotion"))
        .zip(scores.numbers("purchase"));
    let revenue = |((_, got), bought): ((&str, &str), f64)| {
        if got == "Yes" {
            10.0 * bought - 0.15
        } else {
            -10.0 * bought
        }
    };
    let revenue: f64 = rows.filter(|((action, _), _)| *action == "Yes").map(revenue).sum();
    println!("net incremental revenue: {revenue:.2}");
    assert!(revenue > 189.45);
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
        let value = effect["value"].as_f64().unwrap();
        let margin = 1.96 * effect["standardError"].as_f64().unwrap();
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
