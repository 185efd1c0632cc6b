//! The end of a pass: solve the programme over its groups, and decide whether another pass is needed.

use serde::{Deserialize, Serialize};

use super::MAX_PASSES;
use super::groups::{PassSums, Positions, SplitOffers, gain_step};
use super::rounding::{self, SolvedGroup};
use super::rule::{CopyCut, GroupKey, Grouping, Move, MoveRule, PassMoves};
use crate::decision::supply::{ShadowPrices, Supply};
use crate::numeric::simplex::{self, Activity, Constraint};

/// The search ends once its gain is within this share of the bound for each row, in the given range. A pass over few
/// rows costs little, and there a single row's arm shows.
const GAP_PER_ROW: f64 = 1e-12;
const LEAST_GAP: f64 = 1e-9;
const LARGEST_GAP: f64 = 1e-4;
/// It also ends after so many passes in a row that gain less than that.
const MAX_IDLE_PASSES: u32 = 6;
/// The last passes only settle rows that are between two arms.
const SETTLING_PASSES: u32 = 16;
/// The programme leaves this share of each limit unused, which is far more than its rounding. The last row takes it up.
const RESERVE: f64 = 1e-8;
/// The scale of a budget that is used up.
const LEAST_MONEY: f64 = 1e-6;

/// A search, before one of its passes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PriceSearch {
    grouping: Grouping,
    /// The least bound on the gain so far, and the prices that gave it.
    bound: f64,
    best_prices: ShadowPrices,
    gain: f64,
    idle_passes: u32,
}

/// What a pass ends in.
pub struct PassOutcome {
    pub moves: PassMoves,
    pub next: PriceSearch,
    pub is_last: bool,
    /// Groups of identical rows, whose cuts [`Self::place_cuts`] must still find.
    open_cuts: Vec<(GroupKey, CopyCut)>,
}

/// The programme's constraints: each capacity, and then any budget.
struct Programme {
    constraints: Vec<Constraint>,
    /// By arm, the place of its capacity.
    capacity_rows: Vec<Option<usize>>,
    budget_row: Option<usize>,
}

impl Programme {
    fn new(supply: &Supply) -> Self {
        let mut constraints = Vec::new();
        let mut add = |limit: f64, least_scale: f64| {
            constraints.push(Constraint {
                room: limit * (1.0 - RESERVE),
                scale: limit.max(least_scale),
            });
            constraints.len() - 1
        };
        let capacities = supply.left.capacities.iter();
        let capacity_rows = capacities.map(|rows| rows.map(|rows| add(rows as f64, 1.0))).collect();
        let budget_row = supply.left.budget.map(|money| add(money.amount(), LEAST_MONEY));
        Self {
            constraints,
            capacity_rows,
            budget_row,
        }
    }

    /// What the limits are worth at some prices.
    fn worth(&self, prices: &ShadowPrices) -> f64 {
        let worth = |row: Option<usize>, price: f64| row.map_or(0.0, |row| price * self.constraints[row].room);
        let capacities = self.capacity_rows.iter().zip(&prices.capacities);
        capacities.map(|(&row, &price)| worth(row, price)).sum::<f64>() + worth(self.budget_row, prices.budget)
    }

    /// Takes the room that a group needs if it stays, and gives the activity of moving it.
    fn add(&mut self, group: &SolvedGroup, gain_step: f64) -> Activity {
        let SolvedGroup { key, sums, .. } = group;
        let rows = sums.rows as f64;
        let mut uses = Vec::new();
        if let Some(row) = self.capacity_rows[key.from.index()] {
            self.constraints[row].room -= rows;
            uses.push((row, -rows));
        }
        if let Some(row) = self.capacity_rows[key.to.index()] {
            uses.push((row, rows));
        }
        if let Some(row) = self.budget_row {
            self.constraints[row].room -= sums.spend_from.amount();
            uses.push((row, sums.spend_to.minus(sums.spend_from).amount()));
        }
        if key.from == key.to {
            uses.clear();
        }
        Activity {
            value: sums.gain as f64 * gain_step,
            uses,
        }
    }

    fn prices(&self, by_row: &[f64]) -> ShadowPrices {
        let price = |row: Option<usize>| row.map_or(0.0, |row| by_row[row]);
        ShadowPrices {
            budget: price(self.budget_row),
            capacities: self.capacity_rows.iter().copied().map(price).collect(),
        }
    }
}

impl PriceSearch {
    pub fn new(arms: usize) -> Self {
        Self {
            grouping: Grouping {
                pass: 0,
                prices: ShadowPrices::zero(arms),
                proposes: true,
            },
            bound: f64::MAX,
            best_prices: ShadowPrices::zero(arms),
            gain: 0.0,
            idle_passes: 0,
        }
    }

    /// One input split's part of the pass: its sums, and each row's group.
    pub fn sum(&self, supply: &Supply, offers: &SplitOffers, positions: Positions) -> (PassSums, Vec<GroupKey>) {
        offers.sum(supply, &self.grouping, positions)
    }

    /// Ends the pass, given the sums of all rows.
    pub fn conclude(&self, supply: &Supply, sums: PassSums) -> PassOutcome {
        let step = gain_step(supply);
        let mut programme = Programme::new(supply);
        let bound = sums.best_merits.value() + programme.worth(&self.grouping.prices);

        let unsolved = |(key, sums)| SolvedGroup { key, sums, share: 0.0 };
        let mut groups: Vec<SolvedGroup> = sums.groups.into_iter().map(unsolved).collect();
        groups.sort_by_key(|group| group.key);
        let activities: Vec<Activity> = groups.iter().map(|group| programme.add(group, step)).collect();
        let solution = simplex::maximise(&programme.constraints, &activities);
        for (group, &share) in groups.iter_mut().zip(&solution.shares) {
            group.share = share;
        }

        let gain = sums.gain as f64 * step + solution.value;
        let next = self.after(supply, bound, gain, programme.prices(&solution.prices));
        let is_settled = groups.iter().all(|group| !group.is_divided() || group.sums.rows == 1);
        let is_last = (!next.grouping.proposes && is_settled) || next.grouping.pass == MAX_PASSES;
        let lots = groups.iter().filter(|group| group.key.is_lot());
        let lot_rows = lots.map(|group| (group.key, group.sums.rows)).collect();
        let moves = if is_last {
            rounding::round(&supply.left, groups)
        } else {
            groups.iter().map(|group| (group.key, solved_move(group))).collect()
        };

        let open_cut = |&(key, planned): &(GroupKey, Move)| match planned {
            Move::Cut(cut) => Some((key, cut)),
            _ => None,
        };
        PassOutcome {
            open_cuts: moves.iter().filter_map(open_cut).collect(),
            moves: PassMoves {
                grouping: self.grouping.clone(),
                moves: moves
                    .into_iter()
                    .filter(|&(key, planned)| planned != key.usual_move())
                    .collect(),
                lot_rows,
            },
            next,
            is_last,
        }
    }

    /// The search after a pass whose own prices gave `bound`, and whose programme has `gain` and `prices`.
    fn after(&self, supply: &Supply, bound: f64, gain: f64, prices: ShadowPrices) -> Self {
        let mut next = self.clone();
        next.grouping.pass += 1;
        if bound < self.bound {
            next.bound = bound;
            next.best_prices = self.grouping.prices.clone();
        }
        // A programme that only settles rows has prices that say nothing of the others.
        if !self.grouping.proposes {
            return next;
        }

        let tolerance = (supply.rows as f64 * GAP_PER_ROW).clamp(LEAST_GAP, LARGEST_GAP) * gain;
        next.idle_passes = if gain - self.gain > tolerance {
            0
        } else {
            self.idle_passes + 1
        };
        next.gain = gain;
        next.grouping.prices = prices;
        next.grouping.proposes = next.bound - gain > tolerance
            && next.idle_passes < MAX_IDLE_PASSES
            && next.grouping.pass < MAX_PASSES - SETTLING_PASSES;
        next
    }

    /// The rule, given the search after its last pass and the moves of all passes.
    pub fn into_rule(self, supply: &Supply, passes: Vec<PassMoves>) -> MoveRule {
        MoveRule {
            constraints: supply.left.clone(),
            passes,
            prices: self.best_prices,
        }
    }
}

fn solved_move(group: &SolvedGroup) -> Move {
    let SolvedGroup { sums, share, .. } = *group;
    if !group.is_divided() {
        return if share == 0.0 { Move::Stay } else { Move::Go };
    }
    if sums.rows == 1 || sums.only_hash.is_none() {
        return Move::Divide;
    }
    // No pass could tell these rows apart, so they are counted off. So far the count is from the first input split.
    Move::Cut(CopyCut {
        input_split: 0,
        copies: ((share * sums.rows as f64) as u64).min(sums.rows - 1),
        share,
    })
}

impl PassOutcome {
    pub fn has_open_cuts(&self) -> bool {
        !self.open_cuts.is_empty()
    }

    /// Finds the cuts that lie in an input split. It must be given the sums of each, in order.
    pub fn place_cuts(&mut self, sums: &PassSums) {
        self.open_cuts.retain_mut(|(key, cut)| {
            let rows = sums.groups.get(key).map_or(0, |group| group.rows);
            if cut.copies < rows {
                self.moves.moves.insert(*key, Move::Cut(*cut));
                return false;
            }
            cut.copies -= rows;
            cut.input_split += 1;
            true
        });
    }
}
