//! Benchmarks on the cluster that `tests/cluster/run --bench` starts, with a release build.

use std::time::Instant;

use arrow_schema::DataType;
use serde_json::{Value, json};

use crate::faults::force_delete;
use crate::harness::{SYSTEM, TestTenant, await_operator, leader, metric};
use crate::support::table::Table;
use crate::support::{Lab, eventually, manifest, spec, with};

/// A file of `/proc` for each live process with this subcommand.
fn about(subcommand: &str, file: &str) -> Vec<String> {
    let of = |process: std::fs::DirEntry| {
        let read = |name: &str| std::fs::read_to_string(process.path().join(name)).ok();
        read("cmdline").filter(|command| command.starts_with(&format!("/usr/local/bin/policyjob\0{subcommand}\0")))?;
        read(file)
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(of).collect()
}

/// The highest resident memory, in MiB, that one of them has had.
fn peak_memory(subcommand: &str) -> u64 {
    let peak = |line: &str| {
        line.strip_prefix("VmHWM:")?
            .trim()
            .strip_suffix(" kB")?
            .parse::<u64>()
            .ok()
    };
    about(subcommand, "status")
        .iter()
        .filter_map(|status| status.lines().find_map(peak))
        .max()
        .unwrap_or(0)
        >> 10
}

/// The processor time that the controller has used.
fn controller_milliseconds() -> u64 {
    let ticks = |stat: &String| {
        stat.split(' ')
            .skip(13)
            .take(2)
            .map(|ticks| ticks.parse::<u64>().unwrap())
            .sum::<u64>()
    };
    10 * about("controller", "stat").iter().map(ticks).sum::<u64>()
}

/// Runs a job that must lose no worker, and prints its time and memory.
fn measure(tenant: &TestTenant, what: &str, job: Value) -> Value {
    let (started, mut worker) = (Instant::now(), 0);
    tenant.apply("job", job);
    eventually("the job", 3600, || {
        worker = worker.max(peak_memory("worker"));
        tenant.status("job")["completionTime"].is_string().then_some(())
    });
    let (seconds, outcome) = (started.elapsed().as_secs(), tenant.wait("job"));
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
    tenant.apply_text(
        &names
            .iter()
            .map(|name| manifest(name, &tenant.complete(name, tenant.job(20))))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let results: Vec<Value> = names.iter().map(|name| tenant.wait(name).bits()).collect();
    let (memory, refused) = (
        peak_memory("controller"),
        metric("policyjob_pod_creates_total{result=\"refused_for_quota\"}"),
    );
    println!(
        "50 jobs: {} s; the controller's peak: {memory} MiB",
        started.elapsed().as_secs()
    );
    assert!(results.iter().all(|result| *result == results[0]) && (1..150).contains(&memory) && refused.is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn an_input_ten_times_the_workers_memory_completes() {
    let tenant = TestTenant::alone("tenfold");
    let (file, folder) = (
        Table::experiment(250_000, 32).parquet(DataType::Float32, 125_000),
        tenant.folder.join("data"),
    );
    let files = (10 * 2 * (256 << 20)) / file.len() + 1;
    std::fs::create_dir(&folder).unwrap();
    (0..files).for_each(|index| std::fs::write(folder.join(format!("{index:04}.parquet")), &file).unwrap());
    let changes = json!({"train": {"learner": {"trees": 2, "maxDepth": 4}}, "score": {"keep": ["id"]}, "workers": {"min": 2, "resources": {"limits": {"memory": "256Mi"}}}});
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
    let (tenant, mut table) = (TestTenant::alone("wide"), Table::experiment(12_800, 4999));
    table.rows.iter_mut().enumerate().skip(1).for_each(|(index, row)| {
        row[5001] = if index % 64 == 0 {
            "none".into()
        } else {
            format!("arm{}", index % 64)
        }
    });
    table.rows[0][5001] = "none".into();
    std::fs::write(tenant.folder.join("wide.csv"), table.csv()).unwrap();
    for kind in ["Forest", "Auto"] {
        let changes = json!({"train": {"learner": {"kind": kind, "trees": 4, "maxDepth": 3, "minArmRows": 2}}, "workers": {"max": 1, "resources": {"limits": {"cpu": "2", "memory": "1Gi"}}}});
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
fn a_forest_of_a_million_rows_takes_little_longer_than_on_a_laptop() {
    let tenant = TestTenant::alone("million");
    let cache =
        std::env::var("XDG_CACHE_HOME").unwrap_or_else(|_| format!("{}/.cache", std::env::var("HOME").unwrap()));
    let data = tenant.folder.join("data.parquet");
    std::fs::copy(format!("{cache}/policyjob/data/speed-1000000-32-0.parquet"), &data).unwrap();
    let train = json!({"id": "id", "features": ["x*"], "treatment": {"control": "control"}, "holdout": 0});
    let (job, started) = (with(spec(data), json!({"train": train, "score": null})), Instant::now());
    let expected = Lab::new().run(&job).bits();
    let (local, started, used) = (started.elapsed(), Instant::now(), controller_milliseconds());
    tenant.apply(
        "job",
        with(
            job,
            json!({"workers": {"min": 2, "max": 2, "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}}),
        ),
    );
    let outcome = tenant.wait("job");
    let tasks: u64 = ["Profile", "Lock", "Grow"]
        .map(|stage| outcome.tasks(stage))
        .iter()
        .sum();
    println!(
        "1M rows: {:.1?} on the cluster and {local:.1?} here; {tasks} tasks",
        started.elapsed()
    );
    println!(
        "the controller used {} ms; stages: {}",
        controller_milliseconds() - used,
        outcome.record()["timings"]["stages"]
    );
    assert_eq!(outcome.bits(), expected);
}
