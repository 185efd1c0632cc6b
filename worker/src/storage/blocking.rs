//! Waiting for a store's asynchronous calls, and noticing a call to a disk that does not return.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use object_store::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use super::address::is_local;
use super::memory::is_in_memory;

const RUNTIME_THREADS: usize = 2;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(RUNTIME_THREADS)
        .enable_all()
        .build()
});

struct DiskCall {
    began: Instant,
    address: String,
}

/// The call to a disk that each thread is in.
static DISK_CALLS: LazyLock<Mutex<HashMap<ThreadId, DiskCall>>> = LazyLock::new(Mutex::default);

/// The path of a call to a disk that has gone on for longer than `age`, as on a network volume that has hung.
pub fn local_call_older_than(age: Duration) -> Option<String> {
    let calls = DISK_CALLS.lock();
    let call = calls.values().find(|call| call.began.elapsed() > age)?;
    Some(call.address.clone())
}

/// Waits for a call about `address`.
///
/// Local calls run on the calling thread; the clients of object stores need a runtime.
pub(super) fn wait<T>(address: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
    if is_local(address) {
        return watch_disk(address, || futures::executor::block_on(call));
    }

    if is_in_memory(address) {
        return futures::executor::block_on(call);
    }

    match &*RUNTIME {
        Ok(runtime) => runtime.block_on(call),
        Err(error) => Err(Error::Generic {
            store: "runtime",
            source: error.to_string().into(),
        }),
    }
}

/// Makes a call to a disk where [`local_call_older_than`] can see it.
pub(super) fn watch_disk<T>(address: &str, call: impl FnOnce() -> T) -> T {
    let thread = thread::current().id();
    let record = DiskCall {
        began: Instant::now(),
        address: address.into(),
    };

    DISK_CALLS.lock().insert(thread, record);
    let result = call();
    DISK_CALLS.lock().remove(&thread);
    result
}
