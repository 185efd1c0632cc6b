//! Fitting a booster on rows that are all at hand. It gives the model that workers and a driver give together.

use std::ops::Range;

use super::booster::Round;
use super::early_stopping::EarlyStopping;
use super::loss::Loss;
use super::model::{BoostedModel, tree_scorer};
use super::splitting::GradientSearch;
use super::state::{BoosterRows, BoosterState, Boosting};
use crate::histogram::encoding::Misshapen;
use crate::tree::growth::grow;
use crate::tree::splitting::SplitFinder;

/// The rows whose loss one thread works out at a time.
const LOSS_CHUNK_ROWS: usize = 1 << 14;

/// Threads that a fit can use.
pub trait FitThreads {
    type Error: From<Misshapen>;

    /// Applies `call` to each item, perhaps side by side, and keeps their order. An error ends the fit.
    fn map<T: Send, U: Send>(&self, items: Vec<T>, call: impl Fn(T) -> U + Sync) -> Result<Vec<U>, Self::Error>;
}

impl Boosting<'_> {
    pub fn fit<Threads: FitThreads>(
        &self,
        finder: SplitFinder,
        rows: BoosterRows,
        threads: &Threads,
    ) -> Result<BoostedModel, Threads::Error> {
        let BoosterState {
            own_rows,
            facts,
            mut models,
            ..
        } = self.start(rows);
        let block = own_rows.as_ref().unwrap_or(rows.block);
        let chunk = |start: usize| start..block.len().min(start + LOSS_CHUNK_ROWS);
        let chunks: Vec<Range<usize>> = (0..block.len()).step_by(LOSS_CHUNK_ROWS).map(chunk).collect();

        let mut early_stopping = EarlyStopping::new(self.booster);
        let mut rounds: Vec<Round> = Vec::new();
        loop {
            let search = GradientSearch::new(self.booster, finder, early_stopping.last_loss());
            let errors = threads.map(chunks.clone(), |rows| self.error(&facts, &models, rows))?;
            let loss = Loss {
                error: errors.into_iter().sum(),
                units: facts.units,
            };
            if !early_stopping.goes_on(loss) {
                break;
            }

            let trees = self.booster.trees(rounds.len() as u32).zip(&mut models).collect();
            let grown = threads.map(trees, |(tree, model)| {
                self.draw(block, &facts, model, tree);
                let grown = grow(&search, tree, std::slice::from_mut(&mut model.sample))?;
                self.apply(block, model, &tree_scorer(&grown, &self.stats.shares));
                Ok(grown)
            })?;
            rounds.push(grown.into_iter().collect::<Result<_, Misshapen>>()?);
        }
        rounds.truncate(early_stopping.kept() as usize);
        Ok(BoostedModel {
            rounds,
            gain: early_stopping.gain(),
        })
    }
}
