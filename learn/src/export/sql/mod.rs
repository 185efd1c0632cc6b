//! A policy as one SQL expression, whose value is the row's arm.
//!
//! It is in layers, each a step from the one before. The first finds each feature's bin, and the next adds up the
//! trees and tables. Where the arms' differences depend on the baseline, more layers work out the scores. The last picks
//! the arm, by the order and the prices of its [`ClosedForm`].

mod bins;
mod dialect;
mod formula;
mod layers;
mod leaf_bits;
mod merits;
mod sums;

pub use self::dialect::Dialect;
use self::layers::{Layer, Names, nested};
use self::merits::MeritWriter;
use self::sums::{NeededColumns, SumWriter, Summand};
use super::formula::FormulaReader;
use crate::data::arms::ArmId;
use crate::data::contract::Feature;
use crate::decision::choice::ClosedForm;
use crate::decision::supply::ShadowPrices;
use crate::decision::terms::{Term, TermKind};
use crate::numeric::link::{Link, MAX_LOG, MAX_LOG_ODDS};
use crate::phrase::{count, quote};
use crate::policy::Policy;
use crate::policy::model::{Baseline, Ensemble};
use crate::{Invalid, refuse};

/// The longest query that BigQuery takes.
const MAX_BIGQUERY_BYTES: usize = 1 << 20;

/// The expression. With shadow prices, an arm must earn more than they charge for it.
///
/// The policy's terms must have their derived columns written out.
pub fn expression(
    policy: &Policy,
    prices: Option<&ShadowPrices>,
    dialect: Dialect,
    read: FormulaReader,
) -> Result<String, Invalid> {
    let contract = policy.contract();
    let terms = policy.decision().prices(&contract.arms).terms();
    let writer = SqlWriter {
        dialect,
        read,
        policy,
        choice: ClosedForm::new(policy.decision(), contract.control, prices),
        names: Names::new(contract, &terms),
        terms,
    };
    let sql = writer.expression()?;
    if sql.contains('\0') {
        refuse!("a name or category of the policy holds a NUL character, which SQL text cannot");
    }
    if dialect == Dialect::BigQuery && sql.len() > MAX_BIGQUERY_BYTES {
        refuse!(
            "the SQL has {} bytes, and BigQuery takes {} in a query; train fewer or shallower trees",
            count(sql.len() as u64),
            count(MAX_BIGQUERY_BYTES as u64)
        );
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
    dialect: Dialect,
    read: FormulaReader<'a>,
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
        self.dialect.text(&self.policy.contract().arms[arm.index()])
    }

    /// A job's own SQL, in brackets. `what` names it in a message.
    fn own_sql(&self, what: &str, sql: &str, kind: Option<TermKind>) -> Result<String, Invalid> {
        let dialect = self.dialect;
        if dialect == Dialect::Standard {
            return Ok(format!("({sql})"));
        }
        match (self.read)(sql, kind).and_then(|formula| dialect.formula(&formula)) {
            Ok(sql) => Ok(format!("({sql})")),
            Err(cause) => refuse!(
                "{what} cannot be written for {dialect}: {cause}\n  make it a column of the data, or export with no dialect"
            ),
        }
    }

    /// In a dialect, a date or a derived feature takes long SQL, and so has a layer before the bins.
    fn is_prepared(&self, feature: &Feature) -> bool {
        let is_derived = self.policy.contract().derive.contains_key(&feature.name);
        self.dialect != Dialect::Standard && (is_derived || feature.is_date())
    }

    fn feature_value(&self, index: usize) -> Result<String, Invalid> {
        let feature = &self.policy.contract().features[index];
        if self.is_prepared(feature) {
            return Ok(self.dialect.untyped_field(&self.names.prepared(index)));
        }
        self.stated_value(&feature.name)
    }

    /// A feature's column, or its SQL.
    fn stated_value(&self, name: &str) -> Result<String, Invalid> {
        match self.policy.contract().derive.get(name) {
            Some(sql) => self.own_sql(&format!("the derived feature {}", quote(name)), sql, None),
            None => self.dialect.column(name),
        }
    }

    fn prepared_features(&self, needed: &NeededColumns) -> Result<Layer, Invalid> {
        let mut layer = Layer::new("policyjob_features");
        for (index, feature) in self.policy.contract().features.iter().enumerate() {
            let is_needed = needed.bins.contains_key(&index) || needed.levels.contains(&index);
            if is_needed && self.is_prepared(feature) {
                let mut value = self.stated_value(&feature.name)?;
                if feature.is_date() {
                    value = self.dialect.days(&value);
                }
                layer.add(&value, &self.names.prepared(index));
            }
        }
        Ok(layer)
    }

    /// An arm's merit, from the last layer.
    fn merit(&self, arm: ArmId) -> String {
        if arm == self.control() {
            "0".into()
        } else {
            self.dialect.field(&self.names.of_arm("", arm))
        }
    }

    fn merits(&self) -> MeritWriter<'_> {
        MeritWriter {
            dialect: self.dialect,
            decision: self.policy.decision(),
            control: self.control(),
            prices: &self.choice.prices,
            terms: &self.terms,
            names: &self.names,
        }
    }

    /// After a fallback: one arm for every row that is eligible for it.
    fn only(&self, arm: ArmId) -> Result<String, Invalid> {
        let name = self.arm_name(arm);
        let Some(condition) = self.policy.decision().eligible.get(&arm) else {
            return Ok(name);
        };
        let condition = self.own_sql("decision.eligible", condition, Some(TermKind::Condition))?;
        let control = self.arm_name(self.control());
        Ok(format!("CASE WHEN {condition} THEN {name} ELSE {control} END"))
    }

    fn expression(&self) -> Result<String, Invalid> {
        let decision = self.policy.decision();
        if let Some(arm) = decision.only_arm {
            return self.only(arm);
        }
        let treatments: Vec<ArmId> = decision.treatments(self.control()).collect();
        if treatments.is_empty() {
            return Ok(self.arm_name(self.control()));
        }

        let model = self.policy.model();
        let mut sums = SumWriter::new(self.dialect, self.policy, &self.names);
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
        let score = |arm: ArmId| within_range(link, &self.dialect.field(&self.names.of_arm("y", arm)));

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
            merits.add(&self.merits().write(arm, &effect, score), &self.names.of_arm("", arm));
        }

        let mut bins = self.bins(&sums.needed)?;
        for (place, term) in self.terms.iter().enumerate() {
            let sql = self.own_sql(&term.field, &term.sql, Some(term.kind))?;
            bins.add(
                &merits::term_value(self.dialect, term.kind, &sql),
                &self.names.term(place),
            );
            for layer in &mut layers {
                layer.keep(&self.names.term(place));
            }
        }
        let leaves = sums.reached_leaves(&bins);
        layers.splice(
            0..0,
            [self.prepared_features(&sums.needed)?, bins].into_iter().chain(leaves),
        );
        layers.push(merits);
        let choice = format!("CASE\n{}\nEND", self.choices().join("\n"));
        Ok(nested(self.dialect, &layers, &choice))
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
        let control = self.control();
        let field = |name: &str| self.dialect.field(name);
        let raw_name = self.names.of_row("raw");
        let mean_name = self.names.of_row("mean");
        let raw = field(&raw_name);
        let baseline_mean = field(&mean_name);
        let scale = match baseline.link {
            Link::Identity => raw.clone(),
            Link::Logit => format!("{baseline_mean} * (1e0 - {baseline_mean})"),
            Link::Log => baseline_mean.clone(),
        };

        let mut totals = Layer::worked_out_once("policyjob_sums");
        let mut means = Layer::new("policyjob_means");
        let mut scores = Layer::new("policyjob_scores");
        let raw_score = Summand {
            ensemble: &baseline.raw_score,
            output: 0,
            less: None,
        };
        totals.add(&sums.write(raw_score), &raw_name);
        means.keep(&raw_name);
        means.add(
            &mean(baseline.link, &format!("({:e} + {raw})", baseline.intercept)),
            &mean_name,
        );
        for &arm in treatments.iter().chain([&control]) {
            // A treatment's sum is kept as its difference from control's, to which most trees add nothing.
            let mut add_sum = |what: &str, ensemble: &Ensemble| {
                let name = self.names.of_arm(what, arm);
                let summand = Summand {
                    ensemble,
                    output: arm.index(),
                    less: (arm != control).then_some(control.index()),
                };
                totals.add(&sums.write(summand), &name);
                means.keep(&name);
                match summand.less {
                    Some(_) => format!("({} + {})", field(&self.names.of_arm(what, control)), field(&name)),
                    None => field(&name),
                }
            };
            let absolute = add_sum("a", &self.policy.model().by_arm);
            let relative = add_sum("r", &baseline.relative_effects);
            scores.add(
                &format!("{baseline_mean} + {absolute} + {scale} * {relative}"),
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
                .map(|&later| format!("{} >= {}", self.merit(arm), self.merit(later)))
                .collect();
            choices.push(if comparisons.is_empty() {
                format!("ELSE {}", self.arm_name(arm))
            } else {
                format!("WHEN {} THEN {}", comparisons.join(" AND "), self.arm_name(arm))
            });
        }
        choices
    }

    fn bins(&self, needed: &NeededColumns) -> Result<Layer, Invalid> {
        let features = &self.policy.contract().features;
        let mut layer = Layer::new("policyjob_bins");
        for (&index, cuts) in &needed.bins {
            let feature = &features[index];
            let bin = bins::expression(self.dialect, feature, &self.feature_value(index)?, cuts);
            layer.add(&bin, &self.names.bin(index));
        }
        for &index in &needed.levels {
            let feature = &features[index];
            let known = feature.categories().unwrap_or_default();
            let level = bins::category_level(self.dialect, &self.feature_value(index)?, known);
            layer.add(&level, &self.names.level(index));
        }
        Ok(layer)
    }
}
