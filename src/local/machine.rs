//! What this machine has for a process to use.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The memory that is taken to be free where the system does not say.
const ASSUMED_FREE_BYTES: u64 = 3 << 30;

/// What the tasks and shards of a local training take.
const WORKING_BYTES: u64 = 3 << 29;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// What a local run may cache: three quarters of what its tasks and shards leave of the memory that is free, or of its
/// cgroup's limit if that is less. It is never under a third of that memory.
pub(crate) fn local_cache_bytes() -> usize {
    let usable = usable_memory();
    (usable.saturating_sub(WORKING_BYTES) / 4 * 3).max(usable / 3) as usize
}

pub(crate) fn usable_memory() -> u64 {
    let Ok(mut system) = System::new() else {
        return ASSUMED_FREE_BYTES;
    };
    system.refresh_memory();
    let free = match system.available_memory() {
        0 => ASSUMED_FREE_BYTES,
        bytes => bytes,
    };

    match cgroup_memory_limit(&mut system) {
        Some(limit) => free.min(limit),
        None => free,
    }
}

/// The lowest memory limit of this process's cgroup and those above it, or else that of the root.
fn cgroup_memory_limit(system: &mut System) -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let no_details = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, no_details);

    let own_limits = system.process(pid).and_then(|process| process.cgroup_limits());
    let limits = own_limits.or_else(|| system.cgroup_limits())?;
    // Not `free_memory`, which counts as taken the cached files that the kernel would drop.
    Some(limits.total_memory)
}
