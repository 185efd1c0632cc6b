//! Score: give each row of a split its arm, and write them to one file.

use policyjob_learn::data::bin_matrix::BinMatrix;
use policyjob_learn::data::contract::feature_order;
use policyjob_learn::data::text::fold;
use policyjob_learn::decision::budget::Cutoff;
use policyjob_learn::numeric::hash;
use policyjob_protocol::failure::Result;
use policyjob_protocol::task::TaskOutput;

use crate::input::{Batch, Expected};
use crate::output::score_file::ScoreFile;
use crate::output::scores::{Receipt, ScoreTotals, Scored};
use crate::output::work::WorkFile;
use crate::tasks::{TaskContext, TaskResult, expected};

impl TaskContext<'_> {
    /// Hands `take` each batch of a split with its scores. Returns the rows read.
    pub(crate) fn score_split(&self, split: u32, mut take: impl FnMut(&Batch, Scored) -> Result<()>) -> Result<u64> {
        let (manifest, (policy, scorer)) = (self.manifest()?, &*self.policy()?);
        let (scoring, features) = (expected(&manifest.score)?, &policy.contract().features);
        let mut others: Vec<&str> = scoring.kept.iter().map(|kept| kept.column.as_str()).collect();
        others.sort_by_key(|name| feature_order(name));
        self.read(&scoring.source, split, |batch| {
            let (mut bins, mut unseen) = (BinMatrix::new(features.len(), batch.rows()), Vec::new());
            let mut tie_hashes = vec![0; self.executor.job.prices.budget.map_or(0, |_| batch.rows())];
            for (index, (feature, column)) in features.iter().zip(&scoring.features).enumerate() {
                let decoded = batch.feature(Expected {
                    column,
                    ..Expected::of(feature)
                })?;
                let binned = feature.bin(
                    self.executor.kernel,
                    &decoded.column(),
                    bins.column_mut(index),
                    &mut tie_hashes,
                );
                unseen.push(binned.map_err(|cell| batch.refuse(cell))?);
            }
            for name in if tie_hashes.is_empty() { &[] } else { &others[..] } {
                tie_hashes
                    .iter_mut()
                    .zip(batch.hashes(name)?)
                    .for_each(|(row, cell)| *row = hash::chain(*row, cell));
            }
            take(
                batch,
                Scored {
                    scores: scorer.score(self.executor.kernel, &bins),
                    bins,
                    unseen,
                    tie_hashes,
                },
            )
        })
    }
}

pub fn score(context: &TaskContext, split: u32) -> Result<TaskResult> {
    let (manifest, (policy, _), cutoff) = (context.manifest()?, &*context.policy()?, context.cutoff()?);
    let (decision, control) = (policy.decision(), policy.contract().control);
    let (kept, format) = (&expected(&manifest.score)?.kept, context.executor.job.output_format);
    let (mut file, mut tally) = (ScoreFile::new(policy, kept, format), ScoreTotals::new(policy));
    let id = kept
        .iter()
        .find(|kept| policy.contract().id.as_deref().map(fold) == Some(fold(&kept.name)));
    let (mut hull, mut first) = (policy.hull(), 0);
    let rows = context.score_split(split, |batch, scored| {
        let mut within = |cutoff: Cutoff, row: usize| {
            let (outcome, place) = (
                |arm: usize| f64::from(scored.scores[arm][row]),
                (split, first + row as u32),
            );
            let arm = hull.choose(outcome, |increment| {
                increment.key(scored.tie_hashes[row], place) < cutoff.key
            });
            (
                arm,
                decision.gain(control, arm, outcome(arm.index()) - outcome(control.index())) as f32 + 0.0,
            )
        };
        let (actions, gains) = match cutoff {
            None => decision.choose_all(control, &scored.scores),
            Some(cutoff) => (0..batch.rows()).map(|row| within(cutoff, row)).unzip(),
        };
        first += batch.rows() as u32;
        tally.add(
            id.map(|id| batch.text(&id.column)).transpose()?,
            &scored,
            &actions,
            &gains,
        );
        file.add(batch, scored.scores, &actions, gains)
    })?;
    let path = format!("scores/part-{split:05}.{}", format!("{format:?}").to_lowercase());
    let file = file
        .finish()?
        .map(|content| context.results().add(&path, content))
        .transpose()?;
    context
        .work()
        .save(WorkFile::Receipt(split), &Receipt { file, tally })?;
    Ok(TaskResult {
        rows,
        ..TaskOutput::Done.into()
    })
}
