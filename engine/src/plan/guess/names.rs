//! The names that treatments, controls and outcomes usually have, each list with the likeliest first.

pub(crate) const TREATMENTS: &[&str] = &[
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
pub(crate) const CONTROLS: &[&str] = &[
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
pub(crate) const OUTCOMES: &[&str] = &[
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

/// The words of a name, in lower case.
pub(crate) fn words(name: &str) -> impl Iterator<Item = String> {
    name.split(|letter: char| !letter.is_alphanumeric())
        .map(str::to_lowercase)
}

/// How well a name fits a list: 0 if not at all, and higher for an earlier entry.
///
/// A name that is an entry scores above every name that only has one among its words.
pub(crate) fn likeness(name: &str, known: &[&str]) -> usize {
    let rank = |word: &str| {
        let index = known.iter().position(|entry| *entry == word)?;
        Some(known.len() - index)
    };
    match rank(&name.to_lowercase()) {
        Some(rank) => known.len() + rank,
        None => words(name).filter_map(|word| rank(&word)).max().unwrap_or(0),
    }
}

/// Whether the whole name is an entry of the list.
pub(crate) fn is_listed(name: &str, known: &[&str]) -> bool {
    known.contains(&name.to_lowercase().as_str())
}
