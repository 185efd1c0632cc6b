//! Which column is the treatment, and which of its values the control.

use std::cmp::Reverse;

use policyjob_learn::limits;

use super::names::{
    AFTER_TREATMENT, BEFORE_TREATMENT, CONTROLS, DATA_SPLITS, LIKELY_CONTROLS, LIKELY_TREATMENTS, TREATMENTS, has_word,
    is_listed,
};
use super::{RoleGuess, SampledColumn};

pub(super) const MIN_ARMS: usize = 2;

/// How much a column looks like the treatment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum TreatmentEvidence {
    None,
    /// Enough to list it early, and not to choose it.
    Hint,
    Likely,
    Plain,
}

fn evidence(column: &SampledColumn) -> TreatmentEvidence {
    let name = &column.name;
    let has_plain_control = column.values.keys().any(|value| has_word(value, CONTROLS));
    let is_count = column.numbers.is_some() && column.values.len() > MIN_ARMS;
    let has_control = control(column).sure().is_some() && !is_count;

    let has_value = |known| column.values.keys().any(|value| is_listed(value, known));
    let is_data_split = has_value(DATA_SPLITS) && has_value(&["holdout"]);
    if is_data_split || has_word(name, BEFORE_TREATMENT) || has_word(name, AFTER_TREATMENT) {
        TreatmentEvidence::None
    } else if is_listed(name, TREATMENTS) || has_plain_control {
        TreatmentEvidence::Plain
    } else if has_control && (has_word(name, TREATMENTS) || is_listed(name, LIKELY_TREATMENTS)) {
        TreatmentEvidence::Likely
    } else if has_word(name, TREATMENTS) || has_word(name, LIKELY_TREATMENTS) {
        TreatmentEvidence::Hint
    } else {
        TreatmentEvidence::None
    }
}

/// Sure of a column only if it has a treatment's name or a control's value, and no other has as much.
pub(super) fn find<'a>(columns: &[&'a SampledColumn]) -> RoleGuess<&'a SampledColumn> {
    let mut candidates = columns.to_vec();
    candidates.retain(|column| (MIN_ARMS..=limits::ARMS).contains(&column.values.len()) && !column.has_fractions());
    candidates.sort_by_cached_key(|column| Reverse(evidence(column)));

    let evidence_at = |place: usize| {
        candidates
            .get(place)
            .map_or(TreatmentEvidence::None, |column| evidence(column))
    };
    if evidence_at(0) >= TreatmentEvidence::Likely && evidence_at(1) < evidence_at(0) {
        RoleGuess::Sure(candidates[0])
    } else {
        RoleGuess::Open(candidates)
    }
}

/// Sure of an arm only if it alone is named like a control.
pub(super) fn control(treatment: &SampledColumn) -> RoleGuess<&str> {
    let arms = || treatment.values.keys().map(String::as_str);
    let signs: [&dyn Fn(&str) -> bool; 5] = [
        &|arm| is_listed(arm, CONTROLS),
        &|arm| has_word(arm, CONTROLS),
        &|arm| is_listed(arm, LIKELY_CONTROLS),
        &|arm| {
            ["no ", "no_", "no-"]
                .iter()
                .any(|start| arm.to_lowercase().starts_with(start))
        },
        &|arm| is_listed(arm, &["a"]) && is_listed(&treatment.name, &["variant", "bucket"]),
    ];
    for is_control in signs {
        match arms().filter(|arm| is_control(arm)).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return RoleGuess::Sure(only),
            _ => break,
        }
    }
    RoleGuess::Open(arms().collect())
}
