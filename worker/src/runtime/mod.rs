//! What runs tasks: a worker's threads, and a worker process's session with its driver.

pub mod pool;
pub mod session;
