//! Benchmarks on the cluster that `tests/cluster/run --bench` starts, with a release build.

use std::time::Instant;

use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::harness::{SYSTEM, TestTenant, await_operator, force_delete, leader, metric};
use crate::support::table::Table;
use crate::support::{Lab, manifest, spec, wait_until, with};

/// The places of a process's user and system time in `/proc/PID/stat`.
const STAT_TIME_FIELDS: [usize; 2] = [13, 14];
const MILLISECONDS_PER_TICK: u64 = 10;

/// A file of `/proc` for each live process with this subcommand.
fn proc_files(subcommand: &str, file: &str) -> Vec<String> {
    let prefix = format!("/usr/local/bin/policyjob\0{subcommand}\0");
    let mut found = Vec::new();
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let read = |name: &str| std::fs::read_to_string(process.path().join(name)).ok();
        if read("cmdline").is_some_and(|command| command.starts_with(&prefix)) {
            found.extend(read(file));
        }
    }
    found
}

/// The highest resident memory, in MiB, that a process with this subcommand has had.
fn peak_memory(subcommand: &str) -> u64 {
    let peak_kib = |status: &String| {
        let value = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        value.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    let highest = proc_files(subcommand, "status").iter().filter_map(peak_kib).max();
    highest.unwrap_or(0) / 1024
}

/// The processor time that the controller has used.
fn controller_milliseconds() -> u64 {
    let mut ticks = 0;
    for stat in proc_files("controller", "stat") {
        let fields: Vec<&str> = stat.split(' ').collect();
        for place in STAT_TIME_FIELDS {
            ticks += fields[place].parse::<u64>().unwrap();
        }
    }
    ticks * MILLISECONDS_PER_TICK
}

/// Runs a job that must lose no worker, and prints its time and memory.
fn measure(tenant: &TestTenant, what: &str, job: Value) -> Value {
    let started = Instant::now();
    let mut worker = 0;
    tenant.apply("job", job);
    wait_until("the job", 3600, || {
        worker = worker.max(peak_memory("worker"));
        tenant.status("job")["completionTime"].is_string()
    });
    let seconds = started.elapsed().as_secs();
    let outcome = tenant.wait("job");
    let [shuffle, controller] = ["shuffle", "controller"].map(peak_memory);
    println!("{what}: {seconds} s; peak MiB: worker {worker}, shuffle service {shuffle}, controller {controller}");
    assert!(tenant.events("job", "OOMKilled").is_empty());
    outcome.bits()
}

#[test]
#[ignore = "needs a cluster"]
fn fifty_small_jobs_share_four_pods() {
    let tenant = TestTenant::alone("fifty");
    force_delete(SYSTEM, &[leader()]);
    await_operator();
    tenant.quota("team", json!({"hard": {"pods": "4"}}));
    let names: Vec<String> = (0..50).map(|index| format!("job{index:02}")).collect();
    let started = Instant::now();
    let job = |name: &String| manifest(name, &tenant.complete(name, tenant.job(20)));
    let manifests: Vec<String> = names.iter().map(job).collect();
    tenant.apply_text(&manifests.join("\n"));
    let results: Vec<Value> = names.iter().map(|name| tenant.wait(name).bits()).collect();
    let memory = peak_memory("controller");
    let refused = metric("policyjob_pod_creates_total{result=\"refused_for_quota\"}");
    println!(
        "50 jobs: {} s; the controller's peak: {memory} MiB",
        started.elapsed().as_secs()
    );
    assert!(results.iter().all(|result| *result == results[0]));
    assert!((1..150).contains(&memory));
    assert!(refused.is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn an_input_ten_times_the_workers_memory_completes() {
    let tenant = TestTenant::alone("tenfold");
    let file = Table::experiment(250_000, 32).parquet(DataType::Float32, 125_000);
    let folder = tenant.folder.join("data");
    let memory_of_two_workers = 2 * (256 << 20);
    let files = 10 * memory_of_two_workers / file.len() + 1;
    std::fs::create_dir(&folder).unwrap();
    for index in 0..files {
        std::fs::write(folder.join(format!("{index:04}.parquet")), &file).unwrap();
    }
    let changes = json!({
        "train": {"learner": {"trees": 2, "maxDepth": 4}},
        "score": {"keep": ["id"]},
        "workers": {"min": 2, "resources": {"limits": {"memory": "256Mi"}}},
    });
    let what = format!(
        "{} MiB of Parquet, {} rows, on two workers of 256 MiB",
        (files * file.len()) >> 20,
        files * 250_000
    );
    assert_eq!(
        measure(&tenant, &what, with(spec(folder), changes))["rows"]["scored"],
        files * 250_000
    );
}

#[test]
#[ignore = "needs a cluster"]
fn five_thousand_features_and_64_arms_fit_one_worker_of_1_gib() {
    let tenant = TestTenant::alone("wide");
    let table = Table::experiment(12_800, 4999).rewritten("arm", |row, _| match row % 64 {
        0 => "none".into(),
        arm => format!("arm{arm}"),
    });
    std::fs::write(tenant.folder.join("wide.csv"), table.csv()).unwrap();
    for kind in ["Forest", "Auto"] {
        let changes = json!({
            "train": {"learner": {"kind": kind, "trees": 4, "maxDepth": 3, "minArmRows": 2}},
            "workers": {"max": 1, "resources": {"limits": {"cpu": "2", "memory": "1Gi"}}},
        });
        let what = format!("5,000 features and 64 arms, {kind}");
        let result = measure(&tenant, &what, with(spec(tenant.folder.join("wide.csv")), changes));
        assert_eq!(result["decision"]["actions"].as_object().unwrap().len(), 64);
        assert!(kind == "Auto" || result["rootSplit"].is_object());
        tenant.kubectl(&["delete", "pj", "job"]);
        tenant.await_no_pods();
    }
}

#[test]
#[ignore = "needs a cluster, and the data that `benches/run speed` draws"]
fn a_million_rows_take_little_longer_than_on_a_laptop() {
    let tenant = TestTenant::alone("million");
    let cache =
        std::env::var("XDG_CACHE_HOME").unwrap_or_else(|_| format!("{}/.cache", std::env::var("HOME").unwrap()));
    let data = tenant.folder.join("data.parquet");
    std::fs::copy(format!("{cache}/policyjob/data/speed-1000000-32-0.parquet"), &data).unwrap();
    for kind in ["Forest", "Auto"] {
        let train =
            json!({"id": "id", "features": ["x*"], "treatment": {"control": "control"}, "learner": {"kind": kind}});
        let job = with(spec(&data), json!({"train": train, "score": null}));
        let started = Instant::now();
        let expected = Lab::new().run(&job).bits();
        let local = started.elapsed();

        let started = Instant::now();
        let used = controller_milliseconds();
        let name = kind.to_lowercase();
        tenant.apply(&name, with(job, json!({"workers": {"min": 2, "max": 2}})));
        let outcome = tenant.wait(&name);
        let on_cluster = started.elapsed();
        println!("{kind} on 1M rows: {on_cluster:.1?} on the cluster and {local:.1?} here");
        println!(
            "the controller used {} ms; stages: {}",
            controller_milliseconds() - used,
            outcome.record()["timings"]["stages"]
        );
        assert_eq!(outcome.bits(), expected);
        tenant.await_no_pods();
    }
}
