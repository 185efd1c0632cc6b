//! `helm upgrade` from 0.1.0, whose program `POLICYJOB_EARLIER` names and whose chart is in the repository's history.

use std::process::Command;

use serde_json::json;

use crate::harness::{SYSTEM, TestTenant, await_operator, get, items, kubectl, succeeded};
use crate::own_cluster::control;
use crate::own_cluster::helm::{helm, values, with_chart};
use crate::support::{Lab, object, repository, saved_trees, wait_until, with};

const FIRST_RELEASE: &str = "3f3de5a404ba0c3e4f46fb98aedc62094ef12824";

#[test]
#[ignore = "needs a cluster"]
fn a_job_that_the_first_release_began_ends_with_todays_bits_after_an_upgrade() {
    let program = std::env::var("POLICYJOB_EARLIER").expect("set POLICYJOB_EARLIER to a policyjob of 0.1.0");
    let tenant = TestTenant::alone("first");
    let lab = Lab::new();
    let mut archive = Command::new("git");
    archive
        .args(["archive", FIRST_RELEASE, "charts", "-o"])
        .arg(lab.path("chart.tar"));
    succeeded(archive.current_dir(repository("")).output().unwrap());
    succeeded(
        Command::new("tar")
            .args(["-xf", "chart.tar"])
            .current_dir(lab.path(""))
            .output()
            .unwrap(),
    );
    std::fs::copy(program, lab.path("policyjob")).unwrap();
    control(&[
        "image",
        "localhost/policyjob:first",
        lab.path("policyjob").to_str().unwrap(),
    ]);

    let todays = values();
    succeeded(helm(&["uninstall", "policyjob", "--wait"]));
    kubectl(&["delete", "crds", "--all"]);
    wait_until("the operator to go", 120, || {
        items(get(SYSTEM, &["daemonsets,pods,secrets,leases"])).is_empty()
    });
    let file = lab.write(
        "values.json",
        with(todays.clone(), json!({"image": {"tag": "first"}})).to_string(),
    );
    let chart = lab.path("charts/policyjob");
    succeeded(helm(&[
        "install",
        "policyjob",
        chart.to_str().unwrap(),
        "--wait",
        "-f",
        file.to_str().unwrap(),
    ]));
    await_operator();

    let job = tenant.job(1500);
    tenant.apply("job", job.clone());
    wait_until("the first trees", 300, || saved_trees(&tenant.folder.join("job")) >= 20);
    // The old chart's values are kept, so none of today's has its default.
    let tag = format!("--set=image.tag={}", todays["image"]["tag"].as_str().unwrap());
    succeeded(with_chart("upgrade", &["--reuse-values", &tag, "--wait"]));
    assert!(!tenant.folder.join("job/latest").exists(), "the upgrade came too late");

    let outcome = tenant.wait("job");
    assert_eq!(outcome.bits(), Lab::new().run(&job).bits());
    let schedule = json!({"schedule": "@yearly", "jobTemplate": {"spec": tenant.complete("job", job)}});
    tenant.apply_text(&object("PolicySchedule", "yearly", &schedule));
    tenant.kubectl(&[
        "wait",
        "policyschedule/yearly",
        "--for=condition=Ready",
        "--timeout=60s",
    ]);
}
