//! From an input as a job file has it to one that workers can read.

use policyjob_learn::phrase::quote;
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::input::{Input, Join, KeyPair};

use super::{BaseFolder, address};
use crate::spec::input::{InputSpec, JoinSpec, PathSpec};

fn addresses(field: &str, paths: &[PathSpec], base: BaseFolder) -> Result<Vec<String>, Invalid> {
    let field = format!("{field}.paths");
    paths.iter().map(|path| address(&field, path, base)).collect()
}

pub(super) fn resolve(field: &str, spec: &InputSpec, base: BaseFolder) -> Result<Input, Invalid> {
    let mut joins = Vec::new();
    for (place, spec) in spec.join.iter().flatten().enumerate() {
        joins.push(join(&format!("{field}.join[{place}]"), spec, base)?);
    }
    Ok(Input {
        paths: addresses(field, &spec.paths, base)?,
        format: spec.format.unwrap_or_default(),
        version: spec.version.map(i64::unsigned_abs),
        sheet: spec.sheet.clone(),
        joins,
        filter: spec.filter.clone(),
        derive: spec.derive.clone().unwrap_or_default(),
        limit: spec.limit.map(i64::unsigned_abs),
        types: spec.types.clone().unwrap_or_default(),
        csv: spec.csv.clone().unwrap_or_default(),
    })
}

fn join(field: &str, spec: &JoinSpec, base: BaseFolder) -> Result<Join, Invalid> {
    if spec.columns.is_some() && spec.aggregate.is_some() {
        refuse!("{field}: set columns or aggregate, and not both");
    }
    let mut keys = Vec::new();
    for key in &spec.keys {
        let Some(pair) = KeyPair::parse(key) else {
            refuse!("{field}.keys: {} is neither one name nor \"left = right\"", quote(key));
        };
        keys.push(pair);
    }
    Ok(Join {
        table: Input {
            paths: addresses(field, &spec.paths, base)?,
            format: spec.format.unwrap_or_default(),
            version: spec.version.map(i64::unsigned_abs),
            sheet: spec.sheet.clone(),
            filter: spec.filter.clone(),
            csv: spec.csv.clone().unwrap_or_default(),
            ..Input::default()
        },
        keys,
        columns: spec.columns.clone(),
        aggregates: spec.aggregate.clone().unwrap_or_default(),
    })
}
