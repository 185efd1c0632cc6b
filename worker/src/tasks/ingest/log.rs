//! Opening the log of `evaluate`. One read gives the columns of its outcome models and of every policy.

use std::collections::{BTreeMap, BTreeSet};

use policyjob_learn::data::contract::request::ColumnType;
use policyjob_learn::data::text::fold;
use policyjob_learn::decision::Goal;
use policyjob_learn::decision::terms::{Term, TermKind};
use policyjob_learn::policy::Policy;
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::InputRole;
use policyjob_protocol::job::{Evaluate, Job, PolicySource, Train};

use super::incumbent::INCUMBENT;
use super::open::{ExperimentSource, experiment_plan};
use super::policy_columns::{PolicyColumns, derived_column, inherited};
use crate::input::plan::{Plan, PlanStep};
use crate::input::{Header, Listing};
use crate::output::manifest::{Chooser, Contender, LogInput, TrainingInput};
use crate::storage::Storage;

/// The policies of an evaluation, and what they add to the log's plan.
#[derive(Default)]
struct Contenders {
    list: Vec<Contender>,
    /// The SQL of the features that the policies derive, by column.
    derived: BTreeMap<String, String>,
    /// Each one's terms or rule, with the derived columns that those may name.
    terms: Vec<(Vec<Term>, BTreeMap<String, String>)>,
    /// The columns that some policy takes as categories.
    categories: BTreeSet<String>,
    /// That of the first policy that was trained on the log's outcome.
    goal: Option<Goal>,
}

impl Contenders {
    fn add_rule(&mut self, name: &str, sql: &str) {
        let field = format!("evaluate.policies.{name}.sql");
        let rule = Term::new(field.clone(), sql, TermKind::Arm);
        self.terms.push((vec![rule], BTreeMap::new()));
        self.list.push(Contender {
            name: name.into(),
            chooser: Chooser::Rule { field },
        });
    }

    /// The column of a feature that a policy derives. Policies that derive it alike share one.
    fn derived_column(&mut self, policy: &str, feature: &str, sql: &str) -> String {
        let shared = derived_column(feature);
        let column = match self.derived.get(&shared) {
            Some(other) if other != sql => derived_column(&format!("{policy}: {feature}")),
            _ => shared,
        };
        self.derived.insert(column.clone(), sql.into());
        column
    }

    /// `is_category` tells that of the feature at a place, as far as it is known.
    fn add_policy(
        &mut self,
        name: &str,
        log: &Train,
        needed: PolicyColumns,
        is_trained: bool,
        is_category: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let field = InputRole::Evaluate.field();
        let repeated = inherited(field, &log.input, needed.derive)?;
        let mut features = Vec::new();
        for (place, &feature) in needed.features.iter().enumerate() {
            let column = match repeated.get(feature) {
                Some(sql) => self.derived_column(name, feature, sql),
                None => feature.clone(),
            };
            if is_category(place) {
                self.categories.insert(column.clone());
            }
            features.push(column);
        }

        let mut terms = needed.terms;
        for term in &mut terms {
            term.field = format!("evaluate.policies.{name}, its {}", term.field);
        }
        self.terms
            .push((terms.clone(), inherited(field, &log.input, needed.derived_for_terms)?));
        self.list.push(Contender {
            name: name.into(),
            chooser: Chooser::Policy {
                is_trained,
                features,
                terms,
            },
        });
        Ok(())
    }

    fn of(evaluate: &Evaluate, saved: &BTreeMap<String, Policy>, trained: Option<&TrainingInput>) -> Result<Self> {
        let log = &evaluate.log;
        let mut contenders = Self::default();
        for (name, source) in &evaluate.policies {
            let (outcome, goal) = match (source, saved.get(name), trained) {
                (PolicySource::Rule(sql), ..) => {
                    contenders.add_rule(name, sql);
                    continue;
                }
                (PolicySource::Saved(_), Some(policy), _) => {
                    let is_category = |place: usize| policy.contract().features[place].is_category();
                    contenders.add_policy(name, log, PolicyColumns::of_saved(policy), false, is_category)?;
                    (&policy.contract().outcome, policy.decision().goal)
                }
                (PolicySource::Trained, _, Some(input)) => {
                    let is_category =
                        |place: usize| input.request.features[place].declared == Some(ColumnType::Category);
                    contenders.add_policy(name, log, PolicyColumns::of_trained(input), true, is_category)?;
                    (&input.request.outcome, input.goal)
                }
                _ => return Err(Failure::bug("a policy to evaluate was not found")),
            };
            if fold(outcome) == fold(&log.outcome) {
                contenders.goal.get_or_insert(goal);
            }
        }
        if let Some(policy) = saved.get(INCUMBENT) {
            let is_category = |place: usize| policy.contract().features[place].is_category();
            contenders.add_policy(INCUMBENT, log, PolicyColumns::of_saved(policy), false, is_category)?;
        }
        Ok(contenders)
    }

    /// The columns that hold the policies' features, which must all be there.
    fn features(&self, header: &Header) -> Result<BTreeSet<String>> {
        let mut columns = BTreeSet::new();
        for contender in &self.list {
            if let Chooser::Policy { features, .. } = &contender.chooser {
                for feature in features {
                    header.require(&format!("evaluate.input (a feature of {})", contender.name), feature)?;
                    columns.insert(feature.clone());
                }
            }
        }
        Ok(columns)
    }
}

/// The columns that the policies and the rules read, each once, unless they have another part in the log.
fn default_features(log: &Train, header: &Header, plan: &Plan, of_policies: &BTreeSet<String>) -> Vec<String> {
    let is_rule = |step: &&PlanStep| {
        matches!(
            step,
            PlanStep::Term {
                kind: TermKind::Arm,
                ..
            }
        )
    };
    let of_rules = plan.steps.iter().filter(is_rule).flat_map(PlanStep::columns);
    let mut seen: BTreeSet<&str> = log.roles().filter_map(|(_, column)| header.resolve(column)).collect();
    let is_new = |column: &String| header.resolve(column).is_some_and(|name| seen.insert(name));
    of_policies.iter().cloned().chain(of_rules).filter(is_new).collect()
}

/// The log, and its plan as it was before it was optimised. `saved` are the saved policies, by name.
pub(super) fn open_log(
    job: &Job,
    storage: &Storage,
    evaluate: &Evaluate,
    listing: &Listing,
    saved: &BTreeMap<String, Policy>,
    trained: Option<&TrainingInput>,
) -> Result<(Plan, LogInput)> {
    let mut contenders = Contenders::of(evaluate, saved, trained)?;
    let mut log = evaluate.log.clone();
    log.goal = log.goal.or(contenders.goal);
    // Models need a feature, and rules may read none.
    let constant = derived_column("no feature");
    contenders.derived.insert(constant.clone(), "0".into());

    let mut plan = experiment_plan(job, &log, &contenders.derived)?;
    for (terms, derived) in &contenders.terms {
        plan = plan.with_terms(terms, &log.input, derived)?;
    }
    let source = ExperimentSource::open(job, storage, &log, listing, &plan)?;
    let of_policies = contenders.features(&source.header)?;
    if log.features.is_empty() {
        log.features = default_features(&log, &source.header, &plan, &of_policies);
    }
    if log.features.is_empty() {
        log.features.push(constant);
    }
    for column in contenders.categories {
        log.input.types.entry(column).or_insert(ColumnType::Category);
    }

    let input = LogInput {
        rows: source.select(&log, None, of_policies)?,
        contenders: contenders.list,
    };
    Ok((plan, input))
}
