//! From the paths of a job (files, folders and globs) to the files that they stand for.

use std::collections::HashSet;

use globset::GlobBuilder;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};

use crate::storage::{Pinned, Storage, is_local};

/// The files of `paths`, each once: in the order of the paths, and by name within one.
///
/// Folders and globs pass over empty files, names that start with `.` or `_`, and what lies under `output`.
pub fn find(storage: &Storage, paths: &[String], output: &str) -> Result<Vec<Pinned>> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(expand(storage, path, output)?);
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.address.clone()));
    Ok(files)
}

fn expand(storage: &Storage, path: &str, output: &str) -> Result<Vec<Pinned>> {
    match storage.pin(path)? {
        Some(file) if file.size == 0 => refuse!("{path} is empty"),
        Some(file) => return Ok(vec![file]),
        None if path.starts_with("http") => refuse!("{path} does not exist"),
        None => {}
    }
    // A folder whose own name holds a wildcard's character is still a folder.
    let (mut folder, mut listed) = (path, storage.list(path)?);
    if listed.is_empty() {
        let on_disk = std::path::Path::new(path)
            .ancestors()
            .skip(1)
            .find(|folder| is_local(path) && folder.is_dir());
        let literal = on_disk.map_or(0, |folder| folder.as_os_str().len());
        let Some(wildcard) = path[literal..].find(['*', '?', '[', '{']).map(|place| literal + place) else {
            refuse!("{path} does not exist, or is an empty folder")
        };
        folder = path[..wildcard].rsplit_once('/').map_or("", |(folder, _)| folder);
        let glob = GlobBuilder::new(&path[folder.len()..]).literal_separator(true).build();
        let glob = glob
            .map_err(|error| Failure::Invalid(format!("{path} is not a valid pattern: {}", error.kind())))?
            .compile_matcher();
        listed = storage.list(folder)?;
        listed.retain(|file| {
            std::path::Path::new(&file.address[folder.len()..])
                .ancestors()
                .any(|path| glob.is_match(path))
        });
    }
    let own = ["runs/", "work/", "latest/", "latest.json"].map(|name| format!("{output}/{name}"));
    let is_own = |address: &str| own.iter().any(|own| address.starts_with(own) && !path.starts_with(own));
    let is_hidden = |address: &str| {
        address[folder.len()..]
            .split('/')
            .any(|name| name.starts_with('.') || (name.starts_with('_') && !name.contains('=')))
    };
    listed.retain(|file| file.size > 0 && !is_hidden(&file.address) && !is_own(&file.address));
    if listed.is_empty() {
        refuse!("no file matches {path}, other than empty or hidden ones");
    }
    Ok(listed)
}

/// The columns that the `name=value` folders just above a file stand for, as Hive and Spark write them.
pub(super) fn partitions(address: &str) -> Vec<(String, Option<String>)> {
    let decode = |text| {
        percent_encoding::percent_decode_str(text)
            .decode_utf8_lossy()
            .into_owned()
    };
    let folders = address
        .rsplit('/')
        .skip(1)
        .map_while(|folder| folder.split_once('=').filter(|(name, _)| !name.is_empty()));
    let column = |(name, value)| {
        (
            decode(name),
            Some(decode(value)).filter(|value| value != "__HIVE_DEFAULT_PARTITION__"),
        )
    };
    let mut columns: Vec<_> = folders.map(column).collect();
    columns.reverse();
    columns
}
