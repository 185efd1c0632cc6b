//! How often workers load a block when their caches cannot hold all of them.

use policyjob_engine::Time;
use policyjob_engine::plan::layout::Tuning;
use policyjob_learn::data::block::RowLayout;
use rand::Rng;
use serde_json::{Value, json};

use crate::support::table::Table;
use crate::support::{Lab, spec, with};
use crate::world::{Fate, World};

const BLOCKS: usize = 12;
const ROWS: usize = 12_000;
/// About what a row of three features takes in a cache.
const CACHED_ROW_BYTES: usize = 70;

/// A job of twelve blocks whose tasks take uneven times.
fn world(lab: &Lab, rows: usize, learner: Value) -> World {
    let train = json!({"features": ["x*"], "holdout": 0, "learner": learner});
    let job = with(
        spec(lab.write("data.csv", Table::experiment(rows, 3).csv())),
        json!({"train": train, "score": null}),
    );
    let block_bytes = (rows * RowLayout::plain(3).width()).div_ceil(BLOCKS) as u64;
    let tuning = Tuning {
        block_bytes,
        ..Tuning::default()
    };
    let mut world = World::new(lab, &job, tuning, 0);
    world.fate = |rng, _, _| Fate::taking(Time::from_millis(rng.random_range(10..300)));
    world
}

fn boosted() -> Value {
    json!({"kind": "Boosted", "trees": 10, "maxDepth": 2})
}

/// How often the training rows of a block were fetched.
fn loads(world: &World) -> usize {
    let gathers: Vec<_> = world
        .dispatches("Gather")
        .map(|dispatch| dispatch.assignment.attempt)
        .collect();
    assert_eq!(gathers.len(), BLOCKS);
    // A `Gather`'s first shard holds the training rows.
    let fetched = world.services.fetched.lock().unwrap();
    fetched
        .iter()
        .filter(|id| id.index == 0 && gathers.contains(&id.attempt))
        .count()
}

#[test]
fn workers_that_hold_the_rows_only_together_divide_them() {
    let lab = Lab::new();
    let mut world = world(&lab, ROWS, boosted());
    let needed = ROWS * CACHED_ROW_BYTES;
    world.add_worker_with_cache(0, needed);
    world
        .run(|world| {
            // The first worker has taken every block by the time that the others come.
            if world.count("Settle") > 0 && world.workers.len() < 3 {
                world.add_worker_with_cache(1, needed);
            }
            assert_eq!(world.view().shortage, None);
        })
        .unwrap();
    assert!(world.count("Count") > 30 * BLOCKS, "{} loads", loads(&world));
    assert!(loads(&world) <= 3 * BLOCKS, "{} loads", loads(&world));
}

#[test]
fn tasks_do_not_wait_long_for_a_worker_that_is_stuck() {
    let lab = Lab::new();
    let mut world = world(&lab, ROWS, boosted());
    let needed = ROWS * CACHED_ROW_BYTES;
    world.fate = |_, worker, assignment| {
        let sticks = worker.0 == 2 && assignment.task.kind() == "Count";
        Fate::taking(Time::from_millis(if sticks { 5_000_000 } else { 50 }))
    };
    assert_eq!(
        world.add_worker_with_cache(0, needed).0,
        2,
        "the fate above names this worker"
    );
    world.add_worker_with_cache(0, needed);
    world.run(|_| {}).unwrap();
    assert!(world.now < Time::from_secs(100), "it took {:?}", world.now);
}

#[test]
fn a_sampled_baseline_loads_each_block_once_and_a_shortage_is_shown() {
    let lab = Lab::new();
    let rows = 400_000;
    let mut world = world(&lab, rows, json!({"trees": 1, "maxDepth": 1}));
    let block_bytes = rows * CACHED_ROW_BYTES / BLOCKS;
    world.add_worker_with_cache(0, 4 * block_bytes);
    let mut shortage = None;
    world
        .run(|world| shortage = world.view().shortage.or(shortage))
        .unwrap();
    // Once each for two sums of the labels, the baseline, the tree, its leaves, the diagnosis and the effects.
    assert!(world.count("Count") > 10 * BLOCKS, "{} loads", loads(&world));
    assert!(loads(&world) <= 7 * BLOCKS, "{} loads", loads(&world));
    assert_eq!(
        shortage.unwrap().to_string(),
        "training is slow, since its rows need about 27 MiB of cache and have 6 MiB"
    );
}

#[test]
fn a_task_loads_its_block_once_even_if_the_cache_cannot_hold_it() {
    let lab = Lab::new();
    let mut world = world(&lab, ROWS, json!({"trees": 2, "maxDepth": 2}));
    world.add_worker_with_cache(0, 1000);
    world.run(|_| {}).unwrap();
    let readers = ["Survey", "Count", "Fill", "Diagnose", "SumEffects"].map(|kind| world.count(kind));
    assert_eq!(loads(&world), readers.iter().sum::<usize>());
}
