//! Fitting a single tree for a job's limits.
//!
//! The best tree depends on the limits' prices, and the prices on the tree, so both are searched for together by column
//! generation. The first candidate is the tree with no limits. Each way to give a candidate's leaves their arms is a plan;
//! the best mix of all plans so far has prices, and the next candidate is fitted at those. The candidate that is worth
//! most by itself within the limits is kept.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Tree;
use super::net_values::PricedRows;
use super::predict::leaf_of_each_row;
use crate::data::arms::ArmId;
use crate::decision::supply::{ShadowPrices, Supply};
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::kernel::Kernel;
use crate::numeric::simplex::{self, Activity, Constraint, Solution};

/// The most trees that are fitted.
pub const MAX_CANDIDATES: u32 = 12;
/// The most plans that are tried for one of them.
const MAX_PLANS: usize = 60;
/// A candidate or a plan that adds less than this share to the value ends its search.
const LEAST_CANDIDATE_GAIN: f64 = 1e-3;
const LEAST_PLAN_GAIN: f64 = 1e-6;
/// The scale of a limit of zero, per row.
const LEAST_SCALE: f64 = 1e-9;

/// Weighted sums over one leaf's rows that are eligible for an arm, against control.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct ArmWorth {
    weight: ExactSum,
    gain: ExactSum,
    spend: ExactSum,
}

/// What each arm would earn and spend in each leaf, by doubly robust scores. The sums merge in any order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LeafWorths {
    by_leaf: BTreeMap<usize, Vec<ArmWorth>>,
    weight: ExactSum,
    control_spend: ExactSum,
}

impl LeafWorths {
    /// Of one block.
    pub fn of(kernel: Kernel, tree: &Tree, rows: &PricedRows) -> Self {
        let stats = rows.label_stats;
        let decision = rows.menu.decision;
        let leaves = leaf_of_each_row(kernel, tree, rows.block.columns());
        let mut worths = Self::default();
        for (row, (outcome, &given)) in rows.block.outcomes().zip(rows.block.arms()).enumerate() {
            let realised = |arm: ArmId| {
                let mut robust_score = rows.baseline(row) + stats.means[arm.index()];
                if arm.0 == given {
                    robust_score += (outcome - robust_score) / stats.shares[arm.index()];
                }
                rows.realised(row, arm, robust_score)
            };
            let weight = rows.labels.weight(row);
            let of_control = realised(rows.menu.control);
            worths.weight.add(weight);
            worths.control_spend.add(weight * of_control.spend);

            let leaf = worths.leaf(leaves[row] as usize, stats.shares.len());
            for arm in decision.treatments(rows.menu.control) {
                if rows.menu.is_open(row, arm) {
                    let of_arm = realised(arm);
                    let worth = &mut leaf[arm.index()];
                    worth.weight.add(weight);
                    worth.gain.add(weight * (of_arm.net - of_control.net));
                    worth.spend.add(weight * (of_arm.spend - of_control.spend));
                }
            }
        }
        worths
    }

    fn leaf(&mut self, leaf: usize, arms: usize) -> &mut [ArmWorth] {
        self.by_leaf
            .entry(leaf)
            .or_insert_with(|| vec![ArmWorth::default(); arms])
    }

    pub fn merge(&mut self, other: Self) {
        self.weight.merge(&other.weight);
        self.control_spend.merge(&other.control_spend);
        for (leaf, by_arm) in other.by_leaf {
            for (mine, theirs) in self.leaf(leaf, by_arm.len()).iter_mut().zip(&by_arm) {
                mine.weight.merge(&theirs.weight);
                mine.gain.merge(&theirs.gain);
                mine.spend.merge(&theirs.spend);
            }
        }
    }

    /// The plan in which each leaf gets its best arm at some prices.
    fn plan(&self, prices: &ShadowPrices) -> LeafPlan {
        let all = self.weight.value();
        let mut plan = LeafPlan {
            gain: 0.0,
            spend: 0.0,
            shares: vec![0.0; prices.capacities.len()],
        };
        for by_arm in self.by_leaf.values() {
            let merits = by_arm.iter().zip(&prices.capacities).map(|(worth, price)| {
                worth.gain.value() - prices.budget * worth.spend.value() - price * worth.weight.value()
            });
            let best = merits.enumerate().max_by(|(_, a), (_, b)| a.total_cmp(b));
            if let Some((arm, _)) = best.filter(|&(_, merit)| merit > 0.0) {
                plan.gain += by_arm[arm].gain.value() / all;
                plan.spend += by_arm[arm].spend.value() / all;
                plan.shares[arm] += by_arm[arm].weight.value() / all;
            }
        }
        plan
    }
}

/// An arm for each leaf of a candidate: what that earns and takes per row, over control.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct LeafPlan {
    gain: f64,
    spend: f64,
    /// By arm, the share of the rows that get it.
    shares: Vec<f64>,
}

/// The limits, per row.
struct RowLimits {
    budget: Option<f64>,
    capacities: Vec<(ArmId, f64)>,
    arms: usize,
}

/// The best mix of some plans.
struct Mix {
    gain: f64,
    prices: ShadowPrices,
}

impl RowLimits {
    fn new(supply: &Supply, worths: &LeafWorths) -> Self {
        let rows = supply.rows.max(1) as f64;
        let of_control = worths.control_spend.value() / worths.weight.value();
        let money = supply.left.budget.map(|left| left.saturating_add(supply.safe_spend));
        let capped = supply.left.capped();
        Self {
            budget: money.map(|money| money.amount() / rows - of_control),
            capacities: capped.map(|(arm, capacity)| (arm, capacity as f64 / rows)).collect(),
            arms: supply.left.capacities.len(),
        }
    }

    /// The constraints are each capacity, any budget, and last that the plans' shares add up to at most 1.
    fn best_mix(&self, plans: &[LeafPlan]) -> Mix {
        let rooms = self
            .capacities
            .iter()
            .map(|&(_, share)| share)
            .chain(self.budget)
            .chain([1.0]);
        let constraint = |room: f64| Constraint {
            room,
            scale: room.abs().max(LEAST_SCALE),
        };
        // Each may have a share of 2, so that only the last constraint bounds it, and that alone has the price.
        let activity = |plan: &LeafPlan| {
            let shares = self.capacities.iter().map(|(arm, _)| plan.shares[arm.index()]);
            let uses = shares.chain(self.budget.map(|_| plan.spend)).chain([1.0]);
            Activity {
                value: 2.0 * plan.gain,
                uses: uses.map(|used| 2.0 * used).enumerate().collect(),
            }
        };
        let activities: Vec<Activity> = plans.iter().map(activity).collect();
        let Solution { prices, value, .. } = simplex::maximise(&Vec::from_iter(rooms.map(constraint)), &activities);

        let mut by_limit = ShadowPrices::zero(self.arms);
        for ((arm, _), &price) in self.capacities.iter().zip(&prices) {
            by_limit.capacities[arm.index()] = price;
        }
        if self.budget.is_some() {
            by_limit.budget = prices[self.capacities.len()];
        }
        Mix {
            gain: value,
            prices: by_limit,
        }
    }

    /// The plans of one candidate that its best mix needs, starting from the best at some prices.
    fn plans(&self, worths: &LeafWorths, prices: &ShadowPrices) -> Vec<LeafPlan> {
        let mut plans = vec![worths.plan(prices)];
        let mut mix = self.best_mix(&plans);
        while plans.len() < MAX_PLANS {
            let plan = worths.plan(&mix.prices);
            let best_so_far = plans.iter().map(|plan| plan.merit(&mix.prices)).fold(0.0, f64::max);
            if plan.merit(&mix.prices) - best_so_far <= LEAST_PLAN_GAIN * mix.gain.abs() {
                break;
            }
            plans.push(plan);
            mix = self.best_mix(&plans);
        }
        plans
    }
}

impl LeafPlan {
    fn merit(&self, prices: &ShadowPrices) -> f64 {
        let capacities = self.shares.iter().zip(&prices.capacities);
        self.gain - prices.budget * self.spend - capacities.map(|(share, price)| share * price).sum::<f64>()
    }
}

/// The search, before one of its candidates is fitted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TreeSearch {
    /// The prices to fit it at.
    pub prices: ShadowPrices,
    plans: Vec<LeafPlan>,
    /// The best candidate so far, and its gain within the limits.
    pub best_candidate: u32,
    best_gain: f64,
    pub is_done: bool,
}

impl TreeSearch {
    pub fn new(arms: usize) -> Self {
        Self {
            prices: ShadowPrices::zero(arms),
            plans: Vec::new(),
            best_candidate: 0,
            best_gain: f64::MIN,
            is_done: false,
        }
    }

    /// The search after a candidate, given its leaves' worths over all training rows.
    pub fn after(mut self, candidate: u32, worths: &LeafWorths, supply: &Supply) -> Self {
        let limits = RowLimits::new(supply, worths);
        let plans = limits.plans(worths, &self.prices);
        let own_gain = limits.best_mix(&plans).gain;
        if own_gain > self.best_gain {
            self.best_candidate = candidate;
            self.best_gain = own_gain;
        }

        // At the prices that it was fitted at, its best plan must beat all earlier ones for the mix to gain.
        let best_merit = |plans: &[LeafPlan]| plans.iter().map(|plan| plan.merit(&self.prices)).fold(0.0, f64::max);
        let advance = best_merit(&plans) - best_merit(&self.plans);
        self.plans.extend(plans);
        let mix = limits.best_mix(&self.plans);

        let is_stuck = candidate > 0 && advance <= LEAST_CANDIDATE_GAIN * mix.gain.abs();
        self.is_done = !mix.prices.bind() || is_stuck || candidate + 1 == MAX_CANDIDATES;
        self.prices = mix.prices;
        self
    }
}
