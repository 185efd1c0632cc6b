//! A policy as one SQL expression, whose value is the row's arm.
//!
//! It is in layers, each a query on the one before. The innermost finds each feature's bin, and the next adds up the
//! trees and tables. Where the arms' differences depend on the baseline, more layers work out the scores. The last picks
//! the arm, by the order and the terms that an [`ArmChooser`] gives.

mod bins;
mod sums;
mod syntax;

use self::sums::{NeededColumns, SumWriter, Summand};
use self::syntax::{Layer, Names, string_literal};
use crate::data::arms::ArmId;
use crate::decision::choice::{ArmChooser, BudgetLimit, MeritTerms};
use crate::numeric::link::{Link, MAX_LOG, MAX_LOG_ODDS};
use crate::policy::Policy;
use crate::policy::model::{Baseline, Ensemble};
use crate::{Invalid, refuse};

/// The expression. With a shadow price, a dearer arm must earn more than that for each further unit of money.
pub fn expression(policy: &Policy, shadow_price: Option<f32>) -> Result<String, Invalid> {
    let limit = shadow_price.map(|shadow_price| BudgetLimit::TiesLeftOut { shadow_price });
    let writer = SqlWriter {
        policy,
        chooser: policy.chooser(limit),
        names: Names::new(policy.contract()),
    };
    let sql = writer.expression();
    if sql.contains('\0') {
        refuse!("a name or category of the policy holds a NUL character, which SQL text cannot");
    }
    Ok(sql)
}

fn clamped(value: &str, low: f64, high: f64) -> String {
    format!("CASE WHEN {value} < {low:e} THEN {low:e} WHEN {value} > {high:e} THEN {high:e} ELSE {value} END")
}

/// [`Link::mean`] of a raw score.
fn mean(link: Link, score: &str) -> String {
    match link {
        Link::Identity => score.into(),
        Link::Logit => format!("1e0 / (1e0 + EXP(-({})))", clamped(score, -MAX_LOG_ODDS, MAX_LOG_ODDS)),
        Link::Log => format!("EXP({})", clamped(score, -MAX_LOG, MAX_LOG)),
    }
}

/// [`Link::clamp`] of a score.
fn within_range(link: Link, score: &str) -> String {
    match link {
        Link::Identity => score.into(),
        Link::Logit => clamped(score, 0.0, 1.0),
        Link::Log => clamped(score, 0.0, f32::MAX.into()),
    }
}

struct SqlWriter<'a> {
    policy: &'a Policy,
    chooser: ArmChooser<'a>,
    names: Names,
}

impl SqlWriter<'_> {
    fn control(&self) -> ArmId {
        self.policy.contract().control
    }

    fn arm_name(&self, arm: ArmId) -> String {
        string_literal(&self.policy.contract().arms[arm.index()])
    }

    /// What the last layer calls an arm's merit.
    fn merit_name(&self, arm: ArmId) -> String {
        if arm == self.control() {
            "0".into()
        } else {
            self.names.of_arm("", arm)
        }
    }

    fn expression(&self) -> String {
        let treatments: Vec<ArmId> = self.policy.decision().treatments(self.control()).collect();
        if treatments.is_empty() {
            return self.arm_name(self.control());
        }

        let model = self.policy.model();
        let mut sums = SumWriter {
            contract: self.policy.contract(),
            names: &self.names,
            needed: NeededColumns::default(),
        };
        // With no link and no relative effects, the baseline is the same in every score, and drops out.
        let baseline = model.baseline.as_ref();
        let baseline =
            baseline.filter(|baseline| baseline.link != Link::Identity || !baseline.relative_effects.is_empty());
        let mut layers = baseline.map_or(Vec::new(), |baseline| {
            self.score_layers(&mut sums, baseline, &treatments)
        });

        let mut merits = Layer::new("policyjob_gains");
        for &arm in &treatments {
            let effect = match baseline {
                Some(baseline) => {
                    let score = |arm: ArmId| within_range(baseline.link, &self.names.of_arm("y", arm));
                    format!("({} - {})", score(arm), score(self.control()))
                }
                None => sums.write(Summand {
                    ensemble: &model.by_arm,
                    output: arm.index(),
                    less: Some(self.control().index()),
                }),
            };
            let MeritTerms { outcome_value, cost } = self.chooser.merit_terms(arm);
            merits.add(
                &format!("{effect} * ({outcome_value:e}) - ({cost:e})"),
                &self.merit_name(arm),
            );
        }
        layers.push(merits);
        layers.insert(0, self.bins(sums.needed));
        format!(
            "(SELECT CASE\n{}\nEND FROM {})",
            self.choices().join("\n"),
            Layer::nested(&layers)
        )
    }

    /// The layers from the bins to each arm's score, before it is held to its range.
    fn score_layers(&self, sums: &mut SumWriter, baseline: &Baseline, treatments: &[ArmId]) -> Vec<Layer> {
        let mut write = |ensemble: &Ensemble, output: usize| {
            sums.write(Summand {
                ensemble,
                output,
                less: None,
            })
        };
        let raw_name = self.names.of_row("raw");
        let mean_name = self.names.of_row("mean");
        let scale = match baseline.link {
            Link::Identity => raw_name.clone(),
            Link::Logit => format!("{mean_name} * (1e0 - {mean_name})"),
            Link::Log => mean_name.clone(),
        };

        let mut totals = Layer::worked_out_once("policyjob_sums");
        let mut means = Layer::new("policyjob_means");
        let mut scores = Layer::new("policyjob_scores");
        totals.add(&write(&baseline.raw_score, 0), &raw_name);
        means.keep(&raw_name);
        means.add(
            &mean(baseline.link, &format!("({:e} + {raw_name})", baseline.intercept)),
            &mean_name,
        );
        for &arm in treatments.iter().chain([&self.control()]) {
            let absolute = self.names.of_arm("a", arm);
            let relative = self.names.of_arm("r", arm);
            totals.add(&write(&self.policy.model().by_arm, arm.index()), &absolute);
            totals.add(&write(&baseline.relative_effects, arm.index()), &relative);
            means.keep(&absolute);
            means.keep(&relative);
            scores.add(
                &format!("{mean_name} + {absolute} + {scale} * {relative}"),
                &self.names.of_arm("y", arm),
            );
        }
        vec![totals, means, scores]
    }

    /// The branches of the last layer: the first arm that no later one beats.
    fn choices(&self) -> Vec<String> {
        let arms = self.chooser.arms_by_preference();
        let mut choices = Vec::new();
        for (place, &arm) in arms.iter().enumerate() {
            let comparisons: Vec<String> = arms[place + 1..]
                .iter()
                .map(|&later| format!("{} >= {}", self.merit_name(arm), self.merit_name(later)))
                .collect();
            choices.push(if comparisons.is_empty() {
                format!("ELSE {}", self.arm_name(arm))
            } else {
                format!("WHEN {} THEN {}", comparisons.join(" AND "), self.arm_name(arm))
            });
        }
        choices
    }

    /// The innermost layer.
    fn bins(&self, needed: NeededColumns) -> Layer {
        let contract = self.policy.contract();
        let mut layer = Layer::new("policyjob_bins");
        for (index, cuts) in needed.bins {
            let feature = &contract.features[index];
            layer.add(
                &bins::expression(feature, &contract.sql(&feature.name), &cuts),
                &self.names.bin(index),
            );
        }
        for index in needed.levels {
            let feature = &contract.features[index];
            let known = feature.categories().unwrap_or_default();
            layer.add(
                &bins::category_level(&contract.sql(&feature.name), known),
                &self.names.level(index),
            );
        }
        layer
    }
}
