//! Mistakes get a message that names the cause, and leave no result.

use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::support::mistakes::{bad_inputs, bad_specs};
use crate::support::table::Table;
use crate::support::{Lab, condition, manifest, spec, with};

#[test]
fn a_bad_spec_is_refused_with_status_2() {
    let lab = Lab::new();
    for (spec, word) in bad_specs() {
        let outcome = lab.run(&spec);
        assert_eq!(outcome.code, Some(2), "{word}: {outcome:?}");
        assert!(outcome.errors.contains(word), "{word}: {outcome:?}");
    }
}

#[test]
fn a_bad_job_file_is_refused_with_advice() {
    let lab = Lab::new();
    let good = manifest("test", &with(spec("data.csv"), json!({"output": {"path": "out"}})));
    let cases = [
        (
            good.replace("\"y\"", "y"),
            "spec.train.outcome.column: must be text, but YAML reads y, n, yes",
        ),
        (good.replace("features", "featurs"), "did you mean \"features\"?"),
        (
            good.replace("PolicyJob", "Job"),
            "exactly one document of kind: PolicyJob",
        ),
        (good.replace("/v1", "/v2"), "apiVersion"),
        ("spec: [".into(), "not valid YAML"),
    ];
    for (text, message) in cases {
        let outcome = lab.run_file(&lab.write("job.yaml", text));
        assert_eq!(outcome.code, Some(2), "{message}: {outcome:?}");
        assert!(outcome.errors.contains(message), "{message}: {outcome:?}");
    }
    assert_eq!(lab.run_file(&lab.path("absent.yaml")).code, Some(2));
}

#[test]
fn sql_that_no_data_could_mend_is_a_mistake_in_the_job_file() {
    let lab = Lab::new();
    let cases = [
        (
            json!({"train": {"input": {"where": "x0 >"}}}),
            "train.input.where: this is not SQL that can be read",
        ),
        (
            json!({"score": {"input": {"derive": {"size": "nosuch(x0)"}}}}),
            "score.input.derive, \"size\": ",
        ),
    ];
    for (change, message) in cases {
        let outcome = lab.run(&with(spec("absent.csv"), change));
        assert_eq!(outcome.code, Some(2), "{message}: {outcome:?}");
        assert!(outcome.errors.contains(message), "{message}: {outcome:?}");
    }
}

#[test]
fn bad_data_fails_at_once_and_commits_nothing() {
    let lab = Lab::new();
    let table = Table::experiment(300, 2);
    let edited = |name: &str, column: &str, cell: &str| {
        let mut table = table.clone();
        // This row is on line 250. The cell goes in after the CSV is written, so that it is not quoted.
        table.set(248, column, "CELL");
        spec(lab.write(name, table.csv().replace("CELL", cell)))
    };
    let good = |changes| with(spec(lab.write("fine.csv", table.csv())), changes);
    let scoring = |job: Value| good(json!({"score": job["score"]}));
    let more = [
        (
            edited("stray.csv", "x0", "twelve"),
            "stray.csv, line 250, column \"x0\": \"twelve\" is not a number",
        ),
        (
            edited("yes.csv", "x0", "yes"),
            "yes.csv, line 250, column \"x0\": \"yes\" is not a number",
        ),
        (
            scoring(edited("late.csv", "x1", "?")),
            "late.csv, line 250, column \"x1\": \"?\" is not a number",
        ),
        (
            edited("outcome.csv", "y", "lots"),
            "outcome.csv, line 250, column \"y\": the outcome \"lots\" is neither",
        ),
        (
            edited("infinite.csv", "y", "inf"),
            "infinite.csv, line 250, column \"y\": the outcome inf is beyond",
        ),
        (
            edited("ragged.csv", "region", "a,b"),
            "ragged.csv, line 250: the row has 7 values, but the header has 6",
        ),
        (edited("quote.csv", "y", "\"1"), "a quote opens and is never closed"),
        (
            spec(lab.write(
                "quotes.csv",
                table.csv().replace("c7,", "\"c7,").replace("c9,", "5\" wide,"),
            )),
            "quotes.csv, line 9: a quote opens here",
        ),
        (
            with(edited("no-id.csv", "id", ""), json!({"train": {"id": "id"}})),
            "no-id.csv, line 250, column \"id\": the id is empty",
        ),
        (
            spec(lab.write("header.csv", "x0,region,arm,y\n\n")),
            "header.csv is empty: it has column names but no rows",
        ),
        (
            spec(lab.write("twice.csv", table.csv().replacen("x1", "x0", 1))),
            "two columns named \"x0\"",
        ),
        (
            spec(lab.write("cut.parquet", &table.parquet(DataType::Float64, 100)[..900])),
            "cut.parquet cannot be read as Parquet",
        ),
        (
            scoring(spec(lab.write("renamed.csv", table.csv().replacen("x1", "z", 1)))),
            "there is no column \"x1\" in ",
        ),
        (
            spec(lab.write("gain.csv", table.csv().replacen("id", "Gain", 1))),
            "score.keep: column \"Gain\" has the name of a column that scoring writes",
        ),
        (
            good(json!({"train": {"features": ["y"]}})),
            "column \"y\" is already train.outcome.column",
        ),
        (
            good(json!({"train": {"features": ["regoin"]}})),
            "did you mean \"region\"?",
        ),
        (
            good(json!({"train": {"learner": {"criterion": "KL"}}})),
            "KL needs an outcome of 0 or 1",
        ),
        (
            good(json!({"train": {"treatment": {"column": "id"}}})),
            "has more than 255 distinct values",
        ),
        (
            good(json!({"decision": {"costs": {"male": 1}}})),
            "decision.costs: there is no arm \"male\"",
        ),
        (
            good(json!({"train": null, "score": {"policy": "nowhere"}})),
            "score.policy: there is no policy at ",
        ),
        (
            good(json!({"output": {"path": "fine.csv/out"}})),
            "output.path: cannot ",
        ),
    ];
    for (spec, message) in bad_inputs(&lab.path("")).into_iter().chain(more) {
        let outcome = lab.run_with(&with(json!({"output": {"path": "out"}}), spec), &["--split-bytes=2000"]);
        assert!(outcome.failure().contains(message), "{message}: {}", outcome.errors);
        assert!(outcome.errors.contains(message), "{message}: {}", outcome.errors);
        assert_eq!(condition(&outcome.status, "Failed").unwrap()["reason"], "InvalidInput");
        assert!(!lab.path("out/latest.json").exists());
        for run in std::fs::read_dir(lab.path("out/runs")).into_iter().flatten() {
            assert!(!run.unwrap().path().join("result.json").exists());
        }
    }
}

#[test]
fn a_job_past_the_limits_is_refused_before_it_trains() {
    let lab = Lab::new();
    let wide = lab.run(&spec(lab.write("wide.csv", Table::experiment(3, 10_000).csv())));
    assert!(wide.failure().contains("10,001 columns match, and the limit is 10,000"));
    let learner = json!({"trees": 5000, "maxDepth": 16, "minLeafRows": 1});
    let large = lab.run(&with(
        spec(lab.write("data.csv", Table::experiment(1000, 1).csv())),
        json!({"train": {"learner": learner}}),
    ));
    assert!(large.failure().contains("could have 1,250,000 leaves"));
}

#[test]
fn a_store_on_plain_http_names_the_variable_that_allows_it() {
    let lab = Lab::new();
    let variables = [
        ("AWS_ENDPOINT", "http://127.0.0.1:9"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "key"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ];
    let mut command = lab.command(&lab.job_file(&spec("s3://bucket/data.csv")));
    let outcome = crate::support::Outcome::from(command.envs(variables).output().unwrap());
    assert!(outcome.failure().contains("AWS_ALLOW_HTTP=true"), "{outcome:?}");
}
