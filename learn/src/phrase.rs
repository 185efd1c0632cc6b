//! Pieces of messages: counts, quoted names, bounded lists and suggestions.

const MAX_QUOTED_CHARS: usize = 80;
const MAX_LISTED_ITEMS: usize = 20;

/// Names are compared by this many characters at most, since the time grows with the product of their lengths.
const MAX_COMPARED_CHARS: usize = 200;
/// How similar a name must be to be suggested, from 0 for nothing in common to 1 for equal.
const MIN_SIMILARITY: f64 = 0.6;

/// A count with thousands separators.
pub fn count(value: u64) -> String {
    let digits = value.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A share in percent, to one decimal.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// At most `limit` characters of a text, with a mark where it was cut.
pub fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A user's text in quotes, shortened, with control characters escaped.
pub fn quote(text: &str) -> String {
    format!("{:?}", shorten(text, MAX_QUOTED_CHARS))
}

/// The first items, separated by commas, and how many were left out.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(MAX_LISTED_ITEMS).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", count(more as u64)),
    }
}

/// A further line that offers the name closest to `wanted`, or nothing when none is close.
pub fn suggestion<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let comparable = |text: &str| shorten(text, MAX_COMPARED_CHARS).to_lowercase();
    let wanted = comparable(wanted);

    // Of names that are equally close, this finds the first.
    let closest = names
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&wanted, &comparable(name)), name))
        .min_by(|(first, _), (second, _)| second.total_cmp(first));
    match closest {
        Some((similarity, name)) if similarity >= MIN_SIMILARITY => format!("\n  did you mean {}?", quote(name)),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_have_separators() {
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
    }

    #[test]
    fn only_close_names_are_suggested() {
        assert_eq!(
            suggestion("No Email", ["Mens E-Mail", "No E-Mail"]),
            "\n  did you mean \"No E-Mail\"?"
        );
        assert_eq!(suggestion("placebo", ["Mens E-Mail", "No E-Mail"]), "");
    }
}
