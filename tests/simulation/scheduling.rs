//! What the driver sends where, and what it receives.

use policyjob_engine::Time;
use policyjob_engine::driver::Event;
use policyjob_engine::plan::layout::Tuning;
use policyjob_learn::data::block::RowLayout;
use policyjob_protocol::failure::Failure;
use policyjob_protocol::task::Task;
use policyjob_protocol::wire::encode;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, spec, with};
use crate::world::{Fate, World};

/// A job of two blocks and twelve splits, with workers on the given nodes.
fn world(lab: &Lab, changes: Value, nodes: &[u64]) -> World {
    let job = with(
        spec(lab.write("data.csv", Table::experiment(3000, 3).csv())),
        json!({"train": {"learner": {"criterion": "Euclidean", "trees": 4, "maxDepth": 3, "minLeafRows": 10}}}),
    );
    let mut world = World::new(
        lab,
        &with(job, changes),
        Tuning {
            split_bytes: 9000,
            block_bytes: 40_000,
        },
        0,
    );
    for &node in nodes {
        world.add_worker(node);
    }
    world
}

#[test]
fn the_bytes_received_for_a_level_do_not_grow_with_rows_features_or_bins() {
    // The bytes of each level's reports, and the bytes that went through the shuffle service for all levels.
    let traffic = |rows: usize, features: usize, bins: usize| {
        let lab = Lab::new();
        let learner = json!({"kind": "Tree", "maxDepth": 3, "maxBins": bins, "minLeafRows": 1, "minArmRows": 1});
        let job = with(
            spec(lab.write("data.csv", Table::experiment(rows, features).csv())),
            json!({"train": {"features": ["x*"], "learner": learner}, "score": null}),
        );
        let mut world = World::new(
            &lab,
            &job,
            Tuning {
                block_bytes: (rows * RowLayout::plain(features).width() / 2) as u64,
                ..Tuning::default()
            },
            0,
        );
        world.add_worker(0);
        world.run(|_| {}).unwrap();
        let growing: Vec<_> = world
            .reports
            .iter()
            .filter(|(assignment, _)| matches!(&*assignment.task, Task::BuildHistograms { node_batch, .. } | Task::FindSplits { node_batch, .. } if node_batch.booster.is_none()))
            .collect();
        assert_eq!(growing.len(), 3 * (2 + 2), "each level has two counts and two reducers");
        let received: Vec<usize> = growing
            .chunks(4)
            .map(|level| {
                level
                    .iter()
                    .map(|(_, report)| encode(&report.outcome).unwrap().len())
                    .sum()
            })
            .collect();
        (
            received,
            growing
                .iter()
                .map(|(_, report)| report.outcome.as_ref().unwrap().shuffled_bytes)
                .sum::<u64>(),
        )
    };
    let (received, shuffled) = traffic(3000, 6, 8);
    println!("bytes received for each level: {received:?}");
    assert_eq!(traffic(30_000, 6, 8).0, received);
    for (larger, shuffled_more) in [traffic(3000, 100, 8), traffic(3000, 6, 128)] {
        assert_eq!(larger, received);
        assert!(shuffled_more > 10 * shuffled);
    }
}

#[test]
fn a_new_worker_takes_load_at_once_and_a_released_one_costs_nothing() {
    let lab = Lab::new();
    let mut alone = world(&lab, json!({}), &[0]);
    alone.run(|_| {}).unwrap();
    let (mut world, mut joined) = (world(&lab, json!({}), &[0]), false);
    world
        .run(|world| {
            if world.count("Search") > 0 && !std::mem::replace(&mut joined, true) {
                let first = world.assigned[0].0;
                let second = world.add_worker(1);
                assert_eq!(world.assigned.last().unwrap().0, second);
                world.tell(Event::Drain {
                    name: first.0.to_string(),
                });
            }
        })
        .unwrap();
    assert!(joined && world.assigned.last().unwrap().0 != world.assigned[0].0);
    assert_eq!(world.assigned.len(), alone.assigned.len());
    assert!(
        world.services.blocks.lock().unwrap().is_empty(),
        "blocks are released as the job goes"
    );
}

#[test]
fn a_block_stays_with_the_worker_that_has_it_and_blocks_go_to_the_workers_own_node() {
    let lab = Lab::new();
    let mut world = world(&lab, json!({"train": {"learner": {"trees": 1}}}), &[0, 1, 2]);
    world.run(|_| {}).unwrap();
    let counts = world
        .assigned
        .iter()
        .filter(|(_, assignment)| matches!(*assignment.task, Task::BuildHistograms { .. }));
    let pairs: std::collections::BTreeSet<_> = counts
        .clone()
        .map(|(worker, assignment)| (assignment.inputs[0].attempt, *worker))
        .collect();
    assert_eq!((counts.clone().count(), pairs.len()), (6, 2));
    assert!(
        counts
            .into_iter()
            .all(|(_, assignment)| assignment.put_to[0] == assignment.inputs[0].service)
    );
    let on_the_third_node = world.workers.keys().last().unwrap();
    assert!(
        world
            .assigned
            .iter()
            .any(|(worker, assignment)| worker == on_the_third_node && assignment.task.kind() == "Scatter")
    );
}

#[test]
fn a_straggler_gets_a_copy_unless_speculation_is_off() {
    let lab = Lab::new();
    let ended = |speculation: bool| {
        let mut world = world(&lab, json!({"workers": {"speculation": speculation}}), &[]);
        world.fate = |_, worker, assignment| {
            let straggles = worker.0 == 2 && assignment.task.kind() == "Score";
            Fate {
                takes: Time::from_millis(if straggles { 500_000 } else { 100 }),
                ..Fate::default()
            }
        };
        assert_eq!(world.add_worker(0).0, 2, "the fate above names this worker");
        world.add_worker(1);
        world.run(|_| {}).unwrap();
        world.now.as_secs()
    };
    assert!(ended(true) < 20 && ended(false) > 500);
}

#[test]
fn only_the_jobs_own_faults_count_toward_the_backoff_limit() {
    let lab = Lab::new();
    let failing = |fate| {
        let mut world = world(&lab, json!({"backoffLimit": 2}), &[0]);
        world.fate = fate;
        (world.run(|_| {}).unwrap_err().reason, world.assigned.len())
    };
    assert_eq!(
        failing(|_, _, _| Fate {
            fails: Some(Failure::Fault("timeout".into())),
            ..Fate::default()
        }),
        ("BackoffLimitExceeded", 3)
    );
    assert_eq!(
        failing(|_, _, _| Fate {
            fails: Some(Failure::Invalid("bad data".into())),
            ..Fate::default()
        }),
        ("InvalidInput", 1)
    );

    let replacing = |crashed: bool| {
        let mut world = world(&lab, json!({"backoffLimit": 2}), &[]);
        world.fate = |_, _, _| Fate {
            takes: Time::from_secs(5),
            ..Fate::default()
        };
        world.run(|world| {
            if world.now.as_secs() < 10 {
                if let Some((worker, _)) = world.workers.pop_first() {
                    world.tell(Event::Left { worker });
                    crashed.then(|| {
                        world.tell(Event::Crashed {
                            name: worker.0.to_string(),
                            cause: "OOMKilled".into(),
                        })
                    });
                }
                world.add_worker(0);
            }
        })
    };
    assert!(replacing(false).is_ok());
    assert_eq!(
        replacing(true).unwrap_err().message,
        "one Inspect task failed 3 times; the last: OOMKilled"
    );
}

#[test]
fn a_job_whose_blocks_are_never_taken_fails_and_so_makes_room() {
    let lab = Lab::new();
    let mut world = world(&lab, json!({}), &[0]);
    world
        .services
        .down
        .lock()
        .unwrap()
        .extend(["service0", "service1"].map(String::from));
    assert_eq!(world.run(|_| {}).unwrap_err().reason, "ShuffleFailed");
}
