//! Deleting the runs and the abandoned work folders that a job no longer keeps.
//!
//! A file goes only if it has a name that a run gives, in a folder that is named by a run's ID.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::SystemTime;

use policyjob_learn::policy::FORMAT_VERSION;
use policyjob_protocol::failure::Result;
use policyjob_protocol::id::RunId;
use policyjob_protocol::publication::RunRetention;
use serde::Deserialize;

use super::latest::{PROMOTIONS, latest_run};
use super::run_folder::COMMIT_MARK;
use crate::output::work::is_work_file;
use crate::storage::{Storage, is_local};

const RUN_FILES: [&str; 6] = [
    COMMIT_MARK,
    "policy.json",
    "contract.json",
    "evaluation.json",
    "report.html",
    "job.json",
];

/// What an output holds of one run.
#[derive(Debug)]
struct StoredRun {
    is_committed: bool,
    /// When it was last written to, or promoted.
    touched: SystemTime,
    files: Vec<String>,
}

/// `path` is from the run's folder. A killed process leaves `NAME#N` on a disk.
fn is_run_file(path: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let path = match path.split_once('#') {
        Some((whole, number)) if is_number(number) => whole,
        _ => path,
    };
    match path.strip_prefix("scores/part-").and_then(|rest| rest.split_once('.')) {
        Some((numbers, "parquet" | "csv")) => numbers.split('_').all(is_number),
        _ => RUN_FILES.contains(&path),
    }
}

fn stored_runs(storage: &Storage, output: &str) -> Result<BTreeMap<RunId, StoredRun>> {
    let is_mark: fn(&str) -> bool = str::is_empty;
    let mut runs = BTreeMap::new();
    for (folder, is_ours) in [(PROMOTIONS, is_mark), ("runs", is_run_file), ("work", is_work_file)] {
        let folder = format!("{output}/{folder}");
        for file in storage.list_dated(&folder)? {
            let relative = file.address[folder.len()..].trim_start_matches('/');
            let (name, path) = relative.split_once('/').unwrap_or((relative, ""));
            let Some(id) = RunId::parse(name).filter(|_| is_ours(path)) else {
                continue;
            };
            let run = runs.entry(id).or_insert_with(|| StoredRun {
                is_committed: false,
                touched: file.modified,
                files: Vec::new(),
            });
            run.is_committed |= path == COMMIT_MARK;
            run.touched = run.touched.max(file.modified);
            run.files.push(file.address);
        }
    }
    Ok(runs)
}

/// The runs that are past both the count and the time.
fn expired(runs: &BTreeMap<RunId, StoredRun>, retention: RunRetention, now: SystemTime) -> Vec<RunId> {
    let mut newest_first: Vec<_> = runs.iter().collect();
    newest_first.sort_by_key(|(_, run)| std::cmp::Reverse(run.touched));

    let mut committed = 0;
    let mut expired = Vec::new();
    for (&id, run) in newest_first {
        committed += u32::from(run.is_committed);
        let is_counted = run.is_committed && retention.runs.is_none_or(|most| committed <= most);
        let is_old = now.duration_since(run.touched).is_ok_and(|age| age >= retention.time);
        if is_old && !is_counted {
            expired.push(id);
        }
    }
    expired
}

/// Whether a commit mark is this run's own, in a format that this release writes.
fn is_own_mark(storage: &Storage, address: &str, id: RunId) -> Result<bool> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Mark {
        format_version: u32,
        run: String,
    }
    let mark = storage.read(address)?;
    let mark = mark.and_then(|json| serde_json::from_slice::<Mark>(&json).ok());
    Ok(mark.is_some_and(|mark| mark.run == id.to_string() && mark.format_version <= FORMAT_VERSION))
}

/// Whether someone has put a link in place of a run's folders, or has pointed the link `latest` at it.
fn is_linked(output: &str, id: RunId) -> bool {
    let folder = format!("{output}/runs/{id}");
    let is_latest = std::fs::read_link(format!("{output}/latest")).is_ok_and(|target| target.ends_with(id.to_string()));
    let folders = [format!("{folder}/scores"), format!("{output}/work/{id}"), folder];
    is_latest || folders.iter().any(|folder| Path::new(folder).is_symlink())
}

fn delete(storage: &Storage, output: &str, id: RunId, run: &StoredRun) -> Result<()> {
    // The mark goes first, so that what an interruption leaves is an unfinished run.
    if run.is_committed {
        let mark = format!("{output}/runs/{id}/{COMMIT_MARK}");
        if !is_own_mark(storage, &mark, id)? {
            return Ok(());
        }
        storage.delete_files(output, &[mark])?;
    }
    storage.delete_files(output, &run.files)?;

    if is_local(output) {
        let [run, work] = ["runs", "work"].map(|folder| format!("{output}/{folder}/{id}"));
        let shared = ["work", PROMOTIONS].map(|folder| format!("{output}/{folder}"));
        for folder in [format!("{run}/scores"), run, work].into_iter().chain(shared) {
            // It fails, as it should, on a folder that still holds something.
            let _ = std::fs::remove_dir(folder);
        }
    }
    Ok(())
}

/// Deletes what has expired, but for the run behind `latest` and those that are `needed`.
pub(crate) fn prune(storage: &Storage, output: &str, retention: RunRetention, needed: &BTreeSet<RunId>) -> Result<()> {
    let runs = stored_runs(storage, output)?;
    for id in expired(&runs, retention, SystemTime::now()) {
        // Another job may move `latest` at any time, so it is read for each.
        let is_kept = needed.contains(&id) || latest_run(storage, output)? == Some(id);
        if !(is_kept || is_local(output) && is_linked(output, id)) {
            delete(storage, output, id, &runs[&id])?;
        }
    }
    Ok(())
}
