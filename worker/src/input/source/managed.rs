//! Folders whose files alone are not their table: reading them all would give deleted, doubled or partial rows.

use std::collections::BTreeSet;

use policyjob_learn::refuse;
use policyjob_protocol::failure::{Failure, Result};

use super::delta::LOG_FOLDER;
use crate::storage::{Pinned, Storage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ManagedFolder {
    Delta,
    Iceberg,
    Hudi,
    SparkStream,
}

impl ManagedFolder {
    const ALL: [Self; 4] = [Self::Delta, Self::Iceberg, Self::Hudi, Self::SparkStream];

    /// The folder in it that holds its log.
    fn log_folder(self) -> &'static str {
        match self {
            Self::Delta => LOG_FOLDER,
            Self::Iceberg => "metadata",
            Self::Hudi => ".hoodie",
            Self::SparkStream => "_spark_metadata",
        }
    }

    /// The table's folder, if a file belongs to such a log.
    fn root_of(self, address: &str) -> Option<&str> {
        let is_iceberg_log = address.ends_with(".metadata.json") || address.ends_with(".metadata.json.gz");
        let (root, _) = address.rsplit_once(&format!("/{}/", self.log_folder()))?;
        (self != Self::Iceberg || is_iceberg_log).then_some(root)
    }

    fn refusal(self, root: &str) -> Failure {
        let export = "export it to Parquet or Delta, as with CREATE TABLE … USING parquet AS SELECT * FROM …";
        let (kind, way_out) = match self {
            Self::Delta => (
                "a Delta table",
                "name the table's own folder, and choose its rows with where",
            ),
            Self::Iceberg => ("an Iceberg table", export),
            Self::Hudi => ("a Hudi table", export),
            Self::SparkStream => (
                "the output of a Spark stream",
                "read it in Spark, and write it out as Parquet or Delta",
            ),
        };
        Failure::Invalid(format!(
            "{root} is {kind}, whose files hold rows that it does not have\n  {way_out}"
        ))
    }
}

fn is_within(file: &Pinned, folder: &str) -> bool {
    file.address
        .strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with('/'))
}

/// The folders above one that it could be a partition or the data folder of.
fn possible_roots(folder: &str) -> Vec<&str> {
    let mut roots = Vec::new();
    let mut current = folder;
    while let Some((parent, name)) = current.rsplit_once('/')
        && (name.contains('=') || name == "data")
    {
        roots.push(parent);
        current = parent;
    }
    roots
}

/// Refuses `chosen` files that a log governs, or that Spark is still writing. `listed` is all that lies in `folder`.
pub(super) fn check(storage: &Storage, folder: &str, listed: &[Pinned], chosen: &[Pinned]) -> Result<()> {
    let mut logs: Vec<Pinned> = Vec::new();
    for root in possible_roots(folder) {
        for kind in ManagedFolder::ALL {
            // A grant may cover the folder alone.
            match storage.list(&format!("{root}/{}", kind.log_folder())) {
                Err(Failure::Invalid(_)) => {}
                listed => logs.extend(listed?),
            }
        }
    }
    let is_chosen_from = |root: &&str| chosen.iter().any(|file| is_within(file, root));

    for kind in ManagedFolder::ALL {
        let roots: BTreeSet<&str> = listed
            .iter()
            .chain(&logs)
            .filter_map(|file| kind.root_of(&file.address))
            .collect();
        if let Some(root) = roots.into_iter().find(is_chosen_from) {
            return Err(kind.refusal(root));
        }
    }

    let finished: BTreeSet<&str> = listed
        .iter()
        .filter_map(|file| file.address.strip_suffix("/_SUCCESS"))
        .collect();
    let begun: BTreeSet<&str> = listed
        .iter()
        .filter_map(|file| Some(file.address.split_once("/_temporary/")?.0))
        .collect();
    if let Some(root) = begun.difference(&finished).copied().find(is_chosen_from) {
        refuse!(
            "{root} is half written: it has files in _temporary, and no _SUCCESS\n  \
             wait for the job that writes it, or remove _temporary if that job has ended"
        );
    }
    Ok(())
}
