//! The soak: two tenants' schedules for an hour, under random faults. `POLICYJOB_SOAK_MINUTES` sets another length.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use policyjob_worker::output::record::Summary;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::harness::{
    SYSTEM, TestTenant, await_operator, get, items, leader, metric_sum, system_pods, text, try_kubectl,
};
use crate::own_cluster::helm::ChangedRelease;
use crate::own_cluster::minio::{Minio, SECRET_KEY, with_secret};
use crate::own_cluster::{control, process_of};
use crate::support::table::Table;
use crate::support::{Lab, auto_spec, object, spec, wait_until, with};

const KEPT_RUNS: usize = 2;
/// How much a process may grow over the last two thirds, in which the controller is spared so that a leak would show.
const MOST_GROWTH_KIB: u64 = 20 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SoakFault {
    Workers,
    ShufflePod,
    Store,
    Node,
    Controller,
}

/// The last that was seen of each job, by namespace, time and UID.
type SeenJobs = BTreeMap<(String, i64), BTreeMap<String, Value>>;

fn watch_jobs(is_over: &AtomicBool) -> SeenJobs {
    let mut seen = SeenJobs::new();
    loop {
        let is_last_look = is_over.load(Ordering::Relaxed);
        for job in items(get(
            SYSTEM,
            &["pj", "--all-namespaces", "-l", "policyjob.dev/scheduled-time"],
        )) {
            let metadata = &job["metadata"];
            let time = text(&metadata["labels"]["policyjob.dev/scheduled-time"])
                .parse()
                .unwrap();
            let of_time = seen.entry((text(&metadata["namespace"]), time)).or_default();
            of_time.insert(text(&metadata["uid"]), job["status"].clone());
        }
        if is_last_look {
            return seen;
        }
        std::thread::sleep(Duration::from_secs(3));
    }
}

/// A result without what differs between jobs. It is typed, since the API server writes 0.0 as 0.
fn bits(result: &Value) -> Summary {
    Summary {
        path: String::new(),
        reused: false,
        ..serde_json::from_value(result.clone()).unwrap()
    }
}

fn resident_kib(pod: &Value) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process_of(pod))).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    value.trim().strip_suffix(" kB").unwrap().parse().unwrap()
}

/// That of the leader, and of the shuffle service on its node.
fn operator_kib() -> [u64; 2] {
    let controller = get(SYSTEM, &["pod", &leader()]);
    let shuffles = system_pods("shuffle");
    let beside = shuffles
        .iter()
        .find(|pod| pod["spec"]["nodeName"] == controller["spec"]["nodeName"]);
    [resident_kib(&controller), resident_kib(beside.unwrap())]
}

fn kill(namespace: &str, what: &[&str]) {
    // The pod may have gone by itself meanwhile.
    try_kubectl(
        &[&["-n", namespace, "delete", "pod", "--force", "--grace-period=0"], what].concat(),
        "",
    );
}

fn strike(fault: SoakFault, rng: &mut ChaCha8Rng, tenant: &TestTenant, store: &mut Minio) {
    let outage = Duration::from_secs(rng.random_range(20..100));
    let other_node = || match get(SYSTEM, &["pod", &leader()])["spec"]["nodeName"].as_str() {
        Some("node1") => "2",
        _ => "1",
    };
    match fault {
        SoakFault::Workers => kill(&tenant.name, &["--all"]),
        SoakFault::ShufflePod => {
            let on_node = format!("--field-selector=spec.nodeName=node{}", other_node());
            kill(SYSTEM, &["-l", "app.kubernetes.io/component=shuffle", &on_node]);
        }
        SoakFault::Controller => kill(SYSTEM, &[&leader()]),
        SoakFault::Store => {
            store.stop();
            std::thread::sleep(outage);
            store.start();
        }
        SoakFault::Node => {
            let node = other_node();
            control(&["stop-node", node]);
            std::thread::sleep(outage);
            control(&["start-node", node]);
        }
    }
    await_operator();
}

#[test]
#[ignore = "needs a cluster"]
fn two_tenants_schedules_lose_no_time_and_leave_nothing_behind() {
    let minutes = std::env::var("POLICYJOB_SOAK_MINUTES").map_or(60, |text| text.parse().unwrap());
    let length = Duration::from_secs(60 * minutes);
    let first = TestTenant::alone("forest");
    let second = first.neighbour("auto");
    let _release = ChangedRelease::new("controller.replicas=2");
    let mut store = Minio::new(9008, &["bucket"]);

    // A file with no row that counts makes the next job a new run, with the same bits.
    let lab = Lab::new();
    let table = Table::experiment(20_000, 6);
    let filler = table
        .with_rows(&table.rows[..1])
        .changed("id", |_| "filler".into())
        .csv();
    let file = lab.write("in/data.csv", table.csv());
    store.upload(&file, "bucket/in/data.csv");
    let input = json!({"input": {"where": "id <> 'filler'"}});
    let filtered = json!({"train": input, "score": input});
    let jobs = |path: &str| {
        let forest = with(spec(path), json!({"train": {"learner": {"trees": 150}}}));
        [forest, auto_spec(path)].map(|job| with(job, filtered.clone()))
    };

    let tenants = [&first, &second];
    for (tenant, job) in tenants.iter().zip(jobs("s3://bucket/in/")) {
        tenant.apply_text(&store.secret("storage", SECRET_KEY));
        tenant.quota("team", json!({"hard": {"pods": "3"}}));
        let output = json!({"path": format!("s3://bucket/{}", tenant.name), "keepRuns": KEPT_RUNS, "keepFor": "5m"});
        let job = with(
            job,
            json!({"output": output, "backoffLimit": 0, "workers": {"template": with_secret("storage")}}),
        );
        let spec = json!({"schedule": "* * * * *", "jobTemplate": {"spec": tenant.complete("job", job)}});
        tenant.apply_text(&object("PolicySchedule", "soak", &spec));
    }

    let is_over = AtomicBool::new(false);
    let mut struck = BTreeMap::new();
    let mut memory = Vec::new();
    let seen = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| watch_jobs(&is_over));
        let _ends_watcher = SetOnDrop(&is_over);
        let mut rng = ChaCha8Rng::seed_from_u64(18);
        let began = Instant::now();
        for round in 0.. {
            if began.elapsed() > length {
                break;
            }
            store.write(&format!("bucket/in/filler-{round}.csv"), &filler);
            let tenant = tenants.choose(&mut rng).unwrap();
            wait_until("a job to be under way", 300, || {
                tenant.pods().iter().any(|pod| pod["status"]["phase"] == "Running")
            });
            std::thread::sleep(Duration::from_millis(rng.random_range(0..2000)));

            let is_early = began.elapsed() < length / 3;
            if !is_early {
                memory.push(operator_kib());
            }
            let faults = [
                SoakFault::Workers,
                SoakFault::ShufflePod,
                SoakFault::Store,
                SoakFault::Node,
            ];
            let fault = match is_early && round % 3 == 0 {
                true => SoakFault::Controller,
                false => *faults.choose(&mut rng).unwrap(),
            };
            *struck.entry(fault).or_insert(0) += 1;
            println!("at {} s: {fault:?}", began.elapsed().as_secs());
            strike(fault, &mut rng, tenant, &mut store);
            std::thread::sleep(Duration::from_secs(20));
        }

        for tenant in tenants {
            tenant.kubectl(&[
                "patch",
                "policyschedule",
                "soak",
                "--type=merge",
                "-p",
                r#"{"spec": {"suspend": true}}"#,
            ]);
        }
        for tenant in tenants {
            let is_idle = || get(&tenant.name, &["policyschedule", "soak"])["status"]["active"].is_null();
            wait_until("the last jobs", 600, is_idle);
            tenant.await_no_pods();
        }
        is_over.store(true, Ordering::Relaxed);
        watcher.join().unwrap()
    });

    println!("faults: {struck:?}; KiB of the controller and a shuffle service: {memory:?}");
    for (tenant, job) in tenants.iter().zip(jobs("in")) {
        let expected = bits(lab.run(&job).result());
        let own: Vec<_> = seen
            .iter()
            .filter(|((namespace, _), _)| *namespace == tenant.name)
            .collect();
        let mut runs = BTreeSet::new();
        for (place, ((_, time), statuses)) in own.iter().enumerate() {
            assert_eq!(*time, own[0].0.1 + 60 * place as i64, "a time was lost");
            let [status] = statuses.values().collect::<Vec<_>>()[..] else {
                panic!("{time} had several jobs");
            };
            assert_eq!(bits(&status["result"]), expected, "{status}");
            runs.insert(text(&status["runId"]));
        }
        assert!(own.len() as u64 >= minutes);
        assert_eq!(items(get(&tenant.name, &["pj"])).len(), 3);

        let folders = |name: &str| {
            std::fs::read_dir(store.path(&format!("bucket/{}/{name}", tenant.name))).map_or(0, Iterator::count)
        };
        println!(
            "{}: {} times, {} runs; left: {} runs, {} work folders",
            tenant.name,
            own.len(),
            runs.len(),
            folders("runs"),
            folders("work")
        );
        assert!(folders("runs") <= 6 + KEPT_RUNS && folders("work") <= 1);
    }
    wait_until("the blocks to go", 60, || {
        metric_sum("policyjob_shuffle_stored_bytes") == 0.0
    });
    assert_eq!(metric_sum("policyjob_shuffle_reserved_bytes"), 0.0);

    let (earlier, later) = memory.split_at(memory.len() / 2);
    for process in 0..2 {
        let most = |samples: &[[u64; 2]]| samples.iter().map(|sample| sample[process]).max().unwrap();
        assert!(most(later) < most(earlier) + MOST_GROWTH_KIB);
    }
}

/// Sets a flag when its scope ends, also by a panic.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
