//! A run's folder: writing its files, committing it, and moving `latest` to it.
//!
//! Every file is created whole. `result.json` follows all that it lists, and `latest` follows `result.json`.

use std::collections::HashMap;
use std::os::unix::fs::symlink;

use bytes::Bytes;
use policyjob_learn::numeric::signature::checksum;
use policyjob_learn::policy::FORMAT_VERSION;
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use serde::Serialize;
use serde_json::Value;

use super::latest::{Latest, PROMOTIONS, latest_run};
use crate::output::record::{FileEntry, Record};
use crate::storage::{self, Durability, Storage};
use crate::threads::overlapped;
use crate::threads::while_waiting;

pub(super) const COMMIT_MARK: &str = "result.json";

/// The content of a JSON file that people may read.
pub fn pretty_json(value: &impl Serialize) -> Result<Bytes> {
    let mut text = serde_json::to_vec_pretty(value).map_err(Failure::bug)?;
    text.push(b'\n');
    Ok(text.into())
}

fn file_entry(path: &str, content: &Bytes) -> FileEntry {
    FileEntry {
        path: path.into(),
        bytes: content.len() as u64,
        sha256: checksum(content),
    }
}

pub(crate) enum CommitState {
    Uncommitted,
    /// With every file as its record has it.
    Committed(Box<Record>),
    /// It has a commit mark, but that or one of its files is not what was written. Each is replaced, and none deleted.
    Damaged,
}

/// What becomes of a file that an earlier attempt wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EarlierFile {
    Stands,
    IsReplaced,
}

/// `OUTPUT/runs/ID`.
pub struct RunFolder<'a> {
    pub storage: &'a Storage,
    pub output: &'a str,
    pub run: RunId,
}

impl RunFolder<'_> {
    fn path_in_output(&self) -> String {
        format!("runs/{}", self.run)
    }

    pub fn address(&self) -> String {
        format!("{}/{}", self.output, self.path_in_output())
    }

    fn address_of(&self, path: &str) -> String {
        format!("{}/{path}", self.address())
    }

    /// Adds a file. Every attempt writes the same bytes, so one that is there with others is damaged and is replaced.
    pub fn add(&self, path: &str, content: Bytes) -> Result<FileEntry> {
        let address = self.address_of(path);
        let write = || -> Result<()> {
            let created = self.storage.create(&address, content.clone())?;
            if !created && self.storage.read(&address)?.as_ref() != Some(&content) {
                self.storage.replace(&address, content.clone(), Durability::Lasting)?;
            }
            Ok(())
        };
        while_waiting(write, || file_entry(path, &content))
    }

    /// Adds a file that differs between attempts.
    pub(crate) fn add_varying(&self, path: &str, content: Bytes, earlier: EarlierFile) -> Result<FileEntry> {
        if earlier == EarlierFile::IsReplaced {
            return self.add(path, content);
        }
        let address = self.address_of(path);
        let created = self.storage.create(&address, content.clone())?;
        if !created && let Some(first) = self.storage.read(&address)? {
            return Ok(file_entry(path, &first));
        }
        Ok(file_entry(path, &content))
    }

    /// A test of whether a file is there at its recorded size.
    pub(crate) fn presence_test(&self) -> Result<impl Fn(&FileEntry) -> bool> {
        let files = self.storage.list(&self.address())?;
        let sizes: HashMap<String, u64> = files.into_iter().map(|file| (file.address, file.size)).collect();
        Ok(move |entry: &FileEntry| sizes.get(&self.address_of(&entry.path)) == Some(&entry.bytes))
    }

    /// Whether a file is there with its recorded content.
    fn is_whole(&self, entry: &FileEntry) -> Result<bool> {
        let content = self.storage.read(&self.address_of(&entry.path))?;
        Ok(content.is_some_and(|content| file_entry(&entry.path, &content) == *entry))
    }

    /// How far the run is committed. A result that a later release wrote is refused, and left as it is.
    pub(crate) fn state(&self) -> Result<CommitState> {
        let mark = self.address_of(COMMIT_MARK);
        let Some(bytes) = self.storage.read(&mark)? else {
            return Ok(CommitState::Uncommitted);
        };
        let fields: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if let Some(version) = fields["formatVersion"].as_u64()
            && version > FORMAT_VERSION.into()
        {
            refuse!(
                "{mark} has format version {version}, which a later release wrote; use that release, or another path"
            );
        }

        let Ok(record) = serde_json::from_slice::<Record>(&bytes) else {
            return Ok(CommitState::Damaged);
        };
        let is_its_own = record.run == self.run.to_string();
        if is_its_own
            && overlapped(&record.files, |file| self.is_whole(file))?
                .iter()
                .all(|&whole| whole)
        {
            return Ok(CommitState::Committed(Box::new(record)));
        }
        Ok(CommitState::Damaged)
    }

    /// Writes the commit mark. If another attempt was first, its mark stands; both describe the same files.
    pub(crate) fn commit(&self, record: &Record, earlier: EarlierFile) -> Result<()> {
        self.remove_partial_files();
        self.add_varying(COMMIT_MARK, pretty_json(record)?, earlier)?;
        Ok(())
    }

    /// Removes the half-written files, named `NAME#N`, that a killed process leaves on a disk.
    fn remove_partial_files(&self) {
        for folder in [self.address(), self.address_of("scores")] {
            if !storage::is_local(&folder) {
                continue;
            }
            let Ok(entries) = std::fs::read_dir(folder) else {
                continue;
            };
            for entry in entries.flatten() {
                if entry.file_name().to_string_lossy().contains('#') {
                    // It fails only if the file's writer was alive after all and has moved it.
                    let _ = std::fs::remove_file(entry.path());
                }
            }
        }
    }

    /// Notes the time, if a run that was committed earlier is about to become `latest` again.
    pub(crate) fn note_promotion(&self) -> Result<()> {
        match latest_run(self.storage, self.output) {
            Ok(Some(latest)) if latest == self.run => Ok(()),
            Ok(_) | Err(Failure::Invalid(_)) => {
                let mark = format!("{}/{PROMOTIONS}/{}", self.output, self.run);
                self.storage.replace(&mark, Bytes::new(), Durability::Lasting)
            }
            Err(failure) => Err(failure),
        }
    }

    /// Points `latest` at this run, which must be committed, and returns any warning.
    pub(crate) fn promote(&self) -> Result<Option<String>> {
        let output = self.output;
        let mut warning = None;
        if storage::is_local(output)
            && let Err(error) = self.move_latest_link()
        {
            warning = Some(format!(
                "The link {output}/latest could not be moved ({error}); read latest.json instead."
            ));
        }

        let latest = pretty_json(&Latest {
            format_version: FORMAT_VERSION,
            run: self.run.to_string(),
            path: self.path_in_output(),
        })?;
        self.storage
            .replace(&format!("{output}/latest.json"), latest, Durability::Lasting)?;
        Ok(warning)
    }

    /// The new link is made aside and renamed, so that a reader never finds none.
    fn move_latest_link(&self) -> std::io::Result<()> {
        let link = tempfile::Builder::new()
            .prefix(".latest")
            .make_in(self.output, |path| symlink(self.path_in_output(), path))?;
        Ok(link.persist(format!("{}/latest", self.output))?)
    }
}
