//! A result's findings, in words. Each names the column, what it does to the answer, and what to do about it.

pub(crate) mod design;
pub(crate) mod evaluation;
pub(crate) mod scores;
pub(crate) mod training;

use policyjob_learn::finding::{Finding, FindingCode};
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;

use crate::input::Source;
use crate::output::manifest::Manifest;

/// The most findings that a failure quotes.
const MAX_QUOTED: usize = 3;

pub(crate) fn of_files(manifest: &Manifest) -> Vec<Finding> {
    let guessed = manifest.tables().find_map(Source::guessed_encoding).map(|file| {
        FindingCode::GuessedEncoding.saying(format!(
            "{file} is not UTF-8, and was read as Windows-1252. If it is in another encoding, set csv.encoding."
        ))
    });
    let spellings = manifest.tables().flat_map(Source::spelling_doubts);
    guessed
        .into_iter()
        .chain(spellings.map(|doubt| FindingCode::DoubtfulSpelling.saying(doubt)))
        .collect()
}

/// Refuses a result that has a finding which the job names in `failOn`.
pub(crate) fn check(findings: &[Finding], fail_on: &[FindingCode]) -> Result<()> {
    let fatal = findings.iter().filter(|finding| fail_on.contains(&finding.code));
    let lines: Vec<String> = fatal
        .take(MAX_QUOTED)
        .map(|finding| format!("{:?}: {}", finding.code, finding.message))
        .collect();
    if !lines.is_empty() {
        refuse!("failOn: {}", lines.join("\n  "));
    }
    Ok(())
}
