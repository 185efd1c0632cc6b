//! `where` and `derive`: SQL expressions, parsed and evaluated by DataFusion.
//!
//! A column of text has no type of its own, and the same rows must give the same bits from any format. So [`typing`]
//! reads each column as the expression uses it, and every number is a double.

mod functions;
mod prune;
pub mod syntax;
mod typing;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema};
use datafusion_common::{DFSchema, DataFusionError};
use datafusion_expr::Expr;
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use policyjob_learn::Invalid;
use policyjob_learn::phrase::{quote, shorten};

pub use self::prune::ColumnRange;
pub use self::typing::Type;

fn explain(error: &DataFusionError) -> Invalid {
    Invalid(shorten(error.strip_backtrace().lines().next().unwrap_or_default(), 400))
}

pub struct Expression {
    sql: String,
    /// The columns that it reads, each as some type.
    pub inputs: Vec<(String, Type)>,
    typed: Expr,
    schema: Arc<Schema>,
    physical: Arc<dyn PhysicalExpr>,
}

impl Expression {
    /// `wanted` is the type of its value; without one, it has whichever comes naturally.
    pub fn new(sql: &str, wanted: Option<Type>) -> Result<Self, Invalid> {
        let syntax = syntax::parse(sql)?;
        let fields = syntax::columns(&syntax)
            .into_iter()
            .map(|name| Field::new(name, DataType::Null, true));
        let untyped = DFSchema::try_from(Schema::new(fields.collect::<Vec<_>>())).map_err(|error| explain(&error))?;
        let catalogue = functions::Catalogue::new();
        let planner =
            SqlToRel::new_with_options(&catalogue, ParserOptions::new().with_enable_ident_normalization(false));
        let planned = planner
            .sql_to_expr(syntax, &untyped, &mut PlannerContext::new())
            .map_err(|error| explain(&error))?;
        let (typed, inputs) = typing::typed(&planned, wanted)?;
        let field =
            |(place, (_, kind)): (usize, &(String, Type))| Field::new(typing::input_name(place), kind.arrow(), true);
        let schema = Arc::new(Schema::new(inputs.iter().enumerate().map(field).collect::<Vec<_>>()));
        let physical = DFSchema::try_from(schema.clone())
            .and_then(|schema| create_physical_expr(&typed, &schema, &Default::default(), &Default::default()))
            .map_err(|error| explain(&error))?;
        Ok(Self {
            sql: sql.into(),
            inputs,
            typed,
            schema,
            physical,
        })
    }

    /// Its value for each of `rows`, given an array for each of its inputs.
    pub fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef, Invalid> {
        let evaluate = || {
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            self.physical
                .evaluate(&RecordBatch::try_new_with_options(
                    self.schema.clone(),
                    inputs,
                    &options,
                )?)?
                .into_array(rows)
        };
        evaluate().map_err(|error| Invalid(format!("cannot compute {}: {}", quote(&self.sql), explain(&error))))
    }

    /// Whether a condition can hold for a row whose inputs lie within the given bounds.
    pub fn may_hold(&self, bounds: &[Option<ColumnRange>]) -> bool {
        prune::may_hold(&self.typed, bounds)
    }
}
