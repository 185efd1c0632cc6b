//! Published experiments give the same result through kubectl as through `policyjob run`.

use serde_json::json;

use crate::harness::{TestTenant, workers};
use crate::support::{Lab, hillstrom, real_data, starbucks, with};

#[test]
#[ignore = "needs a cluster"]
fn hillstrom_on_both_nodes_equals_a_local_run() {
    let tenant = TestTenant::alone("hillstrom");
    let data = tenant.folder.join("hillstrom.csv");
    std::fs::copy(real_data("hillstrom.csv"), &data).unwrap();
    let lab = Lab::new();
    let job = with(hillstrom(&data), json!({"train": {"learner": {"trees": 200}}}));
    tenant.apply("hillstrom", with(job.clone(), json!({"workers": {"min": 2}})));
    let remote = tenant.wait("hillstrom");
    let local = lab.run(&job);
    assert_eq!(remote.bits(), local.bits());
    assert!(remote.scores() == local.scores());
    assert_eq!(local.scores().rows.len(), 64_000);
    let workers = workers(&remote);
    assert!(
        workers.iter().any(|worker| worker.node != workers[0].node),
        "{workers:?}"
    );
}

#[test]
#[ignore = "needs a cluster"]
fn starbucks_unquoted_no_means_the_same_through_kubectl() {
    let tenant = TestTenant::new("starbucks");
    let lab = Lab::new();
    let data = tenant.folder.join("starbucks.csv");
    std::fs::copy(real_data("starbucks_train.csv"), &data).unwrap();
    tenant.apply_text(&starbucks(&data, &tenant.complete("starbucks", json!({}))));
    let stored = tenant.kubectl(&[
        "get",
        "pj",
        "starbucks",
        "-o",
        "jsonpath={.spec.train.treatment.control} {.spec.decision.costs}",
    ]);
    assert_eq!(stored, "false {\"true\":0.15}");
    let local = lab.run_file(&lab.write("job.yaml", starbucks(&data, &json!({"output": {"path": "out"}}))));
    assert_eq!(tenant.wait("starbucks").bits(), local.bits());
}
