//! Fitting a booster on blocks that are all at hand. It gives the model that workers and a driver give together.

use super::booster::{Booster, Round};
use super::early_stopping::EarlyStopping;
use super::model::BoostedModel;
use super::splitting::GradientSearch;
use super::state::{BoosterState, Loss};
use crate::histogram::encoding::Misshapen;
use crate::numeric::kernel::Kernel;
use crate::tree::growth::grow;
use crate::tree::splitting::SplitFinder;

pub fn fit(
    booster: &Booster,
    finder: SplitFinder,
    kernel: Kernel,
    blocks: &mut [BoosterState],
) -> Result<BoostedModel, Misshapen> {
    let mut early_stopping = EarlyStopping::new(booster);
    let mut rounds: Vec<Round> = Vec::new();
    loop {
        let mut loss = Loss::default();
        for block in &mut *blocks {
            block.apply(kernel, &rounds[block.rounds() as usize..]);
            loss += block.loss();
        }
        let search = GradientSearch::new(booster, finder, early_stopping.last_loss());
        if !early_stopping.goes_on(loss) {
            break;
        }
        let trees = booster.trees(rounds.len() as u32);
        rounds.push(
            trees
                .map(|tree| grow(&search, tree, blocks))
                .collect::<Result<_, _>>()?,
        );
    }
    rounds.truncate(early_stopping.kept() as usize);
    Ok(BoostedModel {
        rounds,
        gain: early_stopping.gain(),
    })
}
