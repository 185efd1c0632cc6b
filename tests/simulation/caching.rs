//! Which workers hold the blocks, how often those are fetched, and what a loss costs.

use std::collections::BTreeSet;

use policyjob_engine::Time;
use policyjob_engine::driver::{Event, WorkerId};
use policyjob_engine::plan::layout::Tuning;
use policyjob_learn::data::block::RowLayout;
use policyjob_protocol::task::Task;
use rand::Rng;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, spec, with};
use crate::world::{Fate, World, service};

const BLOCKS: usize = 12;
const ROWS: usize = 12_000;
const AMPLE_CACHE_BYTES: usize = 1 << 30;

fn job(lab: &Lab, learner: Value) -> Value {
    let train = json!({"features": ["x*"], "learner": learner});
    let data = lab.write("data.csv", Table::experiment(ROWS, 3).csv());
    with(spec(data), json!({"train": train, "score": null}))
}

/// A job of twelve blocks and several input splits, whose tasks take uneven times.
fn world(lab: &Lab, job: &Value) -> World {
    let tuning = Tuning {
        block_bytes: (ROWS * RowLayout::plain(3).width()).div_ceil(BLOCKS) as u64,
        split_bytes: 100_000,
    };
    let mut world = World::new(lab, job, tuning, 0);
    world.fate = |rng, _, _| Fate::taking(Time::from_millis(rng.random_range(10..300)));
    world
}

fn boosted() -> Value {
    json!({"kind": "Boosted", "trees": 20, "maxDepth": 2})
}

/// How often the training rows of a block were fetched.
fn loads(world: &World) -> usize {
    let gathers: Vec<_> = world
        .dispatches("Gather")
        .map(|dispatch| dispatch.assignment.attempt)
        .collect();
    // A `Gather`'s first shard holds the training rows.
    let fetched = world.services.fetched.lock().unwrap();
    fetched
        .iter()
        .filter(|id| id.index == 0 && gathers.contains(&id.attempt))
        .count()
}

fn remove(world: &mut World, worker: WorkerId) {
    world.workers.remove(&worker);
    world.tell(Event::Left { worker });
}

/// Runs a job, and has `strike` called once, in the middle of boosting. The input must be read only once.
fn run_struck(lab: &Lab, nodes: &[u64], mut strike: impl FnMut(&mut World, u64)) -> World {
    let job = job(lab, boosted());
    let mut world = world(lab, &job);
    for &node in nodes {
        world.add_worker_with_cache(node, AMPLE_CACHE_BYTES);
    }
    let mut struck_at = None;
    let published = world.run(|world| {
        if world.count("Count") > 20 {
            let since = world.now - *struck_at.get_or_insert(world.now);
            strike(world, since.as_secs());
        }
    });
    assert_eq!(
        published.unwrap().summary.policy_signature,
        lab.run(&job).result()["policySignature"]
    );
    assert!(world.now > struck_at.unwrap() + Time::from_secs(10));
    assert_eq!(world.count("Scatter"), world.count("Profile"));
    world
}

#[test]
fn workers_that_join_take_only_their_share_of_the_blocks() {
    let world = run_struck(&Lab::new(), &[0], |world, second| {
        if second == 0 {
            world.add_worker_with_cache(1, AMPLE_CACHE_BYTES);
            world.add_worker_with_cache(1, AMPLE_CACHE_BYTES);
        }
    });
    assert_eq!(loads(&world), BLOCKS + BLOCKS * 2 / 3);
    let counters: BTreeSet<_> = world.dispatches("Count").map(|dispatch| dispatch.worker).collect();
    assert_eq!(counters.len(), 3);
}

#[test]
fn the_only_shuffle_service_and_then_a_worker_can_be_lost_without_reading_the_input_again() {
    let world = run_struck(&Lab::new(), &[0, 0], |world, second| match second {
        0 => {
            world.services.wipe("service0");
            world.services.wipe("service1");
            world.tell(Event::Services(Vec::new()));
        }
        2 => world.tell(Event::Services(vec![service(0)])),
        8 => remove(world, *world.workers.keys().next().unwrap()),
        _ => {}
    });
    assert_eq!(world.count("Gather"), 2 * BLOCKS);
}

#[test]
fn a_shuffle_service_that_restarts_unseen_gets_the_blocks_back_when_a_worker_joins() {
    run_struck(&Lab::new(), &[0], |world, second| {
        if second == 0 {
            world.services.wipe("service0");
            world.services.wipe("service1");
            world.add_worker_with_cache(1, AMPLE_CACHE_BYTES);
        }
    });
}

#[test]
fn a_node_can_be_lost_with_its_worker_and_its_shuffle_service() {
    run_struck(&Lab::new(), &[0, 1], |world, second| {
        if second == 0 {
            remove(world, *world.workers.keys().next().unwrap());
            world.services.wipe("service0");
            world.tell(Event::Services(vec![service(1)]));
        }
    });
}

#[test]
fn the_blocks_of_a_worker_that_is_stuck_move_to_another() {
    let lab = Lab::new();
    let mut world = world(&lab, &job(&lab, boosted()));
    world.fate = |_, worker, assignment| {
        let sticks = worker.0 == 2 && assignment.task.kind() == "Count";
        Fate::taking(Time::from_millis(if sticks { 5_000_000 } else { 50 }))
    };
    assert_eq!(world.add_worker(0).0, 2, "the fate above names this worker");
    world.add_worker(0);
    world.run(|_| {}).unwrap();
    assert!(world.now < Time::from_secs(100), "it took {:?}", world.now);
}

#[test]
fn blocks_that_do_not_fit_are_spilled_and_fetched_once_and_the_shortage_is_shown() {
    let lab = Lab::new();
    for learner in [boosted(), json!({"trees": 40, "maxDepth": 5})] {
        let job = job(&lab, learner);
        let mut world = world(&lab, &job);
        world.fate = |_, _, _| Fate::taking(Time::from_secs(1));
        world.add_worker_with_cache(0, 100_000);
        let mut shortage = None;
        let published = world.run(|world| shortage = world.view().shortage.or(shortage));

        assert_eq!(
            published.unwrap().summary.policy_signature,
            lab.run(&job).result()["policySignature"]
        );
        assert_eq!(loads(&world), BLOCKS);
        assert_eq!(
            shortage.unwrap().to_string(),
            "training is slow, since its rows need about 1 MiB of cache and have 0 MiB"
        );
    }
}

#[test]
fn a_worker_is_sent_each_round_once() {
    let world = run_struck(&Lab::new(), &[0, 1], |_, _| {});
    for dispatch in world.dispatches("Count") {
        let Task::BuildHistograms { history, .. } = &*dispatch.assignment.task else {
            unreachable!()
        };
        assert!(history.recent.len() <= 1);
    }
}

#[test]
fn a_small_job_fits_each_model_in_one_task() {
    let lab = Lab::new();
    for (learner, boosters, tree_batches) in [(json!({"kind": "Auto"}), 3, 0), (json!({"trees": 5}), 1, 5)] {
        let mut world = World::new(&lab, &job(&lab, learner), Tuning::default(), 0);
        world.add_worker(0);
        world.add_worker(1);
        world.run(|_| {}).unwrap();
        let counts = ["FitBooster", "GrowTrees", "Count"].map(|kind| world.count(kind));
        assert_eq!(counts, [boosters, tree_batches, 0]);
    }
}

#[test]
fn a_reducer_refuses_sums_that_have_some_blocks_twice_and_miss_others() {
    let lab = Lab::new();
    let mut world = world(&lab, &job(&lab, boosted()));
    world.fate = |_, _, assignment| {
        let waits = assignment.task.kind() == "Search";
        Fate::taking(Time::from_millis(if waits { 1500 } else { 10 }))
    };
    world.add_worker(0);
    world.add_worker(1);
    let mut refusals = Vec::new();
    let try_wrong_inputs = |world: &mut World| {
        let Some(search) = world.dispatches("Search").next().filter(|_| refusals.is_empty()) else {
            return;
        };
        let mut twice = search.assignment.clone();
        twice.inputs[1] = twice.inputs[0].clone();
        refusals.push(world.workers[&search.worker].executor.run(&twice).unwrap_err());
    };
    world.run(try_wrong_inputs).unwrap();
    assert!(
        refusals[0]
            .to_string()
            .ends_with("do not cover each block exactly once")
    );
}
