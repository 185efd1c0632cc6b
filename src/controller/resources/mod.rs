//! The objects that the controller creates, each built by a plain function with no I/O: a job's [`worker_pod`], and the
//! shuffle service's [`daemon_set`].

pub mod daemon_set;
pub mod labels;
pub mod merge;
mod pod_template;
pub mod volumes;
pub mod worker_pod;
