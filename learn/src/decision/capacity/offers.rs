//! Rows' offers as the programme takes them: against each row's safe arm, and stored once for all passes.

use crate::data::arms::ArmId;
use crate::decision::Decision;
use crate::decision::menu::{Offer, RowMenu, Till};
use crate::decision::money::Balance;
use crate::decision::supply::Constraints;

/// The gain of an arm that a row cannot get.
const CLOSED: f32 = f32::NEG_INFINITY;

/// One row at a time. It keeps its buffers from row to row.
#[derive(Clone, Debug, Default)]
pub(super) struct RowOffers {
    pub hash: u64,
    pub safe_arm: u8,
    /// By arm, over the safe one.
    gains: Vec<f32>,
    /// By arm. Without a budget they are zero.
    spends: Vec<f64>,
}

impl RowOffers {
    pub fn fill(&mut self, constraints: &Constraints, menu: RowMenu, hash: u64) {
        let arms = constraints.capacities.len();
        let safe = constraints.safe_offer(menu);
        self.hash = hash;
        self.safe_arm = safe.arm.0;
        self.gains.clear();
        self.gains.resize(arms, CLOSED);
        self.spends.clear();
        self.spends.resize(arms, 0.0);
        for offer in menu.offers() {
            self.gains[offer.arm.index()] = ((offer.gain - safe.gain) as f32).clamp(f32::MIN, f32::MAX);
            if constraints.budget.is_some() {
                self.spends[offer.arm.index()] = offer.spend;
            }
        }
    }

    #[inline]
    pub fn safe(&self) -> ArmId {
        ArmId(self.safe_arm)
    }

    /// With its gain and its spend over those of the safe arm.
    #[inline]
    pub fn offer(&self, arm: ArmId) -> Offer {
        Offer {
            arm,
            gain: self.gains[arm.index()].into(),
            spend: self.spends[arm.index()] - self.spends[self.safe().index()],
        }
    }

    /// The open arms' offers, in name order.
    #[inline]
    pub fn offers(&self) -> impl Iterator<Item = Offer> {
        let arms = (0..self.gains.len() as u8).map(ArmId);
        arms.filter(|arm| self.gains[arm.index()] != CLOSED)
            .map(|arm| self.offer(arm))
    }

    /// What an arm costs more than the safe one, exactly.
    #[inline]
    pub fn extra_money(&self, till: &Till, arm: ArmId) -> Balance {
        let money = |arm: ArmId| till.money(arm, self.spends[arm.index()]);
        money(arm).beyond(money(self.safe()))
    }
}

/// How rows' offers are stored: the hash, the safe arm, each arm's gain, and the spends that differ from row to row.
pub struct OfferLayout<'a> {
    pub(super) constraints: &'a Constraints,
    pub(super) till: Till,
    stored_spends: Vec<ArmId>,
    row: RowOffers,
}

impl<'a> OfferLayout<'a> {
    pub fn new(decision: &Decision, constraints: &'a Constraints) -> Self {
        let counted_spend = |arm: ArmId| match constraints.budget {
            Some(_) => decision.fixed_spend(arm),
            None => Some(0.0),
        };
        Self {
            constraints,
            till: Till::new(decision),
            stored_spends: decision.arms().filter(|&arm| counted_spend(arm).is_none()).collect(),
            row: RowOffers {
                gains: vec![CLOSED; decision.costs.len()],
                spends: decision.arms().map(|arm| counted_spend(arm).unwrap_or(0.0)).collect(),
                ..RowOffers::default()
            },
        }
    }

    /// Appends a row to `stored`.
    pub fn write(&mut self, menu: RowMenu, hash: u64, stored: &mut Vec<u8>) {
        self.row.fill(self.constraints, menu, hash);
        stored.extend(hash.to_le_bytes());
        stored.push(self.row.safe_arm);
        for gain in &self.row.gains {
            stored.extend(gain.to_le_bytes());
        }
        for arm in &self.stored_spends {
            stored.extend(self.row.spends[arm.index()].to_le_bytes());
        }
    }

    /// Hands `take` each stored row. The layout must not have written any itself.
    #[inline]
    pub(super) fn read(&self, stored: &[u8], mut take: impl FnMut(&RowOffers)) {
        let mut row = self.row.clone();
        let gain_bytes = size_of_val(&row.gains[..]);
        let width = size_of::<u64>() + size_of::<u8>() + gain_bytes + self.stored_spends.len() * size_of::<f64>();
        for record in stored.chunks_exact(width) {
            let Some((hash, [safe_arm, amounts @ ..])) = record.split_first_chunk() else {
                return;
            };
            let (gains, spends) = amounts.split_at(gain_bytes);
            row.hash = u64::from_le_bytes(*hash);
            row.safe_arm = *safe_arm;
            for (gain, bytes) in row.gains.iter_mut().zip(gains.as_chunks().0) {
                *gain = f32::from_le_bytes(*bytes);
            }
            for (arm, bytes) in self.stored_spends.iter().zip(spends.as_chunks().0) {
                row.spends[arm.index()] = f64::from_le_bytes(*bytes);
            }
            take(&row);
        }
    }
}
