//! The native module under the Python package. It only carries values between Python and the engine.
//!
//! `policyjob/_native.pyi` has its types. What is JSON in a result crosses as JSON text.

mod errors;
mod frame;
mod job;
mod policy;
mod row;
mod threads;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::frame::NativeFrame;
    #[pymodule_export]
    use crate::job::{NativeJob, NativeResult};
    #[pymodule_export]
    use crate::policy::NativePolicy;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command, and gives its exit status. `own_command` starts it again, for worker processes.
    #[pyfunction]
    fn main(py: Python, words: Vec<OsString>, own_command: Vec<OsString>) -> u8 {
        policyjob_engine::local::set_own_command(own_command);
        py.detach(|| policyjob::cli::main(words))
    }
}
