//! What the test suites share: made-up experiments, running the binary, and reading results.

// Each suite uses a part of this.
#![allow(dead_code)]

mod lab;
pub mod mistakes;
mod outcome;
pub mod outside;
pub mod programme;
pub mod reading;
mod result_files;
pub mod shipped;
mod specs;
pub mod table;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

#[allow(unused_imports)]
pub use self::{
    lab::{Lab, Printed},
    outcome::{Estimate, Outcome, assert_near, condition},
    result_files::{assert_whole, read_json, saved_trees},
    specs::{auto_spec, hillstrom, manifest, object, spec, starbucks, with},
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_policyjob");

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// A file of the real data sets.
pub fn real_data(name: &str) -> PathBuf {
    Path::new(&std::env::var("POLICYJOB_TEST_DATA").expect("POLICYJOB_TEST_DATA")).join(name)
}

/// A file of this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, seconds: u64, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let mut pause = FIRST_PAUSE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// Polls until `holds` is true.
#[track_caller]
pub fn wait_until(what: &str, seconds: u64, mut holds: impl FnMut() -> bool) {
    eventually(what, seconds, || holds().then_some(()));
}
