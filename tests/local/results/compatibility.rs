//! What users wrote and stored with a release keeps working. The fixtures are never regenerated, only added to.

use std::process::Command;

use policyjob::api::yaml;
use serde_json::json;

use crate::support::table::Table;
use crate::support::{BINARY, Lab, assert_whole, read_json, repository, with};

#[test]
fn each_learners_job_still_runs_and_its_result_still_gives_the_same_scores() {
    let release = repository("tests/fixtures/0.1.0");
    for learner in ["auto", "boosted", "forest", "tree", "optimal-tree"] {
        let lab = Lab::new();
        let result = release.join(learner);
        let record = read_json(result.join("result.json"));
        let job = format!("{learner}.yaml");
        assert_whole(&result);
        for name in ["experiment.csv", "customers.csv", &job] {
            std::fs::copy(release.join(name), lab.path(name)).unwrap();
        }
        let text = std::fs::read_to_string(lab.path(&job)).unwrap();
        let spec = yaml::documents(&text).unwrap()[0]["spec"].take();
        assert_eq!(
            lab.run_file(&lab.path(&job)).result()["rows"],
            record["rows"],
            "{learner}"
        );

        let score = json!({"input": spec["score"]["input"], "policy": result});
        let scored = lab.run(
            &json!({"score": score, "decision": {"budget": spec["decision"]["budget"]}, "output": {"format": "Csv"}}),
        );
        let found = Table::read_csv(&scored.folder().join("scores/part-00000.csv"));
        let expected = Table::read_csv(&result.join("scores/part-00000.csv"));
        assert!(found == expected, "{learner} gives other scores");
        assert_eq!(scored.result()["policySignature"], record["policySignature"]);

        let reusing = with(
            spec,
            json!({"train": {"contract": result.join("contract.json")}, "output": {"path": "again"}}),
        );
        assert_eq!(
            lab.run(&reusing).result()["contractSignature"],
            record["contractSignature"]
        );
        for (command, part) in [("show", "Rules"), ("export", "(SELECT CASE")] {
            let printed = Command::new(BINARY).arg(command).arg(&result).output().unwrap().stdout;
            assert!(
                String::from_utf8(printed).unwrap().contains(part),
                "{command} {learner}"
            );
        }
    }
}
