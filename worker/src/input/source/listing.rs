//! The table that a job's paths stand for: files, folders and globs, with partition values in the folders' names.

use std::collections::HashSet;
use std::path::Path;

use globset::GlobBuilder;
use percent_encoding::percent_decode_str;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};

use super::table::{PartitionValue, TableFile, TableSource};
use crate::storage::{Pinned, Storage, is_local};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];
/// What a job writes under its output path.
const OUTPUT_ENTRIES: [&str; 4] = ["runs/", "work/", "latest/", "latest.json"];
/// How Hive spells a null in a folder's name.
const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The files of some paths: in the order of the paths, and by name within one.
///
/// Folders and globs pass over empty files, names that start with `.` or `_`, and what the job itself writes.
pub struct ListingTable<'a> {
    pub paths: &'a [String],
    /// The job's output path.
    pub output: &'a str,
}

impl TableSource for ListingTable<'_> {
    fn files(&self, storage: &Storage) -> Result<Vec<TableFile>> {
        let mut seen = HashSet::new();
        let mut files = Vec::new();
        for path in self.paths {
            for pinned in self.expand(storage, path)? {
                if seen.insert(pinned.address.clone()) {
                    let partition_values = hive_partition_values(&pinned.address);
                    files.push(TableFile {
                        pinned,
                        partition_values,
                    });
                }
            }
        }
        Ok(files)
    }
}

impl ListingTable<'_> {
    fn expand(&self, storage: &Storage, path: &str) -> Result<Vec<Pinned>> {
        match storage.pin(path)? {
            Some(file) if file.size == 0 => refuse!("{path} is empty"),
            Some(file) => return Ok(vec![file]),
            None if path.starts_with("http") => refuse!("{path} does not exist"),
            None => {}
        }

        // A folder whose own name holds a wildcard's character is still a folder.
        let mut folder = path;
        let mut files = storage.list(path)?;
        if files.is_empty() {
            folder = glob_folder(path)?;
            files = list_matches(storage, folder, path)?;
        }

        // A path that leads into the output asks for what is there.
        let mut outputs = OUTPUT_ENTRIES.map(|name| format!("{}/{name}", self.output)).to_vec();
        outputs.retain(|output| !path.starts_with(output));
        let is_output = |file: &Pinned| outputs.iter().any(|output| file.address.starts_with(output));

        files.retain(|file| file.size > 0 && !is_hidden(&file.address[folder.len()..]) && !is_output(file));
        if files.is_empty() {
            refuse!("no file matches {path}, other than empty or hidden ones");
        }
        Ok(files)
    }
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

/// The files under `folder` that match a glob, or lie in a folder that does.
fn list_matches(storage: &Storage, folder: &str, glob: &str) -> Result<Vec<Pinned>> {
    let matcher = GlobBuilder::new(&glob[folder.len()..])
        .literal_separator(true)
        .build()
        .map_err(|error| Failure::Invalid(format!("{glob} is not a valid pattern: {}", error.kind())))?
        .compile_matcher();

    let mut files = storage.list(folder)?;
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
