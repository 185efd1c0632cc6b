//! A row's ladder: from its cheapest arm, the upgrades that are worth buying.
//!
//! Each has a break-even price, which is its gain per unit of money.

use crate::arms::ArmId;
use crate::decision::Decision;

/// A step from one arm to a dearer one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Upgrade {
    pub from: ArmId,
    pub to: ArmId,
    pub price: f32,
}

/// Works out rows' upgrades.
pub struct Ladder<'a> {
    decision: &'a Decision,
    control: ArmId,
    costs: Vec<f64>,
    /// The arms that may be given: by cost, then control, then by name.
    pub arms: Vec<ArmId>,
    rungs: Vec<(ArmId, f64)>,
    /// The last row's upgrades, by falling price.
    pub upgrades: Vec<Upgrade>,
}

impl<'a> Ladder<'a> {
    /// `costs` are what the budget counts.
    pub fn new(decision: &'a Decision, control: ArmId, costs: Vec<f64>) -> Self {
        let mut arms: Vec<ArmId> = std::iter::once(control).chain(decision.treatments(control)).collect();
        arms.sort_by(|a, b| costs[a.index()].total_cmp(&costs[b.index()]));
        Self { decision, control, costs, arms, rungs: Vec::new(), upgrades: Vec::new() }
    }

    /// Finds a row's upgrades, which are the upper hull of gain against cost, and returns the arm that it starts at.
    pub fn climb(&mut self, outcome: impl Fn(usize) -> f64) -> ArmId {
        let base = outcome(self.control.index());
        self.rungs.clear();
        self.upgrades.clear();
        for &arm in &self.arms {
            let gain = self.decision.gain(self.control, arm, outcome(arm.index()) - base);
            if self.rungs.last().is_some_and(|&(_, best)| gain <= best) {
                continue;
            }
            while let Some(&(from, before)) = self.rungs.last() {
                let extra = self.costs[arm.index()] - self.costs[from.index()];
                let price = (((gain - before) / extra) as f32).clamp(f32::MIN_POSITIVE, f32::MAX);
                if extra > 0.0 && self.upgrades.last().is_none_or(|last| last.price > price) {
                    self.upgrades.push(Upgrade { from, to: arm, price });
                    break;
                }
                self.rungs.pop();
                self.upgrades.pop();
            }
            self.rungs.push((arm, gain));
        }
        self.rungs.first().map_or(self.control, |&(arm, _)| arm)
    }

    /// A row's arm, if it gets the upgrades that `bought` accepts.
    pub fn choose(&mut self, outcome: impl Fn(usize) -> f64, bought: impl Fn(Upgrade) -> bool) -> ArmId {
        let start = self.climb(outcome);
        self.upgrades.iter().take_while(|&&upgrade| bought(upgrade)).last().map_or(start, |upgrade| upgrade.to)
    }
}
#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::Goal;

    #[test]
    fn a_ladder_skips_arms_that_no_price_would_choose() {
        let decision = Decision::new(Goal::Maximize, 5);
        let mut ladder = Ladder::new(&decision, ArmId(0), vec![0.0, 1.0, 2.0, 4.0, 5.0]);
        assert_eq!(ladder.climb(|arm| [0.0, 1.0, 6.0, 7.0, 7.0][arm]), ArmId(0));
        let upgrade = |from, to, price| Upgrade { from: ArmId(from), to: ArmId(to), price };
        assert_eq!(ladder.upgrades, [upgrade(0, 2, 3.0), upgrade(2, 3, 0.5)]);
    }
}
