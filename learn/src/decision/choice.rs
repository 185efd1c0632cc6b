//! The one place where a row's arm is picked: for the scores, the evaluation, the rules and the SQL.
//!
//! Without a budget a row gets the arm with the highest gain, which is its net value over control. Under a budget it
//! starts at its cheapest arm, and moves along its convex hull for as long as the increments are bought.

use std::hint::select_unpredictable;

use super::Decision;
use super::budget::allocation::{Cutoff, RowIdentity};
use super::budget::convex_hull::{ConvexHull, Increment};
use crate::data::arms::ArmId;
use crate::numeric::hash::{Draw, Purpose};

/// How far a budget reaches. Increments above its shadow price are bought, and those below are not; the variants differ
/// in what becomes of the ties, which lie at that very price.
#[derive(Clone, Copy, Debug)]
pub enum BudgetLimit {
    /// For the rows that the budget was allocated over: just those ties that the money reached.
    TiesByKey(Cutoff),
    /// For other rows, such as the holdout: the same share of the ties, drawn by the row's hash alone.
    TiesByDraw(Cutoff),
    /// For SQL, which cannot tell which of the ties the money reached: none of them.
    TiesLeftOut { shadow_price: f32 },
}

impl BudgetLimit {
    fn shadow_price(&self) -> f32 {
        match self {
            Self::TiesByKey(cutoff) | Self::TiesByDraw(cutoff) => cutoff.shadow_price(),
            Self::TiesLeftOut { shadow_price } => *shadow_price,
        }
    }

    #[inline]
    fn buys(&self, increment: Increment, row: RowIdentity) -> bool {
        match self {
            Self::TiesByKey(cutoff) => increment.key(row) < cutoff.key,
            Self::TiesByDraw(cutoff) if increment.price == cutoff.shadow_price() => {
                Draw::new(0, Purpose::Ties).of(row.hash) < Draw::cutoff(cutoff.tie_share)
            }
            Self::TiesByDraw(_) | Self::TiesLeftOut { .. } => increment.price > self.shadow_price(),
        }
    }
}

/// A row's arm, and that arm's net value over control.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArmChoice {
    pub arm: ArmId,
    pub gain: f64,
}

impl ArmChoice {
    /// Of equals, the earlier stays. Which is better cannot be foreseen, so there is no branch.
    #[inline]
    fn or_better(self, later: Self) -> Self {
        select_unpredictable(later.gain > self.gain, later, self)
    }
}

/// The choices for some rows, as columns.
#[derive(Clone, Debug, PartialEq)]
pub struct ArmChoices {
    pub arms: Vec<ArmId>,
    pub gains: Vec<f32>,
}

/// An arm's merit in closed form: its effect on the outcome times `outcome_value`, less `cost`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MeritTerms {
    pub outcome_value: f64,
    pub cost: f64,
}

/// Picks rows' arms, by a decision rule and within any budget.
pub struct ArmChooser<'a> {
    decision: &'a Decision,
    control: ArmId,
    limit: Option<BudgetLimit>,
    hull: ConvexHull<'a>,
}

impl<'a> ArmChooser<'a> {
    pub fn new(decision: &'a Decision, control: ArmId, limit: Option<BudgetLimit>) -> Self {
        Self {
            decision,
            control,
            limit,
            hull: ConvexHull::new(decision, control, &decision.costs),
        }
    }

    /// The choice for a row, whose expected outcome under each arm is given by `outcome`. Only a budget looks at `row`.
    #[inline]
    pub fn choose(&mut self, outcome: impl Fn(usize) -> f64, row: RowIdentity) -> ArmChoice {
        let control_outcome = outcome(self.control.index());
        let effect = |arm: ArmId| outcome(arm.index()) - control_outcome;

        let Some(limit) = &self.limit else {
            let mut best = ArmChoice {
                arm: self.control,
                gain: 0.0,
            };
            for arm in self.decision.treatments(self.control) {
                best = best.or_better(self.candidate(arm, effect(arm)));
            }
            return best;
        };

        self.hull.build(&outcome);
        let mut arm = self.hull.start();
        for &increment in self.hull.increments() {
            if !limit.buys(increment, row) {
                break;
            }
            arm = increment.to;
        }
        self.candidate(arm, effect(arm))
    }

    /// [`Self::choose`] for each row of some scores, which are by arm. Only a budget calls `identify`.
    pub fn choose_all(&mut self, scores: &[Vec<f32>], identify: impl Fn(usize) -> RowIdentity) -> ArmChoices {
        if self.limit.is_none() {
            return self.choose_by_columns(scores);
        }
        let rows = 0..scores[self.control.index()].len();
        let choices = rows.map(|row| self.choose(|arm| scores[arm][row].into(), identify(row)));
        // Adding zero turns −0 into 0.
        let (arms, gains) = choices.map(|choice| (choice.arm, choice.gain as f32 + 0.0)).unzip();
        ArmChoices { arms, gains }
    }

    /// Without a budget the rows can be taken an arm at a time, which is faster.
    fn choose_by_columns(&self, scores: &[Vec<f32>]) -> ArmChoices {
        let control_scores = &scores[self.control.index()];
        let mut arms = vec![self.control; control_scores.len()];
        let mut gains = vec![0.0; control_scores.len()];

        for treatment in self.decision.treatments(self.control) {
            let best_so_far = arms.iter_mut().zip(&mut gains);
            let outcomes = scores[treatment.index()].iter().zip(control_scores);
            for ((arm, gain), (&treated, &untreated)) in best_so_far.zip(outcomes) {
                let candidate = self.candidate(treatment, f64::from(treated) - f64::from(untreated));
                let best = ArmChoice { arm: *arm, gain: *gain }.or_better(candidate);
                *arm = best.arm;
                *gain = best.gain;
            }
        }

        let gains = gains.into_iter().map(|gain| gain as f32).collect();
        ArmChoices { arms, gains }
    }

    #[inline]
    fn candidate(&self, arm: ArmId, effect: f64) -> ArmChoice {
        let gain = self.decision.gain(self.control, arm, effect);
        ArmChoice { arm, gain }
    }

    /// The arms that may be given. Of equals the first wins: control and then by name, or under a budget the cheapest.
    pub(crate) fn arms_by_preference(&self) -> Vec<ArmId> {
        match self.limit {
            None => self.decision.allowed_arms(self.control).collect(),
            Some(_) => self.hull.arms_by_cost().to_vec(),
        }
    }

    /// The choice for a language with no loops: a row gets the arm of the highest merit, and control's is zero.
    ///
    /// Under a budget, money is charged for at just above the shadow price, so the ties are left out.
    pub(crate) fn merit_terms(&self, arm: ArmId) -> MeritTerms {
        let price = match self.limit.as_ref().map(BudgetLimit::shadow_price) {
            Some(price) if price > 0.0 => f64::from(price.next_up().min(f32::MAX)),
            _ => 0.0,
        };
        MeritTerms {
            outcome_value: self.decision.signed_value(),
            cost: self.decision.extra_cost(self.control, arm) * (1.0 + price),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::Goal;

    fn choose(decision: &Decision, control: u8, outcomes: [f64; 3]) -> (ArmId, f64) {
        let mut chooser = ArmChooser::new(decision, ArmId(control), None);
        let choice = chooser.choose(|arm| outcomes[arm], RowIdentity::default());
        (choice.arm, choice.gain)
    }

    #[test]
    fn ties_go_to_control_and_then_to_the_first_name() {
        let decision = Decision::new(Goal::Maximize, 3);
        assert_eq!(choose(&decision, 2, [1.0; 3]), (ArmId(2), 0.0));
        assert_eq!(choose(&decision, 2, [2.0, 2.0, 1.0]), (ArmId(0), 1.0));
    }

    #[test]
    fn costs_goal_and_small_arms_change_the_choice() {
        let outcomes = [1.0, 2.0, 3.0];
        let mut decision = Decision {
            costs: vec![0.0, 0.0, 1.5],
            ..Decision::new(Goal::Maximize, 3)
        };
        assert_eq!(choose(&decision, 0, outcomes), (ArmId(1), 1.0));

        decision.never_chosen = vec![ArmId(1)];
        assert_eq!(choose(&decision, 0, outcomes), (ArmId(2), 0.5));

        assert_eq!(choose(&Decision::new(Goal::Minimize, 3), 2, outcomes), (ArmId(0), 2.0));
    }

    #[test]
    fn the_merit_terms_leave_out_a_tie_as_the_hull_does() {
        let decision = Decision {
            costs: vec![0.0, 1.0],
            ..Decision::new(Goal::Maximize, 2)
        };
        let limit = BudgetLimit::TiesLeftOut { shadow_price: 2.0 };
        let mut chooser = ArmChooser::new(&decision, ArmId(0), Some(limit));
        let terms = chooser.merit_terms(ArmId(1));

        for (effect, treated) in [(2.5, false), (3.0, false), (3.5, true)] {
            let choice = chooser.choose(|arm| [0.0, effect][arm], RowIdentity::default());
            assert_eq!(choice.arm == ArmId(1), treated);
            assert_eq!(effect * terms.outcome_value - terms.cost > 0.0, treated);
        }
    }
}
