//! `policyjob run`.

use std::sync::Arc;

use super::job_file::JobFile;
use super::summary::{self, ResultStyle};
use super::{CommandError, MAX_LOCAL_WORKERS, allocator};
use crate::local::machine;

#[derive(clap::Args)]
pub(crate) struct RunArguments {
    #[command(flatten)]
    job: JobFile,
    /// Use this many worker processes and a shuffle process, as a cluster would
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_LOCAL_WORKERS)))]
    workers: Option<u16>,
    /// Print the job's status as JSON, in place of the summary
    #[arg(long)]
    json: bool,
}

pub async fn run(RunArguments { job, workers, json }: RunArguments) -> Result<(), CommandError> {
    let loaded = job.load(workers.map(usize::from))?;
    allocator::keep_within(machine::usable_memory(), loaded.options.resources.threads);
    let name = loaded.name.clone();
    let quiet = false;
    let status = loaded.run(Arc::default(), quiet).await?;

    let style = if json { ResultStyle::Json } else { ResultStyle::Summary };
    summary::conclude(&name, &status, style)
}
