//! Any schedule of faults gives the bits of an undisturbed run. `POLICYJOB_SCHEDULES` sets how many are tried.

use std::collections::BTreeMap;
use std::path::Path;

use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::{Event, WorkerId};
use policyjob_engine::plan::layout::Tuning;
use policyjob_protocol::failure::Failure;
use policyjob_protocol::task::{Assignment, Task};
use policyjob_worker::output::record::Summary;
use rand::Rng;
use rand::seq::IteratorRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, assert_whole, auto_spec, programme, spec, with};
use crate::world::{Dispatch, Fate, World, service};

const TUNING: Tuning = Tuning {
    split_bytes: 9000,
    block_bytes: 7000,
};

/// Each model is fitted in one task.
const ONE_BLOCK: Tuning = Tuning {
    block_bytes: 1 << 20,
    ..TUNING
};
/// The text is scanned in stretches, the profiles are merged in a tree, and the rows reach their blocks by groups.
const MANY_PIECES: Tuning = Tuning {
    split_bytes: 500,
    block_bytes: 250,
};

const DEFAULT_SCHEDULES: usize = 66;
const MAX_STRIKES: usize = 12;
/// How many workers a schedule keeps up. They have as many nodes, of which the last has no shuffle service.
const WORKERS: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum InjectedFault {
    WorkerKilled,
    WorkerVanished,
    WorkerFrozen,
    WorkerDrained,
    ServiceRestartedUnseen,
    ServiceRemoved,
    ServiceUnreachable,
    ShardsCorrupted,
    DriverRestarted,
}

const FAULTS: [InjectedFault; 9] = [
    InjectedFault::WorkerKilled,
    InjectedFault::WorkerVanished,
    InjectedFault::WorkerFrozen,
    InjectedFault::ServiceRestartedUnseen,
    InjectedFault::ServiceRemoved,
    InjectedFault::ServiceUnreachable,
    InjectedFault::ShardsCorrupted,
    InjectedFault::DriverRestarted,
    InjectedFault::WorkerDrained,
];

/// Strikes once at random, and says how, unless there was nothing to strike.
fn strike(world: &mut World) -> Option<InjectedFault> {
    let worker = world.workers.keys().copied().choose(&mut world.rng)?;
    let node = world.rng.random_range(0..2);
    let address = service(node).address.to_string();
    let fault = FAULTS[world.rng.random_range(0..FAULTS.len())];
    match fault {
        InjectedFault::WorkerKilled => {
            world.workers.remove(&worker);
            world.tell(Event::Left { worker });
        }
        InjectedFault::WorkerVanished => {
            world.workers.remove(&worker);
        }
        InjectedFault::WorkerFrozen => {
            let pause = Time::from_secs(world.rng.random_range(1..40));
            world.workers.get_mut(&worker)?.frozen_until = world.now + pause;
        }
        InjectedFault::WorkerDrained => {
            world.drain(worker);
            world.add_worker(node);
        }
        InjectedFault::ServiceRestartedUnseen => world.services.wipe(&address),
        InjectedFault::ServiceRemoved => {
            world.services.wipe(&address);
            world.tell(Event::Services(vec![service(1 - node)]));
        }
        InjectedFault::ServiceUnreachable => {
            world.services.down.lock().unwrap().insert(address);
        }
        InjectedFault::ShardsCorrupted => {
            let mut stored = world.services.shards.lock().unwrap();
            for shard in stored.values_mut().choose(&mut world.rng)? {
                let mut bytes = shard.to_vec();
                bytes[world.rng.random_range(0..shard.len())] ^= 1;
                *shard = bytes.into();
            }
        }
        InjectedFault::DriverRestarted => world.restart_driver(),
    }
    Some(fault)
}

/// Most tasks are quick and sound. A few are slow, lost, doubled or fail.
fn unreliable(rng: &mut ChaCha8Rng, _: WorkerId, _: &Assignment) -> Fate {
    let longest_millis = if rng.random_bool(0.03) { 30_000 } else { 600 };
    Fate {
        takes: Time::from_millis(rng.random_range(0..longest_millis)),
        never_arrives: rng.random_bool(0.01),
        report_lost: rng.random_bool(0.01),
        doubled: rng.random_bool(0.03),
        fails: rng.random_bool(0.005).then(|| Failure::Fault("a passing fault".into())),
    }
}

/// Runs a job to its end under faults, and returns its summary and the faults that struck.
fn run_schedule(world: &mut World) -> Result<(Summary, Vec<InjectedFault>), Cause> {
    world.fate = unreliable;
    let mut strikes = 0;
    let mut struck = Vec::new();
    let published = world.run(|world| {
        if world.workers.len() < WORKERS as usize {
            let node = world.rng.random_range(0..WORKERS);
            world.add_worker(node);
        }
        if world.rng.random_bool(0.1) {
            world.services.down.lock().unwrap().clear();
            world.announce_services();
        }
        if strikes < MAX_STRIKES && world.rng.random_bool(0.15) {
            strikes += 1;
            struck.extend(strike(world));
        }
    })?;
    Ok((published.summary, struck))
}

/// A summary without what depends on where and when the job ran.
fn bits(summary: Summary) -> Summary {
    Summary {
        path: String::new(),
        reused: false,
        ..summary
    }
}

/// A kind of job that the schedules take in turn.
struct ScheduledJob {
    name: &'static str,
    spec: Value,
    tuning: Tuning,
    undisturbed: Summary,
    /// How many schedules have run it with at least one fault.
    struck_schedules: usize,
}

fn scheduled_jobs(lab: &Lab) -> [ScheduledJob; 11] {
    let data = lab.write("data.csv", programme::table(900).csv());
    let small = with(
        auto_spec(&data),
        json!({"train": {"learner": {"minLeafRows": 10, "minArmRows": 2}}}),
    );
    let job = |name, changes| {
        let spec = with(small.clone(), changes);
        let undisturbed = bits(serde_json::from_value(lab.run(&spec).result().clone()).unwrap());
        ScheduledJob {
            name,
            spec,
            tuning: TUNING,
            undisturbed,
            struck_schedules: 0,
        }
    };
    let forest = |share: f64| {
        let learner =
            json!({"kind": "Forest", "criterion": "Euclidean", "trees": 3, "maxDepth": 3, "featureShare": share});
        json!({"train": {"learner": learner}})
    };
    let boosted = json!({
        "train": {"learner": {"kind": "Boosted", "trees": 18, "maxDepth": 1}},
        "decision": {"costs": {"mail": 0.5}, "budget": 40},
    });
    let optimal = json!({"train": {"learner": {"kind": "OptimalTree", "maxBins": 4}}});
    let auto = json!({"train": {"learner": {"kind": "Auto", "trees": 3}}});
    let observational = json!({"train": {
        "treatment": {"assignment": "Observational"},
        "learner": {"kind": "Boosted", "trees": 3, "maxDepth": 1},
    }});
    let tree = json!({"train": {"learner": {"kind": "Tree", "trees": null, "maxDepth": 1}}});
    let whole_programme = with(with(programme::job(&data), programme::limits(900)), tree);
    let evidence = with(whole_programme.clone(), programme::evidence(&data));
    let tuned = |tuning, job| ScheduledJob { tuning, ..job };
    [
        tuned(ONE_BLOCK, job("small forest", forest(0.5))),
        tuned(ONE_BLOCK, job("small auto", auto.clone())),
        tuned(
            MANY_PIECES,
            job("many pieces", with(forest(0.5), json!({"score": null}))),
        ),
        job("forest", forest(0.5)),
        job("forest by subtraction", forest(1.0)),
        job("boosted with a budget", boosted),
        job("optimal tree", optimal),
        job("auto", auto),
        job("observational", observational),
        job("tree for capacities", whole_programme),
        job("folds and a comparison", evidence),
    ]
}

#[test]
fn every_schedule_of_faults_gives_the_same_bits() {
    let lab = Lab::new();
    let mut jobs = scheduled_jobs(&lab);
    let schedules = std::env::var("POLICYJOB_SCHEDULES").map_or(DEFAULT_SCHEDULES, |count| count.parse().unwrap());
    let mut strikes = BTreeMap::<InjectedFault, u32>::new();

    for seed in 0..schedules {
        let job = &mut jobs[seed % jobs.len()];
        let schedule = format!("schedule {seed}, {}", job.name);
        let mut world = World::new(&lab, &job.spec, job.tuning, seed as u64);

        let (summary, struck) = run_schedule(&mut world).unwrap_or_else(|cause| panic!("{schedule}: {cause:?}"));

        assert_whole(Path::new(&summary.path));
        assert_eq!(bits(summary), job.undisturbed, "{schedule}");
        std::fs::remove_dir_all(&world.job.output).unwrap();

        if job.tuning == MANY_PIECES {
            let kinds = ["ScanText", "MergeProfiles", "Regroup"];
            assert!(kinds.iter().all(|kind| world.count(kind) > 0), "{schedule}");
        }
        // A worker or a reducer found a fault of the driver's, such as a block that was summed twice.
        let is_bug = |failure: &Failure| failure.to_string().contains("internal error");
        let failures = world
            .reports
            .iter()
            .filter_map(|(_, report)| report.outcome.as_ref().err());
        assert_eq!(failures.filter(|failure| is_bug(failure)).count(), 0, "{schedule}");

        job.struck_schedules += usize::from(!struck.is_empty());
        for fault in struck {
            *strikes.entry(fault).or_default() += 1;
        }
    }

    println!("{schedules} schedules: {strikes:?}");
    assert_eq!(strikes.len(), FAULTS.len(), "a kind of fault never struck");
    for job in &jobs {
        println!("{}: {} schedules with faults", job.name, job.struck_schedules);
        assert!(job.struck_schedules > 0, "no fault struck the job {:?}", job.name);
    }
}

#[test]
fn a_half_fitted_model_goes_on_from_its_last_saved_round() {
    let lab = Lab::new();
    let job = with(
        spec(lab.write("data.csv", Table::experiment(900, 3).csv())),
        json!({"train": {"learner": {"kind": "Boosted", "maxDepth": 1, "minLeafRows": 10}}}),
    );
    let saves_second_segment = |dispatch: &Dispatch| match &*dispatch.assignment.task {
        Task::SaveRounds { booster, segment, .. } => *booster == 1 && *segment == 1,
        _ => false,
    };
    let mut world = World::new(&lab, &job, TUNING, 0);
    world.add_worker(0);

    let mut dispatched_before_restart = None;
    let outcome = world.run(|world| {
        // The one worker has finished every task but its last.
        let saved = world.dispatched.iter().rev().skip(1).any(saves_second_segment);
        if saved && dispatched_before_restart.is_none() {
            dispatched_before_restart = Some(world.dispatched.len());
            world.restart_driver();
            world.add_worker(0);
        }
    });

    let first_round =
        world.dispatched[dispatched_before_restart.unwrap()..]
            .iter()
            .find_map(|dispatch| match &*dispatch.assignment.task {
                Task::BuildHistograms {
                    node_batch, history, ..
                } => Some((node_batch.booster, history.rounds())),
                _ => None,
            });
    assert_eq!(first_round, Some((Some(1), 32)));
    assert_eq!(
        outcome.unwrap().summary.policy_signature,
        lab.run(&job).result()["policySignature"]
    );
}
