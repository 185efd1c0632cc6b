//! The Profile stage: summarise each input split, and merge the summaries in a tree.

use std::ops::Range;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use policyjob_learn::limits;
use policyjob_protocol::input::ArmSpelling;
use policyjob_protocol::job::Dimensions;
use policyjob_protocol::task::{ProfileReading, Scope, Task, TaskOutput};

use crate::driver::handle::{Result, SchedulerHandle, unexpected_report};
use crate::driver::progress::Stage;
use crate::driver::scheduler::graph::{TaskId, TaskRequest};

/// A profile may settle the counts, the next the arms' spelling and the next every feature's type.
const MAX_PROFILES: usize = 4;
/// The most profiles that one task merges.
const FAN_IN: u32 = 32;

/// Some profiles that together cover a range of input splits.
struct Profiles {
    tasks: Arc<[TaskId]>,
    /// The tasks that they were merged from.
    lineage: Vec<TaskId>,
}

/// Profiles some input splits, and merges those until at most [`FAN_IN`] are left.
fn profile_range<'a>(
    handle: &'a SchedulerHandle,
    reading: &'a ProfileReading,
    splits: Range<u32>,
) -> BoxFuture<'a, Result<Profiles>> {
    let count = splits.len() as u32;
    // What is earlier in the input goes first, so profiles are merged as they come and do not pile up.
    let first = splits.start;
    if count <= FAN_IN {
        let profile = |input_split| {
            let reading = reading.clone();
            TaskRequest::new(Task::Profile { input_split, reading }).in_tree_batch(first)
        };
        let run = handle.run(splits.map(profile).collect(), 1);
        let profiles = async move {
            Ok(Profiles {
                tasks: run.await?.ids,
                lineage: Vec::new(),
            })
        };
        return profiles.boxed();
    }

    let branch_splits = FAN_IN.pow((count - 1).ilog(FAN_IN));
    let end = splits.end;
    let branch = move |start: u32| async move {
        let Profiles { tasks, mut lineage } =
            profile_range(handle, reading, start..end.min(start + branch_splits)).await?;
        let merge = TaskRequest::new(Task::MergeProfiles).needs(tasks.clone());
        let merged = handle.run(vec![merge.in_tree_batch(start)], 0).await?.ids;
        handle.release(&tasks);
        lineage.extend(&*tasks);
        Result::Ok(Profiles { tasks: merged, lineage })
    };
    let branches = try_join_all(splits.step_by(branch_splits as usize).map(branch).collect::<Vec<_>>());
    let profiles = async move {
        let branches = branches.await?;
        Ok(Profiles {
            tasks: branches.iter().flat_map(|branch| &*branch.tasks).copied().collect(),
            lineage: branches.into_iter().flat_map(|branch| branch.lineage).collect(),
        })
    };
    profiles.boxed()
}

/// Takes the profile, and takes it again if it shows that the rows must be read otherwise.
pub(super) async fn profile(main: &SchedulerHandle, scope: Scope, input_splits: u32) -> Result<Dimensions> {
    let handle = main.within(scope);
    let mut reading = ProfileReading::default();
    for _ in 0..MAX_PROFILES {
        main.begin(Stage::Profile, input_splits.into());
        let Profiles { tasks, lineage } = profile_range(&handle, &reading, 0..input_splits).await?;
        let contract = Task::Contract {
            reading: reading.clone(),
        };
        let output = handle.run_one(TaskRequest::new(contract).needs(tasks.clone())).await?;
        handle.forget(&tasks);
        handle.forget(&lineage);

        match output {
            TaskOutput::Contract(dimensions) if usize::from(dimensions.features) <= limits::FEATURES => {
                return Ok(dimensions);
            }
            TaskOutput::Declare(features) if features.len() <= limits::FEATURES => reading.categories = features.into(),
            TaskOutput::MergeArms => reading.rows.arm_spelling = ArmSpelling::Whole,
            TaskOutput::Bundle(rows @ 1..) => reading.rows.bundle = Some(rows),
            _ => break,
        }
    }
    Err(unexpected_report())
}
