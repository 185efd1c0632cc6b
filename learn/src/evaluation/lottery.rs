//! The lottery that a policy under limits must beat: each treatment goes to rows drawn from all that are eligible for
//! it, until as much is spent on it as the policy spends. A treatment that costs nothing gets as many rows.
//!
//! Without this, a budget makes any policy look good, since the arm that it rations is no rival.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::interval::ratio;
use crate::data::arms::ArmId;
use crate::decision::menu::Menu;
use crate::labels::Labels;
use crate::merge_by_field;
use crate::numeric::exact_sum::ExactSum;

/// What some rows would take of one arm.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Uptake {
    weight: ExactSum,
    /// Beyond control's.
    spend: ExactSum,
}

merge_by_field!(Uptake { weight, spend });

impl Uptake {
    fn add(&mut self, weight: f64, spend: f64) {
        self.weight.add(weight);
        self.spend.add(weight * spend);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LotterySums {
    /// By arm, of the rows to which the policy gives it.
    chosen: Vec<Uptake>,
    /// For the rows that the same arms are closed to, by arm, if all got it.
    by_closed_arms: BTreeMap<Vec<ArmId>, Vec<Uptake>>,
}

merge_by_field!(LotterySums { chosen, by_closed_arms });

/// The treatments in the order in which they are drawn, each with the chance of an eligible row that is still free.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lottery(Vec<(ArmId, f64)>);

impl LotterySums {
    /// Of some rows with a policy's `scores` and `choices`.
    pub fn of(menu: &Menu, labels: &Labels, scores: &[Vec<f32>], choices: &[ArmId]) -> Self {
        let nothing = vec![Uptake::default(); scores.len()];
        let mut sums = Self {
            chosen: nothing.clone(),
            by_closed_arms: BTreeMap::new(),
        };
        for (row, &choice) in choices.iter().enumerate() {
            let offers = menu.row(scores, row);
            let weight = labels.weight(row);
            let extra_spend = |arm: ArmId| offers.offer(arm).spend - offers.offer(menu.control).spend;
            sums.chosen[choice.index()].add(weight, extra_spend(choice));

            let closed = menu.decision.arms().filter(|&arm| !offers.is_open(arm)).collect();
            let for_all = sums.by_closed_arms.entry(closed).or_insert_with(|| nothing.clone());
            for arm in offers.open_arms() {
                for_all[arm.index()].add(weight, extra_spend(arm));
            }
        }
        sums
    }

    pub fn lottery(&self, control: ArmId) -> Lottery {
        let groups = || self.by_closed_arms.iter();
        let eligible = |arm: &ArmId| -> f64 { groups().map(|(_, all)| all[arm.index()].weight.value()).sum() };
        // An arm that few rows may get draws first, or the others could take its rows.
        let mut treatments: Vec<ArmId> = (0..self.chosen.len() as u8).map(ArmId).collect();
        treatments.retain(|&arm| arm != control);
        treatments.sort_by(|a, b| eligible(a).total_cmp(&eligible(b)));

        let mut free_shares = vec![1.0; self.by_closed_arms.len()];
        let mut chances = Vec::new();
        for arm in treatments {
            let chosen = &self.chosen[arm.index()];
            let costs_more = chosen.spend.value() > 0.0;
            let amount = |uptake: &Uptake| if costs_more { &uptake.spend } else { &uptake.weight }.value();
            let on_offer = groups().zip(&free_shares);
            let available = on_offer.map(|((_, all), free)| free * amount(&all[arm.index()])).sum();
            let chance = ratio(amount(chosen), available).min(1.0);

            for ((closed, _), free) in groups().zip(&mut free_shares) {
                if !closed.contains(&arm) {
                    *free *= 1.0 - chance;
                }
            }
            chances.push((arm, chance));
        }
        Lottery(chances)
    }
}

impl Lottery {
    /// Fills in a row's chance of each arm.
    pub(super) fn chances(&self, control: ArmId, is_open: impl Fn(ArmId) -> bool, chances: &mut [f64]) {
        let mut free = 1.0;
        for &(arm, chance) in &self.0 {
            chances[arm.index()] = if is_open(arm) { free * chance } else { 0.0 };
            free -= chances[arm.index()];
        }
        chances[control.index()] = free;
    }
}
