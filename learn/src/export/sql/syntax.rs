//! Pieces of SQL text that every engine reads alike.

/// The most terms that are added up inside one pair of brackets.
const TERMS_PER_GROUP: usize = 8;

pub(crate) fn string_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Joins terms in nested groups, since engines limit the depth of an expression.
pub fn sum(terms: &[String]) -> String {
    match terms.len() {
        0 => "0".into(),
        1..=TERMS_PER_GROUP => terms.join("\n+ "),
        length => {
            let groups = terms.chunks(length.div_ceil(TERMS_PER_GROUP));
            let group_sums: Vec<String> = groups.map(|group| format!("({})", sum(group))).collect();
            sum(&group_sums)
        }
    }
}
