//! `policyjob export`.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use policyjob_learn::export::sql::Dialect;

use super::saved::{OpenedResult, ResultArguments};
use super::text::printable;
use super::{CommandError, print, warn};

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExportFormat {
    /// One expression, whose value is the row's arm
    Sql,
    /// A model with an input for each column, and the outputs action and scores
    Onnx,
}

#[derive(clap::Args)]
pub(crate) struct ExportArguments {
    #[command(flatten)]
    saved: ResultArguments,
    #[arg(long, value_enum, default_value = "sql")]
    format: ExportFormat,
    /// The engine that will run the SQL [default: standard SQL, for SQLite and DuckDB]
    #[arg(long, value_parser = PossibleValuesParser::new(Dialect::ENGINES).try_map(|name| name.parse::<Dialect>()))]
    dialect: Option<Dialect>,
    /// The file to write [default for SQL: standard output]
    #[arg(long, short, value_name = "FILE", required_if_eq("format", "onnx"))]
    output: Option<PathBuf>,
}

pub(crate) fn export(arguments: &ExportArguments) -> Result<(), CommandError> {
    let result = OpenedResult::open(&arguments.saved).map_err(CommandError::Usage)?;
    let (content, caveats) = match (arguments.format, arguments.dialect) {
        (ExportFormat::Sql, dialect) => {
            let sql = result.exporter().sql(dialect.unwrap_or_default())?;
            ((sql.content + "\n").into_bytes(), sql.caveats)
        }
        (ExportFormat::Onnx, None) => {
            let model = result.exporter().onnx()?;
            (model.content, model.caveats)
        }
        (ExportFormat::Onnx, Some(_)) => return Err(CommandError::Usage(anyhow!("--dialect is for --format sql"))),
    };

    for caveat in caveats {
        warn(printable(&caveat));
    }
    match &arguments.output {
        Some(file) => std::fs::write(file, content).with_context(|| format!("cannot write {}", file.display()))?,
        None => print(content)?,
    }
    Ok(())
}
