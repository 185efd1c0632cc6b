//! What a job leaves under its output path: work files while it runs, and then a result.

pub(crate) mod evaluation_file;
pub(crate) mod experiment;
pub mod export;
pub mod manifest;
pub mod promotion;
pub mod record;
pub mod report;
pub mod results;
pub(crate) mod score_columns;
pub(crate) mod score_file;
pub(crate) mod scores;
pub mod work;
