//! The text of a guessed job: YAML, with comments on what to check.

use policyjob_learn::phrase::{count, shorten};
use policyjob_protocol::input::Input;

use super::names::{HARMS, has_word};
use super::roles::{ColumnRoles, FeatureDoubt, FeatureGuess};
use super::{RoleGuess, SampledColumn};

const MAX_NAME_CHARS: usize = 50;
const MAX_CANDIDATES: usize = 12;
const MAX_SHOWN_VALUES: usize = 4;
const MAX_SHOWN_CHARS: usize = 30;
/// Up to this many units, a fifth of them is too few to evaluate a policy on.
const FEW_UNITS: u64 = 50_000;

/// Beside the control characters, those that YAML takes for a line break or does not allow.
const ESCAPED_CHARACTERS: [char; 5] = ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'];

/// A job for an input, of which `rows` were looked at, which may be `all`. A field that is left empty makes it invalid.
pub(super) fn job_file(input: &Input, roles: &ColumnRoles, rows: u64, all: bool) -> String {
    let units = roles.cluster.map_or(rows, |cluster| cluster.values.len() as u64);
    let folds = if all && units <= FEW_UNITS {
        "    folds: 5 # the experiment is small, so every row both trains and evaluates\n"
    } else {
        ""
    };
    let name = job_name(input.paths.first().map_or("", String::as_str));
    let rows = count(rows);
    let first_step = if roles.open_fields().is_empty() {
        "Check the treatment, its control and the outcome"
    } else {
        "Fill in each field that says CHOOSE"
    };
    let input = input_lines(input);
    let derive = roles.outcome.sure().map(derive_lines).unwrap_or_default();
    let id = id_line(roles);
    let treatment = treatment_lines(roles);
    let outcome = match &roles.outcome {
        RoleGuess::Sure(outcome) if outcome.numbers.is_some() => format!("      column: {}\n", quoted(&outcome.name)),
        RoleGuess::Sure(_) => {
            "      column: # CHOOSE: the outcome is in words, so derive a number above, and name that\n".into()
        }
        RoleGuess::Open(candidates) => open_column("--outcome", candidates),
    };
    let goal = match roles.numeric_outcome() {
        Some(outcome) if has_word(&outcome.name, HARMS) => "Minimize # Maximize, if more is better",
        _ => "Maximize # Minimize, if less is better",
    };
    let has_features = roles.features.iter().any(|feature| feature.doubt.is_none());
    let features_note = if has_features {
        ""
    } else {
        " # CHOOSE: no column is left; join or derive some"
    };
    let features: String = roles.features.iter().map(feature_line).collect();

    let arms = roles
        .treatment
        .sure()
        .into_iter()
        .flat_map(|treatment| treatment.values.keys());
    let treated = arms.filter(|arm| Some(arm.as_str()) != roles.control.sure());
    let costs = treated
        .map(|arm| format!("{}: 0", quoted(arm)))
        .collect::<Vec<_>>()
        .join(", ");
    let keep = match roles.id.zip(roles.cluster) {
        Some((id, cluster)) => format!("    keep: [{}, {}]\n", quoted(&id.name), quoted(&cluster.name)),
        None => String::new(),
    };

    format!(
        r#"# Guessed from {rows} rows. {first_step}, and then: policyjob run THIS_FILE
apiVersion: policyjob.dev/v1
kind: PolicyJob
metadata:
  name: "{name}"
spec:
  train:
    input:
{input}{derive}{id}    treatment:
{treatment}    outcome:
{outcome}      goal: {goal}
{folds}    # Keep only what was known before the treatment was given.
    features:{features_note}
{features}  # decision:
  #   outcomeValue: 1 # money per unit of outcome
  #   costs: {{{costs}}} # money per row that is given an arm
  score:
    input: # the rows that need a decision
{input}{keep}  output:
    path: "out/{name}"
"#
    )
}

fn flow_list(items: &[String]) -> String {
    format!(
        "[{}]",
        items.iter().map(|item| quoted(item)).collect::<Vec<_>>().join(", ")
    )
}

fn input_lines(input: &Input) -> String {
    let mut lines = format!("      paths: {}\n", flow_list(&input.paths));
    if let Some(sheet) = &input.sheet {
        lines += &format!("      sheet: {}\n", quoted(sheet));
    }
    if input.csv.delimiter.is_some() || input.csv.columns.is_some() {
        lines += "      csv:\n";
    }
    if let Some(delimiter) = &input.csv.delimiter {
        lines += &format!("        delimiter: {}\n", quoted(delimiter));
    }
    if let Some(columns) = &input.csv.columns {
        lines +=
            "        # The first line looks like data, so the columns are numbered. If it is a header, remove these.\n";
        lines += &format!("        columns: {}\n", flow_list(columns));
    }
    lines
}

/// For an outcome in words, a derived column for each word that could be the good one.
fn derive_lines(outcome: &SampledColumn) -> String {
    if outcome.numbers.is_some() {
        return String::new();
    }
    let mut lines = "      # derive: # keep the line of the value that counts as a success\n".to_owned();
    for value in outcome.values.keys().take(MAX_CANDIDATES) {
        let sql = format!(
            "\"{}\" = '{}'",
            outcome.name.replace('"', "\"\""),
            value.replace('\'', "''")
        );
        lines += &format!(
            "      #   {}: {}\n",
            quoted(&format!("{} is {value}", outcome.name)),
            quoted(&sql)
        );
    }
    lines
}

fn id_line(roles: &ColumnRoles) -> String {
    match (roles.cluster, roles.id) {
        (Some(cluster), _) => format!(
            "    id: {} # all rows that share one have the same arm, so these {} clusters are the units\n",
            quoted(&cluster.name),
            count(cluster.values.len() as u64)
        ),
        (None, Some(id)) => format!("    id: {} # rows that share one are one unit\n", quoted(&id.name)),
        (None, None) => String::new(),
    }
}

/// An empty `column`, with its candidates below it.
fn open_column(flag: &str, candidates: &[&SampledColumn]) -> String {
    let mut lines = format!("      column: # CHOOSE, and take it out of the features; or run init again with {flag}\n");
    for candidate in candidates.iter().take(MAX_CANDIDATES) {
        let values = match candidate.values.len() {
            ..=MAX_SHOWN_VALUES => {
                let values = candidate
                    .values
                    .keys()
                    .map(|value| quoted(&shorten(value, MAX_SHOWN_CHARS)));
                values.collect::<Vec<_>>().join(", ")
            }
            values => format!("{} values", count(values as u64)),
        };
        lines += &format!("      #   {} ({values})\n", quoted(&candidate.name));
    }
    if candidates.len() > MAX_CANDIDATES {
        lines += &format!("      #   and {} more\n", candidates.len() - MAX_CANDIDATES);
    }
    lines
}

fn treatment_lines(roles: &ColumnRoles) -> String {
    let mut lines = match &roles.treatment {
        RoleGuess::Open(candidates) => open_column("--treatment", candidates),
        RoleGuess::Sure(treatment) => format!(
            "      column: {}\n      # The arms that were found:\n",
            quoted(&treatment.name)
        ),
    };
    for (arm, &rows) in roles.treatment.sure().iter().flat_map(|treatment| &treatment.values) {
        lines += &format!("      #   {} ({} rows)\n", quoted(arm), count(rows));
    }
    lines += &match roles.control.sure() {
        Some(control) => format!("      control: {}\n", quoted(control)),
        None => "      control: # CHOOSE the arm that the others are compared with\n".into(),
    };
    if let Some(propensity) = &roles.propensity {
        let name = quoted(propensity.name);
        lines += &if propensity.is_confirmed {
            format!("      probabilityColumn: {name} # each row's chance of the arm that it got\n")
        } else {
            format!("      # probabilityColumn: {name} # only if it is each row's chance of the arm that it got\n")
        };
    }
    lines + "      assignment: Randomized # Observational, if the arms were not drawn by lot\n"
}

/// A doubtful feature is listed in a comment.
fn feature_line(feature: &FeatureGuess) -> String {
    let name = quoted(feature.name);
    match feature.doubt {
        Some(FeatureDoubt::AnotherOutcome) => format!("      # - {name} # looks like another outcome\n"),
        Some(FeatureDoubt::AfterTreatment) => format!("      # - {name} # looks as if it came after the treatment\n"),
        Some(FeatureDoubt::NearlyUnique) => format!("      # - {name} # nearly every row has its own\n"),
        None => format!("      - {name}\n"),
    }
}

/// A YAML string that means exactly this text, also inside a comment.
fn quoted(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        match letter {
            '"' | '\\' => escaped.extend(['\\', letter]),
            _ if letter.is_control() || ESCAPED_CHARACTERS.contains(&letter) => {
                escaped += &format!("\\u{:04x}", u32::from(letter));
            }
            _ => escaped.push(letter),
        }
    }
    format!("\"{escaped}\"")
}

/// A name that Kubernetes takes, from the last part of a path.
fn job_name(path: &str) -> String {
    let file = path.rsplit_once('/').map_or(path, |(_, file)| file);
    let stem = file.split_once('.').map_or(file, |(stem, _)| stem);
    let words: Vec<&str> = stem
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        return "policy".into();
    }

    let name: String = words.join("-").to_lowercase().chars().take(MAX_NAME_CHARS).collect();
    name.trim_end_matches('-').into()
}
