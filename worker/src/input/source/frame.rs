//! Reading a frame with no job around it: the plan's SQL is compiled once, and serves every frame of one schema.

use std::collections::BTreeSet;

use arrow_schema::{Schema, SchemaRef};
use policyjob_learn::data::text::NULLS;
use policyjob_protocol::failure::Result;

use super::Source;
use crate::input::batch::Batch;
use crate::input::expr::Expression;
use crate::input::formats::{batch_rows, owned_fields, read_slice};
use crate::input::plan::{Plan, PlanStep};
use crate::input::schema::header::{AbsentColumn, Header};
use crate::input::schema::lookup::Projection;
use crate::storage::FrameSlice;

/// What messages call it.
pub const FRAME_NAME: &str = "the frame";

pub(crate) fn frame_header(schema: &Schema, plan: &Plan) -> Header {
    let mut header = Header::default();
    header.derived = plan.derived().map(|(name, _)| name.clone()).collect();
    header.add_file(FRAME_NAME, &owned_fields(schema), AbsentColumn::IsFault);
    header
}

struct ComputedColumn {
    name: String,
    expression: Expression,
    is_term: bool,
}

/// A plan that only derives columns and terms.
pub(crate) struct FramePlan {
    pub schema: SchemaRef,
    names: Vec<String>,
    projection: Projection,
    computed: Vec<ComputedColumn>,
    nulls: Vec<String>,
}

impl FramePlan {
    pub fn new(schema: SchemaRef, header: &Header, plan: Plan, wanted: &BTreeSet<String>) -> Result<Self> {
        let mut source = Source {
            plan,
            ..Source::default()
        };
        source.project(header, wanted)?;

        let mut computed = Vec::new();
        for step in source.plan.steps {
            computed.push(match step {
                PlanStep::Derive { name, sql } => ComputedColumn {
                    name,
                    expression: Expression::new(&sql, None)?,
                    is_term: false,
                },
                PlanStep::Term { field, sql, kind } => ComputedColumn {
                    name: field,
                    expression: Expression::of_term(&sql, kind)?,
                    is_term: true,
                },
                PlanStep::Filter(_) | PlanStep::Limit(_) | PlanStep::Join { .. } => continue,
            });
        }
        let names = Vec::from_iter(source.plan.columns.into_iter().flatten());
        let projection = Projection::new(&schema, &names.iter().map(String::as_str).collect::<Vec<_>>());
        Ok(Self {
            schema,
            names,
            projection,
            computed,
            nulls: NULLS.map(String::from).into(),
        })
    }

    pub fn has_sql(&self) -> bool {
        !self.computed.is_empty()
    }

    pub fn batch_rows(&self) -> usize {
        batch_rows(self.names.len())
    }

    pub fn read(&self, slice: FrameSlice, mut take: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
        read_slice(slice, &self.projection, &mut |stored, rows, locate| {
            let columns = self.names.iter().zip(stored);
            let columns = columns.filter_map(|(name, cells)| Some((name.as_str(), cells?)));
            let mut batch = Batch::new(columns, rows, FRAME_NAME, locate, &self.nulls);
            for column in &self.computed {
                match batch.derive(&column.name, &column.expression) {
                    Err(failure) if column.is_term => return Err(failure.in_field(&column.name)),
                    derived => derived?,
                }
            }
            take(&batch)
        })
    }
}
