//! Counts of how the scored rows' actions came about, from which a result warns. They merge in any order.

use serde::{Deserialize, Serialize};

use super::actions::{Actions, Candidates};
use super::choice::ClosedForm;
use super::explore::Exploration;
use crate::data::arms::ArmId;

/// A lottery is lopsided if its rows miss their expected number by this many standard deviations, and by this share.
const LOPSIDED_DEVIATIONS: f64 = 5.0;
const LOPSIDED_SHARE: f64 = 0.25;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    rows: u64,
    /// By arm, the rows that are not eligible for it.
    closed_rows: Vec<u64>,
    /// The rows in the control group or the lottery.
    pub drawn_rows: u64,
    /// The rows to which the limits' prices alone give another arm than the policy does.
    pub tied_rows: u64,
}

impl Tally {
    pub fn new(arms: usize) -> Self {
        Self {
            closed_rows: vec![0; arms],
            ..Self::default()
        }
    }

    /// `by_prices` is given if the job has limits.
    pub fn add(&mut self, candidates: &Candidates, actions: &Actions, by_prices: Option<&ClosedForm>) {
        let menu = candidates.menu;
        let recommended = actions.recommended();
        let count = |holds: &dyn Fn(usize) -> bool| (0..recommended.len()).filter(|&row| holds(row)).count() as u64;

        self.rows += recommended.len() as u64;
        for &arm in menu.decision.eligible.keys() {
            self.closed_rows[arm.index()] += count(&|row| !menu.is_open(row, arm));
        }
        if candidates.exploration.is_some() {
            self.drawn_rows += count(&|row| candidates.lot(row).is_some());
        }
        if let Some(by_prices) = by_prices {
            self.tied_rows += count(&|row| by_prices.arm(menu.row(candidates.scores, row)) != recommended[row]);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.drawn_rows += other.drawn_rows;
        self.tied_rows += other.tied_rows;
        for (mine, theirs) in self.closed_rows.iter_mut().zip(&other.closed_rows) {
            *mine += theirs;
        }
    }

    pub fn arms_open_to_no_row(&self) -> impl Iterator<Item = ArmId> {
        let by_arm = (0..=u8::MAX).map(ArmId).zip(&self.closed_rows);
        by_arm.filter_map(|(arm, &closed)| (closed == self.rows).then_some(arm))
    }

    /// How many rows should have been drawn, if that is far from those that were. Few units make it so.
    pub fn expected_if_lopsided(&self, exploration: &Exploration) -> Option<u64> {
        let share = (exploration.control + exploration.uniform).min(1.0);
        let expected = share * self.rows as f64;
        let deviation = (expected * (1.0 - share)).sqrt();
        let miss = (self.drawn_rows as f64 - expected).abs();
        let is_lopsided = miss > LOPSIDED_DEVIATIONS * deviation && miss > LOPSIDED_SHARE * expected;
        is_lopsided.then(|| expected.round() as u64)
    }
}
