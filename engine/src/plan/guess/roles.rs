//! Each column's role, from what the user has said and what the names and values show.

use policyjob_learn::data::arms;
use policyjob_learn::data::text::fold;
use policyjob_learn::phrase::{list, quote, suggestion};
use policyjob_learn::{Invalid, limits, refuse};

use super::names::{AFTER_TREATMENT, BEFORE_TREATMENT, IDS, has_word};
use super::treatment::MIN_ARMS;
use super::{GivenRoles, RoleGuess, SampledColumn, design, outcome, treatment};

/// A column that is named like an id is one only if, on average, fewer rows than this share a value.
const MAX_ROWS_PER_ID: usize = 20;
/// In fewer rows than this, any column may have no value twice.
const MIN_UNIQUE_ROWS: usize = 100;
/// A column of words with no more distinct values than this is a feature, however few the rows.
const FEW_CATEGORIES: usize = 100;

/// Why a column should not be a feature.
#[derive(Clone, Copy)]
pub(super) enum FeatureDoubt {
    AnotherOutcome,
    AfterTreatment,
    NearlyUnique,
}

pub(super) struct FeatureGuess<'a> {
    pub name: &'a str,
    pub doubt: Option<FeatureDoubt>,
}

pub(super) struct PropensityGuess<'a> {
    pub name: &'a str,
    /// Whether the rows bear out that it is the chance of each one's own arm.
    pub is_confirmed: bool,
}

pub(super) struct ColumnRoles<'a> {
    pub id: Option<&'a SampledColumn>,
    /// The rows that share its value were given their arm together.
    pub cluster: Option<&'a SampledColumn>,
    pub treatment: RoleGuess<&'a SampledColumn>,
    pub control: RoleGuess<&'a str>,
    pub propensity: Option<PropensityGuess<'a>>,
    pub outcome: RoleGuess<&'a SampledColumn>,
    /// All other columns.
    pub features: Vec<FeatureGuess<'a>>,
}

/// The columns that have no role yet, in the file's order.
struct FreeColumns<'a>(Vec<&'a SampledColumn>);

impl<'a> FreeColumns<'a> {
    fn remove(&mut self, taken: Option<&'a SampledColumn>) -> Option<&'a SampledColumn> {
        self.0
            .retain(|column| taken.is_none_or(|taken| taken.name != column.name));
        taken
    }

    /// The column that a flag names.
    fn take_given(&mut self, flag: &str, name: Option<&str>) -> Result<Option<&'a SampledColumn>, Invalid> {
        let Some(name) = name else { return Ok(None) };
        let exact = self.0.iter().find(|column| column.name == name);
        let Some(&column) = exact.or_else(|| self.0.iter().find(|column| fold(&column.name) == fold(name))) else {
            let names = || self.0.iter().map(|column| column.name.as_str());
            refuse!(
                "{flag}: there is no column {}, or it has another role\n  the columns are: {}{}",
                quote(name),
                list(names().map(quote)),
                suggestion(name, names())
            );
        };
        Ok(self.remove(Some(column)))
    }

    fn take_first(&mut self, fits: impl Fn(&SampledColumn) -> bool) -> Option<&'a SampledColumn> {
        self.remove(self.0.iter().copied().find(|column| fits(column)))
    }
}

impl<'a> ColumnRoles<'a> {
    pub fn guess(columns: &'a [SampledColumn], given: &GivenRoles) -> Result<Self, Invalid> {
        let mut free = FreeColumns(columns.iter().collect());
        let given_treatment = free.take_given("--treatment", given.treatment.as_deref())?;
        let given_outcome = free.take_given("--outcome", given.outcome.as_deref())?;
        let given_id = free.take_given("--id", given.id.as_deref())?;

        let treatment = given_treatment.map_or_else(|| treatment::find(&free.0), RoleGuess::Sure);
        let arms = free.remove(treatment.sure());
        let control = match arms {
            Some(arms) => control(arms, given.control.as_deref())?,
            None if given.control.is_some() => refuse!("--control: name its column too, with --treatment"),
            None => RoleGuess::Open(Vec::new()),
        };

        let named_id = || free.take_first(|column| looks_like_id(column) && has_word(&column.name, IDS));
        let id = given_id.or_else(named_id);
        let propensity = free
            .take_first(design::may_be_propensity)
            .map(|column| PropensityGuess {
                name: &column.name,
                is_confirmed: arms.is_some_and(|arms| design::is_own_propensity(column, arms)),
            });

        let from_treatment = columns
            .iter()
            .skip_while(|column| arms.is_none_or(|arms| arms.name != column.name));
        let after = from_treatment
            .filter(|column| free.0.iter().any(|free| free.name == column.name))
            .count();
        let outcome = given_outcome.map_or_else(|| outcome::find(&free.0, after), RoleGuess::Sure);
        free.remove(outcome.sure());

        let id = id.or_else(|| free.take_first(looks_like_id));
        let clusters = free
            .0
            .iter()
            .filter(|column| arms.is_some_and(|arms| design::is_cluster(column, arms)));
        let cluster = clusters
            .min_by_key(|column| column.values.len())
            .copied()
            .filter(|_| given_id.is_none());
        free.remove(cluster);

        let features = free.0.into_iter().map(|column| FeatureGuess {
            name: &column.name,
            doubt: feature_doubt(column, arms.zip(control.sure())),
        });
        Ok(Self {
            features: features.collect(),
            id,
            cluster,
            treatment,
            control,
            propensity,
            outcome,
        })
    }

    /// The outcome, if it is known and can be used as it stands.
    pub fn numeric_outcome(&self) -> Option<&'a SampledColumn> {
        self.outcome.sure().filter(|outcome| outcome.numbers.is_some())
    }

    pub fn open_fields(&self) -> Vec<&'static str> {
        let fields = [
            ("train.treatment.column", self.treatment.sure().is_none()),
            ("train.treatment.control", self.control.sure().is_none()),
            ("train.outcome.column", self.numeric_outcome().is_none()),
            (
                "train.features",
                self.features.iter().all(|feature| feature.doubt.is_some()),
            ),
        ];
        fields
            .into_iter()
            .filter(|(_, is_open)| *is_open)
            .map(|(field, _)| field)
            .collect()
    }
}

fn control<'a>(treatment: &'a SampledColumn, given: Option<&str>) -> Result<RoleGuess<&'a str>, Invalid> {
    let names: Vec<String> = treatment.values.keys().cloned().collect();
    if !(MIN_ARMS..=limits::ARMS).contains(&names.len()) {
        refuse!(
            "--treatment: column {} has {} distinct value(s), and a treatment has {MIN_ARMS} to {}",
            quote(&treatment.name),
            names.len(),
            limits::ARMS
        );
    }
    let Some(given) = given else {
        return Ok(treatment::control(treatment));
    };
    match arms::find("--control", given, &names)?.and_then(|arm| treatment.values.keys().nth(arm.index())) {
        Some(arm) => Ok(RoleGuess::Sure(arm)),
        None => refuse!(
            "--control: no row of column {} is {}\n  found: {}",
            quote(&treatment.name),
            quote(given),
            list(names.iter().map(|name| quote(name)))
        ),
    }
}

/// Numbers that are neither close together, as serial ones are, nor as long as random ids.
fn is_spread_like_a_measure(column: &SampledColumn) -> bool {
    const MAX_RANGE_PER_ROW: f64 = 4.0;
    const MIN_RANDOM_ID: f64 = 1e7;
    let Some(numbers) = &column.numbers else { return false };
    let lowest = numbers.iter().copied().fold(f64::INFINITY, f64::min);
    let highest = numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    highest - lowest > MAX_RANGE_PER_ROW * numbers.len() as f64 && highest < MIN_RANDOM_ID
}

fn looks_like_id(column: &SampledColumn) -> bool {
    let rows = column.cells.len();
    let is_measure = column.has_fractions()
        || is_spread_like_a_measure(column)
        || column.values.keys().all(|value| value.contains(':'));
    let is_unique = column.values.len() == rows && rows >= MIN_UNIQUE_ROWS && !is_measure;
    let is_varied = column.values.len() > (rows / MAX_ROWS_PER_ID).max(1);
    column.is_never_missing() && (is_unique || (has_word(&column.name, IDS) && is_varied))
}

/// `arms` are the treatment and its control, if both are known.
fn feature_doubt(column: &SampledColumn, arms: Option<(&SampledColumn, &str)>) -> Option<FeatureDoubt> {
    let has_many_categories =
        column.numbers.is_none() && column.values.len() > (column.cells.len() / 2).max(FEW_CATEGORIES);
    let has_later_name = has_word(&column.name, AFTER_TREATMENT) && !has_word(&column.name, BEFORE_TREATMENT);
    if outcome::is_named_as_outcome(column) {
        Some(FeatureDoubt::AnotherOutcome)
    } else if has_later_name
        || arms.is_some_and(|(arms, control)| design::varies_only_when_treated(column, arms, control))
    {
        Some(FeatureDoubt::AfterTreatment)
    } else if looks_like_id(column) || has_many_categories {
        Some(FeatureDoubt::NearlyUnique)
    } else {
        None
    }
}
