//! An input's tables as `policyjob verify` copies them.

use super::Source;
use crate::input::plan::Plan;

/// One table of an input, ready to be read without any other.
pub struct TableCopy {
    pub source: Source,
    /// If the table is all CSV with one delimiter, that. It then has all its rows and columns, as they are written, so
    /// that the spelling of a copy is settled afresh.
    pub csv_delimiter: Option<u8>,
}

impl Source {
    fn only_delimiter(&self) -> Option<u8> {
        let delimiter = self.files.first()?.format.csv_delimiter()?;
        let is_alike = |file: &super::InputFile| {
            file.format.csv_delimiter() == Some(delimiter) && file.table_file.partition_values.is_empty()
        };
        (self.plan.limit().is_none() && self.files.iter().all(is_alike)).then_some(delimiter)
    }

    fn copy(&self, keeps_all_columns: bool) -> TableCopy {
        let mut source = self.clone();
        let csv_delimiter = self.only_delimiter();
        if csv_delimiter.is_some() {
            source.plan = Plan::default();
            source.plan.field.clone_from(&self.plan.field);
        } else {
            source.plan.steps = self.plan.early_steps().to_vec();
            source.plan.columns.take_if(|_| keeps_all_columns);
        }
        TableCopy { source, csv_delimiter }
    }

    /// Its own table, and then each joined one.
    pub fn copies(&self) -> Vec<TableCopy> {
        self.tables().map(|table| table.copy(!self.joins.is_empty())).collect()
    }
}
