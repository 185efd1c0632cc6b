//! When a booster stops, and how many of its rounds are kept.

use super::booster::{Booster, Target};
use super::state::Loss;

/// Effects are kept only if they take more than this many units' variance off the loss; noise seldom does.
const EVIDENCE: f64 = 4.0;
/// The mean of several models of effects can go further than one can before it fits noise: one round for this many.
const ROUNDS_PER_EXTRA_ROUND: usize = 4;

pub struct EarlyStopping<'a> {
    booster: &'a Booster,
    /// The loss before any round, and after each.
    losses: Vec<f64>,
    units: f64,
    /// The last round that improved on all before it by the tolerance.
    best: usize,
}

impl<'a> EarlyStopping<'a> {
    pub fn new(booster: &'a Booster) -> Self {
        Self {
            booster,
            losses: Vec::new(),
            units: 0.0,
            best: 0,
        }
    }

    fn wanted(&self) -> usize {
        if self.booster.target == Target::Effects && self.booster.models > 1 {
            self.best + self.best / ROUNDS_PER_EXTRA_ROUND
        } else {
            self.best
        }
    }

    /// Takes the loss after the rounds so far, and says whether another is worth adding.
    pub fn goes_on(&mut self, loss: Loss) -> bool {
        let rounds = self.losses.len();
        self.losses.push(loss.error as f64);
        self.units = loss.units as f64;
        if self.losses[rounds] < self.losses[self.best] - self.booster.tolerance * self.losses[0] {
            self.best = rounds;
        }
        let enough = self.wanted().max(self.best + self.booster.patience as usize);
        rounds < enough.min(self.booster.learner.trees as usize)
    }

    /// The fall in the loss, in units' variances.
    pub fn gain(&self) -> f64 {
        match self.losses.first() {
            Some(&first) if first > 0.0 => (first - self.losses[self.best]) / first * self.units,
            _ => 0.0,
        }
    }

    pub fn kept(&self) -> u32 {
        if self.booster.target == Target::Effects && self.gain() <= EVIDENCE {
            return 0;
        }
        let grown = self.losses.len().saturating_sub(1);
        self.wanted().min(grown) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::causal::plan::TrainingPlan;
    use crate::causal::propensity::PropensitySource;
    use crate::tree::learner::{Learner, LearnerKind};

    /// The rounds that are run and kept when the loss of 1,000 rows falls by `fall` for 20 rounds and then rises.
    fn rounds(fall: u128) -> (u128, u32) {
        let method = TrainingPlan::new(&Learner::new(LearnerKind::Boosted), PropensitySource::Shares, 1000.0, 2);
        let mut early_stopping = EarlyStopping::new(&method.boosters[1]);
        let loss = |round: u128| Loss {
            error: 1_000_000 + fall * round.abs_diff(20),
            units: 1000,
        };
        (
            (0..).find(|&round| !early_stopping.goes_on(loss(round))).unwrap(),
            early_stopping.kept(),
        )
    }

    #[test]
    fn a_real_gain_is_kept_and_a_slight_one_is_not() {
        assert_eq!([rounds(1000), rounds(100)], [(60, 25), (60, 0)]);
    }
}
