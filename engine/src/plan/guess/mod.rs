//! Guessing a job from a sample of its data, for `policyjob init`.

mod names;
mod roles;
mod template;

use std::collections::BTreeMap;

use policyjob_learn::Invalid;

use self::roles::ColumnRoles;

/// A column's values in the sample.
#[derive(Debug, Default)]
pub struct SampledColumn {
    pub name: String,
    /// Each value, and the rows that have it.
    pub values: BTreeMap<String, u64>,
    /// Whether every value is a number or a boolean.
    pub numeric: bool,
}

/// A commented job for the data at `path`, of which `rows` were looked at.
pub fn job(path: &str, columns: &[SampledColumn], rows: u64) -> Result<String, Invalid> {
    let roles = ColumnRoles::guess(columns, rows)?;
    Ok(template::job_file(path, &roles, rows))
}
