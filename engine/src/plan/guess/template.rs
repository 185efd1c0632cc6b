//! The text of a guessed job: YAML, with comments on what to check.

use policyjob_learn::phrase::count;

use super::roles::{ColumnRoles, FeatureDoubt, FeatureGuess};

const MAX_NAME_CHARS: usize = 50;

/// Beside the control characters, those that YAML takes for a line break or does not allow.
const ESCAPED_CHARACTERS: [char; 5] = ['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'];

/// A job for the data at `path`, of which `rows` were looked at.
pub fn job_file(path: &str, roles: &ColumnRoles, rows: u64) -> String {
    let name = job_name(path);
    let path = quoted(path);
    let rows = count(rows);
    let treatment = quoted(&roles.treatment.name);
    let control = quoted(roles.control);
    let outcome = quoted(&roles.outcome.name);

    let id_line = match roles.id {
        Some(id) => format!("    id: {} # rows that share one are one unit\n", quoted(&id.name)),
        None => String::new(),
    };
    let feature_lines: String = roles.features.iter().map(feature_line).collect();

    let mut arm_lines = String::new();
    let mut costs = Vec::new();
    for (arm, &arm_rows) in &roles.treatment.values {
        arm_lines += &format!("      #   {} ({} rows)\n", quoted(arm), count(arm_rows));
        if arm != roles.control {
            costs.push(format!("{}: 0", quoted(arm)));
        }
    }
    let costs = costs.join(", ");

    format!(
        r#"# Guessed from {rows} rows. Check the treatment, its control and the outcome, and then: policyjob run THIS_FILE
apiVersion: policyjob.dev/v1
kind: PolicyJob
metadata:
  name: "{name}"
spec:
  train:
    input:
      paths: [{path}]
{id_line}    treatment:
      column: {treatment}
      # The arms that were found:
{arm_lines}      control: {control}
      assignment: Randomized # Observational, if the arms were not drawn by lot
    outcome:
      column: {outcome}
      goal: Maximize # Minimize, if less is better
    # Keep only what was known before the treatment was given.
    features:
{feature_lines}  # decision:
  #   outcomeValue: 1 # money per unit of outcome
  #   costs: {{{costs}}} # money per row that is given an arm
  score:
    input:
      paths: [{path}] # the rows that need a decision
  output:
    path: "out/{name}"
"#
    )
}

/// A doubtful feature is listed in a comment.
fn feature_line(feature: &FeatureGuess) -> String {
    let name = quoted(feature.name);
    match feature.doubt {
        Some(FeatureDoubt::AnotherOutcome) => format!("      # - {name} # looks like another outcome\n"),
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
