"""Other libraries' frames, in and out. None is imported here but PyArrow, for a frame of pandas."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Collection
from typing import Any

from policyjob._errors import UsageError
from policyjob._native import NativeFrame


def _is(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_frame(value: object) -> bool:
    is_column = _is(value, "pandas", "Series") or _is(value, "polars", "Series")
    return _is(value, "polars", "LazyFrame") or (hasattr(type(value), "__arrow_c_stream__") and not is_column)


def _pandas_column(column: Any) -> Any:
    """What Arrow has no plain type for, such as intervals and mixed values, goes as text."""
    pyarrow = importlib.import_module("pyarrow")
    if column.dtype in ("float32", "float64"):
        # NaN is missing as it is, so the values need no copy.
        return pyarrow.array(column.to_numpy())
    kind = column.dtype.categories.dtype if column.dtype == "category" else column.dtype
    if not kind.name.startswith(("interval", "period")):
        with contextlib.suppress(pyarrow.ArrowException, OverflowError):
            return pyarrow.array(column)
    return pyarrow.array(column.astype(object).astype("string"))


def _pandas_table(frame: Any, is_wanted: Callable[[str], bool]) -> Any:
    """An index with a name counts as a column, and one with none does not."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    wanted = [(str(name), column) for name, column in columns if is_wanted(str(name))]
    arrays = [_pandas_column(column) for _, column in wanted]
    return importlib.import_module("pyarrow").table(arrays, names=[name for name, _ in wanted])


def _polars_table(frame: Any) -> Any:
    """It exports these types in forms that are not Arrow's."""
    polars = sys.modules["polars"]
    as_text = {name: polars.String for name, kind in frame.schema.items() if kind in (polars.Null, polars.Int128)}
    return frame.cast(as_text) if as_text else frame


def to_native(frame: Any, needed: Collection[str] = (), id_column: str | None = None) -> NativeFrame:
    """If some columns are `needed`, it may leave out all but those and the id."""
    if not is_frame(frame):
        kind = type(frame).__name__
        raise UsageError(f"a {kind} is no frame; give one of pandas, Polars, PyArrow or DuckDB")
    if _is(frame, "polars", "LazyFrame"):
        frame = frame.collect()
    if _is(frame, "polars", "DataFrame"):
        frame = _polars_table(frame)
    elif _is(frame, "pandas", "DataFrame"):
        # The engine finds a name in another spelling, or lists those that there are.
        takes_all = not needed or not set(needed) <= set(frame.columns)
        id_name = id_column and id_column.lower()
        frame = _pandas_table(frame, lambda name: takes_all or name in needed or name.strip().lower() == id_name)
    return NativeFrame(frame.__arrow_c_stream__())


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
