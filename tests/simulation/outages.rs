//! What a driver does under a controller: waiting out a store, reserving room for its shards, and resuming a pinned run.

use policyjob_engine::Time;
use policyjob_engine::driver::{Event, PATIENCE, Stage};
use policyjob_engine::plan::layout::Tuning;
use policyjob_protocol::failure::Failure;
use policyjob_protocol::task::{Assignment, Task};
use serde_json::json;

use crate::support::table::Table;
use crate::support::{Lab, spec, with};
use crate::world::{Fate, World};

fn supervised(lab: &Lab) -> World {
    if !lab.path("data").exists() {
        lab.write("data/first.csv", Table::experiment(1500, 2).csv());
    }
    let changes = json!({"train": {"learner": {"trees": 6, "maxDepth": 3}}, "backoffLimit": 0});
    let tuning = Tuning {
        split_bytes: 9000,
        block_bytes: 10_000,
    };
    let mut world = World::new(lab, &with(spec("data"), changes), tuning, 0);
    world.restart_supervised(None);
    world.add_worker(0);
    world
}

/// Grants the job all the room that it wants.
fn grant(world: &mut World) {
    let wanted = world.view().space.bytes;
    world.tell(Event::SpaceGranted { wanted, bytes: wanted });
}

fn failing_scatters(assignment: &Assignment, failure: Failure) -> Fate {
    match *assignment.task {
        Task::Scatter { .. } => Fate::failing(failure),
        _ => Fate::taking(Time::from_millis(100)),
    }
}

#[test]
fn an_outage_of_the_store_is_waited_out_for_an_hour_and_uses_up_no_retry() {
    let lab = Lab::new();
    let run = |outage: Time| {
        let mut world = supervised(&lab);
        let healthy = world.fate;
        world.fate = |_, _, assignment| failing_scatters(assignment, Failure::Outage("no answer".into()));
        world.run(|world| {
            grant(world);
            if world.now == Time::from_secs(60) {
                assert_eq!(world.view().obstacle.unwrap().reason, "WaitingForStorage");
            }
            if world.now >= outage {
                world.fate = healthy;
            }
        })
    };
    assert!(run(PATIENCE - Time::from_secs(20)).is_ok());
    assert_eq!(run(PATIENCE * 2).unwrap_err().reason, "StorageFailed");
}

#[test]
fn a_job_puts_nothing_until_it_has_room_and_asks_for_more_when_that_is_too_little() {
    let lab = Lab::new();
    let mut world = supervised(&lab);
    let healthy = world.fate;
    world.fate = |_, _, assignment| failing_scatters(assignment, Failure::NoSpace("it is full".into()));
    let mut first_wanted = 0;
    let ended = world.run(|world| {
        let space = world.view().space;
        if world.now.as_secs() < 30 {
            first_wanted = space.bytes;
        } else if space.bytes < 2 * first_wanted {
            return grant(world);
        } else if !space.is_granted {
            world.fate = healthy;
        } else {
            return;
        }
        assert!(world.services.shards.lock().unwrap().is_empty());
        if world.now.as_secs() >= 30 {
            grant(world);
        }
    });
    assert_eq!(ended.unwrap().summary.rows.scored, 1500);
}

#[test]
fn shards_over_the_jobs_limit_use_up_a_retry_only_if_no_room_comes_free() {
    let lab = Lab::new();
    let run = |full_for: Time| {
        let mut world = supervised(&lab);
        let healthy = world.fate;
        world.fate = |_, _, assignment| failing_scatters(assignment, Failure::OverLimit("its limit".into()));
        world.run(|world| {
            grant(world);
            if world.now >= full_for {
                world.fate = healthy;
            }
        })
    };
    assert_eq!(run(PATIENCE).unwrap_err().reason, "BackoffLimitExceeded");
    assert!(run(Time::from_secs(6)).is_ok());
}

#[test]
fn a_new_driver_keeps_to_the_pinned_files_unless_one_has_changed() {
    for (file, scored) in [("data/second.csv", 1500), ("data/first.csv", 700)] {
        let lab = Lab::new();
        let mut world = supervised(&lab);
        let mut begun = None;
        let ended = world.run(|world| {
            grant(world);
            let view = world.view();
            if begun.is_none() && view.stage >= Stage::Lock {
                lab.write(file, Table::experiment(700, 2).csv());
                begun = view.run;
                world.restart_supervised(begun);
                world.add_worker(0);
            }
        });
        let published = ended.unwrap();
        assert_eq!(published.summary.rows.scored, scored);
        assert_eq!(published.run == begun.unwrap(), scored == 1500);
    }
}
