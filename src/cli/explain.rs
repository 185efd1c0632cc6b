//! `policyjob explain`.

use std::sync::Arc;

use policyjob_engine::plan::explain;
use policyjob_worker::meter::Meter;
use policyjob_worker::storage::Storage;
use policyjob_worker::tasks::References;

use super::job_file::JobFile;
use super::summary::plain;
use super::{CommandError, blocking, print};

#[derive(clap::Args)]
pub struct ExplainArguments {
    #[command(flatten)]
    job: JobFile,
    /// Run the job into a temporary folder, and add each operator's rows, bytes and time
    #[arg(long)]
    analyze: bool,
}

pub async fn explain(ExplainArguments { job, analyze }: ExplainArguments) -> Result<(), CommandError> {
    let (mut loaded, meter, storage) = (job.load(None)?, Arc::<Meter>::default(), Storage::default());
    let job = loaded.job.clone();
    let (references, (manifest, logical)) = blocking(|| {
        let references = References::find(&job, &storage)?;
        let planned = references.manifest(&job, &storage)?;
        Ok((references, planned))
    })?;
    if analyze {
        let folder = tempfile::Builder::new().prefix("policyjob-").tempdir()?;
        loaded.job = references.redirect(&job, folder.path().to_string_lossy().into());
        if let Some(failed) = loaded.run(meter.clone(), true).await?.holds("Failed") {
            return Err(anyhow::anyhow!("{}", failed.message).into());
        }
    }
    let lines = explain::describe(&job, &manifest, &logical, &meter);
    Ok(print(
        lines
            .iter()
            .flat_map(|text| text.split('\n'))
            .map(|line| plain(line) + "\n")
            .collect::<String>(),
    )?)
}
