//! When a booster stops, and how many of its rounds are kept.

use super::booster::Booster;
use super::loss::Loss;
use crate::objective::Target;

/// The mean of several models of effects can go further than one can before it fits noise: one round for this many.
const ROUNDS_PER_EXTRA_ROUND: usize = 4;

pub struct EarlyStopping<'a> {
    booster: &'a Booster,
    /// The loss before any round, and after each.
    losses: Vec<f64>,
    last: Option<Loss>,
    /// The last round that improved on all before it by the tolerance.
    best: usize,
}

impl<'a> EarlyStopping<'a> {
    pub fn new(booster: &'a Booster) -> Self {
        Self {
            booster,
            losses: Vec::new(),
            last: None,
            best: 0,
        }
    }

    fn wanted(&self) -> usize {
        if self.booster.aim.target == Target::Effects {
            self.best + self.best / ROUNDS_PER_EXTRA_ROUND
        } else {
            self.best
        }
    }

    /// Takes the loss after the rounds so far, and says whether another is worth adding.
    pub fn goes_on(&mut self, loss: Loss) -> bool {
        let rounds = self.losses.len();
        self.losses.push(loss.error as f64);
        self.last = Some(loss);
        if self.losses[rounds] < self.losses[self.best] - self.booster.tolerance * self.losses[0] {
            self.best = rounds;
        }
        let enough = self.wanted().max(self.best + self.booster.patience as usize);
        rounds < enough.min(self.booster.learner.trees as usize)
    }

    /// The loss that it was last given.
    pub fn last_loss(&self) -> Option<Loss> {
        self.last
    }

    /// The fall in the loss, in units' variances.
    pub fn gain(&self) -> f64 {
        match self.losses.first() {
            Some(&first) if first > 0.0 => {
                (first - self.losses[self.best]) / first * self.last.map_or(0.0, |last| last.units as f64)
            }
            _ => 0.0,
        }
    }

    pub fn kept(&self) -> u32 {
        if self.gain() <= self.booster.least_gain {
            return 0;
        }
        let grown = self.losses.len().saturating_sub(1);
        self.wanted().min(grown) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::labels::LabelStage;
    use crate::numeric::link::Link;
    use crate::objective::Aim;
    use crate::tree::learner::{Learner, LearnerKind};

    /// The rounds that are run and kept when the loss of 1,000 rows falls by `fall` for 20 rounds and then rises.
    fn rounds(fall: u128) -> (u128, u32) {
        let booster = Booster {
            aim: Aim {
                target: Target::Effects,
                link: Link::Identity,
                stage: LabelStage::Residual,
            },
            start: None,
            learner: Learner::new(LearnerKind::Boosted),
            rate: 0.1,
            folds: 4,
            row_share: 1.0,
            patience: 40,
            tolerance: 1e-7,
            least_gain: 3.0,
        };
        let mut early_stopping = EarlyStopping::new(&booster);
        let loss = |round: u128| Loss {
            error: 1_000_000 + fall * round.abs_diff(20),
            units: 1000,
        };
        let run = (0..).find(|&round| !early_stopping.goes_on(loss(round))).unwrap();
        (run, early_stopping.kept())
    }

    #[test]
    fn a_real_gain_is_kept_and_a_slight_one_is_not() {
        assert_eq!([rounds(1000), rounds(100)], [(60, 25), (60, 0)]);
    }
}
