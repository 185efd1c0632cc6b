//! Finding and reading what an earlier job saved: a policy, its record, or a contract.

use arrow_array::RecordBatch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use policyjob_learn::data::contract::Contract;
use policyjob_learn::numeric::signature::checksum;
use policyjob_learn::policy::Policy;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use serde_json::{Map, Value};

use super::json::{parse, unusable};
use super::latest::Latest;
use crate::output::record::Record;
use crate::storage::{DataFrame, Storage};

/// No policy within the limits has a larger file.
const MAX_POLICY_MIB: u64 = 256;
const MAX_POLICY_BYTES: u64 = MAX_POLICY_MIB << 20;

/// The rows in a batch of scores that are read back.
const READ_ROWS: usize = 1 << 16;

/// A policy that was read from a result, or from a file of its own.
pub struct SavedPolicy {
    pub policy: Policy,
    /// The folder that its file is in.
    pub folder: String,
}

impl SavedPolicy {
    /// The record of the result that the policy belongs to, if it lies in one.
    pub fn record(&self, storage: &Storage) -> Result<Option<Record>> {
        let is_its_own = |record: &Record| record.summary.policy_signature == self.policy.signature();
        Ok(read_record(storage, &self.folder)?.filter(is_its_own))
    }
}

/// The record in a run's folder, if it has one.
pub fn read_record(storage: &Storage, folder: &str) -> Result<Option<Record>> {
    let address = format!("{folder}/result.json");
    let bytes = storage.read(&address)?;
    bytes.map(|bytes| parse(&address, &bytes)).transpose()
}

/// The scores in a run's folder, if it has any in Parquet.
pub fn read_scores(storage: &Storage, folder: &str, record: &Record) -> Result<Option<DataFrame>> {
    let mut batches = Vec::new();
    for file in record.files.iter().filter(|file| file.path.ends_with(".parquet")) {
        let address = format!("{folder}/{}", file.path);
        let bytes = storage
            .read(&address)?
            .ok_or_else(|| unusable(&address, "it is gone"))?;
        let reader = ParquetRecordBatchReader::try_new(bytes, READ_ROWS).map_err(|cause| unusable(&address, cause))?;
        for batch in reader {
            batches.push(batch.map_err(|cause| unusable(&address, cause))?);
        }
    }
    let schema = batches.first().map(RecordBatch::schema);
    Ok(schema.map(|schema| DataFrame::new(schema, batches)))
}

/// The policy at `address`: an output folder, a run folder or a `policy.json`.
pub fn find_policy(storage: &Storage, address: &str) -> Result<SavedPolicy> {
    let candidates = policy_addresses(storage, address)?;
    for candidate in &candidates {
        let Some(file) = storage.pin(candidate)? else { continue };
        if file.size > MAX_POLICY_BYTES {
            refuse!("{candidate} is over {MAX_POLICY_MIB} MiB, which is more than any policy");
        }
        let bytes = storage.read_range(&file, 0..file.size)?;
        let policy = Policy::from_json(&bytes).map_err(|cause| unusable(candidate, cause))?;
        let folder = candidate.rsplit_once('/').map_or("", |(folder, _)| folder).into();
        return Ok(SavedPolicy { policy, folder });
    }
    refuse!(
        "there is no policy at {}; name a run folder, a policy.json, or an output folder in which a run has become latest",
        candidates[candidates.len() - 1]
    )
}

/// The record at an output folder or a run folder, if it is that of a job which only evaluated.
pub fn find_evaluation(storage: &Storage, address: &str) -> Result<Option<Record>> {
    let candidates = policy_addresses(storage, address)?;
    let folder = candidates[0].trim_end_matches("/policy.json");
    let Some(mut record) = read_record(storage, folder)? else {
        return Ok(None);
    };
    record.summary.path = folder.into();
    Ok(record.summary.policy_signature.is_empty().then_some(record))
}

/// Where the policy's file may be: in the latest run of an output folder, and else just inside `address` or at it.
///
/// A store may grant what lies under a prefix and deny the prefix itself, so that comes last.
fn policy_addresses(storage: &Storage, address: &str) -> Result<Vec<String>> {
    Ok(match Latest::read(storage, address)? {
        Some(latest) => vec![format!("{address}/{}/policy.json", latest.path)],
        None => vec![format!("{address}/policy.json"), address.to_owned()],
    })
}

/// The contract at `address`: a `contract.json`, or wherever [`find_policy`] finds a policy.
pub fn find_contract(storage: &Storage, address: &str) -> Result<Contract> {
    let Some(folder) = address.strip_suffix("/contract.json") else {
        return Ok(find_policy(storage, address)?.policy.contract().clone());
    };
    let Some(file) = storage.pin(address)?.filter(|file| file.size <= MAX_POLICY_BYTES) else {
        refuse!("there is no contract at {address}")
    };
    let bytes = storage.read_range(&file, 0..file.size)?;

    check_unedited(storage, folder, &bytes)?;

    let mut fields: Map<String, Value> = parse(address, &bytes)?;
    fields.remove("formatVersion");
    let contract: Contract = serde_json::from_value(fields.into()).map_err(|cause| unusable(address, cause))?;
    contract.check().map_err(|cause| unusable(address, cause))?;
    Ok(contract)
}

/// Refuses the contract of a result whose record has another checksum for it.
fn check_unedited(storage: &Storage, folder: &str, contract: &[u8]) -> Result<()> {
    let Some(record) = read_record(storage, folder)? else {
        return Ok(());
    };
    let entry = record.files.iter().find(|file| file.path == "contract.json");
    if entry.is_some_and(|entry| entry.sha256 != checksum(contract)) {
        refuse!(
            "{folder}/contract.json has changed since it was committed; name the run's folder to take its policy's \
             contract, or keep an edited copy in another folder"
        );
    }
    Ok(())
}
