//! `policyjob init`.

use std::collections::BTreeMap;

use policyjob_engine::plan::guess::{self, SampledColumn};
use policyjob_protocol::failure::Failure;
use policyjob_protocol::input::Input;
use policyjob_worker::input::plan::Plan;
use policyjob_worker::input::{self, Batch, Header, Source, TableFile};
use policyjob_worker::storage::Storage;

use super::{CommandError, argument_address, print};

/// What messages call the argument.
const FIELD: &str = "DATA";

/// About how many cells are looked at, within these bounds on the rows.
const SAMPLE_CELLS: u64 = 4_000_000;
const MIN_SAMPLE_ROWS: u64 = 100;
const MAX_SAMPLE_ROWS: u64 = 400_000;

/// About how many bytes of the data are read at once.
const SPLIT_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub(crate) struct InitArguments {
    /// The experiment: a file, a folder or a glob
    #[arg(value_name = "DATA")]
    data: String,
}

pub(crate) fn init(arguments: &InitArguments) -> Result<(), CommandError> {
    let job = guess_job(&arguments.data).map_err(CommandError::Usage)?;
    Ok(print(job)?)
}

fn guess_job(path: &str) -> anyhow::Result<String> {
    let address = argument_address(FIELD, path)?;
    let sample = DataSample::read(&address)?;
    Ok(guess::job(&address, &sample.columns, sample.rows)?)
}

/// The first rows of some data.
struct DataSample {
    columns: Vec<SampledColumn>,
    rows: u64,
}

impl DataSample {
    fn read(address: &str) -> anyhow::Result<Self> {
        let storage = Storage::default();
        let files = input::find(&storage, &[address.into()], "")?;

        // How many rows to take depends on the number of columns, which one row shows.
        let (_, header) = open(&storage, &files, address, 1)?;
        let width = header.names.len().max(1) as u64;
        let limit = (SAMPLE_CELLS / width).clamp(MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS);
        let (mut source, header) = open(&storage, &files, address, limit)?;

        let mut sample = Self::empty(&header);
        let names = sample.columns.iter().map(|column| column.name.clone()).collect();
        source.project(&header, &names)?;
        for split in 0..source.splits() {
            source.read(&storage, split, |batch| sample.add(batch))?;
        }
        Ok(sample)
    }

    /// No rows yet of the columns that a job could name.
    fn empty(header: &Header) -> Self {
        let usable = header.names.iter().filter(|name| header.require(FIELD, name).is_ok());
        let columns = usable.map(|name| SampledColumn {
            name: name.clone(),
            values: BTreeMap::new(),
            numeric: true,
        });
        Self {
            columns: columns.collect(),
            rows: 0,
        }
    }

    fn add(&mut self, batch: &Batch) -> Result<(), Failure> {
        self.rows += batch.rows() as u64;
        for column in &mut self.columns {
            let allow_dates = false;
            column.numeric &= batch.numbers(&column.name, "value", allow_dates).is_ok();
            for value in batch.names(&column.name)?.iter().flatten() {
                *column.values.entry(value.into()).or_default() += 1;
            }
        }
        Ok(())
    }
}

/// The first `limit` rows of the `files` that were found at `address`.
fn open(storage: &Storage, files: &[TableFile], address: &str, limit: u64) -> Result<(Source, Header), Failure> {
    let input = Input {
        paths: vec![address.into()],
        limit: Some(limit),
        ..Input::default()
    };
    let plan = Plan::logical(FIELD, &input, &BTreeMap::new())?.pushed_down();
    Source::open(storage, files, &input, plan, &[], SPLIT_BYTES)
}
