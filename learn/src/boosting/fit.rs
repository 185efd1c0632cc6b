//! Fitting a booster on blocks that are all at hand. It gives the model that workers and a driver give together.

use super::booster::Round;
use super::early_stopping::EarlyStopping;
use super::model::Model;
use super::splitting::GradientSearch;
use super::state::{BoosterState, Loss};
use crate::histogram::encoding::Misshapen;
use crate::numeric::kernel::Kernel;
use crate::tree::growth::grow;

pub fn fit(search: &GradientSearch, kernel: Kernel, blocks: &mut [BoosterState]) -> Result<Model, Misshapen> {
    let mut early_stopping = EarlyStopping::new(search.booster);
    let mut rounds: Vec<Round> = Vec::new();
    loop {
        let mut loss = Loss::default();
        for block in &mut *blocks {
            block.apply(kernel, &rounds[block.rounds() as usize..]);
            loss += block.loss();
        }
        if !early_stopping.goes_on(loss) {
            break;
        }
        let trees = search.booster.trees(rounds.len() as u32);
        rounds.push(trees.map(|tree| grow(search, tree, blocks)).collect::<Result<_, _>>()?);
    }
    rounds.truncate(early_stopping.kept() as usize);
    Ok(Model {
        rounds,
        gain: early_stopping.gain(),
    })
}
