//! `policyjob explain`.

use std::sync::Arc;

use anyhow::anyhow;
use policyjob_engine::local::ScratchFolder;
use policyjob_engine::plan::explain;
use policyjob_worker::meter::Meter;
use policyjob_worker::storage::Storage;
use policyjob_worker::tasks::References;

use super::job_file::JobFile;
use super::text::printable;
use super::{CommandError, blocking, print};

#[derive(clap::Args)]
pub(crate) struct ExplainArguments {
    #[command(flatten)]
    job: JobFile,
    /// Run the job into a temporary folder, and add each operator's rows, bytes and time
    #[arg(long)]
    analyze: bool,
}

pub(crate) async fn explain(arguments: ExplainArguments) -> Result<(), CommandError> {
    let mut loaded = arguments.job.load(None)?;
    let job = loaded.job.clone();
    let storage = Storage::default();
    let references = blocking(|| Ok(References::find(&job, &storage)?))?;
    let (manifest, logical) = blocking(|| Ok(references.manifest(&job, &storage)?))?;

    let meter = Arc::<Meter>::default();
    if arguments.analyze {
        let folder = ScratchFolder::new()?;
        loaded.job = references.redirect(&job, folder.path().to_string_lossy().into());
        let quiet = true;
        let status = loaded.run(meter.clone(), quiet).await?;
        if let Some(failed) = status.holds("Failed") {
            return Err(CommandError::Job(anyhow!("{}", failed.message)));
        }
    }

    let plans = explain::describe(&job, &manifest, &logical, &meter).join("\n");
    let text: String = plans.split('\n').map(|line| printable(line) + "\n").collect();
    Ok(print(text)?)
}
