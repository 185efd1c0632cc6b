//! The split that takes the most off a booster's loss.

use super::booster::{self, Booster};
use super::gain_bound::GainBound;
use super::loss::Loss;
use super::r_loss::{ArmPair, Derivatives, Direction};
use crate::data::arms::ArmId;
use crate::data::contract::Contract;
use crate::histogram::quantizer::Quantizer;
use crate::histogram::{BinStats, Histogram};
use crate::numeric::link::Link;
use crate::objective::{Objective, Target};
use crate::tree::growth::SplitSearch;
use crate::tree::learner::Learner;
use crate::tree::split::{Candidate, Sides, Update};
use crate::tree::splitting::{SplitEvaluator, SplitFinder};

/// A step is shrunk toward zero by this many rows' worth of hessian.
const RIDGE: f64 = 5.0;
/// With a link, a Newton step from far below a leaf's mean would overshoot it.
const LONGEST_LINKED_STEP: f64 = 3.0;
/// A split of effects that gains this many variances takes half its step.
const DOUBTFUL_SCORE: f64 = 22.0;
/// Each side of a random root has at least this share of the rows.
const RANDOM_ROOT_SIDE: f64 = 0.2;
/// Sorting pure noise in n categories and cutting it once gains about this times n variances.
const CATEGORY_NOISE: f64 = 0.64;
/// The best cut of a number gains about this many.
const NUMBER_NOISE: f64 = 4.0;
/// A category's score is never cut by more than this factor, so that it can still be used when nothing else is left.
const MOST_DISCOUNT: f64 = 100.0;

/// Scores the splits of a histogram with two columns: the arm that moves, and all others.
struct GradientEvaluator {
    direction: Direction,
    ridge: f64,
    quantizer: Quantizer,
    node: ArmPair,
    min_arm_rows: u64,
    /// Of a step for the whole node.
    gain_without_split: f64,
}

impl GradientEvaluator {
    #[inline]
    fn derivatives(&self, rows: ArmPair) -> Derivatives {
        self.direction.derivatives(&self.quantizer, rows, self.ridge)
    }
}

impl SplitEvaluator for GradientEvaluator {
    #[inline]
    fn score(&mut self, left: &[BinStats]) -> Option<f64> {
        let left = ArmPair::of(left);
        let right = self.node.less(left);
        let fewest_moved = left.moved.rows.min(right.moved.rows);
        let fewest_rest = left.rest.rows.min(right.rest.rows);
        if fewest_moved.min(fewest_rest) < self.min_arm_rows {
            return None;
        }
        Some(self.derivatives(left).gain() + self.derivatives(right).gain() - self.gain_without_split)
    }

    fn orders(&self) -> usize {
        1
    }

    fn rank(&self, _: usize, cells: &[BinStats]) -> f64 {
        self.derivatives(ArmPair::of(cells)).step()
    }
}

/// The search for a booster's splits.
pub struct GradientSearch<'a> {
    booster: &'a Booster,
    finder: SplitFinder<'a>,
    objective: Objective,
    /// The variance of the gradients: for effects as it is by now, and otherwise as it was at first.
    noise: f64,
}

impl<'a> GradientSearch<'a> {
    /// `earlier_loss` is that before the last round, if there was one.
    pub fn new(booster: &'a Booster, finder: SplitFinder<'a>, earlier_loss: Option<Loss>) -> Self {
        let objective = Objective::new(booster.aim, finder.label_stats);
        let noise = match earlier_loss {
            Some(loss) if booster.aim.target == Target::Effects => loss.mean(&objective, finder.label_stats),
            _ => objective.variance,
        };
        Self {
            booster,
            objective,
            noise,
            finder: SplitFinder {
                learner: &booster.learner,
                ..finder
            },
        }
    }

    /// The arms that a node may move: any at the root of a tree of effects, and else the one that is `moved` already.
    fn movable(&self, moved: Option<ArmId>) -> Vec<Option<ArmId>> {
        if self.booster.aim.target != Target::Effects || moved.is_some() {
            return vec![moved];
        }
        let active = self
            .finder
            .active(|arm| self.finder.label_stats.arm_rows[arm])
            .unwrap_or_default();
        // Of two arms, moving one is moving the other.
        let redundant = usize::from(self.finder.contract.arms.len() == 2);
        active
            .iter()
            .skip(redundant)
            .map(|&arm| Some(ArmId(arm as u8)))
            .collect()
    }

    /// On a link's scale a step is seldom above 1, which for a rare outcome is a prior worth many rows.
    fn ridge(&self) -> f64 {
        match self.objective.link {
            Link::Identity => RIDGE,
            _ => RIDGE + self.objective.variance,
        }
    }

    fn best_moving(
        &self,
        finder: &SplitFinder,
        arm: Option<ArmId>,
        feature: usize,
        pairs: &Histogram,
    ) -> Option<Candidate> {
        let stats = self.finder.label_stats;
        let direction = Direction::new(arm, &stats.shares);
        let ridge = self.ridge();
        let quantizer = booster::quantizer(&self.objective, stats);
        let node = ArmPair::of(&pairs.totals(|_| true));
        let mut evaluator = GradientEvaluator {
            direction,
            ridge,
            quantizer,
            node,
            min_arm_rows: if arm.is_some() {
                self.booster.learner.min_arm_rows
            } else {
                0
            },
            gain_without_split: direction.derivatives(&quantizer, node, ridge).gain(),
        };

        let mut found = None;
        finder.scan(&mut evaluator, feature, pairs, &mut found);
        let mut found = found?;
        if self.finder.contract.features[feature].is_category() {
            let excess = (CATEGORY_NOISE * pairs.filled().len() as f64 - NUMBER_NOISE).max(0.0);
            let by_chance = excess * self.noise;
            found.score = (found.score - by_chance).max(found.score / MOST_DISCOUNT);
        }

        let left = ArmPair::of(&pairs.totals(|bin| found.split.goes_left(bin)));
        let steps = Sides {
            left: evaluator.derivatives(left).step(),
            right: evaluator.derivatives(node.less(left)).step(),
        };
        found.update = Some(self.update(arm, found.score, evaluator.derivatives(node).step(), steps));
        Some(found)
    }

    /// What a split with this score adds to the model, from the Newton steps of its node and of its sides.
    fn update(&self, moved: Option<ArmId>, score: f64, of_node: f64, of_sides: Sides<f64>) -> Update {
        let adds_to_node = self.booster.aim.target == Target::Effects;
        let step = |of_side: f64| {
            let step = if adds_to_node {
                // Most splits of effects are noise, so each goes only as far from its node as its score bears out.
                let doubt = DOUBTFUL_SCORE * self.noise / score;
                (of_side - of_node) / (1.0 + doubt * doubt)
            } else if self.objective.link == Link::Identity {
                of_side
            } else {
                of_side.clamp(-LONGEST_LINKED_STEP, LONGEST_LINKED_STEP)
            };
            (self.booster.rate * step) as f32
        };
        Update {
            moved,
            steps: Sides {
                left: step(of_sides.left),
                right: step(of_sides.right),
            },
            adds_to_node,
        }
    }
}

impl SplitSearch for GradientSearch<'_> {
    fn contract(&self) -> &Contract {
        self.finder.contract
    }

    fn learner(&self) -> &Learner {
        &self.booster.learner
    }

    fn columns(&self, moved: Option<ArmId>) -> usize {
        self.booster.columns(moved, self.finder.contract.arms.len())
    }

    fn column_of(&self, moved: Option<ArmId>, arm: ArmId) -> usize {
        self.booster.column_of(moved, arm).into()
    }

    fn search(&self, moved: Option<ArmId>, feature: usize, histogram: &Histogram, best: &mut Option<Candidate>) {
        let all_arms: Vec<BinStats> = histogram.bins().map(BinStats::of_all).collect();
        let mut learner = self.booster.learner.clone();
        if learner.random_roots && moved.is_none() {
            let central = (BinStats::of_all(&all_arms).rows as f64 * RANDOM_ROOT_SIDE) as u64;
            learner.min_leaf_rows = learner.min_leaf_rows.max(central);
        }
        let finder = SplitFinder {
            learner: &learner,
            ..self.finder
        };

        let stats = self.finder.label_stats;
        let is_number = !self.finder.contract.features[feature].is_category();
        let mut bound = GainBound::new(booster::quantizer(&self.objective, stats), self.ridge(), &all_arms);

        for arm in self.movable(moved) {
            let column = arm.map(|arm| usize::from(self.booster.column_of(moved, arm)));
            let bins = histogram.bins().zip(&all_arms);
            let of_arm = bins.map(|(cells, &all)| column.map_or(all, |column| cells[column]));
            if let Some(best) = best.as_ref().filter(|_| is_number)
                && bound.is_below(best.score, Direction::new(arm, &stats.shares), of_arm.clone())
            {
                continue;
            }
            let mut pairs = Vec::with_capacity(2 * all_arms.len());
            for (own, &all) in of_arm.zip(&all_arms) {
                pairs.extend([own, all - own]);
            }
            if let Some(candidate) = self.best_moving(&finder, arm, feature, &Histogram::new(2, pairs)) {
                candidate.offer(best);
            }
        }
    }
}
