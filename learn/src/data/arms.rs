//! Finding the arm that a job file means.
//!
//! kubectl reads YAML 1.1, so `control: No` arrives as `false` and `control: 1.0` as `1`. A name therefore matches
//! by exact text, else by its boolean or numeric value where exactly one arm has that value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::text::tidy;
use crate::phrase::{list, quote, suggestion};
use crate::{Invalid, refuse};

/// An arm's place in name order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ArmId(pub u8);

impl ArmId {
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// The number or boolean that YAML 1.1 makes of a name.
fn yaml_value(name: &str) -> Option<f64> {
    let is_one_of = |words: [&str; 4]| words.iter().any(|word| name.eq_ignore_ascii_case(word));
    match name.parse::<f64>() {
        Ok(number) if !number.is_nan() => Some(number),
        _ if is_one_of(["true", "yes", "y", "on"]) => Some(1.0),
        _ if is_one_of(["false", "no", "n", "off"]) => Some(0.0),
        _ => None,
    }
}

/// The arm that `wanted`, the value of the job's `field`, names.
pub fn find(field: &str, wanted: &str, arms: &[String]) -> Result<Option<ArmId>, Invalid> {
    let with_ids = || (0..=u8::MAX).map(ArmId).zip(arms);
    if let Some((id, _)) = with_ids().find(|(_, arm)| *arm == wanted) {
        return Ok(Some(id));
    }

    let Some(value) = yaml_value(wanted) else {
        return Ok(None);
    };
    let of_value: Vec<_> = with_ids().filter(|(_, arm)| yaml_value(arm) == Some(value)).collect();
    match of_value.as_slice() {
        [] => Ok(None),
        [(id, _)] => Ok(Some(*id)),
        several => refuse!(
            "{field}: {wanted} could mean any of {}; write the one that you mean, in quotes",
            list(several.iter().map(|(_, arm)| quote(arm)))
        ),
    }
}

/// The settings of a job's `field` by arm, and not by name.
pub(crate) fn keyed<T: Clone>(
    field: &str,
    settings: &BTreeMap<String, T>,
    arms: &[String],
) -> Result<BTreeMap<ArmId, T>, Invalid> {
    let mut names = BTreeMap::new();
    let mut by_arm = BTreeMap::new();
    for (name, setting) in settings {
        let Some(arm) = find(field, &tidy(name), arms)? else {
            refuse!(
                "{field}: there is no arm {}\n  the arms are: {}{}",
                quote(name),
                list(arms.iter().map(|arm| quote(arm))),
                suggestion(name, arms.iter().map(String::as_str))
            );
        };
        if let Some(other) = names.insert(arm, name) {
            refuse!(
                "{field}: {} and {} both name the arm {}",
                quote(other),
                quote(name),
                quote(&arms[arm.index()])
            );
        }
        by_arm.insert(arm, setting.clone());
    }
    Ok(by_arm)
}

/// `score_` and the arm's name in lower case, with `_` for each run of other characters.
fn unnumbered_score_column(arm: &str) -> String {
    let mut name = String::new();
    for character in arm.to_lowercase().chars() {
        if character.is_alphanumeric() {
            name.push(character);
        } else if !name.ends_with('_') {
            name.push('_');
        }
    }
    format!("score_{name}")
}

/// The score column of each arm. Where two would share a name, the later gets a number that no other arm's name has.
pub fn score_columns(arms: &[String]) -> Vec<String> {
    let unnumbered: Vec<String> = arms.iter().map(|arm| unnumbered_score_column(arm)).collect();
    let mut columns = Vec::new();
    for name in &unnumbered {
        let mut column = name.clone();
        let mut number = 1;
        while columns.contains(&column) || (number > 1 && unnumbered.contains(&column)) {
            number += 1;
            column = format!("{name}_{number}");
        }
        columns.push(column);
    }
    columns
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(arms: &[&str]) -> Vec<String> {
        arms.iter().map(|&arm| arm.into()).collect()
    }

    #[test]
    fn a_name_that_yaml_changed_still_finds_its_arm() {
        assert_eq!(find("f", "false", &names(&["No", "Yes"])), Ok(Some(ArmId(0))));
        assert_eq!(find("f", "1", &names(&["0.0", "1.0"])), Ok(Some(ArmId(1))));
        assert_eq!(find("f", "01", &names(&["01", "1"])), Ok(Some(ArmId(0))));
        assert_eq!(find("f", "maybe", &names(&["No", "Yes"])), Ok(None));
        assert!(
            find("f", "false", &names(&["No", "Off"]))
                .unwrap_err()
                .0
                .contains("\"No\", \"Off\"")
        );
    }

    #[test]
    fn colliding_score_columns_are_numbered() {
        let columns = score_columns(&names(&["A b", "Mens E-Mail", "a-b", "a_b_2"]));
        assert_eq!(
            columns,
            ["score_a_b", "score_mens_e_mail", "score_a_b_3", "score_a_b_2"]
        );
    }
}
