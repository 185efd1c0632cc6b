//! `output.promoteIf`: which runs become `latest`, and on which rows they are compared with it.

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, assert_whole, read_json, spec, with};

const ROWS: usize = 6000;

/// It trains a tree on the file `data`, into the folder `out`.
fn retrain(data: &str, gate: Value) -> Value {
    let changes = json!({
        "train": {"id": "id", "learner": {"kind": "Tree", "maxDepth": 2}},
        "score": null,
        "output": {"path": "out", "promoteIf": gate},
    });
    with(spec(data), changes)
}

fn with_log(job: Value, log: &str) -> Value {
    let evaluate = json!({
        "input": {"paths": [log]},
        "treatment": {"column": "arm", "control": "none"},
        "outcome": {"column": "y"},
    });
    with(job, json!({"evaluate": evaluate}))
}

/// A lab with three experiments on different people, and the second again with its outcomes shuffled.
fn lab() -> Lab {
    let lab = Lab::new();
    let parts = Table::experiment(3 * ROWS, 2).parts(3);
    for (name, part) in ["first.csv", "second.csv", "log.csv"].iter().zip(&parts) {
        lab.write(name, part.csv());
    }
    lab.write("broken.csv", parts[1].clone().with_shuffled("y").csv());
    lab
}

/// The status and the reason of `Promoted`.
fn promoted(outcome: &Outcome) -> String {
    let conditions = outcome.status["conditions"].as_array().unwrap();
    let gate = conditions.iter().find(|condition| condition["type"] == "Promoted");
    let gate = gate.unwrap_or_else(|| panic!("{outcome:?}"));
    format!(
        "{} {}",
        gate["status"].as_str().unwrap(),
        gate["reason"].as_str().unwrap()
    )
}

fn latest(lab: &Lab) -> Value {
    let run = read_json(lab.path("out/latest.json"))["run"].clone();
    assert_eq!(read_json(lab.path("out/latest/result.json"))["run"], run);
    run
}

#[test]
fn a_retrain_on_shuffled_outcomes_is_held_back_and_a_sound_one_is_promoted() {
    let lab = lab();
    let job = |data, margin| with_log(retrain(data, json!({"noWorseThanLatest": margin})), "log.csv");
    let first = lab.run(&job("first.csv", 0.1));
    assert_eq!(promoted(&first), "True Promoted");
    assert!(first.result()["overLatest"].is_null());

    let broken = lab.run(&job("broken.csv", 0.1));
    assert_eq!(promoted(&broken), "False WorseThanLatest");
    assert!(broken.errors.contains("latest was not moved"), "{}", broken.errors);
    assert!(broken.finding("LostVerdict").contains("output.promoteIf.verdict"));
    assert_whole(&broken.folder());
    assert_eq!(latest(&lab), first.status["runId"]);
    let again = lab.run(&job("broken.csv", 0.1));
    assert_eq!(
        (promoted(&again), &again.result()["reused"]),
        (promoted(&broken), &json!(true))
    );

    // The gate's figure is that of `evaluate` with the latest run for its baseline.
    let compared = json!({
        "evaluate": {"policies": {"old": {"path": "out"}}, "baseline": "old"},
        "output": {"path": "other", "promoteIf": null},
    });
    let compared = lab.run(&with(job("broken.csv", 0.1), compared));
    let lead = &compared.result()["comparison"]["policies"]["trained"]["overBaseline"];
    let expected = with(lead.clone(), json!({"run": first.status["runId"], "rows": ROWS}));
    assert_eq!(broken.result()["overLatest"], expected);

    let sound = lab.run(&job("second.csv", 0.1));
    assert_eq!(promoted(&sound), "True Promoted");
    assert_eq!(latest(&lab), sound.status["runId"]);
    let again = lab.run(&job("second.csv", 0.1));
    assert_eq!(again.result(), &with(sound.result().clone(), json!({"reused": true})));
}

#[test]
fn a_log_whose_outcomes_have_not_arrived_promotes_nothing() {
    let lab = lab();
    let waiting = Table::read_csv(&lab.path("log.csv")).changed("y", |_| "0".into());
    lab.write("waiting.csv", waiting.csv());
    let job = |data| with_log(retrain(data, json!({"noWorseThanLatest": 0.1})), "waiting.csv");
    let first = lab.run(&job("first.csv"));
    assert_eq!(promoted(&lab.run(&job("broken.csv"))), "False NoOutcomes");
    assert_eq!(latest(&lab), first.status["runId"]);
}

#[test]
fn with_no_log_it_takes_the_units_that_both_trainings_held_out() {
    let lab = lab();
    let job = |changes| {
        with(
            retrain("first.csv", json!({"noWorseThanLatest": 0.05})),
            json!({"train": changes}),
        )
    };
    let first = lab.run(&job(json!({})));
    let held_out = first.result()["rows"]["heldOut"].as_f64().unwrap();
    let compared = |outcome: &Outcome| outcome.result()["overLatest"]["rows"].as_f64().unwrap();

    let stump = json!({"holdout": 0.4, "learner": {"maxDepth": 1}});
    let worse = lab.run(&job(stump.clone()));
    assert_eq!(promoted(&worse), "False WorseThanLatest");
    assert_eq!(compared(&worse), held_out);
    assert!(worse.result()["overLatest"]["high"].as_f64().unwrap() < 0.0);
    let ungated = lab.run(&with(
        job(stump.clone()),
        json!({"output": {"path": "other", "promoteIf": null}}),
    ));
    assert_eq!(with(worse.bits(), json!({"overLatest": null})), ungated.bits());

    let reseeded = lab.run(&job(with(stump.clone(), json!({"learner": {"seed": 1}}))));
    assert!(
        (0.3..0.5).contains(&(compared(&reseeded) / held_out)),
        "{}",
        compared(&reseeded)
    );

    let lenient = lab.run(&with(
        job(stump),
        json!({"output": {"promoteIf": {"noWorseThanLatest": 5}}}),
    ));
    assert_eq!(
        (promoted(&lenient).as_str(), &lenient.result()["reused"]),
        ("True Promoted", &json!(true))
    );
    assert_eq!(latest(&lab), worse.status["runId"]);
}

#[test]
fn both_policies_keep_to_the_budget_on_a_holdout_by_condition() {
    let lab = lab();
    let changes = json!({
        "train": {"id": null, "holdoutWhere": "x1 > 2 -- the last wave"},
        "decision": {"costs": {"mail": 0.1, "call": 0.1}, "budget": 100},
        "score": {"input": {"paths": ["log.csv"]}},
    });
    let job = |data| with(retrain(data, json!({"noWorseThanLatest": 0.2})), changes.clone());
    lab.run(&job("first.csv")).result();
    let second = lab.run_with(&job("second.csv"), &["--workers=2"]);
    assert_eq!(promoted(&second), "True Promoted");
    assert_eq!(
        second.result()["overLatest"]["rows"],
        second.result()["rows"]["heldOut"]
    );
}

#[test]
fn a_comparison_on_rows_that_may_have_been_trained_on_is_refused() {
    let lab = lab();
    let job = retrain("second.csv", json!({"noWorseThanLatest": 0}));
    for (refused, cause) in [
        (with(job.clone(), json!({"train": {"id": null}})), "without train.id"),
        (with(job.clone(), json!({"train": {"folds": 3}})), "add evaluate"),
        (with(job.clone(), json!({"train": {"holdout": 0}})), "add evaluate"),
        (with_log(job.clone(), "second.csv"), "which the policy is trained on"),
    ] {
        let outcome = lab.run(&refused);
        assert_eq!(outcome.code, Some(2), "{outcome:?}");
        assert!(outcome.errors.contains(cause), "{outcome:?}");
    }

    for (earlier, cause) in [
        (json!({"folds": 2}), "records no holdout"),
        (json!({"holdoutWhere": "x1 > 2"}), "held out the rows where \"x1 > 2\""),
        (
            json!({"id": "key", "input": {"derive": {"key": "upper(id)"}}}),
            "by the id \"key\"",
        ),
    ] {
        let first = lab.run(&with(retrain("first.csv", Value::Null), json!({"train": earlier})));
        assert!(lab.run(&job).failure().contains(cause), "{cause}");
        assert_eq!(latest(&lab), first.status["runId"]);
    }
    let on_its_rows = lab.run(&with_log(job, "first.csv"));
    assert!(
        on_its_rows
            .failure()
            .contains("the rows that the latest policy was trained on")
    );
}

#[test]
fn too_few_rows_or_another_verdict_leave_no_latest() {
    let lab = lab();
    let run = |data, gate| promoted(&lab.run(&retrain(data, gate)));
    assert_eq!(run("first.csv", json!({"minRows": ROWS + 1})), "False TooFewRows");
    assert_eq!(
        run("broken.csv", json!({"verdict": "Personalize"})),
        "False OtherVerdict"
    );
    assert!(!lab.path("out/latest.json").exists() && !lab.path("out/latest").is_symlink());
    assert_eq!(
        run("first.csv", json!({"minRows": ROWS, "verdict": "Personalize"})),
        "True Promoted"
    );
}
