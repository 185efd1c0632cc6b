//! Result folders: writing a run's files, committing it, moving `latest`, and finding a saved policy.
//!
//! Every file is created whole. `result.json` follows all that it lists, and `latest` follows `result.json`.

use std::collections::HashMap;

use bytes::Bytes;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::numeric::signature::checksum;
use policyjob_learn::policy::{FORMAT_VERSION, Policy, check_format};
use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::id::RunId;
use serde::{Deserialize, Serialize};

use super::record::{FileEntry, Published, Record, Summary};
use crate::storage::{self, Durability, Storage};

/// No policy within the limits has a larger file.
const MAX_POLICY_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Latest {
    format_version: u32,
    run: String,
    path: String,
}

pub fn json(value: &impl Serialize) -> Result<Bytes> {
    let mut text = serde_json::to_vec_pretty(value).map_err(Failure::bug)?;
    text.push(b'\n');
    Ok(text.into())
}

/// `OUTPUT/runs/ID`.
pub struct RunFolder<'a> {
    pub storage: &'a Storage,
    pub output: &'a str,
    pub run: RunId,
}

impl RunFolder<'_> {
    fn relative(&self) -> String {
        format!("runs/{}", self.run)
    }

    pub fn address(&self) -> String {
        format!("{}/{}", self.output, self.relative())
    }

    fn file(&self, path: &str) -> String {
        format!("{}/{path}", self.address())
    }

    /// Adds a file. Every attempt writes the same bytes, so one that is there with others is damaged and is replaced.
    pub fn add(&self, path: &str, content: Bytes) -> Result<FileEntry> {
        let address = self.file(path);
        if !self.storage.create(&address, content.clone())? && self.storage.read(&address)?.as_ref() != Some(&content) {
            self.storage.replace(&address, content.clone(), Durability::Lasting)?;
        }
        Ok(FileEntry {
            path: path.into(),
            bytes: content.len() as u64,
            sha256: checksum(&content),
        })
    }

    /// Adds a file that differs between attempts. The first one stands.
    pub fn add_once(&self, path: &str, content: Bytes) -> Result<FileEntry> {
        let address = self.file(path);
        let first = if self.storage.create(&address, content.clone())? {
            None
        } else {
            self.storage.read(&address)?
        };
        let content = first.unwrap_or(content);
        Ok(FileEntry {
            path: path.into(),
            bytes: content.len() as u64,
            sha256: checksum(&content),
        })
    }

    /// A test of whether a file is there at its recorded size.
    pub fn present(&self) -> Result<impl Fn(&FileEntry) -> bool> {
        let sizes: HashMap<String, u64> = self
            .storage
            .list(&self.address())?
            .into_iter()
            .map(|file| (file.address, file.size))
            .collect();
        Ok(move |entry: &FileEntry| sizes.get(&self.file(&entry.path)) == Some(&entry.bytes))
    }

    /// The run's record, if it is committed. A commit mark whose files are not all there is taken back.
    pub fn committed(&self) -> Result<Option<Record>> {
        let mark = self.file("result.json");
        let Some(bytes) = self.storage.read(&mark)? else {
            return Ok(None);
        };
        let present = self.present()?;
        match serde_json::from_slice::<Record>(&bytes) {
            Ok(record) if record.files.iter().all(present) => Ok(Some(record)),
            _ => self.storage.delete(&mark).map(|()| None),
        }
    }

    /// Writes the commit mark. If another attempt was first, its mark stands; both describe the same files.
    pub fn commit(&self, record: &Record) -> Result<()> {
        self.sweep();
        self.storage.create(&self.file("result.json"), json(record)?).map(drop)
    }

    /// Removes the half-written files, named `NAME#N`, that a killed process leaves on a disk.
    fn sweep(&self) {
        let folders = [self.address(), self.file("scores")]
            .into_iter()
            .filter(|folder| storage::is_local(folder));
        for entry in folders.flat_map(std::fs::read_dir).flatten().flatten() {
            if entry.file_name().to_string_lossy().contains('#') {
                // It fails only if the file's writer was alive after all and has moved it.
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// Points `latest` at this run, which must be committed.
    pub fn publish(&self, record: Record, reused: bool) -> Result<Published> {
        let mut warnings = record.warnings;
        if storage::is_local(self.output)
            && let Err(error) = self.link()
        {
            warnings.push(format!(
                "The link {}/latest could not be moved ({error}); read latest.json instead.",
                self.output
            ));
        }
        let latest = Latest {
            format_version: FORMAT_VERSION,
            run: self.run.to_string(),
            path: self.relative(),
        };
        self.storage.replace(
            &format!("{}/latest.json", self.output),
            json(&latest)?,
            Durability::Lasting,
        )?;
        Ok(Published {
            summary: Summary {
                path: self.address(),
                reused,
                ..record.summary
            },
            warnings,
        })
    }

    fn link(&self) -> std::io::Result<()> {
        let link = tempfile::Builder::new()
            .prefix(".latest")
            .make_in(self.output, |path| std::os::unix::fs::symlink(self.relative(), path))?;
        Ok(link.persist(format!("{}/latest", self.output))?)
    }
}

/// A policy that was read from a result, or from a file of its own.
pub struct Saved {
    pub policy: Policy,
    /// The folder that its file is in.
    pub folder: String,
}

impl Saved {
    /// The record of the result that the policy belongs to, if it lies in one.
    pub fn record(&self, storage: &Storage) -> Result<Option<Record>> {
        let address = format!("{}/result.json", self.folder);
        let Some(bytes) = storage.read(&address)? else {
            return Ok(None);
        };
        let unusable = |cause: &dyn std::fmt::Display| Failure::Invalid(format!("{address} cannot be used: {cause}"));
        check_format(&bytes).map_err(|cause| unusable(&cause))?;
        let record: Record = serde_json::from_slice(&bytes).map_err(|cause| unusable(&cause))?;
        Ok(Some(record).filter(|record| record.summary.policy_signature == self.policy.signature()))
    }
}

/// The policy at `address`: an output folder, a run folder or a `policy.json`.
pub fn find_policy(storage: &Storage, address: &str) -> Result<Saved> {
    let mut candidates = vec![address.to_owned(), format!("{address}/policy.json")];
    let pointer = format!("{address}/latest.json");
    if let Some(bytes) = storage.read(&pointer)? {
        let unusable = |cause: &dyn std::fmt::Display| Failure::Invalid(format!("{pointer} cannot be used: {cause}"));
        check_format(&bytes).map_err(|cause| unusable(&cause))?;
        let latest: Latest = serde_json::from_slice(&bytes).map_err(|cause| unusable(&cause))?;
        candidates = vec![format!("{address}/{}/policy.json", latest.path)];
    }
    for candidate in &candidates {
        let Some(file) = storage.pin(candidate)? else { continue };
        if file.size > MAX_POLICY_BYTES {
            refuse!(
                "{candidate} is over {} MiB, which is more than any policy",
                MAX_POLICY_BYTES >> 20
            );
        }
        let policy = Policy::from_json(&storage.read_range(&file, 0..file.size)?);
        let policy = policy.map_err(|cause| Failure::Invalid(format!("{candidate} cannot be used: {cause}")))?;
        return Ok(Saved {
            policy,
            folder: candidate.rsplit_once('/').map_or("", |(folder, _)| folder).into(),
        });
    }
    refuse!(
        "there is no policy at {}; name an output folder, a run folder or a policy.json",
        candidates[0]
    )
}

/// The contract at `address`: a `contract.json`, or wherever [`find_policy`] finds a policy.
pub fn find_contract(storage: &Storage, address: &str) -> Result<Contract> {
    if !address.ends_with("/contract.json") {
        return Ok(find_policy(storage, address)?.policy.contract().clone());
    }
    let Some(file) = storage.pin(address)?.filter(|file| file.size <= MAX_POLICY_BYTES) else {
        refuse!("there is no contract at {address}")
    };
    let bytes = storage.read_range(&file, 0..file.size)?;
    let parse = || {
        check_format(&bytes).map_err(|cause| cause.0)?;
        let mut fields: serde_json::Map<_, _> = serde_json::from_slice(&bytes).map_err(|cause| cause.to_string())?;
        fields.remove("formatVersion");
        let contract: Contract = serde_json::from_value(fields.into()).map_err(|cause| cause.to_string())?;
        contract.check().map(|()| contract).map_err(|cause| cause.0)
    };
    parse().map_err(|cause| Failure::Invalid(format!("{address} cannot be used: {cause}")))
}
