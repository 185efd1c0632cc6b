//! The objects that the controller creates, each built by a plain function with no I/O: a job's [`worker_pod`], and the
//! shuffle service's [`daemon_set`].

pub(crate) mod daemon_set;
pub(crate) mod labels;
pub(crate) mod merge;
mod pod_template;
pub(crate) mod volumes;
pub(crate) mod worker_pod;
