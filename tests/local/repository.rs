//! The files that the repository ships are current, and do what they say.

use std::process::Command;

use policyjob::api::{check, yaml};

use crate::support::{BINARY, Lab, repository};

#[test]
fn the_checked_in_crds_are_the_generated_ones() {
    let generated = Command::new(BINARY).arg("crds").output().unwrap().stdout;
    for path in ["crds/crds.yaml", "charts/policyjob/templates/crds.yaml"] {
        assert!(
            std::fs::read(repository(path)).unwrap() == generated,
            "{path} is stale; run: cargo run -- crds > {path}"
        );
    }
    assert!(generated.len() < 256 << 10, "kubectl apply cannot take a larger one");
}

#[test]
fn the_coupon_example_prints_a_summary_and_finds_what_was_planted() {
    let lab = Lab::new();
    for name in ["coupons.yaml", "coupons-simulated.csv"] {
        std::fs::copy(repository("examples").join(name), lab.path(name)).unwrap();
    }
    let output = Command::new(BINARY).arg("run").arg(lab.path("coupons.yaml")).output().unwrap();
    let summary = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && summary.starts_with("coupons succeeded\n"), "{summary}");
    assert!(summary.contains("12,000 scored") && summary.contains("Personalize: the policy beats"), "{summary}");
}

#[test]
fn every_job_in_the_examples_and_the_docs_is_valid() {
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap();
    let examples = ["hillstrom.yaml", "gitops/marketing/job.yaml", "gitops/pharmacy/job.yaml"]
        .map(|name| read(repository("examples").join(name)));
    let pages = std::fs::read_dir(repository("docs"))
        .unwrap()
        .map(|page| page.unwrap().path())
        .chain([repository("README.md")])
        .map(read);
    let blocks = pages.flat_map(|page| {
        page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect::<Vec<_>>()
    });
    for text in blocks.chain(examples) {
        let documents = yaml::documents(&text).unwrap();
        if documents.iter().any(|document| document["kind"] == "PolicyJob") {
            assert_eq!(check::job(documents).err(), None, "{text}");
        }
    }
}
