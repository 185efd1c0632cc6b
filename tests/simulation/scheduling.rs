//! Which worker the driver gives each task, and what it does when one is slow or fails.

use std::collections::BTreeSet;

use policyjob_engine::Time;
use policyjob_engine::cause::Cause;
use policyjob_engine::driver::Event;
use policyjob_engine::plan::layout::Tuning;
use policyjob_protocol::failure::Failure;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, spec, with};
use crate::world::{Dispatch, Fate, World, service};

/// A job of two blocks and twelve input splits, with workers on the given nodes.
fn world(lab: &Lab, changes: Value, nodes: &[u64]) -> World {
    let job = with(
        spec(lab.write("data.csv", Table::experiment(3000, 3).csv())),
        json!({"train": {"learner": {"criterion": "Euclidean", "trees": 4, "maxDepth": 3, "minLeafRows": 10}}}),
    );
    let tuning = Tuning {
        split_bytes: 9000,
        block_bytes: 40_000,
    };
    let mut world = World::new(lab, &with(job, changes), tuning, 0);
    for &node in nodes {
        world.add_worker(node);
    }
    world
}

#[test]
fn a_new_worker_takes_over_from_a_released_one_and_no_task_runs_twice() {
    let lab = Lab::new();
    let mut alone = world(&lab, json!({}), &[0]);
    alone.run(|_| {}).unwrap();

    let mut world = world(&lab, json!({}), &[0]);
    let first = *world.workers.keys().next().unwrap();
    let mut joined = false;
    let replace_the_worker = |world: &mut World| {
        if !joined && world.count("Count") > 0 {
            joined = true;
            world.add_worker(1);
            world.drain(first);
        }
    };
    world.run(replace_the_worker).unwrap();

    assert!(joined);
    assert_ne!(world.dispatched.last().unwrap().worker, first);
    assert_eq!(world.dispatched.len(), alone.dispatched.len());
    assert!(
        world.services.shards.lock().unwrap().is_empty(),
        "shards are released as the job goes"
    );
}

#[test]
fn a_block_stays_with_the_worker_that_has_it_and_shards_go_to_the_workers_own_node() {
    let lab = Lab::new();
    let mut world = world(&lab, json!({"train": {"learner": {"trees": 1}}}), &[0, 1, 2]);
    world.run(|_| {}).unwrap();

    let mut blocks_and_workers = BTreeSet::new();
    for Dispatch { worker, assignment } in world.dispatches("Count") {
        let blocks = &assignment.blocks.as_ref().unwrap().portion.blocks;
        blocks_and_workers.extend(blocks.iter().map(|block| (block, *worker)));
        let node = world.workers.keys().position(|id| id == worker).unwrap();
        assert_eq!(assignment.put_to[0], service(node as u64).address);
    }
    assert_eq!(world.count("Count"), 6);
    assert_eq!(blocks_and_workers.len(), 2);

    let on_the_third_node = *world.workers.keys().last().unwrap();
    assert!(
        world
            .dispatches("Scatter")
            .any(|dispatch| dispatch.worker == on_the_third_node)
    );
}

#[test]
fn a_straggler_gets_a_copy_unless_speculation_is_off() {
    let lab = Lab::new();
    let seconds_taken = |workers: Value| {
        let mut world = world(&lab, json!({"workers": workers}), &[]);
        world.fate = |_, worker, assignment| {
            let straggles = worker.0 == 2 && assignment.task.kind() == "Score";
            Fate::taking(Time::from_millis(if straggles { 500_000 } else { 100 }))
        };
        assert_eq!(world.add_worker(0).0, 2, "the fate above names this worker");
        world.add_worker(1);
        world.run(|_| {}).unwrap();
        world.now.as_secs()
    };
    assert!(seconds_taken(json!({"speculation": true})) < 20);
    assert!(seconds_taken(json!({"speculation": false})) > 500);
}

/// Replaces the worker each second for ten seconds, in the middle of its task. Each ends with `crash`, if there is one.
fn run_with_workers_replaced(lab: &Lab, crash: Option<&str>) -> Result<(), Cause> {
    let mut world = world(lab, json!({"backoffLimit": 2}), &[]);
    world.fate = |_, _, _| Fate::taking(Time::from_secs(5));
    world.run(|world| {
        if world.now.as_secs() >= 10 {
            return;
        }
        if let Some((worker, _)) = world.workers.pop_first() {
            world.tell(Event::Left { worker });
            if let Some(cause) = crash {
                world.tell(Event::Crashed {
                    name: worker.0.to_string(),
                    cause: cause.into(),
                });
            }
        }
        world.add_worker(0);
    })?;
    Ok(())
}

#[test]
fn only_the_jobs_own_faults_count_toward_the_backoff_limit() {
    let lab = Lab::new();
    let mut faulty = world(&lab, json!({"backoffLimit": 2}), &[0]);
    faulty.fate = |_, _, _| Fate::failing(Failure::Fault("timeout".into()));
    assert_eq!(faulty.run(|_| {}).unwrap_err().reason, "BackoffLimitExceeded");
    assert_eq!(faulty.dispatched.len(), 3);

    let mut invalid = world(&lab, json!({"backoffLimit": 2}), &[0]);
    invalid.fate = |_, _, _| Fate::failing(Failure::Invalid("bad data".into()));
    assert_eq!(invalid.run(|_| {}).unwrap_err().reason, "InvalidInput");
    assert_eq!(invalid.dispatched.len(), 1);

    assert!(run_with_workers_replaced(&lab, None).is_ok());
    assert_eq!(
        run_with_workers_replaced(&lab, Some("OOMKilled")).unwrap_err().message,
        "one Inspect task failed 3 times; the last: OOMKilled"
    );
}

#[test]
fn a_job_whose_shards_are_never_taken_fails_and_so_makes_room() {
    let lab = Lab::new();
    let mut world = world(&lab, json!({}), &[0]);
    let both = ["service0", "service1"].map(String::from);
    world.services.down.lock().unwrap().extend(both);
    assert_eq!(world.run(|_| {}).unwrap_err().reason, "ShuffleFailed");
}
