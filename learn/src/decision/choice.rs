//! The one place where a row's arm is picked: for the scores, the evaluation, the rules and the SQL.
//!
//! Without limits a row gets the open arm with the highest gain, which is its net value over control. Under a budget it
//! starts at its cheapest arm, and moves along its convex hull for as long as the increments are bought. Under capacities
//! it makes the moves of the linear programme.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use super::budget::allocation::Cutoff;
use super::budget::convex_hull::ConvexHull;
use super::capacity::rule::{MoveRule, Replay};
use super::menu::{self, Menu, Offer, RowMenu};
use super::supply::ShadowPrices;
use super::{Decision, FlatPrices, RowIdentity};
use crate::data::arms::ArmId;
use crate::data::block::Block;

/// How a job's limits were shared out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Allocation {
    Budget(Cutoff),
    Capacities(MoveRule),
}

impl Allocation {
    pub fn prices(&self, arms: usize) -> ShadowPrices {
        match self {
            Self::Budget(cutoff) => ShadowPrices {
                budget: cutoff.shadow_price().into(),
                ..ShadowPrices::zero(arms)
            },
            Self::Capacities(rule) => rule.prices.clone(),
        }
    }
}

/// The choices for some rows, as columns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArmChoices {
    pub arms: Vec<ArmId>,
    pub gains: Vec<f32>,
}

impl ArmChoices {
    pub(super) fn set(&mut self, row: usize, offer: Offer) {
        self.arms[row] = offer.arm;
        // Adding zero turns −0 into 0.
        self.gains[row] = (offer.gain as f32).clamp(f32::MIN, f32::MAX) + 0.0;
    }
}

/// Picks rows' arms. One chooser serves one input split, whose rows it must see in order.
pub enum ArmChooser<'a> {
    Unlimited,
    Budget(Cutoff, ConvexHull),
    Capacities(Replay<'a>),
}

impl<'a> ArmChooser<'a> {
    pub fn new(allocation: Option<&'a Allocation>) -> Self {
        match allocation {
            None => Self::Unlimited,
            Some(Allocation::Budget(cutoff)) => Self::Budget(*cutoff, ConvexHull::default()),
            Some(Allocation::Capacities(rule)) => Self::Capacities(rule.replay()),
        }
    }

    /// The choice for a row. Only limits call `identify`.
    #[inline]
    pub fn choose(&mut self, menu: RowMenu, identify: impl FnOnce() -> RowIdentity) -> Offer {
        match self {
            Self::Unlimited => match menu.menu.decision.only_arm {
                Some(arm) => menu.offer(menu.or_control(arm)),
                None => menu::best(menu.offers()).unwrap_or_else(|| menu.offer(menu.menu.control)),
            },
            Self::Budget(cutoff, hull) => {
                let row = identify();
                hull.build(menu.offers());
                let bought = hull
                    .increments()
                    .iter()
                    .take_while(|increment| cutoff.buys(increment, row));
                bought.last().map_or(hull.start(), |increment| increment.to)
            }
            Self::Capacities(replay) => menu.offer(replay.arm(menu, identify())),
        }
    }

    /// [`Self::choose`] for each row of some scores, which are by arm.
    pub fn choose_all(
        &mut self,
        menu: &Menu,
        scores: &[Vec<f32>],
        identify: impl Fn(usize) -> RowIdentity,
    ) -> ArmChoices {
        let decision = menu.decision;
        if let (Self::Unlimited, Some(prices), None) = (&self, decision.flat(), decision.only_arm) {
            return choose_by_columns(decision, &prices, menu.control, scores);
        }
        let rows = scores[menu.control.index()].len();
        let mut choices = ArmChoices {
            arms: vec![menu.control; rows],
            gains: vec![0.0; rows],
        };
        for row in 0..rows {
            choices.set(row, self.choose(menu.row(scores, row), || identify(row)));
        }
        choices
    }
}

/// The arms of a block's rows. Any limits were shared out among other rows, and these get the same share of the ties.
pub fn choose_for_block(
    block: &Block,
    menu: &Menu,
    scores: &[Vec<f32>],
    allocation: Option<&Allocation>,
) -> Vec<ArmId> {
    let hashes = block.row_hashes();
    let identify = |row: usize| RowIdentity {
        hash: hashes[row],
        place: None,
    };
    ArmChooser::new(allocation).choose_all(menu, scores, identify).arms
}

/// With flat prices and no limits the rows can be taken an arm at a time, which is faster.
fn choose_by_columns(decision: &Decision, prices: &FlatPrices, control: ArmId, scores: &[Vec<f32>]) -> ArmChoices {
    let control_scores = &scores[control.index()];
    let mut arms = vec![control; control_scores.len()];
    let mut gains = vec![0.0; control_scores.len()];

    for treatment in decision.treatments(control) {
        let extra_cost = prices.costs[treatment.index()] - prices.costs[control.index()];
        let best_so_far = arms.iter_mut().zip(&mut gains);
        let outcomes = scores[treatment.index()].iter().zip(control_scores);
        for ((best_arm, best_gain), (&treated, &untreated)) in best_so_far.zip(outcomes) {
            let gain = prices.signed_value * (f64::from(treated) - f64::from(untreated)) - extra_cost;
            // Of equals, the earlier stays. Which is better cannot be foreseen, so there is no branch.
            let is_better = gain > *best_gain;
            *best_arm = select_unpredictable(is_better, treatment, *best_arm);
            *best_gain = select_unpredictable(is_better, gain, *best_gain);
        }
    }

    let gains = gains.into_iter().map(|gain| gain as f32).collect();
    ArmChoices { arms, gains }
}

/// The choice for a language with no loops: a row gets the first of `arms` that has the highest merit at `prices`.
pub struct ClosedForm {
    pub(crate) arms: Vec<ArmId>,
    pub(crate) prices: ShadowPrices,
}

impl ClosedForm {
    /// Limits are charged for at just above their prices, so that the rows tied at a price are left out.
    pub fn new(decision: &Decision, control: ArmId, prices: Option<&ShadowPrices>) -> Self {
        /// A capacity's price is a difference of `f32` gains, and so is known a little less well than they are.
        const CAPACITY_MARGIN: f64 = 1.0 + 1e-6;

        let mut arms: Vec<ArmId> = decision.allowed_arms(control).collect();
        let Some(prices) = prices else {
            return Self {
                arms,
                prices: ShadowPrices::zero(decision.costs.len()),
            };
        };
        let fixed_cost = |arm: &ArmId| decision.costs[arm.index()].fixed().unwrap_or(f64::MAX);
        arms.sort_by(|a, b| fixed_cost(a).total_cmp(&fixed_cost(b)));
        let budget = match prices.budget as f32 {
            price if price > 0.0 => price.next_up().min(f32::MAX).into(),
            _ => 0.0,
        };
        let capacities = prices.capacities.iter().map(|price| price * CAPACITY_MARGIN).collect();
        Self {
            arms,
            prices: ShadowPrices { budget, capacities },
        }
    }

    pub(super) fn arm(&self, menu: RowMenu) -> ArmId {
        let open = self.arms.iter().filter(|&&arm| menu.is_open(arm));
        let charged = open.map(|&arm| menu.offer(arm)).map(|offer| Offer {
            gain: self.prices.merit(offer),
            ..offer
        });
        menu::best(charged).map_or(menu.menu.control, |offer| offer.arm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::terms::TermColumns;
    use crate::decision::{Amount, Goal};

    /// By both ways of choosing, which must agree.
    fn choose(decision: &Decision, control: u8, outcomes: [f32; 3]) -> (ArmId, f32) {
        let columns = TermColumns::default();
        let menu = Menu::new(decision, ArmId(control), &columns).unwrap();
        let scores = outcomes.map(|outcome| vec![outcome]);
        let offer = ArmChooser::Unlimited.choose(menu.row(&scores, 0), RowIdentity::default);
        let choices = ArmChooser::Unlimited.choose_all(&menu, &scores, |_| RowIdentity::default());
        assert_eq!((offer.arm, offer.gain as f32), (choices.arms[0], choices.gains[0]));
        (choices.arms[0], choices.gains[0])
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
            costs: [0.0, 0.0, 1.5].map(Amount::Fixed).into(),
            ..Decision::new(Goal::Maximize, 3)
        };
        assert_eq!(choose(&decision, 0, outcomes), (ArmId(1), 1.0));

        decision.never_chosen = vec![ArmId(1)];
        assert_eq!(choose(&decision, 0, outcomes), (ArmId(2), 0.5));

        assert_eq!(choose(&Decision::new(Goal::Minimize, 3), 2, outcomes), (ArmId(0), 2.0));
    }

    #[test]
    fn a_cost_per_outcome_is_paid_whatever_the_goal_and_never_paid_back() {
        let mut decision = Decision {
            costs_per_outcome: [(ArmId(1), Amount::Fixed(0.25))].into(),
            ..Decision::new(Goal::Maximize, 3)
        };
        assert_eq!(choose(&decision, 0, [1.0, 4.0, 2.0]), (ArmId(1), 2.0));
        assert_eq!(choose(&decision, 0, [-5.0, -4.0, -5.0]), (ArmId(1), 1.0));

        decision.goal = Goal::Minimize;
        assert_eq!(choose(&decision, 0, [8.0, 4.0, 8.0]), (ArmId(1), 3.0));
    }

    #[test]
    fn the_closed_form_leaves_out_a_tie() {
        let decision = Decision::new(Goal::Maximize, 2);
        let prices = ShadowPrices {
            budget: 2.0,
            capacities: vec![0.0, 1.0],
        };
        let charged = ClosedForm::new(&decision, ArmId(0), Some(&prices)).prices;
        let merit = |gain| {
            charged.merit(Offer {
                arm: ArmId(1),
                gain,
                spend: 1.0,
            })
        };
        assert!(merit(3.0) < 0.0);
        assert!(merit(3.001) > 0.0);
    }
}
