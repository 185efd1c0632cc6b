//! Finding and reading files on the local disk.
//!
//! Not through `object_store`, which passes over a broken link and a name such as `export#2` in silence.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use walkdir::WalkDir;

use super::errors::failure;
use super::{DatedFile, Pinned};

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// When a file was made and last written. Its inode would differ between two mounts of one bucket.
fn version(metadata: &Metadata) -> String {
    let nanos = |time: io::Result<SystemTime>| Some(time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos());
    let created = nanos(metadata.created()).unwrap_or(0);
    let modified = nanos(metadata.modified()).unwrap_or(0);
    format!("{created:x}-{modified:x}")
}

fn pinned(path: &str, metadata: &Metadata) -> Pinned {
    Pinned {
        address: path.into(),
        size: metadata.len(),
        version: Some(version(metadata)),
    }
}

fn open(path: &str) -> Result<Option<(File, Metadata)>> {
    let opened = File::open(path).and_then(|file| file.metadata().map(|metadata| (file, metadata)));
    match opened {
        Ok((_, metadata)) if metadata.is_dir() => Ok(None),
        Ok(opened) => Ok(Some(opened)),
        Err(error) if is_missing(&error) => Ok(None),
        Err(error) => Err(failure("read", path, &error)),
    }
}

pub(super) fn pin(path: &str) -> Result<Option<Pinned>> {
    if let Some((_, metadata)) = open(path)? {
        return Ok(Some(pinned(path, &metadata)));
    }
    if let Ok(target) = fs::read_link(path)
        && fs::metadata(path).is_err()
    {
        refuse!("{path} is a link to {}, which does not exist", target.display());
    }
    Ok(None)
}

/// Every file below a folder. A broken link is listed as an empty file, which [`pin`] refuses.
pub(super) fn list(folder: &str) -> Result<Vec<Pinned>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).min_depth(1).follow_links(true) {
        let (path, metadata) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok((metadata, entry)) if metadata.is_file() => (entry.into_path(), Some(metadata)),
            Ok(_) => continue,
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) if error.io_error().is_some_and(is_missing) => match error.path() {
                Some(path) if error.depth() > 0 && path.is_symlink() => (path.into(), None),
                _ => continue,
            },
            Err(error) => return Err(failure("list", folder, &error)),
        };
        let Some(path) = path.to_str() else {
            refuse!("the name of {} is not UTF-8; rename it", path.display());
        };
        files.push(match metadata {
            Some(metadata) => pinned(path, &metadata),
            None => Pinned {
                address: path.into(),
                size: 0,
                version: None,
            },
        });
    }
    Ok(files)
}

/// Those that are links, or that go while it looks, are left out.
pub(super) fn list_dated(folder: &str) -> Result<Vec<DatedFile>> {
    let dated = |file: Pinned| {
        let metadata = fs::symlink_metadata(&file.address).ok().filter(Metadata::is_file)?;
        Some(DatedFile {
            modified: metadata.modified().ok()?,
            address: file.address,
        })
    };
    Ok(list(folder)?.into_iter().filter_map(dated).collect())
}

pub(super) fn read_range(file: &Pinned, range: Range<u64>) -> Result<Bytes> {
    let is_unchanged = |(_, metadata): &(File, Metadata)| pinned(&file.address, metadata) == *file;
    let (mut opened, _) = open(&file.address)?
        .filter(is_unchanged)
        .ok_or_else(|| file.changed())?;

    // Reading to the end of a range fills memory that need not be cleared first.
    let length = range.end - range.start;
    let mut bytes = Vec::with_capacity(length as usize);
    let sought = opened.seek(SeekFrom::Start(range.start));
    match sought.and_then(|_| opened.take(length).read_to_end(&mut bytes)) {
        Ok(read) if read as u64 == length => Ok(bytes.into()),
        Ok(_) => Err(file.changed()),
        Err(error) => Err(failure("read", &file.address, &error)),
    }
}
