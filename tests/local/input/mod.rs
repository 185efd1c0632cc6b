//! Reading input: files, formats, SQL and plans.

mod expressions;
mod files;
mod formats;
mod joins;
mod large_text;
mod outside;
mod plans;
mod real_files;
mod saved_files;
mod spellings;
mod stores;
mod values;
