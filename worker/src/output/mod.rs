//! What a job leaves under its output path: work files while it runs, and then a result.

pub mod record;
pub mod report;
pub mod results;
pub mod score_file;
pub mod scores;
pub mod work;
