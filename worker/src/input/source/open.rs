//! Opening an input: its own table and those that it joins, each checked against the others.

use std::collections::BTreeSet;

use policyjob_learn::data::text::fold;
use policyjob_learn::phrase::count;
use policyjob_learn::refuse;
use policyjob_protocol::failure::Result;
use policyjob_protocol::input::{Input, InputFormat};

use super::Source;
use super::builder::{OpenRequest, open_table};
use super::join::OpenedJoin;
use super::table::Listing;
use crate::input::MAX_SPLITS;
use crate::input::plan::Plan;
use crate::input::schema::header::Header;
use crate::storage::Storage;

/// An input split is cut smaller by its own size again for each so many columns that joins add to its rows.
const JOINED_COLUMNS_PER_SPLIT: u64 = 16;

impl Source {
    /// Reads the files' schemas and cuts them into input splits of about `split_bytes`, in order.
    ///
    /// `hints` are names that the files probably have, which help to find a header below a title.
    pub fn open(
        storage: &Storage,
        listing: &Listing,
        input: &Input,
        plan: Plan,
        hints: &[String],
        split_bytes: u64,
    ) -> Result<(Self, Header)> {
        let mut hints = hints.to_vec();
        hints.extend(
            input
                .joins
                .iter()
                .flat_map(|join| &join.keys)
                .map(|key| key.left.clone()),
        );

        // The joined tables come first, since their columns say which conditions must wait for them.
        let mut joins = Vec::new();
        for (place, (join, listing)) in input.joins.iter().zip(&listing.joined).enumerate() {
            let field = format!("{}.join[{place}]", plan.field);
            let keys = join.keys.iter().map(|key| key.right.clone());
            let request = OpenRequest {
                storage,
                listing,
                input: &join.table,
                hints: &keys.chain(hints.iter().cloned()).collect::<Vec<_>>(),
                split_bytes,
            };
            let plan = Plan::logical(&field, &join.table, &Default::default())?.pushed_down();
            let (source, header) = open_table(request, plan)?;
            source.require_columns(&header, &source.plan.steps)?;
            joins.push(OpenedJoin::new(join, source, header)?);
        }

        let joined: BTreeSet<String> = joins
            .iter()
            .flat_map(OpenedJoin::names)
            .map(|name| fold(name))
            .collect();
        let request = OpenRequest {
            storage,
            listing,
            input,
            hints: &hints,
            split_bytes: split_bytes.div_ceil(1 + joined.len() as u64 / JOINED_COLUMNS_PER_SPLIT),
        };
        let plan = if joins.is_empty() {
            plan
        } else {
            plan.with_joins_placed(joined)
        };
        let (mut source, mut header) = open_table(request, plan)?;
        source.check_has_rows()?;
        for join in joins {
            source.joins.push(join.bind(&mut header)?);
        }
        Ok((source, header))
    }

    fn check_has_rows(&self) -> Result<()> {
        match self.files.first() {
            _ if !self.splits.is_empty() => Ok(()),
            Some(file) if !self.plan.is_filtered() => refuse!(
                "{}: {} is empty: it has column names but no rows",
                self.plan.field,
                file.table_file.pinned.address
            ),
            _ => Err(self.empty()),
        }
    }

    pub(super) fn check_opened(&self, input: &Input) -> Result<()> {
        let field = &self.plan.field;
        let has_workbook = self.files.iter().any(|file| file.format.kind == InputFormat::Workbook);
        if input.sheet.is_some() && !has_workbook && !self.files.is_empty() {
            refuse!("{field}.sheet: none of the files is a workbook");
        }
        if self.splits.len() > MAX_SPLITS {
            refuse!(
                "{field}: the files make {} splits, and one job reads at most {}",
                count(self.splits.len() as u64),
                count(MAX_SPLITS as u64)
            );
        }
        Ok(())
    }
}
