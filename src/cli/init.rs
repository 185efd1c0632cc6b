//! `policyjob init`.

use std::collections::BTreeMap;

use policyjob_engine::plan::guess::{self, GivenRoles, GuessedJob, SampledColumn};
use policyjob_learn::numeric::hash;
use policyjob_learn::phrase::list;
use policyjob_protocol::failure::Failure;
use policyjob_protocol::input::Input;
use policyjob_worker::input::plan::Plan;
use policyjob_worker::input::{self, Batch, Header, Listing, Source};
use policyjob_worker::storage::Storage;

use super::{CommandError, argument_address, print, warn};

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
    /// The experiment: a file, a folder, a glob or a Delta table
    #[arg(value_name = "DATA")]
    data: String,
    /// The column that holds each row's arm
    #[arg(long, value_name = "COLUMN")]
    treatment: Option<String>,
    /// The arm that the others are compared with
    #[arg(long, value_name = "ARM", allow_hyphen_values = true)]
    control: Option<String>,
    /// The column that holds what came of it
    #[arg(long, value_name = "COLUMN")]
    outcome: Option<String>,
    /// The column that names the unit that was given an arm
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// The character between values, or \t for a tab [default: detected]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<String>,
    /// The sheet of a workbook [default: the only one with data]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

fn delimiter(argument: &str) -> Result<String, &'static str> {
    match argument.as_bytes() {
        b"\\t" => Ok("\t".into()),
        [byte] if !b"\"\r\n".contains(byte) => Ok(argument.into()),
        _ => Err("must be one ASCII character other than a quote or a line break"),
    }
}

pub(crate) fn init(arguments: &InitArguments) -> Result<(), CommandError> {
    let job = guess_job(arguments).map_err(CommandError::Usage)?;
    print(job.text)?;
    if !job.open_fields.is_empty() {
        let fields = list(job.open_fields.into_iter().map(String::from));
        warn(format!(
            "The data does not settle {fields}. The job is refused until you fill in what says CHOOSE."
        ));
    }
    Ok(())
}

fn guess_job(arguments: &InitArguments) -> anyhow::Result<GuessedJob> {
    let mut input = Input {
        paths: vec![argument_address(FIELD, &arguments.data)?],
        sheet: arguments.sheet.clone(),
        ..Input::default()
    };
    input.csv.delimiter.clone_from(&arguments.delimiter);
    let given = GivenRoles {
        treatment: arguments.treatment.clone(),
        control: arguments.control.clone(),
        outcome: arguments.outcome.clone(),
        id: arguments.id.clone(),
    };

    let storage = Storage::default();
    let mut data = SampledData {
        listing: input::find(&storage, "input", &input, "")?,
        hints: [&given.treatment, &given.outcome, &given.id]
            .into_iter()
            .flatten()
            .cloned()
            .collect(),
        storage,
        input,
    };
    let sample = data.sample()?;
    Ok(guess::job(&data.input, &sample.columns, sample.has_all_rows, &given)?)
}

struct FirstRows {
    columns: Vec<SampledColumn>,
    has_all_rows: bool,
}

struct SampledData {
    storage: Storage,
    input: Input,
    listing: Listing,
    /// The columns that the user has named.
    hints: Vec<String>,
}

impl SampledData {
    /// The first `limit` rows.
    fn open(&self, limit: u64) -> Result<(Source, Header), Failure> {
        let input = Input {
            limit: Some(limit),
            ..self.input.clone()
        };
        let plan = Plan::logical(FIELD, &input, &BTreeMap::new())?.pushed_down();
        Source::open(&self.storage, &self.listing, &input, plan, &self.hints, SPLIT_BYTES)
    }

    /// The first rows of the columns that a job could name. A file with no header is given one.
    fn sample(&mut self) -> Result<FirstRows, Failure> {
        // How many rows to take depends on the number of columns, which one row shows.
        let (source, header) = self.open(1)?;
        let has_named_column = self.hints.iter().any(|hint| header.require(FIELD, hint).is_ok());
        if source.is_delimited() && header.may_be_data() && !has_named_column {
            self.input.csv.columns = Some((1..=header.width).map(|place| format!("column_{place}")).collect());
        }
        let limit = (SAMPLE_CELLS / header.width.max(1) as u64).clamp(MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS);
        let (mut source, header) = self.open(limit)?;

        let usable = header.names.iter().filter(|name| header.require(FIELD, name).is_ok());
        let column = |name: &String| SampledColumn {
            name: name.clone(),
            numbers: Some(Vec::new()),
            ..SampledColumn::default()
        };
        let mut columns: Vec<SampledColumn> = usable.map(column).collect();
        source.project(&header, &columns.iter().map(|column| column.name.clone()).collect())?;
        for split in 0..source.splits() {
            source.read(&self.storage, split, |batch| {
                columns.iter_mut().try_for_each(|column| add(column, batch))
            })?;
        }
        let has_all_rows = columns.iter().all(|column| (column.cells.len() as u64) < limit);
        Ok(FirstRows { columns, has_all_rows })
    }
}

fn add(column: &mut SampledColumn, batch: &Batch) -> Result<(), Failure> {
    let allow_dates = false;
    match (&mut column.numbers, batch.numbers(&column.name, "value", allow_dates)) {
        (Some(numbers), Ok(more)) => numbers.extend(more),
        (numbers, _) => *numbers = None,
    }
    for value in &batch.arms(&column.name)? {
        column.cells.push(value.map_or(hash::MISSING, hash::text));
        if let Some(value) = value {
            *column.values.entry(value.into()).or_default() += 1;
        }
    }
    Ok(())
}
