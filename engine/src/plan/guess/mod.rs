//! Guessing a job from a sample of its data, for `policyjob init`. Where the evidence is weak, the user is asked.

mod design;
mod names;
mod outcome;
mod roles;
mod template;
mod treatment;

use std::collections::BTreeMap;

use policyjob_learn::Invalid;
use policyjob_protocol::input::Input;

use self::roles::ColumnRoles;

/// A column's values in the sample.
#[derive(Debug, Default)]
pub struct SampledColumn {
    pub name: String,
    /// Each value, and the rows that have it.
    pub values: BTreeMap<String, u64>,
    /// A hash of each row's value.
    pub cells: Vec<u64>,
    /// Each row's number or NaN, if every value is a number or a boolean.
    pub numbers: Option<Vec<f64>>,
}

impl SampledColumn {
    fn is_never_missing(&self) -> bool {
        self.values.values().sum::<u64>() == self.cells.len() as u64
    }

    fn has_fractions(&self) -> bool {
        self.numbers.iter().flatten().any(|number| number.fract().abs() > 0.0)
    }
}

/// What the user has said.
#[derive(Debug, Default)]
pub struct GivenRoles {
    pub treatment: Option<String>,
    pub control: Option<String>,
    pub outcome: Option<String>,
    pub id: Option<String>,
}

/// What the evidence says of a role.
enum RoleGuess<T> {
    Sure(T),
    /// The candidates, the likeliest first.
    Open(Vec<T>),
}

impl<T: Copy> RoleGuess<T> {
    fn sure(&self) -> Option<T> {
        match self {
            Self::Sure(value) => Some(*value),
            Self::Open(_) => None,
        }
    }
}

pub struct GuessedJob {
    pub text: String,
    /// The fields that are left for the user.
    pub open_fields: Vec<&'static str>,
}

/// A commented job for an input, from some of its rows, or from `all` of them.
pub fn job(input: &Input, columns: &[SampledColumn], all: bool, given: &GivenRoles) -> Result<GuessedJob, Invalid> {
    let roles = ColumnRoles::guess(columns, given)?;
    let rows = columns.first().map_or(0, |column| column.cells.len() as u64);
    Ok(GuessedJob {
        text: template::job_file(input, &roles, rows, all),
        open_fields: roles.open_fields(),
    })
}
