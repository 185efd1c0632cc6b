//! `where`, `derive` and the decision's terms: SQL expressions, parsed and evaluated by DataFusion.
//!
//! A column of text has no type of its own, and the same rows must give the same bits from any format. So [`typing`]
//! reads each column as the expression uses it, and every number is a double.

mod catalogue;
mod formula;
mod functions;
mod inference;
mod prune;
pub(crate) mod syntax;
mod types;
mod typing;
mod udfs;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema};
use datafusion_common::{DFSchema, DataFusionError, Result as DataFusionResult};
use datafusion_expr::Expr;
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion_sql::sqlparser::ast;
use policyjob_learn::Invalid;
use policyjob_learn::decision::terms::TermKind;
use policyjob_learn::phrase::{quote, shorten};

use self::catalogue::Catalogue;
pub(crate) use self::formula::read_formula;
pub(crate) use self::prune::ColumnBound;
pub use self::prune::ColumnRange;
pub use self::types::Type;
use self::typing::TypedExpr;

const MAX_ERROR_CHARS: usize = 400;

/// One SQL expression, ready to be evaluated.
pub(crate) struct Expression {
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
        let untyped = plan_logical(syntax::parse(sql)?).map_err(invalid)?;
        let TypedExpr { expression, inputs } = typing::assign_types(&untyped, wanted)?;
        let schema = input_schema(&inputs);
        let physical = plan_physical(&expression, &schema).map_err(invalid)?;

        Ok(Self {
            sql: sql.into(),
            inputs,
            typed: expression,
            schema,
            physical,
        })
    }

    pub(crate) fn of_term(sql: &str, kind: TermKind) -> Result<Self, Invalid> {
        let wanted = match kind {
            TermKind::Amount => Some(Type::Number),
            TermKind::Condition => Some(Type::Boolean),
            TermKind::Arm => None,
        };
        Self::new(sql, wanted)
    }

    /// Its value for each of `rows`, given an array for each of its inputs.
    pub(crate) fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef, Invalid> {
        self.compute(inputs, rows)
            .map_err(|error| Invalid(format!("cannot compute {}: {}", quote(&self.sql), invalid(error))))
    }

    fn compute(&self, inputs: Vec<ArrayRef>, rows: usize) -> DataFusionResult<ArrayRef> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), inputs, &options)?;
        self.physical.evaluate(&batch)?.into_array(rows)
    }

    /// Whether a condition can hold for a row whose inputs lie within the given bounds.
    pub(crate) fn may_hold(&self, bounds: &[Option<ColumnRange>]) -> bool {
        prune::may_hold(&self.typed, bounds)
    }

    /// Bounds that every row which meets a condition keeps to.
    pub(crate) fn bounds(&self) -> Vec<ColumnBound> {
        prune::bounds(&self.typed, &self.inputs)
    }
}

/// DataFusion's form of a parsed expression, in which no column has a type yet.
fn plan_logical(parsed: ast::Expr) -> DataFusionResult<Expr> {
    let fields: Vec<Field> = syntax::columns(&parsed)
        .into_iter()
        .map(|name| Field::new(name, DataType::Null, true))
        .collect();
    let schema = DFSchema::try_from(Schema::new(fields))?;

    let catalogue = Catalogue::new();
    let options = ParserOptions::new().with_enable_ident_normalization(false);
    SqlToRel::new_with_options(&catalogue, options).sql_to_expr(parsed, &schema, &mut PlannerContext::new())
}

fn input_schema(inputs: &[(String, Type)]) -> Arc<Schema> {
    let fields: Vec<Field> = inputs
        .iter()
        .enumerate()
        .map(|(index, (_, kind))| Field::new(typing::input_name(index), kind.arrow(), true))
        .collect();
    Arc::new(Schema::new(fields))
}

fn plan_physical(typed: &Expr, schema: &Arc<Schema>) -> DataFusionResult<Arc<dyn PhysicalExpr>> {
    let schema = DFSchema::try_from(schema.clone())?;
    create_physical_expr(typed, &schema, &Default::default(), &Default::default())
}

/// The first line of DataFusion's message.
fn invalid(error: DataFusionError) -> Invalid {
    let message = error.strip_backtrace();
    let first_line = message.lines().next().unwrap_or_default();
    Invalid(shorten(first_line, MAX_ERROR_CHARS))
}
