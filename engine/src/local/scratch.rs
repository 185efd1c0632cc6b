//! Temporary folders that do not outlast their run for long, even one that is killed.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;

const PREFIX: &str = "policyjob-";
/// The file that shows that a folder is a run's, and that the run has locked it.
const MARK: &str = "locked";

/// A folder in `TMPDIR` that is removed when this is dropped, or else by the next run.
pub struct ScratchFolder {
    folder: TempDir,
    /// The system lets go of it when the process ends, however it ends.
    _lock: File,
}

impl ScratchFolder {
    pub fn new() -> io::Result<Self> {
        remove_abandoned(&std::env::temp_dir());
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
        let lock = File::open(folder.path())?;
        // On a file system without locks, the folder has no mark, and no other run removes it.
        if lock.lock().is_ok() {
            File::create(folder.path().join(MARK))?;
        }
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let folder = entry.path();
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && folder.join(MARK).is_file()
            && File::open(&folder).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            // It fails if another run is removing it too.
            let _ = fs::remove_dir_all(folder);
        }
    }
}
