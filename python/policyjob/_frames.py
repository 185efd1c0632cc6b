"""Other libraries' frames, in and out. None of them is imported unless the caller has done so."""

import importlib
import sys
from collections.abc import Collection
from typing import Any

from policyjob._errors import DataError, UsageError
from policyjob._native import NativeFrame


def _is(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_frame(value: object) -> bool:
    return hasattr(type(value), "__arrow_c_stream__") or _is(value, "polars", "LazyFrame")


def _pandas_columns(frame: Any, needed: Collection[str], id_column: str | None) -> Any:
    """An index with a name counts as a column, and one with none does not."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    # Other columns would be converted for nothing, and some cannot be.
    if needed and all(name in frame.columns for name in needed):
        ids = [name for name in frame.columns if str(name).strip().lower() == (id_column or "").lower()]
        frame = frame[list(dict.fromkeys([*needed, *ids]))]
    return frame


def to_native(frame: Any, needed: Collection[str] = (), id_column: str | None = None) -> NativeFrame:
    """If some columns are `needed`, it may leave out all but those and the id."""
    if not is_frame(frame):
        kind = type(frame).__name__
        raise UsageError(f"a {kind} is no frame; give one of pandas, Polars, PyArrow or DuckDB")
    if _is(frame, "polars", "LazyFrame"):
        frame = frame.collect()
    elif _is(frame, "pandas", "DataFrame"):
        frame = _pandas_columns(frame, needed, id_column)
    try:
        stream = frame.__arrow_c_stream__()
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        cause = "; ".join(map(str, error.args))
        raise DataError(f"the frame cannot be read: {cause}", "InvalidInput") from error
    return NativeFrame(stream)


def from_native(scores: NativeFrame, like: Any) -> Any:
    """The scores as the kind of frame that `like` is. Any other kind gets them as an Arrow stream."""
    if _is(like, "pandas", "DataFrame"):
        frame = importlib.import_module("pyarrow").table(scores).to_pandas()
        # A job's `where` may have left rows out.
        return frame.set_axis(like.index) if len(frame) == len(like) else frame
    if _is(like, "polars", "DataFrame"):
        return sys.modules["polars"].DataFrame(scores)
    if _is(like, "polars", "LazyFrame"):
        return sys.modules["polars"].DataFrame(scores).lazy()
    if _is(like, "duckdb", "DuckDBPyRelation"):
        return sys.modules["duckdb"].from_arrow(scores)
    if _is(like, "pyarrow", "Table"):
        return sys.modules["pyarrow"].table(scores)
    if _is(like, "pyarrow", "RecordBatchReader"):
        return sys.modules["pyarrow"].RecordBatchReader.from_stream(scores)
    if _is(like, "pyarrow", "RecordBatch"):
        pyarrow = sys.modules["pyarrow"]
        batches = list(pyarrow.RecordBatchReader.from_stream(scores))
        return batches[0] if len(batches) == 1 else pyarrow.concat_batches(batches)
    return scores
