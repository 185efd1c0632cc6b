//! Pieces of what a terminal shows.

/// A name from the data, with nothing in it that a terminal would obey.
pub(crate) fn printable(name: &str) -> String {
    let mut text = String::new();
    for character in name.chars() {
        if character.is_control() {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

/// Lines of a label and some text, with the texts aligned.
#[derive(Default)]
pub(super) struct AlignedTable {
    rows: Vec<(String, String)>,
}

impl AlignedTable {
    pub fn push(&mut self, label: impl Into<String>, text: impl Into<String>) {
        self.rows.push((label.into(), text.into()));
    }

    pub fn lines(&self) -> Vec<String> {
        let width = self
            .rows
            .iter()
            .map(|(label, _)| label.chars().count())
            .max()
            .unwrap_or(0);
        self.rows
            .iter()
            .map(|(label, text)| format!("  {label:width$}  {text}"))
            .collect()
    }
}
