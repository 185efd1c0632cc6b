//! Getting a job ready to run on this machine, for the command and for the Python package.

mod loading;
pub mod machine;

use anyhow::bail;
use policyjob_engine::local::{Kernel, Options, Resources};
use policyjob_engine::plan::layout::Tuning;

pub use self::loading::{JobChoice, LoadedJob, WrittenJob, parse_day};
pub(crate) use self::loading::{check_sql, read_text};

/// The most threads that one worker runs tasks on.
pub const MAX_THREADS: u16 = 256;

/// The kernel that `POLICYJOB_KERNEL` asks for.
pub fn kernel() -> anyhow::Result<Kernel> {
    match std::env::var("POLICYJOB_KERNEL").unwrap_or_default().as_str() {
        "" => Ok(Kernel::fastest()),
        "scalar" => Ok(Kernel::Scalar),
        other => bail!("POLICYJOB_KERNEL is {other:?}; set it to scalar, or leave it unset"),
    }
}

/// Those of each of so many workers, if no number is given.
pub fn default_threads(workers: usize) -> usize {
    (machine::cores() / workers).clamp(1, MAX_THREADS.into())
}

/// For so many worker processes, or else for threads of this one.
pub fn options(workers: Option<usize>, threads: Option<usize>, tuning: Tuning) -> anyhow::Result<Options> {
    let resources = Resources {
        kernel: kernel()?,
        threads: threads.unwrap_or_else(|| default_threads(workers.unwrap_or(1))),
        cache_bytes: machine::local_cache_bytes(),
    };
    Ok(Options {
        workers,
        tuning,
        resources,
    })
}
