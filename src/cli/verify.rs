//! `policyjob verify`: the same rows must give the same bits, however they are laid out and run.

use std::path::Path;
use std::sync::Arc;

use policyjob_engine::plan::layout::Tuning;
use policyjob_learn::data::text::fold;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_protocol::input::{Input, InputFormat};
use policyjob_protocol::job::Job;
use policyjob_worker::input::perturb::{InputRows, Perturbation};
use policyjob_worker::output::record::Summary;
use policyjob_worker::output::work::Manifest;
use policyjob_worker::storage::Storage;
use policyjob_worker::tasks::References;

use super::job_file::{JobFile, Loaded};
use super::{CommandError, blocking, print};

#[derive(Clone, Copy)]
enum Trial {
    Rewritten(Perturbation),
    OtherWorkers,
    ScalarKernel,
}

const TRIALS: [(&str, Trial); 7] = [
    ("repartitioned", Trial::Rewritten(Perturbation::Repartitioned)),
    ("coalesced", Trial::Rewritten(Perturbation::Coalesced)),
    ("rows shuffled", Trial::Rewritten(Perturbation::Shuffled)),
    ("rows sorted", Trial::Rewritten(Perturbation::Sorted)),
    ("columns reversed", Trial::Rewritten(Perturbation::ColumnsReversed)),
    ("three workers", Trial::OtherWorkers),
    ("scalar kernel", Trial::ScalarKernel),
];

/// The job for copies of its inputs in `folder`, which have only the rows and columns that it uses.
fn on_copies(mut job: Job, manifest: &Manifest, folder: &Path) -> Job {
    let copy = |input: &mut Input, name: &str| {
        (input.paths, input.format) = (vec![folder.join(name).to_string_lossy().into()], InputFormat::Arrow);
        (input.filter, input.limit) = (None, None);
    };
    if let (Some(train), Some((_, request))) = (&mut job.train, &manifest.train) {
        copy(&mut train.input, "train");
        (train.features, train.exclude) = (
            request.features.iter().map(|feature| feature.name.clone()).collect(),
            Vec::new(),
        );
        train
            .input
            .types
            .retain(|name, _| train.features.iter().any(|feature| fold(feature) == fold(name)));
    }
    if let (Some(score), Some(scoring)) = (&mut job.score, &manifest.score) {
        copy(&mut score.input, "score");
        score.keep = Some(scoring.kept.iter().map(|kept| kept.name.clone()).collect());
    }
    job
}

/// The parts of a result that differ from the expected one's.
fn differences(expected: &Summary, found: &Summary) -> Vec<&'static str> {
    let parts = [
        ("contract", found.contract_signature == expected.contract_signature),
        ("policy", found.policy_signature == expected.policy_signature),
        (
            "scores",
            (&found.scores_signature, &found.decision) == (&expected.scores_signature, &expected.decision),
        ),
        ("evaluation", found.evaluation == expected.evaluation),
    ];
    parts
        .into_iter()
        .filter(|(_, same)| !same)
        .map(|(part, _)| part)
        .collect()
}

/// Runs a job into an output folder that is new, so that nothing is reused.
async fn result(mut loaded: Loaded, folder: &Path) -> Result<Summary, CommandError> {
    loaded.job.output = folder.join("out").to_string_lossy().into();
    let status = loaded.run(Arc::default(), true).await?;
    let cause = status
        .holds("Failed")
        .map(|failed| failed.message.clone())
        .unwrap_or_default();
    status.result.ok_or_else(|| anyhow::anyhow!(cause).into())
}

pub async fn verify(file: JobFile) -> Result<(), CommandError> {
    let (mut loaded, storage) = (file.load(None)?, Storage::default());
    let (references, manifest, rows) = blocking(|| {
        let references = References::find(&loaded.job, &storage)?;
        let (manifest, _) = references.manifest(&loaded.job, &storage)?;
        let names = manifest.train.iter().map(|_| "train").chain(["score"]);
        let rows = names
            .zip(manifest.sources())
            .map(|(name, source)| Ok((name, InputRows::read(source, &storage)?)));
        let rows = rows.collect::<Result<Vec<_>, CommandError>>()?;
        Ok((references, manifest, rows))
    })?;
    loaded.job = references.redirect(&loaded.job, String::new());
    let scratch = || tempfile::Builder::new().prefix("policyjob-").tempdir();
    let expected = result(loaded.clone(), scratch()?.path()).await?;
    let scores = expected
        .scores_signature
        .as_ref()
        .map_or(String::new(), |signature| format!(", scores {signature:.12}"));
    print(format!(
        "{:18}policy {:.12}{scores}\n",
        "as written", expected.policy_signature
    ))?;
    let mut failed = 0;
    for (name, trial) in TRIALS {
        let (mut loaded, folder) = (loaded.clone(), scratch()?);
        match trial {
            Trial::Rewritten(disturbance) => {
                rows.iter()
                    .try_for_each(|(name, rows)| rows.write(disturbance, &folder.path().join(name)))?;
                loaded.job = on_copies(loaded.job, &manifest, folder.path());
                if disturbance == Perturbation::Repartitioned {
                    let bytes = (expected.rows.read * 4).clamp(4096, Tuning::default().split_bytes);
                    (loaded.job.split_bytes, loaded.options.tuning.block_bytes) = (bytes, 3 * bytes);
                }
            }
            Trial::OtherWorkers => (loaded.options.workers, loaded.options.threads) = (Some(3), 1),
            Trial::ScalarKernel => loaded.options.resources.kernel = Kernel::Scalar,
        }
        let parts = differences(&expected, &result(loaded, folder.path()).await?);
        failed += usize::from(!parts.is_empty());
        print(format!(
            "{name:18}{}\n",
            if parts.is_empty() {
                "the same bits".into()
            } else {
                format!("DIFFERENT: {}", parts.join(", "))
            }
        ))?;
    }
    if failed > 0 {
        return Err(anyhow::anyhow!(
            "{failed} of {} reruns gave other bits; unless an input changed meanwhile, please report it",
            TRIALS.len()
        )
        .into());
    }
    Ok(())
}
