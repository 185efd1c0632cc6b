//! What scored rows are given: the policy's choice, unless exploration has drawn another.

use super::RowIdentity;
use super::choice::{ArmChoices, ArmChooser};
use super::explore::Exploration;
use super::menu::Menu;
use super::money::Money;
use crate::data::arms::ArmId;

/// The actions of some rows, as columns.
#[derive(Clone, Debug)]
pub struct Actions {
    pub given: ArmChoices,
    /// Each action's expected spend, if it does not follow from the arm.
    pub spends: Option<Vec<f64>>,
    pub explored: Option<Explored>,
}

#[derive(Clone, Debug)]
pub struct Explored {
    pub recommended: Vec<ArmId>,
    /// The chance that the row got its action.
    pub probabilities: Vec<f64>,
}

/// Some scored rows.
pub struct Candidates<'a> {
    pub menu: &'a Menu<'a>,
    /// By arm.
    pub scores: &'a [Vec<f32>],
    /// Any exploration, and a hash of each row's unit.
    pub exploration: Option<(&'a Exploration, &'a [u64])>,
}

impl Candidates<'_> {
    /// The arm that exploration gives a row, if any.
    #[inline]
    pub fn lot(&self, row: usize) -> Option<ArmId> {
        let (exploration, units) = self.exploration?;
        exploration.lot(units[row], self.menu.row(self.scores, row))
    }

    pub fn act(&self, chooser: &mut ArmChooser, identify: impl Fn(usize) -> RowIdentity) -> Actions {
        let menu = |row: usize| self.menu.row(self.scores, row);
        // The limits were shared out among the other rows, so one that explores has no place in that.
        let mut given = chooser.choose_all(self.menu, self.scores, |row| match self.lot(row) {
            None => identify(row),
            Some(_) => RowIdentity {
                place: None,
                ..identify(row)
            },
        });

        let explored = self.exploration.map(|(exploration, _)| {
            let recommended = given.arms.clone();
            let mut probabilities = Vec::with_capacity(recommended.len());
            for (row, &recommended) in recommended.iter().enumerate() {
                if let Some(arm) = self.lot(row) {
                    given.set(row, menu(row).offer(arm));
                }
                probabilities.push(exploration.probability(menu(row), given.arms[row], recommended));
            }
            Explored {
                recommended,
                probabilities,
            }
        });

        let spend = |(row, &arm): (usize, &ArmId)| menu(row).offer(arm).spend;
        let spend_varies = self.menu.decision.spend_varies();
        Actions {
            spends: spend_varies.then(|| given.arms.iter().enumerate().map(spend).collect()),
            given,
            explored,
        }
    }
}

impl Actions {
    /// What they are expected to cost in all.
    pub fn spend(&self, menu: &Menu) -> Money {
        let mut total = Money::ZERO;
        for (row, &arm) in self.given.arms.iter().enumerate() {
            // The till knows the spends that are not listed.
            let spend = self.spends.as_ref().map_or(0.0, |spends| spends[row]);
            total = total.saturating_add(menu.till.money(arm, spend));
        }
        total
    }

    /// The policy's own arm for each row.
    pub fn recommended(&self) -> &[ArmId] {
        self.explored
            .as_ref()
            .map_or(&self.given.arms, |explored| &explored.recommended)
    }
}
