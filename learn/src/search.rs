//! Split search: the best way to divide a node on one feature, from that feature's histogram.
//!
//! Numbers are cut after each bin that holds rows, and categories after each prefix in order of a treatment's
//! effect. Each cut is tried with the missing values on either side, and so is missing against present.

use crate::contract::{Contract, MISSING};
use crate::criterion::Arm;
use crate::histogram::{Cell, Histogram};
use crate::learner::Learner;
use crate::scale::Scale;
use crate::split::{BinSet, Candidate, Cut, Side, Split};

/// Offers each valid split of `feature` to `best`.
pub fn search(
    contract: &Contract,
    scale: Scale,
    learner: &Learner,
    feature: usize,
    histogram: &Histogram,
    best: &mut Option<Candidate>,
) {
    let Some(mut node) = Node::new(contract, scale, learner, feature, histogram) else { return };
    let filled: Vec<u8> =
        (0..=u8::MAX).zip(histogram.bins()).skip(1).filter(|(_, bin)| rows(bin) > 0).map(|(bin, _)| bin).collect();
    let last_bin = (histogram.bins().len() - 1) as u8;
    if contract.features[feature].is_category() {
        for treatment in 1..node.active.len() {
            let order = node.by_effect(&filled, treatment);
            node.scan(&order, best, |prefix| Cut::Among(prefix.iter().copied().collect()));
        }
        node.missing_against_present(Cut::Among((1..=last_bin).collect::<BinSet>()), best);
    } else {
        node.scan(&filled, best, |prefix| Cut::UpTo(prefix[prefix.len() - 1]));
        node.missing_against_present(Cut::UpTo(last_bin), best);
    }
}

fn rows(cells: &[Cell]) -> u64 {
    cells.iter().map(|cell| cell.rows).sum()
}

fn add(totals: &mut [Cell], cells: &[Cell]) {
    totals.iter_mut().zip(cells).for_each(|(total, &cell)| *total += cell);
}

#[inline]
fn summarise(cell: Cell, unit: f64) -> Arm {
    // No count reaches 2⁶³, and a signed conversion is the faster one.
    let rows = cell.rows as i64 as f64;
    Arm { rows, inverse_rows: 1.0 / rows, mean: cell.total() / rows * unit }
}

struct Node<'a> {
    contract: &'a Contract,
    learner: &'a Learner,
    feature: usize,
    histogram: &'a Histogram,
    unit: f64,
    totals: Vec<Cell>,
    rows: u64,
    /// The arms large enough to split, the control first.
    active: Vec<usize>,
    parent: Vec<Arm>,
    left: Vec<Arm>,
    right: Vec<Arm>,
}

impl<'a> Node<'a> {
    fn new(
        contract: &'a Contract,
        scale: Scale,
        learner: &'a Learner,
        feature: usize,
        histogram: &'a Histogram,
    ) -> Option<Self> {
        let mut totals = vec![Cell::default(); contract.arms.len()];
        histogram.bins().for_each(|bin| add(&mut totals, bin));
        let control = contract.control.index();
        let arms = std::iter::once(control).chain((0..totals.len()).filter(|&arm| arm != control));
        let active: Vec<usize> = arms.filter(|&arm| learner.can_split_arm(totals[arm].rows)).collect();
        if active.len() < 2 || active[0] != control {
            return None;
        }
        let unit = scale.unit();
        let parent: Vec<Arm> = active.iter().map(|&arm| summarise(totals[arm], unit)).collect();
        let (left, right, rows) = (parent.clone(), parent.clone(), rows(&totals));
        Some(Self { contract, learner, feature, histogram, unit, totals, rows, active, parent, left, right })
    }

    /// The bins in rising order of a treatment's effect. An arm with no row in a bin takes its mean at the node.
    fn by_effect(&self, bins: &[u8], treatment: usize) -> Vec<u8> {
        let mean = |bin: u8, place: usize| match self.histogram.bin(bin)[self.active[place]] {
            Cell { rows: 0, .. } => self.parent[place].mean,
            cell => summarise(cell, self.unit).mean,
        };
        let mut order: Vec<(f64, u8)> =
            bins.iter().map(|&bin| (mean(bin, treatment) - mean(bin, 0) + 0.0, bin)).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        order.into_iter().map(|(_, bin)| bin).collect()
    }

    /// Tries each proper prefix of `order` as the left side.
    fn scan(&mut self, order: &[u8], best: &mut Option<Candidate>, cut: impl Fn(&[u8]) -> Cut) {
        let mut with_missing = self.histogram.bin(MISSING).to_vec();
        let any_missing = rows(&with_missing) > 0;
        let mut without_missing = vec![Cell::default(); with_missing.len()];
        for length in 1..order.len() {
            let bin = self.histogram.bin(order[length - 1]);
            add(&mut without_missing, bin);
            self.consider(&without_missing, Side::Right, best, || cut(&order[..length]));
            if any_missing {
                add(&mut with_missing, bin);
                self.consider(&with_missing, Side::Left, best, || cut(&order[..length]));
            }
        }
    }

    fn missing_against_present(&mut self, every_bin: Cut, best: &mut Option<Candidate>) {
        let present = self.totals.iter().zip(self.histogram.bin(MISSING)).map(|(&total, &missing)| total - missing);
        self.consider(&present.collect::<Vec<_>>(), Side::Right, best, || every_bin);
    }

    #[inline]
    fn consider(&mut self, left: &[Cell], missing: Side, best: &mut Option<Candidate>, cut: impl FnOnce() -> Cut) {
        let left_rows = rows(left);
        let right_rows = self.rows - left_rows;
        if left_rows.min(right_rows) < self.learner.min_leaf_rows {
            return;
        }
        for ((&arm, left_arm), right_arm) in self.active.iter().zip(&mut self.left).zip(&mut self.right) {
            let (left, right) = (left[arm], self.totals[arm] - left[arm]);
            if left.rows.min(right.rows) < self.learner.min_arm_rows {
                return;
            }
            (*left_arm, *right_arm) = (summarise(left, self.unit), summarise(right, self.unit));
        }
        let score = self.learner.criterion.score(&self.parent, &self.left, &self.right);
        if score > 0.0 && best.as_ref().is_none_or(|best| score >= best.score) {
            let split = Split { feature: self.feature as u16, cut: cut(), missing };
            let candidate = Candidate {
                split,
                score,
                threshold: split.threshold(&self.contract.features[self.feature]).unwrap_or(f32::INFINITY),
                smaller: if left_rows <= right_rows { Side::Left } else { Side::Right },
                divisible: [left_rows, right_rows].map(|rows| rows >= 2 * self.learner.min_leaf_rows),
            };
            candidate.offer(best);
        }
    }
}
