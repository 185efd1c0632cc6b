//! A row's ladder: from its cheapest arm, the upgrades that are worth buying.
//!
//! Each has a break-even price, which is its gain per unit of money.

use super::Decision;
use crate::data::arms::ArmId;

/// A step from one arm to a dearer one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Increment {
    pub from: ArmId,
    pub to: ArmId,
    pub price: f32,
}

/// Works out rows' upgrades.
pub struct ConvexHull<'a> {
    decision: &'a Decision,
    control: ArmId,
    costs: Vec<f64>,
    /// The arms that may be given: by cost, then control, then by name.
    pub arms: Vec<ArmId>,
    rungs: Vec<(ArmId, f64)>,
    /// The last row's upgrades, by falling price.
    pub increments: Vec<Increment>,
}

impl<'a> ConvexHull<'a> {
    /// `costs` are what the budget counts.
    pub fn new(decision: &'a Decision, control: ArmId, costs: Vec<f64>) -> Self {
        let mut arms: Vec<ArmId> = std::iter::once(control).chain(decision.treatments(control)).collect();
        arms.sort_by(|a, b| costs[a.index()].total_cmp(&costs[b.index()]));
        Self {
            decision,
            control,
            costs,
            arms,
            rungs: Vec::new(),
            increments: Vec::new(),
        }
    }

    /// Finds a row's upgrades, which are the upper hull of gain against cost, and returns the arm that it starts at.
    pub fn climb(&mut self, outcome: impl Fn(usize) -> f64) -> ArmId {
        let base = outcome(self.control.index());
        self.rungs.clear();
        self.increments.clear();
        for &arm in &self.arms {
            let gain = self.decision.gain(self.control, arm, outcome(arm.index()) - base);
            if self.rungs.last().is_some_and(|&(_, best)| gain <= best) {
                continue;
            }
            while let Some(&(from, before)) = self.rungs.last() {
                let extra = self.costs[arm.index()] - self.costs[from.index()];
                let price = (((gain - before) / extra) as f32).clamp(f32::MIN_POSITIVE, f32::MAX);
                if extra > 0.0 && self.increments.last().is_none_or(|last| last.price > price) {
                    self.increments.push(Increment { from, to: arm, price });
                    break;
                }
                self.rungs.pop();
                self.increments.pop();
            }
            self.rungs.push((arm, gain));
        }
        self.rungs.first().map_or(self.control, |&(arm, _)| arm)
    }

    /// A row's arm, if it gets the upgrades that `bought` accepts.
    pub fn choose(&mut self, outcome: impl Fn(usize) -> f64, bought: impl Fn(Increment) -> bool) -> ArmId {
        let start = self.climb(outcome);
        self.increments
            .iter()
            .take_while(|&&increment| bought(increment))
            .last()
            .map_or(start, |increment| increment.to)
    }
}
#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::Goal;

    #[test]
    fn a_hull_skips_arms_that_no_price_would_choose() {
        let decision = Decision::new(Goal::Maximize, 5);
        let mut hull = ConvexHull::new(&decision, ArmId(0), vec![0.0, 1.0, 2.0, 4.0, 5.0]);
        assert_eq!(hull.climb(|arm| [0.0, 1.0, 6.0, 7.0, 7.0][arm]), ArmId(0));
        let increment = |from, to, price| Increment {
            from: ArmId(from),
            to: ArmId(to),
            price,
        };
        assert_eq!(hull.increments, [increment(0, 2, 3.0), increment(2, 3, 0.5)]);
    }
}
