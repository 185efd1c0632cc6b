//! Results: their files, their reuse, and scoring with a saved policy.

use std::path::Path;

use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, assert_whole, read_json, spec, with};

fn training(lab: &Lab) -> Value {
    let changes = json!({
        "train": {"id": "id", "learner": {"trees": 5}},
        "decision": {"outcomeValue": 2, "costs": {"mail": 0.5}},
        "output": {"path": "out"},
    });
    with(spec(lab.write("data.csv", Table::experiment(3000, 2).csv())), changes)
}

fn scoring(input: &str, policy: impl AsRef<Path>) -> Value {
    json!({"score": {"input": {"paths": [input]}, "policy": policy.as_ref()}})
}

#[test]
fn a_result_is_whole_versioned_and_pointed_at() {
    let lab = Lab::new();
    let outcome = lab.run(&training(&lab));
    assert_whole(&lab.path("out/latest"));
    let latest = read_json(lab.path("out/latest.json"));
    assert_eq!(lab.path("out").join(latest["path"].as_str().unwrap()), outcome.folder());
    assert_eq!(latest["run"], outcome.record()["run"]);
    for file in [
        "../../latest.json",
        "result.json",
        "policy.json",
        "contract.json",
        "evaluation.json",
    ] {
        assert_eq!(read_json(outcome.folder().join(file))["formatVersion"], 1, "{file}");
    }
    assert_eq!(
        outcome.scores().names,
        ["id", "action", "score_call", "score_mail", "score_none", "gain"]
    );
    assert_eq!(outcome.record()["scoreColumns"]["mail"], "score_mail");
    assert!(!lab.path("out/work").exists());
}

#[test]
fn an_unchanged_job_reuses_its_result_and_a_revert_moves_latest_back() {
    let lab = Lab::new();
    let job = training(&lab);
    let first = lab.run(&job);
    let edited = lab.run(&with(job.clone(), json!({"train": {"learner": {"seed": 1}}})));
    assert_ne!(edited.folder(), first.folder());
    let reverted = lab.run(&job);
    assert_eq!(
        reverted.result(),
        &with(first.result().clone(), json!({"reused": true}))
    );
    assert_eq!(lab.path("out/latest").canonicalize().unwrap(), first.folder());

    std::fs::remove_file(first.folder().join("scores/part-00000.parquet")).unwrap();
    assert_eq!(lab.run(&job).bits(), first.bits());
    assert_whole(&first.folder());

    lab.write("data.csv", Table::experiment(3001, 2).csv());
    assert_eq!(lab.run(&job).bits()["rows"]["read"], 3001);
}

#[test]
fn a_saved_policy_scores_in_a_later_job_with_columns_matched_by_name() {
    let lab = Lab::new();
    let trained = lab.run(&training(&lab));
    lab.write(
        "later.parquet",
        Table::experiment(3000, 2)
            .with_columns_reversed()
            .parquet(DataType::Float32, 1000),
    );
    for policy in [
        lab.path("out"),
        lab.path("out/latest"),
        trained.folder(),
        trained.folder().join("policy.json"),
    ] {
        let scored = lab.run(&scoring("later.parquet", policy));
        assert_eq!(scored.scores(), trained.scores());
        for name in ["contractSignature", "policySignature", "scoresSignature"] {
            assert_eq!(scored.bits()[name], trained.bits()[name]);
        }
    }
    let repriced = lab.run(&with(
        scoring("data.csv", "out"),
        json!({"decision": {"costs": {"call": 9}}}),
    ));
    let decision = &read_json(repriced.folder().join("policy.json"))["decision"];
    assert_eq!(decision["outcomeValue"], json!(2.0));
    assert_eq!(decision["costs"], json!([9.0, 0.5, 0.0]));
    assert_eq!(repriced.result()["decision"]["actions"]["call"], 0);
}

#[test]
fn scores_are_not_reused_once_their_policy_is_retrained() {
    let lab = Lab::new();
    let job = training(&lab);
    let later = with(scoring("data.csv", "out"), json!({"output": {"path": "scored"}}));
    lab.run(&job).result();
    let before = lab.run(&later).bits();
    assert_eq!(lab.run(&later).result()["reused"], true);
    let retrained = lab.run(&with(job, json!({"train": {"learner": {"seed": 1}}}))).bits();
    let after = lab.run(&later).bits();
    assert_eq!(after["scoresSignature"], retrained["scoresSignature"]);
    assert!(after["scoresSignature"] != before["scoresSignature"]);
}

#[test]
fn an_unseen_category_scores_as_missing_and_is_warned_of() {
    let lab = Lab::new();
    lab.run(&training(&lab)).result();
    lab.write("new.csv", "id,x0,x1,region\na,1,1,atlantis\nb,1,1,\n");
    let outcome = lab.run(&scoring("new.csv", "out"));
    assert_eq!(outcome.scores().rows[0][1..], outcome.scores().rows[1][1..]);
    assert!(
        outcome
            .errors
            .contains("1 scored rows have a category of \"region\" that training never saw")
    );
}

#[test]
fn a_truncated_or_edited_policy_is_refused_with_its_cause() {
    let lab = Lab::new();
    let policy = std::fs::read_to_string(lab.run(&training(&lab)).folder().join("policy.json")).unwrap();
    for (text, cause) in [
        (&policy[..policy.len() - 9], "truncated"),
        (&policy.replacen("\"Right\"", "\"Left\"", 1), "edited or damaged"),
    ] {
        assert!(
            lab.run(&scoring("data.csv", lab.write("policy.json", text)))
                .failure()
                .contains(cause)
        );
    }
}

#[test]
fn jobs_that_share_an_output_path_do_not_mix() {
    let lab = Lab::new();
    let jobs = [0, 0, 0, 1].map(|seed| with(training(&lab), json!({"train": {"learner": {"seed": seed}}})));
    let outcomes = std::thread::scope(|scope| {
        jobs.each_ref()
            .map(|job| scope.spawn(|| lab.run_with(job, &["--split-bytes=9000"])))
            .map(|run| run.join().unwrap())
    });
    for (job, outcome) in jobs.into_iter().zip(outcomes) {
        assert_whole(&outcome.folder());
        assert_eq!(outcome.scores(), lab.run(&with(job, json!({"output": null}))).scores());
    }
    assert_whole(&lab.path("out/latest"));
}

#[test]
fn a_damaged_result_is_made_again_and_one_that_cannot_be_read_is_not_deleted() {
    let lab = Lab::new();
    let job = training(&lab);
    let first = lab.run(&job);
    for name in [
        "scores/part-00000.parquet",
        "policy.json",
        "contract.json",
        "report.html",
        "result.json",
    ] {
        let file = first.folder().join(name);
        let mut bytes = std::fs::read(&file).unwrap();
        bytes[0] ^= 1;
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(lab.run(&job).bits(), first.bits(), "{name}");
        assert_whole(&first.folder());
    }

    let newer = with(first.record(), json!({"formatVersion": 99})).to_string();
    std::fs::write(first.folder().join("result.json"), &newer).unwrap();
    assert!(lab.run(&job).failure().contains("99"));
    assert_eq!(
        std::fs::read_to_string(first.folder().join("result.json")).unwrap(),
        newer
    );
    assert!(first.folder().join("policy.json").exists());
}
