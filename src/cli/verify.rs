//! `policyjob verify`: the same rows must give the same bits, however they are laid out and run.

use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use policyjob_engine::local::ScratchFolder;
use policyjob_engine::plan::layout::Tuning;
use policyjob_engine::verify::perturb::{InputRows, Perturbation};
use policyjob_learn::data::text::fold;
use policyjob_learn::numeric::kernel::Kernel;
use policyjob_learn::phrase::count;
use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::Job;
use policyjob_worker::input::Source;
use policyjob_worker::output::manifest::{Manifest, TrainingInput};
use policyjob_worker::output::record::Summary;
use policyjob_worker::storage::Storage;
use policyjob_worker::tasks::References;

use super::job_file::JobFile;
use super::{CommandError, blocking, print};
use crate::local::LoadedJob;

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

/// The rows of one input's own table, and of each that it joins.
struct InputCopy {
    role: InputRole,
    tables: Vec<InputRows>,
}

impl InputCopy {
    fn read(source: &Source, storage: &Storage) -> Result<Self, CommandError> {
        let mut tables = Vec::new();
        for table in source.copies() {
            tables.push(InputRows::read(&table, storage)?);
        }
        Ok(Self {
            role: source.role,
            tables,
        })
    }

    /// Writes the tables below `folder`, and points the job's input at them.
    fn write(&self, perturbation: Perturbation, folder: &Path, job: &mut Job) -> Result<(), CommandError> {
        let Some((input, (own, joined))) = job.input_mut(self.role).zip(self.tables.split_first()) else {
            return Ok(());
        };
        own.write(perturbation, &folder.join(format!("{:?}", self.role)), input)?;
        for (place, (rows, join)) in joined.iter().zip(&mut input.joins).enumerate() {
            rows.write(
                perturbation,
                &folder.join(format!("{:?}-join-{place}", self.role)),
                &mut join.table,
            )?;
        }
        Ok(())
    }
}

/// A limit that follows a join takes the first rows, so that input is not reordered.
fn read_inputs(manifest: &Manifest, storage: &Storage) -> Result<Vec<InputCopy>, CommandError> {
    let sources = manifest.sources().filter(|source| source.plan.late_limit().is_none());
    sources.map(|source| InputCopy::read(source, storage)).collect()
}

/// The job with its columns named one by one, since a copy may have only those, and in any order.
fn with_columns_named(mut job: Job, manifest: &Manifest) -> Job {
    if let (Some(train), Some(TrainingInput { request, .. })) = (&mut job.train, &manifest.train) {
        train.features = request.features.iter().map(|feature| feature.name.clone()).collect();
        train.exclude = Vec::new();
        let is_feature = |name: &str| train.features.iter().any(|feature| fold(feature) == fold(name));
        train.input.types.retain(|name, _| is_feature(name));
    }
    if let (Some(evaluate), Some(log)) = (&mut job.evaluate, &manifest.log)
        && !evaluate.log.features.is_empty()
    {
        let features = log.rows.request.features.iter();
        evaluate.log.features = features.map(|feature| feature.name.clone()).collect();
    }
    if let (Some(score), Some(scoring)) = (&mut job.score, &manifest.score) {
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
    if found.evaluation != expected.evaluation
        || found.effects != expected.effects
        || found.comparison != expected.comparison
    {
        parts.push("evaluation");
    }
    parts
}

/// Runs a job into an output folder that is new, so that nothing is reused.
async fn run_afresh(mut loaded: LoadedJob, folder: &Path) -> Result<Summary, CommandError> {
    loaded.job.fail_on.clear();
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
        None if policy.is_empty() => format!("{} rows evaluated", count(summary.rows.evaluated)),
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

    let expected = run_afresh(loaded.clone(), ScratchFolder::new()?.path()).await?;
    print_line("as written", &short_signatures(&expected))?;

    let mut failed = 0;
    for (name, trial) in TRIALS {
        let mut loaded = loaded.clone();
        let scratch = ScratchFolder::new()?;
        match trial {
            Trial::Rewritten(perturbation) => {
                for copy in &copies {
                    copy.write(perturbation, scratch.path(), &mut loaded.job)?;
                }
                loaded.job = with_columns_named(loaded.job, &manifest);
                if perturbation == Perturbation::Repartitioned {
                    let bytes = expected.rows.read * SPLIT_BYTES_PER_ROW;
                    loaded.job.split_bytes = bytes.clamp(MIN_SPLIT_BYTES, Tuning::default().split_bytes);
                    loaded.options.tuning.block_bytes = SPLITS_PER_BLOCK * loaded.job.split_bytes;
                }
            }
            Trial::ThreeWorkers => {
                loaded.options.workers = Some(3);
                loaded.options.resources.threads = 1;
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
