//! Reading input: files, formats, SQL and plans.

mod expressions;
mod files;
mod formats;
mod plans;
mod real_files;
mod saved_files;
