//! What each row says of every arm.
//!
//! A row's doubly robust (AIPW) score for arm a is Γ = μ(a) + [it got a] × (y − μ(a)) / e(a), where μ is an outcome
//! model that has not seen the row, and e the arm's propensity. A net value is that of Γ, so what is paid for each unit
//! of outcome also follows from the outcomes that were seen.

use super::mean::{Coefficients, RowContrast, SampledAs};
use crate::data::arms::ArmId;
use crate::data::block::Block;
use crate::data::table::ExtraColumn;
use crate::decision::menu::Menu;
use crate::labels::Labels;
use crate::labels::stats::LabelStats;

/// μ, as a sum of parts. A part that is empty is zero.
#[derive(Clone, Debug, Default)]
pub struct OutcomePredictions {
    pub by_row: Vec<f64>,
    pub by_arm: Vec<f64>,
    pub by_arm_and_row: Vec<Vec<f32>>,
}

impl OutcomePredictions {
    /// Any baseline of some labels, plus each arm's mean of what it leaves.
    pub fn of_means(labels: &Labels, stats: &LabelStats) -> Self {
        let by_row = labels.baseline.iter().map(|&part| labels.intercept + f64::from(part));
        Self {
            by_row: by_row.collect(),
            by_arm: stats.means.clone(),
            by_arm_and_row: Vec::new(),
        }
    }

    /// A policy's scores. Any baseline replaces their mean, which a tree knows only roughly.
    pub fn of_scores(scores: Vec<Vec<f32>>, labels: &Labels, stats: &LabelStats) -> Self {
        let shift = |(row, &part): (usize, &f32)| {
            let by_arm = scores.iter().zip(&stats.shares);
            let pooled: f64 = by_arm.map(|(scores, share)| share * f64::from(scores[row])).sum();
            labels.intercept + f64::from(part) - pooled
        };
        Self {
            by_row: labels.baseline.iter().enumerate().map(shift).collect(),
            by_arm: Vec::new(),
            by_arm_and_row: scores,
        }
    }

    #[inline]
    fn of(&self, row: usize, arm: ArmId) -> f64 {
        let own = self
            .by_arm_and_row
            .get(arm.index())
            .map_or(0.0, |part| part[row].into());
        self.by_row.get(row).unwrap_or(&0.0) + self.by_arm.get(arm.index()).unwrap_or(&0.0) + own
    }
}

/// What holds for all of an experiment's rows.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    /// By arm, whether any row got it.
    pub tried: Vec<bool>,
    /// Whether a cost per outcome is due whatever μ is. If not, it is due where μ is not negative, as in scoring.
    pub never_negative: bool,
    /// For each other outcome, by arm, its mean. That is its only model.
    pub other_means: Vec<Vec<f64>>,
    /// For each segment column, how many values it has.
    pub segment_values: Vec<usize>,
    /// Whether a bundle of counted rows is as many independent ones. In a random holdout it is not: it is drawn whole.
    pub counts_copies: bool,
}

/// A block, with what models that have not seen its rows say of them.
pub struct ModelledRows<'a> {
    pub(super) setting: &'a Setting,
    pub(super) menu: &'a Menu<'a>,
    pub(super) predictions: OutcomePredictions,
    /// Of the arm that the row got.
    propensities: Vec<f64>,
    arms: &'a [u8],
    keys: Vec<u64>,
    outcomes: Vec<f64>,
    labels: Labels,
    copies: Vec<f32>,
    other_outcomes: Vec<Vec<f32>>,
    segments: Vec<Vec<f32>>,
}

impl<'a> ModelledRows<'a> {
    pub fn new(
        setting: &'a Setting,
        block: &'a Block,
        menu: &'a Menu<'a>,
        predictions: OutcomePredictions,
        propensities: Vec<f64>,
    ) -> Self {
        let columns = |count: usize, column: fn(u8) -> ExtraColumn| {
            let values = |place: u8| block.extra(column(place)).collect();
            (0..count as u8).map(values).collect()
        };
        Self {
            setting,
            menu,
            predictions,
            propensities,
            arms: block.arms(),
            keys: block.keys().collect(),
            outcomes: block.outcomes().collect(),
            labels: Labels::given(block),
            copies: block.extra(ExtraColumn::Copies).collect(),
            other_outcomes: columns(setting.other_means.len(), ExtraColumn::OtherOutcome),
            segments: columns(setting.segment_values.len(), ExtraColumn::Segment),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = ModelledRow<'_>> {
        (0..self.keys.len()).map(|number| self.row(number))
    }

    #[inline]
    fn row(&self, number: usize) -> ModelledRow<'_> {
        let copies = self.copies.get(number).map_or(1.0, |&copies| copies.into());
        ModelledRow {
            rows: self,
            number,
            given: ArmId(self.arms[number]),
            propensity: self.propensities[number],
            outcome: self.outcomes[number],
            stands_for: copies,
            sampled_as: SampledAs {
                key: self.keys[number],
                weight: self.labels.weight(number),
                copies: if self.setting.counts_copies { copies } else { 1.0 },
            },
        }
    }
}

/// The rows of a block's parts, with those of one unit together. A holdout that is set by a condition can divide one.
pub(super) fn by_unit<'a>(parts: [&'a ModelledRows<'a>; 2]) -> impl Iterator<Item = ModelledRow<'a>> {
    let mut first = parts[0].iter().peekable();
    let mut second = parts[1].iter().peekable();
    std::iter::from_fn(move || match (first.peek(), second.peek()) {
        (Some(one), Some(other)) if other.sampled_as.key < one.sampled_as.key => second.next(),
        _ => first.next().or_else(|| second.next()),
    })
}

/// What a contrast compares.
#[derive(Clone, Copy, Debug)]
pub(super) enum Quantity {
    Outcome,
    NetValue,
    Spend,
    /// The other outcome at this place.
    Other(usize),
}

/// A row's score on some quantity under one arm, and how that moves with the outcome.
struct ArmScore {
    value: f64,
    slope: f64,
}

#[derive(Clone, Copy)]
pub(super) struct ModelledRow<'a> {
    rows: &'a ModelledRows<'a>,
    pub number: usize,
    pub given: ArmId,
    pub propensity: f64,
    pub outcome: f64,
    /// How many of the input's counted rows it is.
    pub stands_for: f64,
    pub sampled_as: SampledAs,
}

impl ModelledRow<'_> {
    #[inline]
    pub fn is_open(&self, arm: ArmId) -> bool {
        self.rows.menu.is_open(self.number, arm)
    }

    #[inline]
    pub fn or_control(&self, arm: ArmId) -> ArmId {
        if self.is_open(arm) { arm } else { self.rows.menu.control }
    }

    /// Its value's place in each segment column.
    pub fn segments(&self) -> impl Iterator<Item = usize> {
        self.rows.segments.iter().map(|values| values[self.number] as usize)
    }

    /// NaN if the row lacks that other outcome.
    #[inline]
    pub fn observed(&self, quantity: Quantity) -> f64 {
        match quantity {
            Quantity::Other(place) => self.rows.other_outcomes[place][self.number].into(),
            _ => self.outcome,
        }
    }

    #[inline]
    pub fn expected(&self, quantity: Quantity, arm: ArmId) -> f64 {
        match quantity {
            Quantity::Other(place) => self.rows.setting.other_means[place][arm.index()],
            _ => self.rows.predictions.of(self.number, arm),
        }
    }

    #[inline]
    fn score(&self, quantity: Quantity, arm: ArmId) -> ArmScore {
        let expected = self.expected(quantity, arm);
        let robust = if arm == self.given {
            expected + (self.observed(quantity) - expected) / self.propensity
        } else {
            expected
        };
        let menu = self.rows.menu;
        let due_for = if self.rows.setting.never_negative {
            0.0
        } else {
            expected
        };
        match quantity {
            Quantity::Outcome | Quantity::Other(_) => ArmScore {
                value: robust,
                slope: 1.0,
            },
            Quantity::NetValue => ArmScore {
                value: menu.realised(self.number, arm, due_for, robust).net,
                slope: menu.signed_value(self.number) - menu.cost_per_outcome(self.number, arm, due_for),
            },
            Quantity::Spend => ArmScore {
                value: menu.realised(self.number, arm, due_for, robust).spend,
                slope: menu.cost_per_outcome(self.number, arm, due_for),
            },
        }
    }

    /// The sum of some arms' scores, each times its share. No arm may come twice.
    #[inline]
    pub fn mixture(&self, quantity: Quantity, shares: impl IntoIterator<Item = (ArmId, f64)>) -> RowContrast {
        let mut contrast = RowContrast::default();
        for (arm, share) in shares {
            let ArmScore { value, slope } = self.score(quantity, arm);
            contrast.value += share * value;

            let coefficient = share * slope;
            let side: &mut Coefficients = if coefficient > 0.0 {
                &mut contrast.rising
            } else {
                &mut contrast.falling
            };
            side.wanted += coefficient.abs();
            if arm == self.given {
                side.seen += coefficient.abs() / self.propensity;
            } else if self.propensity >= 1.0 || !self.rows.setting.tried[arm.index()] {
                side.impossible += coefficient.abs();
            }
        }
        contrast
    }

    #[inline]
    pub fn level(&self, quantity: Quantity, arm: ArmId) -> RowContrast {
        self.mixture(quantity, [(arm, 1.0)])
    }

    #[inline]
    pub fn difference(&self, quantity: Quantity, arm: ArmId, other: ArmId) -> RowContrast {
        if arm == other {
            return RowContrast::default();
        }
        self.mixture(quantity, [(arm, 1.0), (other, -1.0)])
    }
}
