//! What the driver receives while a tree grows: a small report from each task, and no rows or histograms.
//!
//! The size of a block is fixed here, as it is for a user, so more rows or features make more blocks.

use policyjob_engine::plan::layout::Tuning;
use policyjob_learn::data::block::RowLayout;
use policyjob_protocol::task::Task;
use policyjob_protocol::wire::encode;
use serde_json::json;

use crate::support::table::Table;
use crate::support::{Lab, spec, with};
use crate::world::World;

const LEVELS: usize = 3;
const WORKERS: usize = 2;
/// This fills two blocks exactly.
const SMALL: JobSize = JobSize {
    rows: 3000,
    features: 6,
    bins: 8,
};

#[derive(Clone, Copy, Debug)]
struct JobSize {
    rows: usize,
    features: usize,
    bins: usize,
}

/// The bytes of each report of one level of the tree.
#[derive(Debug, Default, PartialEq)]
struct LevelReports {
    counts: Vec<usize>,
    searches: Vec<usize>,
}

struct TreeTraffic {
    blocks: usize,
    levels: Vec<LevelReports>,
    /// The bytes that went through the shuffle service for all levels.
    shuffled_bytes: u64,
}

/// Grows one tree, and measures its own tasks, without those of its baseline.
fn measure(size: JobSize) -> TreeTraffic {
    let lab = Lab::new();
    let data = lab.write("data.csv", Table::experiment(size.rows, size.features).csv());
    let learner = json!({"kind": "Tree", "maxDepth": LEVELS, "maxBins": size.bins, "minLeafRows": 1, "minArmRows": 1});
    let changes = json!({"train": {"features": ["x*"], "learner": learner}, "score": null});
    let tuning = Tuning {
        block_bytes: (SMALL.rows * RowLayout::plain(SMALL.features).width() / 2) as u64,
        ..Tuning::default()
    };
    let mut world = World::new(&lab, &with(spec(data), changes), tuning, 0);
    for node in 0..WORKERS {
        world.add_worker(node as u64);
    }
    world.run(|_| {}).unwrap();

    let mut levels: Vec<LevelReports> = Vec::new();
    let mut shuffled_bytes = 0;
    for (assignment, report) in &world.reports {
        let bytes = encode(&report.outcome).unwrap().len();
        match &*assignment.task {
            Task::BuildHistograms { node_batch, .. } if node_batch.booster.is_none() => {
                // A level's searches come after all of its counts, so a count after a search opens the next level.
                if levels.last().is_none_or(|level| !level.searches.is_empty()) {
                    levels.push(LevelReports::default());
                }
                levels.last_mut().unwrap().counts.push(bytes);
            }
            Task::FindSplits { node_batch, .. } if node_batch.booster.is_none() => {
                levels.last_mut().unwrap().searches.push(bytes);
            }
            _ => continue,
        }
        shuffled_bytes += report.outcome.as_ref().unwrap().shuffled_bytes;
    }
    assert_eq!(levels.len(), LEVELS);

    let blocks = world.count("Gather");
    let total = |level: &LevelReports| level.counts.iter().chain(&level.searches).sum();
    let received: Vec<usize> = levels.iter().map(total).collect();
    println!("{size:?}, {blocks} blocks: bytes received for each level: {received:?}");

    TreeTraffic {
        blocks,
        levels,
        shuffled_bytes,
    }
}

#[test]
fn rows_and_features_leave_at_most_two_reports_a_level_for_each_worker_and_make_none_larger() {
    let small = measure(SMALL);
    assert_eq!(small.blocks, 2);

    let long = JobSize {
        rows: 10 * SMALL.rows,
        ..SMALL
    };
    let wide = JobSize { features: 100, ..SMALL };
    let both = JobSize {
        rows: 4 * SMALL.rows,
        ..wide
    };
    for size in [long, wide, both] {
        let large = measure(size);
        assert!(large.blocks > 2 * small.blocks, "{size:?} has {} blocks", large.blocks);
        if size.features > SMALL.features {
            assert!(large.shuffled_bytes > 10 * small.shuffled_bytes, "{size:?}");
        }

        for (level, small_level) in large.levels.iter().zip(&small.levels) {
            assert_eq!(level.counts.len(), WORKERS, "{size:?}");
            assert!((1..=WORKERS).contains(&level.searches.len()), "{size:?}");
            assert_eq!(level.counts.iter().max(), small_level.counts.iter().max(), "{size:?}");
            assert_eq!(
                level.searches.iter().max(),
                small_level.searches.iter().max(),
                "{size:?}"
            );
        }
    }
}

#[test]
fn more_bins_add_to_the_shuffle_and_not_to_the_reports() {
    let coarse = measure(SMALL);
    let fine = measure(JobSize { bins: 128, ..SMALL });
    assert_eq!(fine.levels, coarse.levels);
    assert!(fine.shuffled_bytes > 10 * coarse.shuffled_bytes);
}
