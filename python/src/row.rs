//! One row as a dict, which spares a server the cost of making a frame.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray, RecordBatch, StringArray};
use arrow_schema::DataType;
use policyjob_worker::input::SECONDS_PER_DAY;
use policyjob_worker::storage::DataFrame;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString};

use crate::errors::{data_error, other_error};

/// A length of time is its days. A value of another type, such as a date, is read as its text would be in a file.
fn cell(name: &str, value: &Bound<PyAny>) -> PyResult<ArrayRef> {
    Ok(if let Ok(number) = value.cast::<PyFloat>() {
        Arc::new(Float64Array::from(vec![number.value()]))
    } else if value.is_none() {
        Arc::new(NullArray::new(1))
    } else if let Ok(truth) = value.cast::<PyBool>() {
        Arc::new(BooleanArray::from(vec![truth.is_true()]))
    } else if value.is_instance_of::<PyInt>()
        && let Ok(whole) = value.extract::<i64>()
    {
        Arc::new(Int64Array::from(vec![whole]))
    } else if let Ok(text) = value.cast::<PyString>() {
        Arc::new(StringArray::from(vec![text.to_str()?]))
    } else if let Ok(truth) = value.extract::<bool>() {
        // It is one of NumPy's.
        Arc::new(BooleanArray::from(vec![truth]))
    } else if let Some(total_seconds) = value.getattr_opt("total_seconds")? {
        let seconds: f64 = total_seconds.call0()?.extract()?;
        let days = (!seconds.is_nan()).then_some(seconds / SECONDS_PER_DAY as f64);
        Arc::new(Float64Array::from(vec![days]))
    } else if value.hasattr("__len__")? {
        let kind = value.get_type().name()?;
        return Err(data_error(format_args!(
            "a dict is one row, and its {name:?} is a {kind}; give many rows as a frame"
        )));
    } else {
        Arc::new(StringArray::from(vec![value.str()?.to_str()?]))
    })
}

pub(crate) fn frame_of_row(row: &Bound<PyDict>) -> PyResult<DataFrame> {
    let mut columns = Vec::with_capacity(row.len());
    for (name, value) in row {
        let name = name.str()?.to_str()?.to_owned();
        let cell = cell(&name, &value)?;
        let is_nullable = true;
        columns.push((name, cell, is_nullable));
    }
    let batch = RecordBatch::try_from_iter_with_nullable(columns).map_err(|_| data_error("the row has no columns"))?;
    Ok(DataFrame::new(batch.schema(), vec![batch]))
}

/// The row of the scores of a frame that [`frame_of_row`] made.
pub(crate) fn row_of_frame<'py>(py: Python<'py>, frame: &DataFrame) -> PyResult<Bound<'py, PyDict>> {
    let row = PyDict::new(py);
    for batch in frame.batches() {
        for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let value = match column.data_type() {
                _ if column.logical_null_count() > 0 => py.None(),
                DataType::Float32 => column.as_primitive::<Float32Type>().value(0).into_py_any(py)?,
                DataType::Float64 => column.as_primitive::<Float64Type>().value(0).into_py_any(py)?,
                DataType::Int64 => column.as_primitive::<Int64Type>().value(0).into_py_any(py)?,
                DataType::Boolean => column.as_boolean().value(0).into_py_any(py)?,
                DataType::Utf8 => column.as_string::<i32>().value(0).into_py_any(py)?,
                other => return Err(other_error(format_args!("a row cannot hold {other}"))),
            };
            row.set_item(field.name(), value)?;
        }
    }
    Ok(row)
}
