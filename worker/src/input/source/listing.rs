//! Finding what a job's paths stand for: files, folders, globs and Delta tables.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use globset::GlobBuilder;
use percent_encoding::percent_decode_str;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::Input;
use serde::Deserialize;

use super::table::{Listing, PartitionValue, TableFile};
use super::{delta, managed};
use crate::input::expr::{ColumnBound, Expression, Type};
use crate::input::plan::{Plan, PlanStep};
use crate::storage::{Pinned, Storage, is_local};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];
/// What a job writes under its output path.
const OUTPUT_ENTRIES: [&str; 4] = ["runs/", "work/", "latest/", "latest.json"];
/// How Hive spells a null in a folder's name.
const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// What one path stands for.
enum PathContent {
    Files(Vec<Pinned>),
    DeltaTable,
}

/// The files of an input and of its joins: in the order of the paths, and by name within one.
///
/// Folders and globs pass over empty files, names that start with `.` or `_`, and what the job writes to `output`.
pub fn find(storage: &Storage, field: &str, input: &Input, output: &str) -> Result<Listing> {
    let in_paths = |failure: Failure| failure.in_field(&format!("{field}.paths"));
    let mut listing = Listing::default();
    let mut seen = HashSet::new();
    for path in &input.paths {
        match expand(storage, path, output).map_err(in_paths)? {
            PathContent::Files(files) => {
                for pinned in files.into_iter().filter(|file| seen.insert(file.address.clone())) {
                    add_file(&mut listing, pinned);
                }
            }
            PathContent::DeltaTable if seen.insert(path.clone()) => {
                add_delta_table(&mut listing, storage, path, input).map_err(in_paths)?;
            }
            PathContent::DeltaTable => {}
        }
    }
    if input.version.is_some() && listing.delta_tables.len() != 1 {
        let found = listing.delta_tables.len();
        refuse!("{field}.version: it is the version of one Delta table, and the paths name {found}");
    }

    for (place, join) in input.joins.iter().enumerate() {
        let field = format!("{field}.join[{place}]");
        listing.joined.push(find(storage, &field, &join.table, output)?);
    }
    Ok(listing)
}

fn add_file(listing: &mut Listing, pinned: Pinned) {
    listing.paths.push(pinned.address.clone());
    listing.files.push(TableFile {
        partition_values: hive_partition_values(&pinned.address),
        pinned,
        delta_table: None,
        deleted: None,
    });
}

fn add_delta_table(listing: &mut Listing, storage: &Storage, path: &str, input: &Input) -> Result<()> {
    let snapshot = delta::snapshot(storage, path, input.version, &bounds(input))?;
    for file in snapshot.files {
        let values = file.partition_values.into_iter();
        listing.files.push(TableFile {
            pinned: file.pinned,
            partition_values: values.map(|(column, value)| PartitionValue { column, value }).collect(),
            delta_table: Some(listing.delta_tables.len()),
            deleted: file.deleted,
        });
    }
    listing.paths.push(path.into());
    listing.skipped += snapshot.skipped;
    listing.delta_tables.push(snapshot.table);
    Ok(())
}

/// The bounds that an input's `where` sets. One that cannot be planned sets none, and is refused when it is opened.
fn bounds(input: &Input) -> Vec<ColumnBound> {
    let steps = Plan::logical("", input, &BTreeMap::new()).unwrap_or_default().steps;
    let conditions = steps.iter().filter_map(|step| match step {
        PlanStep::Filter(sql) => Expression::new(sql, Some(Type::Boolean)).ok(),
        _ => None,
    });
    conditions.flat_map(|condition| condition.bounds()).collect()
}

fn expand(storage: &Storage, path: &str, output: &str) -> Result<PathContent> {
    // A store may deny a look at a folder's own name, or hold an empty file in a folder's place.
    let is_folder_possible = !is_local(path) && !path.starts_with("http");
    let unless_folder = match storage.pin(path) {
        Ok(Some(file)) if file.size > 0 => return Ok(PathContent::Files(vec![file])),
        Ok(Some(_)) => Some(Failure::Invalid(format!("{path} is empty"))),
        Ok(None) if path.starts_with("http") => refuse!("{path} does not exist"),
        Ok(None) => None,
        Err(denied @ Failure::Invalid(_)) => Some(denied),
        Err(failure) => return Err(failure),
    };
    if let Some(failure) = unless_folder.clone().filter(|_| !is_folder_possible) {
        return Err(failure);
    }
    if !storage.list(&format!("{path}/{}", delta::LOG_FOLDER))?.is_empty() {
        return Ok(PathContent::DeltaTable);
    }

    // A folder whose own name holds a wildcard's character is still a folder.
    let mut folder = path;
    let mut listed = storage.list(path)?;
    if path != output
        && let Some(scores) = latest_scores(storage, path, &listed)?
    {
        return expand(storage, &scores, output);
    }
    let mut files = listed.clone();
    if listed.is_empty() {
        folder = glob_folder(path).map_err(|missing| unless_folder.unwrap_or(missing))?;
        listed = storage.list(folder)?;
        files = glob_matches(&listed, folder, path)?;
    }

    // A path that leads into the output asks for what is there.
    let mut outputs = OUTPUT_ENTRIES.map(|name| format!("{output}/{name}")).to_vec();
    outputs.retain(|output| !path.starts_with(output));
    let is_output = |file: &Pinned| outputs.iter().any(|output| file.address.starts_with(output));
    files.retain(|file| !is_hidden(&file.address[folder.len()..]) && !is_output(file));

    // A broken link is listed as an empty file, and is refused here.
    for empty in files.iter().filter(|file| file.size == 0 && is_local(&file.address)) {
        storage.pin(&empty.address)?;
    }
    files.retain(|file| file.size > 0);
    if files.is_empty() {
        refuse!("no file matches {path}, other than empty or hidden ones");
    }
    managed::check(storage, folder, &listed, &files)?;
    Ok(PathContent::Files(files))
}

/// If a folder holds another job's output and nothing else, the scores of its latest run.
fn latest_scores(storage: &Storage, folder: &str, listed: &[Pinned]) -> Result<Option<String>> {
    #[derive(Deserialize)]
    struct LatestRun {
        run: String,
    }

    let is_output = |file: &Pinned| {
        let relative = file.address[folder.len()..].trim_start_matches('/');
        is_hidden(relative) || OUTPUT_ENTRIES.iter().any(|entry| relative.starts_with(entry))
    };
    if listed.is_empty() || !listed.iter().all(is_output) {
        return Ok(None);
    }
    let latest = storage.read(&format!("{folder}/latest.json"))?;
    let latest = latest.and_then(|json| serde_json::from_slice::<LatestRun>(&json).ok());
    let latest = latest.filter(|latest| latest.run.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Ok(latest.map(|latest| format!("{folder}/runs/{}/scores", latest.run)))
}

/// The folder above a glob's first wildcard. A folder that exists on disk has no wildcard in its name.
fn glob_folder(glob: &str) -> Result<&str> {
    let mut parents = Path::new(glob).ancestors().skip(1);
    let on_disk = parents.find(|folder| is_local(glob) && folder.is_dir());
    let literal_bytes = on_disk.map_or(0, |folder| folder.as_os_str().len());

    let Some(wildcard) = glob[literal_bytes..].find(WILDCARDS) else {
        refuse!("{glob} does not exist, or is an empty folder")
    };
    let before_wildcard = &glob[..literal_bytes + wildcard];
    Ok(before_wildcard.rsplit_once('/').map_or("", |(folder, _)| folder))
}

/// Those of the files under `folder` that match a glob, or lie in a folder that does.
fn glob_matches(listed: &[Pinned], folder: &str, glob: &str) -> Result<Vec<Pinned>> {
    let matcher = GlobBuilder::new(&glob[folder.len()..])
        .literal_separator(true)
        .build()
        .map_err(|error| Failure::Invalid(format!("{glob} is not a valid pattern: {}", error.kind())))?
        .compile_matcher();

    let mut files = listed.to_vec();
    files.retain(|file| {
        let relative = Path::new(&file.address[folder.len()..]);
        relative.ancestors().any(|path| matcher.is_match(path))
    });
    Ok(files)
}

/// A partition's folder is not hidden, even if its column's name starts with `_`.
fn is_hidden(relative_path: &str) -> bool {
    relative_path
        .split('/')
        .any(|name| name.starts_with('.') || (name.starts_with('_') && !name.contains('=')))
}

/// The values of the `name=value` folders just above a file, as Hive and Spark write them.
fn hive_partition_values(address: &str) -> Vec<PartitionValue> {
    let unescape = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();

    let mut values = Vec::new();
    for folder in address.rsplit('/').skip(1) {
        let Some((column, value)) = folder.split_once('=').filter(|(column, _)| !column.is_empty()) else {
            break;
        };
        let value = unescape(value);
        values.push(PartitionValue {
            column: unescape(column),
            value: (value != HIVE_NULL).then_some(value),
        });
    }
    values.reverse();
    values
}
