//! Guessing a job from a sample of its data, for `policyjob init`.

use std::collections::BTreeMap;

use policyjob_learn::phrase::count;
use policyjob_learn::{Invalid, refuse};

const TREATMENTS: [&str; 16] = [
    "treatment",
    "treated",
    "treat",
    "arm",
    "variant",
    "group",
    "segment",
    "coupon",
    "offer",
    "promotion",
    "promo",
    "campaign",
    "message",
    "messages",
    "condition",
    "drug",
];
const CONTROLS: [&str; 11] = [
    "control",
    "placebo",
    "holdout",
    "none",
    "no",
    "untreated",
    "baseline",
    "false",
    "0",
    "ctrl",
    "a",
];
const OUTCOMES: [&str; 17] = [
    "outcome",
    "y",
    "response",
    "responded",
    "target",
    "label",
    "conversion",
    "converted",
    "purchase",
    "bought",
    "visit",
    "click",
    "clicked",
    "spend",
    "revenue",
    "churned",
    "retained",
];

/// A column's values in the sample.
#[derive(Debug, Default)]
pub struct SampledColumn {
    pub name: String,
    pub values: BTreeMap<String, u64>,
    /// Whether every value is a number or a boolean.
    pub numeric: bool,
}

fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|letter: char| !letter.is_alphanumeric())
        .map(str::to_lowercase)
}

/// How well a name fits a list whose first entries are the likeliest: 0 if not at all.
fn likeness(name: &str, known: &[&str]) -> usize {
    let place = |word: String| known.iter().position(|known| *known == word);
    let whole = place(name.to_lowercase()).map(|place| 2 * known.len() - place);
    whole
        .or_else(|| words(name).filter_map(place).min().map(|place| known.len() - place))
        .unwrap_or(0)
}

impl SampledColumn {
    fn control(&self) -> Option<&String> {
        self.values
            .keys()
            .rev()
            .filter(|value| likeness(value, &CONTROLS) > 0)
            .max_by_key(|value| likeness(value, &CONTROLS))
    }

    fn is_id(&self, rows: u64) -> bool {
        let named_so =
            words(&self.name).any(|word| ["id", "uuid", "key"].contains(&word.as_str())) || self.name.ends_with("Id");
        let distinct =
            self.values.len() as u64 == rows && !self.values.keys().any(|value| self.numeric && value.contains('.'));
        self.values.values().sum::<u64>() == rows && (distinct || (named_so && self.values.len() as u64 > rows / 20))
    }
}

/// A YAML string that means exactly this text, also inside a comment.
fn quoted(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(letter) => {
            format!("\\u{:04x}", letter as u32)
        }
        _ => letter.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// A name that Kubernetes takes, from the last part of a path.
fn job_name(path: &str) -> String {
    let stem = path
        .rsplit('/')
        .next()
        .and_then(|file| file.split('.').next())
        .unwrap_or_default();
    let words: Vec<&str> = stem
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let name: String = words.join("-").to_lowercase().chars().take(50).collect();
    if name.is_empty() {
        "policy".into()
    } else {
        name.trim_end_matches('-').into()
    }
}

/// A commented job for the data at `path`, of which `rows` were looked at.
pub fn job(path: &str, columns: &[SampledColumn], rows: u64) -> Result<String, Invalid> {
    let places = || 0..columns.len();
    let id = places()
        .filter(|&place| columns[place].is_id(rows))
        .min_by_key(|&place| !words(&columns[place].name).any(|word| word == "id"));
    let arms = |&place: &usize| (2..=20).contains(&columns[place].values.len()) && Some(place) != id;
    let Some(treatment) = places().filter(arms).max_by_key(|&place| {
        let column = &columns[place];
        let named = likeness(&column.name, &TREATMENTS) > 0;
        let control = column
            .control()
            .filter(|_| named || !column.numeric)
            .map_or(0, |control| likeness(control, &CONTROLS));
        (
            usize::from(named) + usize::from(control > 0),
            control,
            likeness(&column.name, &OUTCOMES) == 0,
            std::cmp::Reverse(place),
        )
    }) else {
        refuse!("no column has 2 to 20 distinct values, so none looks like a treatment")
    };
    let measures = || {
        places().filter(|&place| {
            columns[place].numeric && columns[place].values.len() > 1 && ![id, Some(treatment)].contains(&Some(place))
        })
    };
    let named: Vec<usize> = measures()
        .filter(|&place| likeness(&columns[place].name, &OUTCOMES) > OUTCOMES.len())
        .collect();
    let likely = measures().max_by_key(|&place| {
        (
            likeness(&columns[place].name, &OUTCOMES),
            place == treatment + 1 || place + 1 == treatment,
            place,
        )
    });
    let Some(outcome) = named.iter().copied().find(|&place| place > treatment).or(likely) else {
        refuse!("no other column holds numbers or true and false, so none looks like an outcome")
    };
    let feature = |place: usize| {
        let (column, name) = (&columns[place], quoted(&columns[place].name));
        match () {
            () if named.contains(&place) => format!("      # - {name} # looks like another outcome\n"),
            () if column.is_id(rows) || (!column.numeric && column.values.len() as u64 > rows.max(200) / 2) => {
                format!("      # - {name} # nearly every row has its own\n")
            }
            () => format!("      - {name}\n"),
        }
    };
    let features: String = places()
        .filter(|&place| ![id, Some(treatment), Some(outcome)].contains(&Some(place)))
        .map(feature)
        .collect();
    let (treatment, outcome) = (&columns[treatment], quoted(&columns[outcome].name));
    let largest = || {
        treatment
            .values
            .iter()
            .max_by_key(|(_, rows)| **rows)
            .map(|(arm, _)| arm)
    };
    let control = treatment.control().or_else(largest).cloned().unwrap_or_default();
    let found: String = treatment
        .values
        .iter()
        .map(|(arm, &rows)| format!("      #   {} ({} rows)\n", quoted(arm), count(rows)))
        .collect();
    let costs: Vec<String> = treatment
        .values
        .keys()
        .filter(|arm| **arm != control)
        .map(|arm| format!("{}: 0", quoted(arm)))
        .collect();
    let id = id.map_or(String::new(), |id| {
        format!(
            "    id: {} # rows that share one are one unit\n",
            quoted(&columns[id].name)
        )
    });
    let (name, path, column, control, rows) = (
        job_name(path),
        quoted(path),
        quoted(&treatment.name),
        quoted(&control),
        count(rows),
    );
    Ok(format!(
        r#"# Guessed from {rows} rows. Check the treatment, its control and the outcome, and then: policyjob run THIS_FILE
apiVersion: policyjob.dev/v1
kind: PolicyJob
metadata:
  name: "{name}"
spec:
  train:
    input:
      paths: [{path}]
{id}    treatment:
      column: {column}
      # The arms that were found:
{found}      control: {control}
      assignment: Randomized # Observational, if the arms were not drawn by lot
    outcome:
      column: {outcome}
      goal: Maximize # Minimize, if less is better
    # Keep only what was known before the treatment was given.
    features:
{features}  # decision:
  #   outcomeValue: 1 # money per unit of outcome
  #   costs: {{{}}} # money per row that is given an arm
  score:
    input:
      paths: [{path}] # the rows that need a decision
  output:
    path: "out/{name}"
"#,
        costs.join(", ")
    ))
}
