//! A row's upper convex hull of gain against cost: from its cheapest arm, the increments that are worth buying.
//!
//! Each has a break-even price, which is its gain per unit of money.

use crate::data::arms::ArmId;
use crate::decision::Decision;

/// A move from one arm to a dearer one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Increment {
    pub from: ArmId,
    pub to: ArmId,
    pub price: f32,
}

#[derive(Clone, Copy)]
struct HullVertex {
    arm: ArmId,
    gain: f64,
}

/// The hull of one row at a time. It keeps its buffers from row to row.
pub struct ConvexHull<'a> {
    decision: &'a Decision,
    control: ArmId,
    costs: &'a [f64],
    arms_by_cost: Vec<ArmId>,
    vertices: Vec<HullVertex>,
    /// The edges between the vertices.
    increments: Vec<Increment>,
}

impl<'a> ConvexHull<'a> {
    /// `costs` are what the budget counts for each arm.
    pub fn new(decision: &'a Decision, control: ArmId, costs: &'a [f64]) -> Self {
        let mut arms_by_cost: Vec<ArmId> = decision.allowed_arms(control).collect();
        arms_by_cost.sort_by(|a, b| costs[a.index()].total_cmp(&costs[b.index()]));
        Self {
            decision,
            control,
            costs,
            arms_by_cost,
            vertices: Vec::new(),
            increments: Vec::new(),
        }
    }

    /// The arms that may be given: by cost, then control, then by name.
    pub fn arms_by_cost(&self) -> &[ArmId] {
        &self.arms_by_cost
    }

    /// Makes this the hull of a row, whose expected outcome under each arm is given by `outcome`.
    pub fn build(&mut self, outcome: impl Fn(usize) -> f64) {
        let control_outcome = outcome(self.control.index());
        self.vertices.clear();
        self.increments.clear();

        for &arm in &self.arms_by_cost {
            let effect = outcome(arm.index()) - control_outcome;
            let gain = self.decision.gain(self.control, arm, effect);
            if self.vertices.last().is_some_and(|cheaper| gain <= cheaper.gain) {
                continue;
            }

            // Drop the vertices that this arm puts inside the hull, until prices fall from each increment to the next.
            while let Some(&last) = self.vertices.last() {
                let extra_cost = self.costs[arm.index()] - self.costs[last.arm.index()];
                let price = (((gain - last.gain) / extra_cost) as f32).clamp(f32::MIN_POSITIVE, f32::MAX);
                if extra_cost > 0.0 && self.increments.last().is_none_or(|before| before.price > price) {
                    self.increments.push(Increment {
                        from: last.arm,
                        to: arm,
                        price,
                    });
                    break;
                }
                self.vertices.pop();
                self.increments.pop();
            }
            self.vertices.push(HullVertex { arm, gain });
        }
    }

    /// The arm that the row gets if nothing is bought for it.
    pub fn start(&self) -> ArmId {
        self.vertices.first().map_or(self.control, |vertex| vertex.arm)
    }

    /// The row's increments, by falling price.
    pub fn increments(&self) -> &[Increment] {
        &self.increments
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decision::Goal;

    #[test]
    fn a_hull_skips_arms_that_no_price_would_choose() {
        let decision = Decision::new(Goal::Maximize, 5);
        let mut hull = ConvexHull::new(&decision, ArmId(0), &[0.0, 1.0, 2.0, 4.0, 5.0]);
        hull.build(|arm| [0.0, 1.0, 6.0, 7.0, 7.0][arm]);

        let increment = |from, to, price| Increment {
            from: ArmId(from),
            to: ArmId(to),
            price,
        };
        assert_eq!(hull.start(), ArmId(0));
        assert_eq!(hull.increments(), [increment(0, 2, 3.0), increment(2, 3, 0.5)]);
    }
}
