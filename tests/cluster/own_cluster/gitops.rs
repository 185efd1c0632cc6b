//! The GitOps example as it is shipped, but with a job each minute, and with `noWorseThanLatest` as the only gate.

use jiff::ToSpan;
use policyjob::api::yaml;
use serde_json::{Value, json};

use super::minio::{Minio, SECRET_KEY};
use crate::harness::{TestTenant, get, items, kubectl, kubectl_succeeds, succeeded, text, try_kubectl};
use crate::support::table::Table;
use crate::support::{condition, eventually, repository};

const ROWS: usize = 6000;

/// How one of the example's tenants names its data.
struct ExampleTenant {
    name: &'static str,
    zone: &'static str,
    /// For id, x0, x1, region, arm and y.
    columns: [&'static str; 6],
    training: &'static str,
    log: &'static str,
    scored: &'static str,
}

const TENANTS: [ExampleTenant; 2] = [
    ExampleTenant {
        name: "marketing",
        zone: "Europe/Paris",
        columns: ["customer_id", "recency", "spend", "region", "mail", "visit"],
        training: "experiment/earlier.csv",
        log: "experiment/last-week.csv",
        scored: "customers",
    },
    ExampleTenant {
        name: "pharmacy",
        zone: "America/Chicago",
        columns: [
            "patient_id",
            "age",
            "prescriptions",
            "days_late",
            "reminder",
            "missed_refill",
        ],
        training: "trial/trial.csv",
        log: "validation/trial.csv",
        scored: "patients",
    },
];

impl ExampleTenant {
    fn day(&self, days_ago: i32) -> String {
        let today = jiff::Timestamp::now().in_tz(self.zone).unwrap().date();
        (today - days_ago.days()).to_string()
    }

    fn csv(&self, table: &Table, days_ago: i32) -> String {
        let table = table.clone().changed("arm", |arm| arm.replace("mail", "offer"));
        let mut table = match self.name {
            "pharmacy" => table.changed("y", |outcome| (-outcome.parse::<f64>().unwrap()).to_string()),
            _ => table,
        };
        table.names = self.columns.map(String::from).into();
        let day = self.day(days_ago);
        table.with_column("day", |_| day.clone()).csv()
    }

    fn train_on(&self, store: &Minio, table: &Table) {
        store.write(&format!("{}/{}", self.name, self.training), self.csv(table, 30));
    }

    /// Waits for a job of a schedule to succeed with a status that is wanted.
    fn next_status(&self, schedule: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("a job of {schedule} in {}", self.name), 300, || {
            let jobs = items(get(
                self.name,
                &["pj", "-l", &format!("policyjob.dev/schedule={schedule}")],
            ));
            let mut statuses = jobs.into_iter().map(|job| job["status"].clone());
            statuses.find(|status| {
                assert_eq!(condition(status, "Failed"), None);
                status["phase"] == "Succeeded" && is_wanted(status)
            })
        })
    }

    fn latest(&self, store: &Minio) -> Value {
        store.read_json(&format!("{}/policies/weekly/latest.json", self.name))["run"].clone()
    }
}

fn sped_up_example() -> String {
    let tree = kubectl(&["kustomize", repository("examples/gitops").to_str().unwrap()]);
    let mut documents = yaml::documents(&tree).unwrap();
    for document in &mut documents {
        match document["kind"].as_str() {
            Some("PolicySchedule") => {
                document["spec"]["schedule"] = json!("* * * * *");
                if let Some(Value::Object(gate)) = document.pointer_mut("/spec/jobTemplate/spec/output/promoteIf") {
                    gate.retain(|condition, _| condition == "noWorseThanLatest");
                }
            }
            // The test's nodes have no room for four workers of a whole CPU.
            Some("PolicyPool") => {
                document["spec"]["workerDefaults"]["resources"] = json!({
                    "requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"},
                })
            }
            _ => {}
        }
    }
    json!({"apiVersion": "v1", "kind": "List", "items": documents}).to_string()
}

#[test]
#[ignore = "needs a cluster"]
fn a_retrain_on_shuffled_outcomes_is_held_back_while_the_nights_go_on_and_a_sound_one_is_promoted() {
    let _turn = TestTenant::new("gitops");
    let store = Minio::new(9006, &TENANTS.map(|tenant| tenant.name));
    let [first, second, log] = &Table::experiment(3 * ROWS, 2).parts(3)[..] else {
        unreachable!()
    };
    for tenant in &TENANTS {
        tenant.train_on(&store, first);
        store.write(&format!("{}/{}", tenant.name, tenant.log), tenant.csv(log, 2));
        // Midnight may pass during the test.
        for days_ago in 0..2 {
            let key = format!("{}/{}/day={}/all.csv", tenant.name, tenant.scored, tenant.day(days_ago));
            store.write(&key, tenant.csv(log, days_ago));
        }
    }
    let tree = sped_up_example();
    let on_tree = |arguments: &[&str]| succeeded(try_kubectl(&[arguments, &["-f", "-"]].concat(), &tree));
    on_tree(&["apply", "--server-side"]);
    for tenant in &TENANTS {
        succeeded(try_kubectl(
            &["-n", tenant.name, "apply", "-f", "-"],
            &store.secret("storage", SECRET_KEY),
        ));
    }

    let mut in_use = Vec::new();
    for tenant in &TENANTS {
        let trained = tenant.next_status("weekly-retrain", |_| true);
        tenant.train_on(&store, &second.clone().with_shuffled("y"));
        assert_eq!(tenant.latest(&store), trained["runId"]);
        in_use.push(trained);
    }

    for (tenant, in_use) in TENANTS.iter().zip(&in_use) {
        let broken = tenant.next_status("weekly-retrain", |status| status["runId"] != in_use["runId"]);
        assert_eq!(condition(&broken, "Promoted"), None);
        assert!(broken["result"]["overLatest"]["high"].as_f64().unwrap() < 0.0);
        assert_eq!(tenant.latest(&store), in_use["runId"]);
        let schedule = get(tenant.name, &["policyschedule", "weekly-retrain"]);
        assert_eq!(schedule["status"]["lastJob"]["outcome"], "HeldBack");
    }
    for (tenant, in_use) in TENANTS.iter().zip(&in_use) {
        let held_back_at =
            text(&get(tenant.name, &["policyschedule", "weekly-retrain"])["status"]["lastJob"]["completionTime"]);
        let night = tenant.next_status("nightly-scores", |status| text(&status["startTime"]) >= held_back_at);
        assert_eq!(night["result"]["policySignature"], in_use["result"]["policySignature"]);
    }

    for tenant in &TENANTS {
        let is_idle = || get(tenant.name, &["policyschedule", "weekly-retrain"])["status"]["active"].is_null();
        eventually("the retrain to end", 120, || is_idle().then_some(()));
        tenant.train_on(&store, second);
    }
    for (tenant, in_use) in TENANTS.iter().zip(&in_use) {
        let is_new = |status: &Value| status["runId"] != in_use["runId"] && condition(status, "Promoted").is_some();
        let sound = tenant.next_status("weekly-retrain", is_new);
        assert_eq!(tenant.latest(&store), sound["runId"]);
    }

    assert_eq!(on_tree(&["diff", "--server-side"]), "");
    let may = |namespace: &str| {
        let user = "--as=system:serviceaccount:marketing:deployer";
        kubectl_succeeds(&["auth", "can-i", "create", "policyschedules", "-n", namespace, user])
    };
    assert!(may("marketing") && !may("pharmacy"));
    kubectl(&["delete", "namespace", "marketing", "pharmacy", "--wait=false"]);
}
