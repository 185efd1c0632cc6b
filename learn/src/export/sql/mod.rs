//! A policy as one SQL expression, whose value is the row's arm.
//!
//! It is in layers, each a query on the one before. The innermost finds each feature's bin, and the next adds up the
//! trees and tables. Where the arms' differences depend on the baseline, more layers work out the scores. The last picks
//! the arm, by the order and the prices of its [`ClosedForm`].

mod bins;
mod merits;
mod sums;
mod syntax;

use self::merits::MeritWriter;
use self::sums::{NeededColumns, SumWriter, Summand};
use self::syntax::{Layer, Names, string_literal};
use crate::data::arms::ArmId;
use crate::decision::choice::ClosedForm;
use crate::decision::supply::ShadowPrices;
use crate::decision::terms::Term;
use crate::numeric::link::{Link, MAX_LOG, MAX_LOG_ODDS};
use crate::policy::Policy;
use crate::policy::model::{Baseline, Ensemble};
use crate::{Invalid, refuse};

/// The expression. With shadow prices, an arm must earn more than they charge for it.
///
/// The policy's terms must have their derived columns written out.
pub fn expression(policy: &Policy, prices: Option<&ShadowPrices>) -> Result<String, Invalid> {
    let contract = policy.contract();
    let terms = policy.decision().prices(&contract.arms).terms();
    let writer = SqlWriter {
        policy,
        choice: ClosedForm::new(policy.decision(), contract.control, prices),
        names: Names::new(contract, &terms),
        terms,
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
    choice: ClosedForm,
    terms: Vec<Term>,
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

    fn merits(&self) -> MeritWriter<'_> {
        MeritWriter {
            decision: self.policy.decision(),
            control: self.control(),
            prices: &self.choice.prices,
            terms: &self.terms,
            names: &self.names,
        }
    }

    /// After a fallback: one arm for every row that is eligible for it.
    fn only(&self, arm: ArmId) -> String {
        let name = self.arm_name(arm);
        match self.policy.decision().eligible.get(&arm) {
            Some(condition) => format!(
                "CASE WHEN ({condition}) THEN {name} ELSE {} END",
                self.arm_name(self.control())
            ),
            None => name,
        }
    }

    fn expression(&self) -> String {
        let decision = self.policy.decision();
        if let Some(arm) = decision.only_arm {
            return self.only(arm);
        }
        let treatments: Vec<ArmId> = decision.treatments(self.control()).collect();
        if treatments.is_empty() {
            return self.arm_name(self.control());
        }

        let model = self.policy.model();
        let mut sums = SumWriter {
            contract: self.policy.contract(),
            names: &self.names,
            needed: NeededColumns::default(),
        };
        // With no link and no relative effects, the baseline is the same in every score, and drops out of a difference.
        let needs_scores = !decision.costs_per_outcome.is_empty();
        let matters = |baseline: &&Baseline| baseline.link != Link::Identity || !baseline.relative_effects.is_empty();
        let baseline = model
            .baseline
            .as_ref()
            .filter(|baseline| needs_scores || matters(baseline));
        let mut layers = match baseline {
            Some(baseline) => self.score_layers(&mut sums, baseline, &treatments),
            None if needs_scores => vec![self.plain_scores(&mut sums, &treatments)],
            None => Vec::new(),
        };
        let link = baseline.map_or(Link::Identity, |baseline| baseline.link);
        let score = |arm: ArmId| within_range(link, &self.names.of_arm("y", arm));

        let mut merits = Layer::new("policyjob_gains");
        for &arm in &treatments {
            let effect = if layers.is_empty() {
                sums.write(Summand {
                    ensemble: &model.by_arm,
                    output: arm.index(),
                    less: Some(self.control().index()),
                })
            } else {
                format!("({} - {})", score(arm), score(self.control()))
            };
            merits.add(&self.merits().write(arm, &effect, score), &self.merit_name(arm));
        }

        let mut innermost = self.bins(sums.needed);
        for (place, term) in self.terms.iter().enumerate() {
            innermost.add(&merits::term_value(term), &self.names.term(place));
            for layer in &mut layers {
                layer.keep(&self.names.term(place));
            }
        }
        layers.insert(0, innermost);
        layers.push(merits);
        format!(
            "(SELECT CASE\n{}\nEND FROM {})",
            self.choices().join("\n"),
            Layer::nested(&layers)
        )
    }

    /// Each arm's score, for a model with no baseline.
    fn plain_scores(&self, sums: &mut SumWriter, treatments: &[ArmId]) -> Layer {
        let mut scores = Layer::worked_out_once("policyjob_scores");
        for &arm in treatments.iter().chain([&self.control()]) {
            let summand = Summand {
                ensemble: &self.policy.model().by_arm,
                output: arm.index(),
                less: None,
            };
            scores.add(&sums.write(summand), &self.names.of_arm("y", arm));
        }
        scores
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
        let arms = &self.choice.arms;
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
