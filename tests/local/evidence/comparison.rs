//! `evaluate`: saved policies and SQL rules on a log whose truth is known.

use rand::Rng;
use serde_json::{Value, json};

use super::{assert_covers, noise};
use crate::support::table::Table;
use crate::support::{Lab, Outcome, with};

const ROWS: usize = 8000;
const BEST: &str = "CASE WHEN x < 5 THEN 'mail' ELSE 'none' END";

/// x is uniform on 0 to 9, and adds itself. Mail adds 1 below 5 and takes 1 above, and is likelier the higher x is.
fn log(skipped_rows: usize) -> Table {
    let table = Table::drawn("x,p,arm,y", skipped_rows + ROWS, |rng| {
        let x = rng.random_range(0..10);
        let mail_chance = 0.2 + f64::from(x) / 16.0;
        let is_mailed = rng.random_bool(mail_chance);
        let outcome = f64::from(x) + f64::from(is_mailed) * if x < 5 { 1.0 } else { -1.0 } + noise(rng);
        match is_mailed {
            true => format!("{x},{mail_chance},mail,{outcome:.3}"),
            false => format!("{x},{},none,{outcome:.3}", 1.0 - mail_chance),
        }
    });
    table.with_rows(&table.rows[skipped_rows..])
}

fn experiment(lab: &Lab, name: &str, table: &Table) -> Value {
    json!({
        "input": {"paths": [lab.write(name, table.csv())]},
        "treatment": {"column": "arm", "control": "none", "probabilityColumn": "p"},
        "outcome": {"column": "y"},
    })
}

/// A job that trains on other rows than the log's, with a feature that it derives.
fn training(lab: &Lab) -> Value {
    let changes = json!({"features": ["half"], "input": {"derive": {"half": "x / 2"}}, "learner": {"kind": "Tree"}});
    json!({"train": with(experiment(lab, "past.csv", &log(ROWS)), changes), "decision": {"costs": {"mail": 0.2}}})
}

fn evaluation(lab: &Lab, changes: Value) -> Value {
    with(json!({"evaluate": experiment(lab, "log.csv", &log(0))}), changes)
}

fn rules(rules: &[(&str, &str)]) -> Value {
    let policies: serde_json::Map<_, _> = rules
        .iter()
        .map(|&(name, sql)| (name.into(), json!({"sql": sql})))
        .collect();
    json!({"evaluate": {"policies": policies}})
}

fn policies(outcome: &Outcome) -> Value {
    outcome.evaluation()["policies"].clone()
}

#[test]
fn rules_get_paired_values_and_spends() {
    let lab = Lab::new();
    let nearly = "CASE WHEN x < 4 THEN 'mail' ELSE 'none' END";
    let mut job = evaluation(&lab, rules(&[("best", BEST), ("nearly", nearly), ("all", "'mail'")]));
    job["evaluate"]["baseline"] = json!("nearly");
    job["decision"] = json!({"outcomeValue": 2, "costs": {"mail": 0.2}});
    job["report"] = json!({"segments": ["x"]});
    let outcome = lab.run(&job);

    let policies = policies(&outcome);
    assert_covers(&policies["best"]["value"], 9.9, 0.3);
    assert_covers(&policies["best"]["overBaseline"], 0.18, 0.08);
    assert_covers(&policies["all"]["overBaseline"], -0.92, 0.2);
    assert_covers(&policies["best"]["spend"], 0.1, 0.005);
    assert_eq!(policies["nearly"]["overBaseline"]["high"], 0.0);
    // Kish's size is the rows over the mean of 1 / p, where p is the chance of the policy's arm.
    let mean_inverse: f64 = (0..10).map(|x| 0.1 / (0.2 + f64::from(x) / 16.0)).sum();
    let effective_rows = policies["all"]["effectiveSampleSize"].as_f64().unwrap();
    assert!((effective_rows * mean_inverse / ROWS as f64 - 1.0).abs() < 0.05);

    assert_eq!(outcome.result()["comparison"]["leader"], "best");
    assert_covers(&outcome.evaluation()["segments"]["x"]["2"]["gain"], 1.8, 0.8);
    assert_eq!(outcome.warnings(), "");
    assert!(!outcome.folder().join("policy.json").exists());
    assert!(outcome.read_with("show").contains("over nearly by 0."));
    assert_eq!(
        lab.run(&with(job.clone(), json!({"output": {"path": "again"}})))
            .evaluation(),
        outcome.evaluation()
    );
}

#[test]
fn a_saved_policy_chooses_as_it_scores_and_is_valued_by_the_jobs_prices() {
    let lab = Lab::new();
    let saved = lab.run(&training(&lab)).folder();
    let mut job = evaluation(&lab, rules(&[("same", BEST)]));
    job["evaluate"]["policies"]["saved"] = json!({"path": saved});
    job["evaluate"]["baseline"] = json!("same");
    let unpriced = lab.run(&job);
    assert_eq!(unpriced.codes(), ["Unpriced"]);

    // At this cost it would mail no one, if it chose by it.
    let outcome = lab.run(&with(job, json!({"decision": {"costs": {"mail": 3}}})));
    let policies = policies(&outcome);
    assert_eq!(policies["saved"], policies["same"]);
    assert_covers(&policies["saved"]["value"], 3.5, 0.2);
}

#[test]
fn a_trained_policy_keeps_to_the_limits_on_the_log_or_in_proportion_to_the_scored_rows() {
    let lab = Lab::new();
    let job = with(training(&lab), evaluation(&lab, rules(&[("all", "'mail'")])));
    let scoring = json!({"score": {"input": {"paths": ["log.csv"], "limit": ROWS / 2}}});
    for (decision, more, share) in [
        (json!({"budget": 0.2 * 0.25 * ROWS as f64}), json!({}), 0.25),
        (json!({"capacity": {"mail": ROWS / 10}}), json!({}), 0.1),
        (json!({"capacity": {"mail": ROWS / 10}}), scoring, 0.2),
    ] {
        let outcome = lab.run(&with(with(job.clone(), more), json!({"decision": decision})));
        let trained = &policies(&outcome)["trained"];
        let spend = trained["spend"]["value"].as_f64().unwrap();
        assert!((spend / (0.2 * share) - 1.0).abs() < 0.06, "{spend} for {share}");
        assert!((trained["overBaseline"]["value"].as_f64().unwrap() - 0.8 * share).abs() < 0.04);
        assert_eq!(outcome.codes(), ["OverLimits"]);
        assert!(outcome.finding("OverLimits").starts_with("\"all\" takes more than"));
    }
}

#[test]
fn limits_count_rows_and_not_weights_and_nothing_over_them_is_recommended() {
    let lab = Lab::new();
    let table = log(0);
    let is_heavy: Vec<bool> = table.column("x").iter().map(|&x| x == "0").collect();
    let table = table.with_column("w", |row| if is_heavy[row] { "20" } else { "1" }.into());
    let few = "CASE WHEN x = 0 THEN 'mail' ELSE 'none' END";
    let job = with(
        json!({"evaluate": with(experiment(&lab, "log.csv", &table), json!({"weight": "w"}))}),
        rules(&[("few", few), ("best", BEST)]),
    );
    for decision in [
        json!({"capacity": {"mail": ROWS / 5}}),
        json!({"costs": {"mail": 0.1}, "budget": 0.02 * ROWS as f64}),
    ] {
        let outcome = lab.run(&with(
            job.clone(),
            json!({"decision": decision, "evaluate": {"baseline": "mail"}}),
        ));
        let comparison = &outcome.result()["comparison"];
        assert_eq!(comparison["overLimits"], json!(["best", "mail"]));
        assert_eq!(comparison["leader"], "few");
        let report = std::fs::read_to_string(outcome.folder().join("report.html")).unwrap();
        assert!(!report.contains("Keep mail") && !report.contains("Use best"));
    }
}

#[test]
fn a_policy_that_is_evaluated_on_its_own_training_rows_is_put_in_doubt() {
    let lab = Lab::new();
    let saved = lab.run(&training(&lab)).folder();
    let seen = experiment(&lab, "seen.csv", &log(ROWS).shuffled());
    let evaluate = with(seen, json!({"policies": {"saved": {"path": saved}}}));
    let outcome = lab.run(&with(training(&lab), json!({"evaluate": evaluate})));
    assert_eq!(outcome.codes(), ["SeenRows", "SeenRows"]);
}

#[test]
fn the_same_rows_give_the_same_comparison() {
    let lab = Lab::new();
    let limits = json!({"decision": {"budget": 300, "capacity": {"mail": 2000}}});
    let job = with(with(training(&lab), limits), evaluation(&lab, rules(&[("best", BEST)])));
    let verified = lab.call(&["verify"], &job);
    assert_eq!(verified.code, Some(0), "{}", verified.text);
    let explained = lab.call(&["explain"], &job);
    assert!(
        explained.text.contains("Compare \"best\", \"trained\" with \"none\""),
        "{}",
        explained.text
    );
}

#[test]
fn a_log_that_never_tried_an_arm_says_that_it_cannot_tell() {
    let lab = Lab::new();
    let typo = "CASE WHEN x < 5 THEN 'mial' ELSE 'none' END";
    let outcome = lab.run(&evaluation(&lab, rules(&[("typo", typo), ("best", BEST)])));
    let finding = outcome.finding("PoorOverlap");
    assert!(finding.contains("cannot tell what \"typo\" is worth"), "{finding}");
    assert!(
        finding.contains("No row got \"mial\". Did you mean \"mail\"?"),
        "{finding}"
    );
    let found = policies(&outcome);
    assert!(found["typo"]["overBaseline"]["low"].as_f64().unwrap() < -1.0);
    assert_covers(&found["best"]["overBaseline"], 0.5, 0.1);
    assert!(outcome.evaluation()["treatments"]["mial"].is_null());

    // Below 3 this log is nearly sure not to mail, and it never did.
    let mut table = log(0);
    table.rows.retain(|row| row[0].as_str() >= "3" || row[2] == "none");
    let is_low: Vec<bool> = table.column("x").iter().map(|&x| x < "3").collect();
    let table = table.rewritten("p", |row, chance| if is_low[row] { "0.99999" } else { chance }.into());
    let job = with(
        json!({"evaluate": experiment(&lab, "thin.csv", &table)}),
        rules(&[("best", BEST)]),
    );
    let outcome = lab.run(&job);
    assert!(outcome.warnings().contains("Rows like those had no chance of it"));
    assert_covers(&policies(&outcome)["best"]["overBaseline"], 0.5, 10.0);
    assert!(
        lab.run(&with(job, json!({"failOn": ["PoorOverlap"]})))
            .failure()
            .starts_with("failOn")
    );
}

#[test]
fn mistakes_in_an_evaluation_name_its_fields() {
    let lab = Lab::new();
    let job = evaluation(&lab, rules(&[("best", BEST)]));
    for (changes, cause) in [
        (
            rules(&[("mail", BEST)]),
            "evaluate.policies: \"mail\" is the name of an arm",
        ),
        (
            rules(&[("logged", "arm")]),
            "evaluate.policies.logged.sql: column \"arm\" is not known when",
        ),
        (
            rules(&[("part", "CASE WHEN x < 5 THEN 'mail' END")]),
            "the rule gives no arm",
        ),
        (rules(&[("bare", "mail")]), "put it in single quotes"),
        (json!({"evaluate": {"baseline": "bset"}}), "did you mean \"best\"?"),
        (
            json!({"evaluate": {"treatment": {"control": "no"}}}),
            "evaluate.treatment.control: no row",
        ),
        (
            json!({"evaluate": {"features": ["z"]}}),
            "evaluate.features: there is no column \"z\"",
        ),
        (
            json!({"evaluate": {"policies": {"gone": {"path": "gone"}}}}),
            "evaluate.policies.gone.path: there is no policy",
        ),
    ] {
        let outcome = lab.run(&with(job.clone(), changes));
        assert!(outcome.failure().contains(cause), "{cause}: {}", outcome.errors);
    }

    let in_its_folder = json!({"evaluate": {"policies": {"own": {"path": "out"}}}, "output": {"path": "out"}});
    let outcome = lab.run(&with(job, in_its_folder));
    assert!(
        outcome.code == Some(2) && outcome.errors.contains("name another folder"),
        "{}",
        outcome.errors
    );
}
