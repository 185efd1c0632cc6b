//! Frames, in and out through Arrow's C stream interface. Their arrays are shared, and not copied.

use std::ffi::CStr;
use std::sync::Arc;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatchIterator, RecordBatchReader};
use arrow_schema::ArrowError;
use policyjob_worker::storage::DataFrame;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::{data_error, other_error};

const STREAM_CAPSULE: &CStr = c"arrow_array_stream";

#[pyclass(frozen, module = "policyjob._native")]
pub(crate) struct NativeFrame(pub Arc<DataFrame>);

impl From<DataFrame> for NativeFrame {
    fn from(frame: DataFrame) -> Self {
        Self(Arc::new(frame))
    }
}

#[allow(unsafe_code)]
fn take_stream(capsule: &Bound<PyCapsule>) -> PyResult<FFI_ArrowArrayStream> {
    let pointer = capsule.pointer_checked(Some(STREAM_CAPSULE))?;
    // SAFETY: by Arrow's protocol, a capsule of this name points to a stream that its consumer may move out.
    Ok(unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) })
}

fn unreadable(error: ArrowError) -> PyErr {
    data_error(format_args!("the frame cannot be read: {error}"))
}

#[pymethods]
impl NativeFrame {
    /// Reads a stream to its end. Its producer may need the GIL on other threads, as DuckDB does.
    #[new]
    fn new(py: Python, capsule: &Bound<PyCapsule>) -> PyResult<Self> {
        let stream = take_stream(capsule)?;
        let mut reader = py
            .detach(|| RecordBatchStreamReader::try_new(stream))
            .map_err(unreadable)?;
        let mut batches = Vec::new();
        while let Some(batch) = py.detach(|| reader.next()) {
            py.check_signals()?;
            batches.push(batch.map_err(unreadable)?);
        }
        Ok(DataFrame::new(reader.schema(), batches).into())
    }

    #[getter]
    fn names(&self) -> Vec<&str> {
        let fields = self.0.schema().fields().iter();
        fields.map(|field| field.name().as_str()).collect()
    }

    /// The same without so many of its first columns.
    fn without_first(&self, columns: usize) -> PyResult<Self> {
        let places: Vec<usize> = (columns..self.0.schema().fields().len()).collect();
        let schema = self.0.schema().project(&places).map_err(other_error)?;
        let batches: Result<_, _> = self.0.batches().iter().map(|batch| batch.project(&places)).collect();
        Ok(DataFrame::new(Arc::new(schema), batches.map_err(other_error)?).into())
    }

    /// The protocol lets a producer pass over the schema that is asked for.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let batches: Vec<_> = self.0.batches().iter().cloned().map(Ok).collect();
        let reader = RecordBatchIterator::new(batches, self.0.schema().clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM_CAPSULE)
    }
}
