//! `policyjob init`.

use std::collections::BTreeMap;

use policyjob_engine::plan::guess::{self, SampledColumn};
use policyjob_engine::spec::input::PathSpec;
use policyjob_protocol::input::Input;
use policyjob_worker::input::plan::Plan;
use policyjob_worker::input::{self, Source};
use policyjob_worker::storage::Storage;

use super::{CommandError, print};

/// About how many cells are looked at, and the most rows.
const CELLS: u64 = 4_000_000;
const ROWS: u64 = 400_000;

#[derive(clap::Args)]
pub struct InitArguments {
    /// The experiment: a file, a folder or a glob
    #[arg(value_name = "DATA")]
    data: String,
}

fn sample(address: &str) -> anyhow::Result<(Vec<SampledColumn>, u64)> {
    let storage = Storage::default();
    let files = input::find(&storage, &[address.into()], "")?;
    let open = |rows: u64| {
        let input = Input {
            paths: vec![address.into()],
            limit: Some(rows),
            ..Input::default()
        };
        let plan = Plan::logical("DATA", &input, &BTreeMap::new())?.pushed_down();
        Source::open(&storage, &files, &input, plan, &[], 16 << 20)
    };
    let (mut source, header) = open((CELLS / open(1)?.1.names.len().max(1) as u64).clamp(100, ROWS))?;
    let usable = header.names.iter().filter(|name| header.require("DATA", name).is_ok());
    let mut columns: Vec<SampledColumn> = usable
        .map(|name| SampledColumn {
            name: name.clone(),
            numeric: true,
            ..SampledColumn::default()
        })
        .collect();
    source.project(&header, &columns.iter().map(|column| column.name.clone()).collect())?;
    let mut rows = 0;
    for split in 0..source.splits() {
        source.read(&storage, split, |batch| {
            rows += batch.rows() as u64;
            for column in &mut columns {
                column.numeric &= batch.numbers(&column.name, "value", false).is_ok();
                batch
                    .names(&column.name)?
                    .iter()
                    .flatten()
                    .for_each(|value| *column.values.entry(value.into()).or_default() += 1);
            }
            Ok(())
        })?;
    }
    Ok((columns, rows))
}

pub fn init(InitArguments { data }: &InitArguments) -> Result<(), CommandError> {
    let job = || {
        let address =
            policyjob_engine::plan::address("DATA", &PathSpec(data.clone()), Some(&std::env::current_dir()?))?;
        let (columns, rows) = sample(&address)?;
        anyhow::Ok(guess::job(&address, &columns, rows)?)
    };
    Ok(print(job().map_err(CommandError::Usage)?)?)
}
