//! `policyjob check`, and running a schedule's job on this machine.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{BINARY, Lab, Outcome, Printed, manifest, object, read_json, repository, spec, with};

fn check(documents: &[String]) -> Printed {
    let mut command = Command::new(BINARY);
    command
        .args(["check", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(documents.join("\n---\n").as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    Printed {
        code: output.status.code(),
        text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    }
}

fn job(changes: Value) -> Value {
    with(
        with(spec("s3://crm/spring"), json!({"output": {"path": "s3://crm/out"}})),
        changes,
    )
}

fn template(container: Value) -> Value {
    json!({"template": {"spec": {"containers": [container]}}})
}

fn schedule(changes: Value, job_changes: Value) -> String {
    let spec = json!({"schedule": "@daily", "jobTemplate": {"spec": job(job_changes)}});
    object("PolicySchedule", "nightly", &with(spec, changes))
}

#[test]
fn every_fault_of_a_file_is_named_with_its_object() {
    let misspelt = template(json!({"name": "worker", "envForm": []}));
    let filtered = |sql: &str| json!({"score": {"input": {"where": sql}}});
    let faults = [
        (
            manifest("a", &job(json!({"workers": misspelt}))),
            "PolicyJob a: workers.template.spec.containers[0].envForm",
        ),
        (
            manifest("b", &job(json!({"workers": template(json!({"name": "wroker"}))}))),
            "\"wroker\" has no image",
        ),
        (
            manifest("c", &job(json!({"output": {"path": "/data/out"}}))),
            "not on a volume that all workers share",
        ),
        (manifest("d", &job(filtered("x1 >"))), "PolicyJob d: score.input.where"),
        (manifest("e", &job(json!({"after": ["e"]}))), "is its own name"),
        (manifest("Spring_2", &job(json!({}))), "metadata.name"),
        (object("PolicyJobs", "f", &job(json!({}))), "did you mean \"PolicyJob\""),
        (
            object("PolicyPool", "g", &json!({"workerDefaults": misspelt})),
            "PolicyPool g: workerDefaults.template.spec",
        ),
        (schedule(json!({"schedule": "0 0 2 * * *"}), json!({})), "five fields"),
        (schedule(json!({"schedule": "0 0 30 2 *"}), json!({})), "never comes"),
        (
            schedule(json!({"schedule": "CRON_TZ=UTC 0 0 * * *"}), json!({})),
            "set spec.timeZone",
        ),
        (
            schedule(json!({"timeZone": "Europe/Pariss"}), json!({})),
            "did you mean \"Europe/Paris\"",
        ),
        (
            schedule(
                json!({}),
                json!({"output": {"path": "s3://crm/$(date)", "keepRuns": 3}}),
            ),
            "take $(date) out of it",
        ),
        (schedule(json!({}), filtered("day = $(date)")), "outside quotes"),
        (
            schedule(json!({}), json!({"workers": misspelt})),
            "in spec.jobTemplate: workers.template",
        ),
    ];
    let mut documents: Vec<String> = faults.iter().map(|(document, _)| document.clone()).collect();
    documents.push(schedule(json!({}), filtered("day = DATE '$(date-1d)'")));
    documents.push("{apiVersion: v1, kind: Namespace, metadata: {name: crm}}".into());

    let Printed { code, text } = check(&documents);
    assert_eq!(code, Some(2), "{text}");
    for (_, cause) in faults {
        assert!(text.contains(cause), "{cause}: {text}");
    }
    assert!(
        text.contains("PolicySchedule nightly: ok") && text.contains("15 of 16 did not pass"),
        "{text}"
    );
    assert_eq!(check(&documents[16..]).code, Some(2));
}

#[test]
fn a_job_is_checked_with_the_defaults_of_its_pool() {
    let local = |pool: Value| manifest("job", &job(json!({"output": {"path": "/data/out"}, "pool": pool})));
    let pool = |name: &str, folder: &str| {
        let mounted = template(json!({"name": "worker", "volumeMounts": [{"name": "data", "mountPath": folder}]}));
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
        let defaults = with(mounted, json!({"template": {"spec": {"volumes": [volume]}}}));
        object("PolicyPool", name, &json!({"workerDefaults": defaults}))
    };
    assert_eq!(check(&[local(Value::Null), pool("default", "/data")]).code, Some(0));
    assert_eq!(check(&[local(json!("crm")), pool("crm", "/other")]).code, Some(2));
    let unseen = check(&[local(json!("unseen"))]);
    assert_eq!(unseen.code, Some(0));
    assert!(unseen.text.contains("no PolicyPool \"unseen\""), "{}", unseen.text);
}

#[test]
fn a_date_in_a_plain_job_is_warned_of() {
    let warns = |path: &str| {
        let Printed { code, text } = check(&[manifest("job", &job(json!({"output": {"path": path}})))]);
        assert_eq!(code, Some(0));
        text.contains("only a PolicySchedule fills it in")
    };
    assert!(warns("s3://crm/$(date-1d)") && !warns("s3://crm/out"));
}

#[test]
fn one_of_a_files_jobs_is_chosen_by_its_name() {
    let lab = Lab::new();
    lab.write("data.csv", Table::experiment(600, 1).csv());
    let document = |name| manifest(name, &with(spec("data.csv"), json!({"output": {"path": name}})));
    let file = lab.write("jobs.yaml", ["first", "second"].map(document).join("\n---\n"));
    let run = |flags: &[&str]| Outcome::from(lab.command(&file).args(flags).output().unwrap());

    assert!(run(&[]).errors.contains("with --name"));
    assert_eq!(run(&["--name=third"]).code, Some(2));
    run(&["--name=second"]).result();
    assert!(lab.path("second/latest.json").exists() && !lab.path("first").exists());
}

#[test]
fn the_gitops_example_passes() {
    let files = [
        "tenant/tenant.yaml",
        "marketing/schedules.yaml",
        "pharmacy/schedules.yaml",
    ];
    let mut command = Command::new(BINARY);
    let output = command
        .arg("check")
        .args(files)
        .current_dir(repository("examples/gitops"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8(output.stdout).unwrap().matches(": ok\n").count(), 6);
}

#[test]
fn a_schedule_runs_here_for_a_past_day_without_moving_latest_and_for_today_with() {
    let lab = Lab::new();
    let table = Table::experiment(600, 1);
    lab.write("2024-02-29.csv", table.csv());
    let run = |job: Value, flags: &[&str]| -> Outcome {
        let job = with(
            job,
            json!({"train": {"learner": {"kind": "Tree"}}, "output": {"path": "out"}}),
        );
        let spec = json!({"schedule": "@daily", "timeZone": "Asia/Tokyo", "jobTemplate": {"spec": job}});
        let file = lab.write("schedule.yaml", object("PolicySchedule", "nightly", &spec));
        lab.command(&file).args(flags).output().unwrap().into()
    };

    let past = run(spec("$(date-1d).csv"), &["--date=2024-03-01"]);
    assert_eq!(past.result()["rows"]["scored"], 600);
    assert!(!lab.path("out/latest.json").exists());
    assert!(
        run(spec("$(date).csv"), &["--date=2999-01-01"])
            .errors
            .contains("has not come yet")
    );

    let until_today = json!({"score": {"input": {"where": "DATE '$(date)' > DATE '2025-01-01'"}}});
    let today = run(with(spec("2024-02-29.csv"), until_today), &[]);
    assert_eq!(today.result()["rows"]["scored"], 600);
    assert_eq!(read_json(lab.path("out/latest.json"))["run"], today.status["runId"]);
}
