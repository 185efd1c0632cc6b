//! How a job's tasks, bytes and time grow with its rows and workers. The driver and the size of a block are the real ones.

mod cluster;
mod costs;
mod script;

use self::cluster::{Totals, simulate};
use self::script::Scenario;

const MILLION: u64 = 1_000_000;

fn run(rows: u64, workers: usize, threads: usize) -> Totals {
    simulate(&Scenario {
        rows,
        workers,
        threads,
        nodes: workers,
        block_bytes: None,
        most_rounds: 4,
        passes: vec![1; 3],
        rounds: vec![5; 3],
    })
}

#[test]
fn the_controllers_tasks_and_bytes_for_a_round_grow_with_the_workers_and_not_with_the_rows() {
    let [small, long, wide] = [(10, 4), (1000, 4), (1000, 16)].map(|(rows, workers)| run(rows * MILLION, workers, 4));
    assert!(long.tasks["Gather"] >= 99 * small.tasks["Gather"]);

    let [small, long, wide] = [small, long, wide].map(|totals| totals.effects);
    assert_eq!([small.rounds, long.rounds, wide.rounds], [10; 3]);
    assert_eq!(long.tasks, small.tasks);
    // Larger numbers take a byte or two more.
    assert!(long.controller_bytes < small.controller_bytes * 11 / 10);

    assert!((3 * long.tasks..=4 * long.tasks).contains(&wide.tasks));
    assert!(wide.controller_bytes < 5 * long.controller_bytes);
    assert_eq!(wide.round_trips, long.round_trips);
}

#[test]
fn the_shards_of_ingest_grow_with_the_input_splits_and_the_blocks_and_not_with_their_product() {
    for rows in [5 * MILLION, 100 * MILLION, 1000 * MILLION] {
        let Totals { tasks, shards, .. } = run(rows, 4, 4);
        let dealt = shards["Scatter"] + shards.get("Regroup").unwrap_or(&0);
        assert!(dealt <= 64 * (tasks["Scatter"] + tasks["Gather"]), "{rows} rows");
        assert!(tasks["MergeProfiles"] >= tasks["Profile"] / 32);
    }
}

#[test]
fn a_job_asks_for_the_workers_that_hold_its_rows_and_leaves_the_others_idle() {
    // A million rows are seven blocks, and no eighth worker has any.
    let few = run(MILLION, 20, 1);
    assert_eq!((few.wanted_threads, few.tasks["Hold"]), (7, 7));

    // It takes 149 default workers to hold the training rows of a billion, however many it has.
    assert!(run(1000 * MILLION, 2, 1).wanted_threads >= 149);
}

/// For `benches/scale.py`, which gives a scenario and reads the totals.
#[test]
#[ignore = "a part of a benchmark"]
fn projection() {
    let scenario = serde_json::from_str(&std::env::var("POLICYJOB_SCENARIO").unwrap()).unwrap();
    println!("totals: {}", serde_json::to_string(&simulate(&scenario)).unwrap());
}
