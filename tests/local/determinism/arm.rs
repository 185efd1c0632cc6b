//! An Arm processor gives this one's bits. `.ci/arm` builds the program that `POLICYJOB_TEST_ARM` names.

use std::process::Command;

use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, Outcome, auto_spec, programme, with};

const ROWS: usize = 4_000;

fn assert_same_on_arm(lab: &Lab, spec: &Value) {
    let program = std::env::var("POLICYJOB_TEST_ARM").expect("set POLICYJOB_TEST_ARM to a policyjob for aarch64");
    let mut emulated = Command::new("qemu-aarch64");
    emulated.arg(program).arg("run").arg(lab.job_file(spec)).arg("--json");
    let on_arm = Outcome::from(emulated.env("TMPDIR", lab.path("")).output().unwrap());

    let here = lab.run(spec);
    assert!(here.result()["scoresSignature"].is_string());
    assert_eq!(on_arm.bits(), here.bits(), "{spec}");
    assert_eq!(on_arm.evaluation(), here.evaluation(), "{spec}");
    assert!(on_arm.scores() == here.scores(), "{spec}");
}

#[test]
#[ignore = "needs qemu and a program for Arm"]
fn each_learner_gives_the_same_bits() {
    let lab = Lab::new();
    let data = lab.write(
        "data.parquet",
        Table::experiment(ROWS, 3).parquet(DataType::Float32, ROWS),
    );
    for kind in ["Auto", "Boosted", "Forest", "Tree", "OptimalTree"] {
        let learner = json!({"train": {"learner": {"kind": kind}}});
        assert_same_on_arm(&lab, &with(auto_spec(&data), learner));
    }
}

#[test]
#[ignore = "needs qemu and a program for Arm"]
fn a_derived_feature_estimated_propensities_limits_and_a_comparison_give_the_same_bits() {
    let lab = Lab::new();
    let data = lab.write("data.csv", programme::table(ROWS).csv());
    let derive = json!({"x_log": "ln(basket) * exp(0.1 * x0) + power(basket, 0.3)"});
    let train = json!({"train": {"input": {"derive": derive}, "treatment": {"assignment": "Observational"}}});
    let changes = [programme::limits(ROWS), programme::evidence(&data), train];
    assert_same_on_arm(&lab, &changes.into_iter().fold(programme::job(&data), with));
}
