//! Looking at the files under an output path.

use std::path::Path;

use policyjob_learn::numeric::signature::checksum;
use serde_json::Value;

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Checks that a run's folder holds every file that its commit mark lists, with its checksum.
#[track_caller]
pub fn assert_whole(run: &Path) {
    let record = read_json(run.join("result.json"));
    let files = record["files"].as_array().unwrap();
    assert!(files.iter().any(|file| file["path"] == "policy.json"));
    for file in files {
        let content = std::fs::read(run.join(file["path"].as_str().unwrap())).unwrap();
        assert_eq!(checksum(&content), file["sha256"]);
    }
}

/// How many trees the work files under an output path hold.
pub fn saved_trees(output: &Path) -> usize {
    // A running job makes and removes these folders, so one that cannot be read counts as empty.
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries(&output.join("work"))
        .flat_map(|run| entries(&run.path()))
        .filter(|file| file.file_name().to_string_lossy().starts_with("tree-"))
        .count()
}
