//! What a job leaves under its output path: work files while it runs, and then a result.

pub mod record;
pub(crate) mod report;
pub mod results;
pub(crate) mod score_columns;
pub(crate) mod score_file;
pub(crate) mod scores;
pub mod work;
