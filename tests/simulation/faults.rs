//! Any schedule of faults gives the bits of an undisturbed run. `POLICYJOB_SCHEDULES` sets how many are tried.

use std::collections::BTreeMap;
use std::path::Path;

use policyjob_engine::Time;
use policyjob_engine::driver::Event;
use policyjob_engine::plan::layout::Tuning;
use policyjob_protocol::failure::Failure;
use policyjob_protocol::task::{Assignment, Task};
use policyjob_worker::output::record::Summary;
use rand::Rng;
use rand::seq::IteratorRandom;
use serde_json::json;

use crate::support::table::Table;
use crate::support::{Lab, assert_whole, spec, with};
use crate::world::{Fate, World, service};

const TUNING: Tuning = Tuning {
    split_bytes: 9000,
    block_bytes: 7000,
};

/// Strikes once at random, and says how.
fn strike(world: &mut World) -> Option<&'static str> {
    let (worker, node) = (
        world.workers.keys().copied().choose(&mut world.rng)?,
        world.rng.random_range(0..2),
    );
    let (services, address) = (world.services.clone(), service(node).address.to_string());
    let wipe = || {
        services
            .blocks
            .lock()
            .unwrap()
            .retain(|(service, _), _| *service != address)
    };
    Some(match world.rng.random_range(0..9) {
        0 => {
            world.workers.remove(&worker);
            world.tell(Event::Left { worker });
            "worker killed"
        }
        1 => {
            world.workers.remove(&worker);
            "worker vanished"
        }
        2 => {
            world.workers.get_mut(&worker)?.frozen_until = world.now + Time::from_secs(world.rng.random_range(1..40));
            "worker frozen"
        }
        3 => {
            wipe();
            "service restarted unseen"
        }
        4 => {
            wipe();
            world.tell(Event::Services(vec![service(1 - node)]));
            "service removed"
        }
        5 => {
            services.down.lock().unwrap().insert(address);
            "service unreachable"
        }
        6 => {
            for block in services.blocks.lock().unwrap().values_mut().choose(&mut world.rng)? {
                let (mut bytes, place) = (block.to_vec(), world.rng.random_range(0..block.len()));
                bytes[place] ^= 1;
                *block = bytes.into();
            }
            "block corrupted"
        }
        7 => {
            world.restart_driver();
            "driver restarted"
        }
        _ => {
            world.tell(Event::Drain {
                name: worker.0.to_string(),
            });
            world.add_worker(node);
            "worker drained"
        }
    })
}

#[test]
fn every_schedule_of_faults_gives_the_same_bits() {
    let lab = Lab::new();
    let base = spec(lab.write("data.csv", Table::experiment(900, 3).csv()));
    let forest = |share: f64| json!({"train": {"learner": {"criterion": "Euclidean", "trees": 3, "maxDepth": 3, "featureShare": share}}});
    let boosted = json!({
        "train": {"learner": {"kind": "Boosted", "trees": 18, "maxDepth": 1}},
        "decision": {"costs": {"mail": 0.5}, "budget": 40},
    });
    let optimal = json!({"train": {"learner": {"kind": "OptimalTree", "maxBins": 4}}});
    let small = with(
        base,
        json!({"train": {"learner": {"minLeafRows": 10, "minArmRows": 2}}}),
    );
    let jobs = [forest(0.5), forest(1.0), boosted, optimal].map(|changes| with(small.clone(), changes));
    let bits = |summary: Summary| Summary {
        path: String::new(),
        reused: false,
        ..summary
    };
    let expected = jobs
        .each_ref()
        .map(|job| bits(serde_json::from_value(lab.run(job).result().clone()).unwrap()));
    let mut struck = BTreeMap::<&str, u32>::new();
    let schedules = std::env::var("POLICYJOB_SCHEDULES").map_or(80, |count| count.parse().unwrap());
    for seed in 0..schedules {
        let mut world = World::new(&lab, &jobs[seed % jobs.len()], TUNING, seed as u64);
        world.fate = |rng, _, _| Fate {
            takes: Time::from_millis(if rng.random_bool(0.03) {
                rng.random_range(0..30_000)
            } else {
                rng.random_range(0..600)
            }),
            never_arrives: rng.random_bool(0.01),
            report_lost: rng.random_bool(0.01),
            doubled: rng.random_bool(0.03),
            fails: rng.random_bool(0.005).then(|| Failure::Fault("a passing fault".into())),
        };
        let mut strikes = 0;
        let outcome = world.run(|world| {
            if world.workers.len() < 3 {
                let node = world.rng.random_range(0..3);
                world.add_worker(node);
            }
            if world.rng.random_bool(0.1) {
                world.services.down.lock().unwrap().clear();
                world.tell(Event::Services(vec![service(0), service(1)]));
            }
            if strikes < 12 && world.rng.random_bool(0.15) {
                strikes += 1;
                strike(world)
                    .into_iter()
                    .for_each(|fault| *struck.entry(fault).or_default() += 1);
            }
        });
        let summary = outcome
            .unwrap_or_else(|cause| panic!("schedule {seed}: {cause:?}"))
            .summary;
        assert_whole(Path::new(&summary.path));
        assert_eq!(bits(summary), expected[seed % jobs.len()], "schedule {seed}");
        std::fs::remove_dir_all(&world.job.output).unwrap();
    }
    println!("{schedules} schedules: {struck:?}");
    assert_eq!(struck.len(), 9, "a kind of fault never struck");
}

#[test]
fn a_half_fitted_model_goes_on_from_its_last_saved_round() {
    let lab = Lab::new();
    let job = with(
        spec(lab.write("data.csv", Table::experiment(900, 3).csv())),
        json!({"train": {"learner": {"kind": "Boosted", "maxDepth": 1, "minLeafRows": 10}}}),
    );
    let (mut world, mut before) = (World::new(&lab, &job, TUNING, 0), None);
    let saves = |(_, assignment): &(_, Assignment)| matches!(&*assignment.task, Task::SaveRounds { booster: 1, history, .. } if history.segments == 1);
    world.add_worker(0);
    let outcome = world.run(|world| {
        if before.is_none() && world.assigned.iter().rev().skip(1).any(saves) {
            before = Some(world.assigned.len());
            world.restart_driver();
            world.add_worker(0);
        }
    });
    let first_round = world.assigned[before.unwrap()..]
        .iter()
        .find_map(|(_, assignment)| match &*assignment.task {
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
