//! What a column that the job does not use may show: that the arms went to whole groups, or that their shares changed.
//!
//! Any column may be a second outcome, which depends on the arm in a sound experiment too. So shares are compared only
//! over dates, and over columns whose names say that they divide an experiment.

use serde::{Deserialize, Serialize};

use super::shares::{self, ArmWeights, Weigher};
use crate::data::arms::ArmId;
use crate::data::table::{CellValue, ParsedCell};
use crate::data::text::words;
use crate::evaluation::interval::ratio;
use crate::evaluation::ranking::Ranking;
use crate::merge_by_field;
use crate::numeric::exact_sum::ExactSum;
use crate::numeric::hash;
use crate::numeric::key_sample::KeySample;
use crate::numeric::merge::Merge;

/// The last word of such a name, before any `id` or `number`.
const DIVISIONS: &[&str] = &[
    "timestamp",
    "ts",
    "date",
    "day",
    "week",
    "month",
    "wave",
    "batch",
    "period",
    "phase",
    "cohort",
    "round",
    "stratum",
    "strata",
    "block",
    "campaign",
    "experiment",
    "site",
    "region",
    "country",
    "market",
    "platform",
];
/// The last word of a name for what may be randomised whole.
const GROUPS: &[&str] = &[
    "id",
    "cluster",
    "school",
    "class",
    "store",
    "shop",
    "branch",
    "village",
    "city",
    "household",
    "clinic",
    "hospital",
    "team",
    "account",
    "company",
    "geo",
];
const NUMBERINGS: &[&str] = &["id", "no", "num", "number", "index", "name", "code"];
/// A word that says that a date or a number came of the treatment.
const AFTERWARDS: &[&str] = &[
    "after",
    "post",
    "last",
    "next",
    "end",
    "per",
    "purchase",
    "order",
    "conversion",
    "converted",
    "churn",
    "churned",
    "event",
    "outcome",
    "visit",
    "click",
    "clicked",
    "open",
    "opened",
    "updated",
    "retention",
    "retained",
    "active",
];
/// Seconds since 1970 have been at least this many since 2001.
const LEAST_EPOCH: f32 = 1e9;
/// A column that more rows lack may be there only for those who responded.
const MAX_MISSING_SHARE: f64 = 0.01;

/// The least that shows arms given by cluster: in groups, and in groups of control and of the treatments.
const MIN_CLUSTERS: usize = 6;
const MIN_CLUSTERS_PER_SIDE: usize = 2;
/// Of the groups that chance would mix, at most this share may be mixed.
const MAX_MIXED_SHARE: f64 = 0.1;
/// The logarithm of the chance that so many groups are pure by luck must be below this.
const MAX_LOG_CHANCE: f64 = -30.0;
/// Groups whose outcomes differ no more than this times chance do no harm, as the buckets of a hash do not.
const MIN_VARIANCE_RATIO: f64 = 1.5;

fn last_word(name: &str) -> Option<String> {
    words(name)
        .into_iter()
        .rfind(|word| !NUMBERINGS.contains(&word.as_str()))
}

fn names_a_division(name: &str) -> bool {
    last_word(name).is_some_and(|word| DIVISIONS.contains(&word.as_str()))
}

/// Whether a name marks a column as worth a look before the others.
pub fn is_telling(name: &str) -> bool {
    names_a_division(name) || words(name).iter().any(|word| GROUPS.contains(&word.as_str()))
}

/// A row that has an arm and an outcome.
#[derive(Clone, Copy, Debug)]
pub struct AuditedRow {
    pub arm: ArmId,
    pub outcome: f64,
    pub weight: f64,
    pub count: u64,
    /// A hash of its id.
    pub unit: Option<u64>,
}

/// Whether all of some things are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Sameness<T> {
    #[default]
    Nothing,
    One(T),
    Several,
}

impl<T: Copy + PartialEq> Merge for Sameness<T> {
    fn merge(&mut self, other: Self) {
        if *self == Self::Nothing {
            *self = other;
        } else if other != Self::Nothing && other != *self {
            *self = Self::Several;
        }
    }
}

/// The rows that share a value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct ValueGroup {
    rows: u64,
    outcomes: ExactSum,
    squared_outcomes: ExactSum,
    arm: Sameness<ArmId>,
    unit: Sameness<u64>,
}

merge_by_field!(ValueGroup {
    rows,
    outcomes,
    squared_outcomes,
    arm,
    unit,
});

/// The F statistic of the outcome between groups that have one arm each, beyond what their arms explain.
fn variance_ratio(groups: &[&ValueGroup], arms: usize) -> f64 {
    let mut by_arm = vec![ValueGroup::default(); arms];
    for &group in groups {
        if let Sameness::One(arm) = group.arm {
            by_arm[arm.index()].merge(group.clone());
        }
    }
    by_arm.retain(|arm| arm.rows > 0);
    let fitted = |group: &ValueGroup| group.outcomes.value() * group.outcomes.value() / group.rows as f64;
    let of_groups: f64 = groups.iter().map(|&group| fitted(group)).sum();
    let between = of_groups - by_arm.iter().map(fitted).sum::<f64>();
    let within = by_arm.iter().map(|arm| arm.squared_outcomes.value()).sum::<f64>() - of_groups;
    let rows: f64 = by_arm.iter().map(|arm| arm.rows as f64).sum();
    let between = ratio(between, (groups.len() - by_arm.len()) as f64);
    between / ratio(within, rows - groups.len() as f64).max(f64::MIN_POSITIVE)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnAudit {
    rows: u64,
    missing: u64,
    fractions: u64,
    /// Dates, and numbers that may be seconds since 1970.
    moments: u64,
    groups: KeySample<ValueGroup>,
    in_order: Ranking<ArmWeights>,
}

merge_by_field!(ColumnAudit {
    rows,
    missing,
    fractions,
    moments,
    groups,
    in_order,
});

/// How surely a column's values were randomised whole. The lowest is the best.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct ClusterFit {
    mixed_groups: usize,
    groups_per_row: f64,
}

impl ColumnAudit {
    /// Takes in some rows' cells of the column with this name.
    pub fn add<'a>(
        &mut self,
        name: &str,
        weigher: Weigher,
        cells: impl Iterator<Item = (&'a AuditedRow, ParsedCell<'a>)>,
    ) {
        let is_division = names_a_division(name);
        let may_be_epoch = words(name).iter().any(|word| word == "time" || word == "at");
        for (row, cell) in cells {
            self.rows += 1;
            let cell_hash = hash::text(cell.text);
            let (order, is_moment) = match cell.value {
                CellValue::Missing => {
                    self.missing += 1;
                    continue;
                }
                CellValue::Date(days) => (days, true),
                CellValue::Number(number) => {
                    self.fractions += u64::from(number.fract() != 0.0);
                    (number, may_be_epoch && number >= LEAST_EPOCH)
                }
                CellValue::Boolean(_) | CellValue::Word => (cell_hash as f32, false),
            };
            self.moments += u64::from(is_moment);
            if is_moment || is_division {
                self.in_order.add(order, weigher.weigh(row.arm, row.weight, row.count));
            }
            self.groups.add(cell_hash, || ValueGroup {
                rows: row.count,
                outcomes: ExactSum::of(row.count as f64 * row.outcome),
                squared_outcomes: ExactSum::of(row.count as f64 * row.outcome * row.outcome),
                arm: Sameness::One(row.arm),
                unit: row.unit.map_or(Sameness::Several, Sameness::One),
            });
        }
    }

    fn is_complete(&self) -> bool {
        self.missing as f64 <= MAX_MISSING_SHARE * self.rows as f64
    }

    pub fn is_of_moments(&self) -> bool {
        self.moments > 0 && self.moments + self.missing == self.rows
    }

    /// Whether the arms' shares change along the column, which is one of so many `columns`.
    pub fn shares_change(&self, name: &str, rows_per_unit: f64, columns: usize) -> bool {
        let came_afterwards = words(name).iter().any(|word| AFTERWARDS.contains(&word.as_str()));
        if came_afterwards || !self.is_complete() || !(self.is_of_moments() || names_a_division(name)) {
            return false;
        }
        let fine: Vec<ArmWeights> = self.in_order.parts().collect();
        // A drift over time shows best in a few long stretches.
        let coarse = shares::in_stretches(&fine);
        shares::differ(&fine, rows_per_unit, 2 * columns) || shares::differ(&coarse, rows_per_unit, 2 * columns)
    }

    /// How well the column fits as the cluster, if the units that share a value nearly always share an arm.
    pub fn as_cluster(&self, control: ArmId, arm_shares: &[f64], rows_per_unit: f64) -> Option<ClusterFit> {
        let groups = || self.groups.values().filter(|group| group.unit == Sameness::Several);
        let mut expected_mixed = 0.0;
        let mut log_chance = 0.0;
        for group in groups() {
            let least_units = if rows_per_unit > 1.0 { 2.0 } else { 1.0 };
            let units = (group.rows as f64 / rows_per_unit).max(least_units);
            let pure_chance: f64 = arm_shares.iter().map(|&share| libm::pow(share, units)).sum();
            expected_mixed += 1.0 - pure_chance;
            if group.arm != Sameness::Several {
                log_chance += libm::log(pure_chance.max(f64::MIN_POSITIVE));
            }
        }

        let pure: Vec<&ValueGroup> = groups().filter(|group| group.arm != Sameness::Several).collect();
        let mixed_groups = groups().count() - pure.len();
        let of_control = pure.iter().filter(|group| group.arm == Sameness::One(control)).count();
        let of_treatments = pure.len() - of_control;
        let is_cluster = self.fractions == 0
            && self.is_complete()
            && pure.len() >= MIN_CLUSTERS
            && of_control.min(of_treatments) >= MIN_CLUSTERS_PER_SIDE
            && mixed_groups as f64 <= MAX_MIXED_SHARE * expected_mixed
            && log_chance < MAX_LOG_CHANCE
            && variance_ratio(&pure, arm_shares.len()) > MIN_VARIANCE_RATIO;
        let rows: f64 = groups().map(|group| group.rows as f64).sum();
        is_cluster.then(|| ClusterFit {
            mixed_groups,
            groups_per_row: ratio(groups().count() as f64, rows),
        })
    }
}
