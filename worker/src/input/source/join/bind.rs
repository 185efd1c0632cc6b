//! Checking a join against the columns of its two sides.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use policyjob_learn::phrase::{list, quote};
use policyjob_learn::{Invalid, refuse};
use policyjob_protocol::failure::{Failure, Result};
use policyjob_protocol::input::{Decimal, Join};

use super::aggregate::{Aggregate, AggregateCall};
use super::{BroughtColumn, JoinedTable};
use crate::input::schema::header::{Header, Widened};
use crate::input::schema::lookup::NameLookup;
use crate::input::source::Source;
use crate::input::stored_batch;

/// A join whose right side has been opened, and whose left has not.
pub(in crate::input::source) struct OpenedJoin<'a> {
    join: &'a Join,
    source: Source,
    header: Header,
    /// The columns that it brings, if it has no aggregates.
    brought: Vec<String>,
}

/// A type whose rows can be taken one by one, without a buffer that they all share.
fn compact(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => compact(values),
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    }
}

impl<'a> OpenedJoin<'a> {
    pub(in crate::input::source) fn new(join: &'a Join, source: Source, header: Header) -> Result<Self> {
        let field = &source.plan.field;
        let mut keys = BTreeSet::new();
        for key in &join.keys {
            header.require_stored(&format!("{field}.keys"), &key.right)?;
            keys.extend(header.resolve(&key.right));
        }

        let mut brought: Vec<String> = Vec::new();
        match &join.columns {
            _ if !join.aggregates.is_empty() => {}
            None => brought.extend(
                header
                    .names
                    .iter()
                    .filter(|name| !keys.contains(name.as_str()))
                    .cloned(),
            ),
            Some(names) => {
                let mut seen = BTreeSet::new();
                for name in names {
                    let name = header
                        .resolve(name)
                        .ok_or_else(|| header.unknown(&format!("{field}.columns"), name))?;
                    brought.extend(seen.insert(name).then(|| name.to_owned()));
                }
            }
        }
        Ok(Self {
            join,
            source,
            header,
            brought,
        })
    }

    /// Of the columns that it adds.
    pub(in crate::input::source) fn names(&self) -> impl Iterator<Item = &String> {
        self.brought.iter().chain(self.join.aggregates.keys())
    }

    /// Checks it against the `left` side's header, and adds its columns to that.
    pub(in crate::input::source) fn bind(self, left: &mut Header) -> Result<JoinedTable> {
        for key in &self.join.keys {
            let field = format!("{}.keys", self.source.plan.field);
            if !left.has_stored(&key.left) && left.derived.contains(&key.left) {
                refuse!(
                    "{field}: {} is derived, and joins run before derive; a key must be a stored column",
                    quote(&key.left)
                );
            }
            left.require_stored(&field, &key.left)?;
        }
        self.check_clashes(left)?;

        let mut aggregates = Vec::new();
        for (name, sql) in &self.join.aggregates {
            let field = format!("{}.aggregate, {}", self.source.plan.field, quote(name));
            aggregates.push(
                self.aggregate(left, name, sql)
                    .map_err(|cause| Failure::from(cause).in_field(&field))?,
            );
        }
        for aggregate in &aggregates {
            left.add_joined(
                &Header::default(),
                &Field::new(&aggregate.name, aggregate.data_type(), true),
            );
        }

        let mut brought = Vec::new();
        let mut fields = Vec::new();
        for name in &self.brought {
            let (column, field) = self.brought_column(name, fields.len())?;
            left.add_joined(&self.header, &field);
            brought.push(column);
            fields.push(field);
        }
        Ok(JoinedTable {
            left_keys: self.join.keys.iter().map(|key| key.left.clone()).collect(),
            right_keys: self.join.keys.iter().map(|key| key.right.clone()).collect(),
            is_aggregated: !aggregates.is_empty(),
            brought,
            brought_types: stored_batch::write(&RecordBatch::new_empty(Arc::new(Schema::new(fields))))?,
            aggregates,
            source: self.source,
        })
    }

    fn check_clashes(&self, left: &Header) -> Result<()> {
        let aggregates = NameLookup::new(self.join.aggregates.keys());
        let is_doubled = |name: &str| aggregates.has_in_any_case(name) && !aggregates.is_unambiguous(name);
        let clashes = self.names().filter(|name| left.has_stored(name) || is_doubled(name));
        let clashes = list(clashes.map(|name| quote(name)));
        if clashes.is_empty() {
            return Ok(());
        }
        let way_out = if self.join.aggregates.is_empty() {
            "list the ones to bring in the join's columns"
        } else {
            "give the aggregates other names"
        };
        refuse!(
            "{}: both sides have columns named {clashes}\n  {way_out}",
            self.source.plan.field
        )
    }

    fn aggregate(&self, left: &Header, name: &str, sql: &str) -> Result<Aggregate, Invalid> {
        let is_shared_key = |column: &str| {
            let is_named = |name: &str| NameLookup::new([name]).find(column).is_some();
            self.join
                .keys
                .iter()
                .any(|key| is_named(&key.left) && is_named(&key.right))
        };
        let is_left = |column: &str| {
            let is_left = left.has_stored(column) && !is_shared_key(column);
            if is_left && self.header.has_stored(column) {
                refuse!("both sides have a column {}; rename one", quote(column));
            }
            let side = if is_left { left } else { &self.header };
            let checked = side.require_stored("in its SQL", column);
            checked
                .map(|()| is_left)
                .map_err(|failure| Invalid(failure.to_string()))
        };

        let call = AggregateCall::parse(sql)?;
        let is_date = call.extreme_of().is_some_and(|column| self.holds_dates(left, column));
        call.bind(name, is_date, is_left)
    }

    fn holds_dates(&self, left: &Header, column: &str) -> bool {
        let is_date = |kind: &DataType| matches!(kind, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..));
        let mut spellings = self
            .source
            .files
            .iter()
            .filter_map(|file| self.source.spelling(file, column));
        self.header.types(column).chain(left.types(column)).any(is_date) || spellings.any(|spelling| spelling.has_dates)
    }

    fn brought_column(&self, name: &str, place: usize) -> Result<(BroughtColumn, Field)> {
        // A column that cannot be used is refused where the job uses it.
        let (widened, data_type) = match (self.header.widened("", name), self.header.types(name).next()) {
            (Ok(same @ (Widened::Same | Widened::Uuid)), Some(data_type)) => (same, compact(data_type)),
            (Ok(Widened::Integer), _) => (Widened::Integer, DataType::Int64),
            // A number reads the same from its text, which a cast to another type of number does not promise.
            _ => (Widened::Text, DataType::Utf8),
        };

        let files = self.source.files.iter();
        let mut spellings = files.map(|file| self.source.spelling(file, name));
        let spelling = spellings
            .clone()
            .flatten()
            .min_by_key(|spelling| spelling.is_for_dates_alone);
        let has_commas =
            spelling.is_some_and(|spelling| !spelling.is_for_dates_alone && spelling.decimal == Some(Decimal::Comma));
        let order = spelling.and_then(|spelling| spelling.order);
        let orders_differ = spellings
            .clone()
            .flatten()
            .any(|other| other.order != order && other.has_dates);
        if orders_differ || (has_commas && spellings.any(|other| other != spelling)) {
            refuse!(
                "{}: column {} is spelt in one way in some files, and in another in others; save them all alike",
                self.source.plan.field,
                quote(name)
            );
        }

        let column = BroughtColumn {
            name: name.into(),
            widened,
            spelling,
            field: place,
        };
        Ok((column, Field::new(name, data_type, true)))
    }
}
