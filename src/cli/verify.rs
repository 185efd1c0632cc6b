//! `policyjob verify`: the same rows must give the same bits, however they are laid out and run.

use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use policyjob_engine::plan::layout::Tuning;
use policyjob_engine::verify::perturb::{InputRows, Perturbation};
use policyjob_learn::data::text::fold;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_protocol::input::{Input, InputFormat};
use policyjob_protocol::job::Job;
use policyjob_worker::output::record::Summary;
use policyjob_worker::output::work::{Manifest, TrainingInput};
use policyjob_worker::storage::Storage;
use policyjob_worker::tasks::References;
use tempfile::TempDir;

use super::job_file::{JobFile, LoadedJob};
use super::{CommandError, blocking, print};

/// The folders that hold the copies of a job's inputs.
const TRAIN_FOLDER: &str = "train";
const SCORE_FOLDER: &str = "score";

/// The repartitioned trial makes input splits and blocks so small that even a small input has several of each.
const SPLIT_BYTES_PER_ROW: u64 = 4;
const MIN_SPLIT_BYTES: u64 = 4096;
const SPLITS_PER_BLOCK: u64 = 3;

/// One way to run the job again.
#[derive(Clone, Copy)]
enum Trial {
    Rewritten(Perturbation),
    ThreeWorkers,
    ScalarKernel,
}

const TRIALS: [(&str, Trial); 7] = [
    ("repartitioned", Trial::Rewritten(Perturbation::Repartitioned)),
    ("coalesced", Trial::Rewritten(Perturbation::Coalesced)),
    ("rows shuffled", Trial::Rewritten(Perturbation::Shuffled)),
    ("rows sorted", Trial::Rewritten(Perturbation::Sorted)),
    ("columns reversed", Trial::Rewritten(Perturbation::ColumnsReversed)),
    ("three workers", Trial::ThreeWorkers),
    ("scalar kernel", Trial::ScalarKernel),
];

/// The rows of one input, and the folder for their copies.
struct InputCopy {
    folder: &'static str,
    rows: InputRows,
}

fn read_inputs(manifest: &Manifest, storage: &Storage) -> Result<Vec<InputCopy>, CommandError> {
    let mut copies = Vec::new();
    if let Some(TrainingInput { source, .. }) = &manifest.train {
        let rows = InputRows::read(source, storage)?;
        copies.push(InputCopy {
            folder: TRAIN_FOLDER,
            rows,
        });
    }
    if let Some(scoring) = &manifest.score {
        let rows = InputRows::read(&scoring.source, storage)?;
        copies.push(InputCopy {
            folder: SCORE_FOLDER,
            rows,
        });
    }
    Ok(copies)
}

/// Points an input at its copy, to which the filter and the limit have been applied already.
fn use_copy(input: &mut Input, folder: &Path) {
    input.paths = vec![folder.to_string_lossy().into()];
    input.format = InputFormat::Arrow;
    input.filter = None;
    input.limit = None;
}

/// The job for copies of its inputs in `folder`, which have only the rows and columns that it uses.
fn on_copies(mut job: Job, manifest: &Manifest, folder: &Path) -> Job {
    if let (Some(train), Some(TrainingInput { request, .. })) = (&mut job.train, &manifest.train) {
        use_copy(&mut train.input, &folder.join(TRAIN_FOLDER));
        train.features = request.features.iter().map(|feature| feature.name.clone()).collect();
        train.exclude = Vec::new();
        let is_feature = |name: &str| train.features.iter().any(|feature| fold(feature) == fold(name));
        train.input.types.retain(|name, _| is_feature(name));
    }
    if let (Some(score), Some(scoring)) = (&mut job.score, &manifest.score) {
        use_copy(&mut score.input, &folder.join(SCORE_FOLDER));
        score.keep = Some(scoring.kept.iter().map(|kept| kept.name.clone()).collect());
    }
    job
}

/// The parts of a result that differ from the expected one's.
fn differences(expected: &Summary, found: &Summary) -> Vec<&'static str> {
    let mut parts = Vec::new();
    if found.contract_signature != expected.contract_signature {
        parts.push("contract");
    }
    if found.policy_signature != expected.policy_signature {
        parts.push("policy");
    }
    if found.scores_signature != expected.scores_signature || found.decision != expected.decision {
        parts.push("scores");
    }
    if found.evaluation != expected.evaluation {
        parts.push("evaluation");
    }
    parts
}

fn scratch_folder() -> std::io::Result<TempDir> {
    tempfile::Builder::new().prefix("policyjob-").tempdir()
}

/// Runs a job into an output folder that is new, so that nothing is reused.
async fn run_afresh(mut loaded: LoadedJob, folder: &Path) -> Result<Summary, CommandError> {
    loaded.job.output = folder.join("out").to_string_lossy().into();
    let status = loaded.run(Arc::default(), true).await?;
    let cause = status.holds("Failed").map(|failed| failed.message.clone());
    status.result.ok_or_else(|| anyhow!(cause.unwrap_or_default()).into())
}

fn print_line(trial: &str, finding: &str) -> Result<(), CommandError> {
    print(format!("{trial:18}{finding}\n"))?;
    Ok(())
}

fn short_signatures(summary: &Summary) -> String {
    let policy = &summary.policy_signature;
    match &summary.scores_signature {
        Some(scores) => format!("policy {policy:.12}, scores {scores:.12}"),
        None => format!("policy {policy:.12}"),
    }
}

pub(crate) async fn verify(file: JobFile) -> Result<(), CommandError> {
    let mut loaded = file.load(None)?;
    let storage = Storage::default();
    let (manifest, copies) = blocking(|| {
        let references = References::find(&loaded.job, &storage)?;
        let (manifest, _) = references.manifest(&loaded.job, &storage)?;
        let copies = read_inputs(&manifest, &storage)?;
        loaded.job = references.redirect(&loaded.job, String::new());
        Ok((manifest, copies))
    })?;

    let expected = run_afresh(loaded.clone(), scratch_folder()?.path()).await?;
    print_line("as written", &short_signatures(&expected))?;

    let mut failed = 0;
    for (name, trial) in TRIALS {
        let mut loaded = loaded.clone();
        let scratch = scratch_folder()?;
        match trial {
            Trial::Rewritten(perturbation) => {
                for copy in &copies {
                    copy.rows.write(perturbation, &scratch.path().join(copy.folder))?;
                }
                loaded.job = on_copies(loaded.job, &manifest, scratch.path());
                if perturbation == Perturbation::Repartitioned {
                    let bytes = expected.rows.read * SPLIT_BYTES_PER_ROW;
                    loaded.job.split_bytes = bytes.clamp(MIN_SPLIT_BYTES, Tuning::default().split_bytes);
                    loaded.options.tuning.block_bytes = SPLITS_PER_BLOCK * loaded.job.split_bytes;
                }
            }
            Trial::ThreeWorkers => {
                loaded.options.workers = Some(3);
                loaded.options.threads = 1;
            }
            Trial::ScalarKernel => loaded.options.resources.kernel = Kernel::Scalar,
        }

        let differing = differences(&expected, &run_afresh(loaded, scratch.path()).await?);
        if differing.is_empty() {
            print_line(name, "the same bits")?;
        } else {
            failed += 1;
            print_line(name, &format!("DIFFERENT: {}", differing.join(", ")))?;
        }
    }

    if failed > 0 {
        let error = anyhow!(
            "{failed} of {} reruns gave other bits; unless an input changed meanwhile, please report it",
            TRIALS.len()
        );
        return Err(error.into());
    }
    Ok(())
}
