//! The files that the repository ships are current, and do what they say.

use std::process::Command;

use policyjob::api::{check, yaml};

use crate::support::{BINARY, Lab, repository, shipped};

/// `kubectl apply` keeps a copy of the object in an annotation, which holds this much.
const MAX_APPLIED_BYTES: usize = 256 << 10;

#[test]
fn the_checked_in_crds_are_the_generated_ones() {
    let generated = Command::new(BINARY).arg("crds").output().unwrap().stdout;
    for path in ["crds/crds.yaml", "charts/policyjob/files/crds.yaml"] {
        assert!(
            std::fs::read(repository(path)).unwrap() == generated,
            "{path} is stale; run: cargo run -- crds > {path}"
        );
    }
    for definition in yaml::documents(&String::from_utf8(generated).unwrap()).unwrap() {
        assert!(
            definition.to_string().len() < MAX_APPLIED_BYTES,
            "kubectl apply cannot take a larger one"
        );
    }
}

#[test]
fn the_coupon_example_prints_a_summary_and_finds_what_was_planted() {
    let lab = Lab::new();
    for name in ["coupons.yaml", "coupons-simulated.csv"] {
        std::fs::copy(repository("examples").join(name), lab.path(name)).unwrap();
    }
    let output = Command::new(BINARY)
        .arg("run")
        .arg(lab.path("coupons.yaml"))
        .output()
        .unwrap();
    let summary = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{summary}");
    assert!(summary.starts_with("coupons succeeded\n"), "{summary}");
    assert!(summary.contains("12,000 scored"), "{summary}");
    assert!(summary.contains("Personalize: the policy beats"), "{summary}");
}

#[test]
fn the_programme_example_fills_its_call_centre_and_keeps_its_budget() {
    let lab = Lab::new();
    for name in ["programme.yaml", "programme-simulated.csv"] {
        std::fs::copy(repository("examples").join(name), lab.path(name)).unwrap();
    }
    let outcome = lab.run_file(&lab.path("programme.yaml"));
    let decided = &outcome.result()["decision"];
    assert_eq!(outcome.result()["evaluation"]["verdict"], "Personalize");
    assert_eq!(decided["actions"]["call"], 600);
    assert!((19_950.0..=20_000.0).contains(&decided["spend"].as_f64().unwrap()));
    assert_eq!(outcome.warnings(), "");
}

#[test]
fn every_job_in_the_examples_and_the_docs_is_valid() {
    for text in shipped::manifests() {
        // The cluster tests give every block to the API server.
        for document in yaml::documents(&text).unwrap().into_iter().filter(check::is_ours) {
            assert_eq!(check::resource(document).err(), None, "{text}");
        }
    }
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Command::new(BINARY)
            .args(["completions", shell])
            .output()
            .unwrap()
            .stdout;
        assert!(String::from_utf8(script).unwrap().contains("verify"), "{shell}");
    }
}
