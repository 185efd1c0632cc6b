//! Exploration: a control group that is left alone, and a lottery among each row's open arms.
//!
//! Both are drawn from a hash of the unit, so a unit's rows agree and no other row matters. The control group has a seed
//! of its own, so that it can stay while the lottery is drawn anew.

use serde::{Deserialize, Serialize};

use super::menu::RowMenu;
use crate::data::arms::ArmId;
use crate::numeric::hash::{Draw, Purpose};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exploration {
    /// The share of all units that is kept in control.
    pub control: f64,
    /// The share of all units that gets an open arm by lot.
    pub uniform: f64,
    /// The column that names a unit, if it is not the policy's id.
    pub unit: Option<String>,
    pub control_seed: u64,
    pub seed: u64,
}

impl Exploration {
    /// The arm that a row gets whatever the policy says, if any. `unit` is a hash of its unit.
    #[inline]
    pub fn lot(&self, unit: u64, menu: RowMenu) -> Option<ArmId> {
        if Draw::new(self.control_seed, Purpose::ControlGroup).of(unit) < Draw::cutoff(self.control) {
            return Some(menu.menu.control);
        }
        let share_of_the_rest = self.uniform / (1.0 - self.control);
        if Draw::new(self.seed, Purpose::Lottery).of(unit) >= Draw::cutoff(share_of_the_rest) {
            return None;
        }
        let open = menu.open_arms().count() as u64;
        let place = Draw::new(self.seed, Purpose::LotteryArm).of(unit) % open;
        menu.open_arms().nth(place as usize)
    }

    /// The chance that a row gets `action`, given the arm that the policy recommends for it.
    pub(crate) fn probability(&self, menu: RowMenu, action: ArmId, recommended: ArmId) -> f64 {
        let mut probability = self.uniform / menu.open_arms().count() as f64;
        if action == menu.menu.control {
            probability += self.control;
        }
        if action == recommended {
            probability += (1.0 - self.control - self.uniform).max(0.0);
        }
        probability.min(1.0)
    }
}
