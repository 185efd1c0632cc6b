//! Keeping a process within its memory.
//!
//! glibc holds on to what is freed between live values. Beside a full cache that can be as much again, and would get a
//! worker killed. Having it give every large value back at once costs half of the speed, so it is asked only at need.

use std::time::Duration;

/// Free memory is given back once less than this is left for each thread, or a quarter of all if that is less.
const HEADROOM_BYTES: u64 = 128 << 20;
/// A thread takes far less than its headroom in this time.
const CHECK_INTERVAL: Duration = Duration::from_millis(25);

/// Starts a thread that watches over the process from now on.
pub(crate) fn keep_within(memory: u64, threads: usize) {
    let highest = memory - (HEADROOM_BYTES * threads as u64).min(memory / 4);
    std::thread::spawn(move || {
        while let Some(bytes) = resident_bytes() {
            if bytes > highest {
                give_back_free_memory();
            }
            std::thread::sleep(CHECK_INTERVAL);
        }
    });
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    let kibibytes: u64 = value.trim().strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes << 10)
}

#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
fn give_back_free_memory() {
    // SAFETY: this is the function's signature in glibc. It takes no pointer, and any thread may call it at any time.
    unsafe extern "C" {
        safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

#[cfg(not(target_env = "gnu"))]
fn give_back_free_memory() {}
