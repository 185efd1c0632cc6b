//! What `policyjob verify` needs beyond running a job: copies of its input that must give the same bits.

pub mod perturb;
