"""The Python package: its import, `predict` beside XGBoost, and its SQL in two engines."""

import importlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet

import policyjob
from measure import file
from rivals import FEATURES, boosted_trees

ROLES: dict[str, Any] = {"features": "x*", "treatment": "arm", "control": "control", "outcome": "y", "progress": False}
FOREST = {"kind": "Forest", "trees": 50, "maxDepth": 7}
THREADS = 2


def median_seconds(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def time_import() -> None:
    script = "import time; began = time.perf_counter(); import policyjob; print(time.perf_counter() - began)"
    times = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    print(f"| `import policyjob` | {statistics.median(times):.3f} s |")


def time_predict() -> None:
    table = pyarrow.parquet.read_table(file(1_000_000))
    policy = policyjob.train(table, learner=FOREST, holdout=0, **ROLES).policy
    table = table.select(FEATURES)
    frame: pd.DataFrame = table.to_pandas()

    model = boosted_trees(pd.read_parquet(file(1_000_000)))
    rival = median_seconds(partial(model.inplace_predict, np.ascontiguousarray(frame)), 3)
    print(f"| XGBoost's `inplace_predict`, 1M rows | {rival:.2f} s |")
    for name, rows in [("PyArrow", table), ("Polars", pl.DataFrame(table)), ("pandas", frame)]:
        seconds = median_seconds(partial(policy.predict, rows, threads=THREADS), 5)
        print(f"| `predict`, 1M rows of {name} | {seconds:.2f} s, {rival / seconds:.1f} times as fast |", flush=True)

    batch = table.slice(0, 1).to_batches()[0]
    for name, row in [("a dict", batch.to_pylist()[0]), ("a PyArrow batch", batch), ("a pandas frame", frame[:1])]:
        print(f"| `predict`, one row as {name} | {1e6 * median_seconds(partial(policy.predict, row), 1000):,.0f} µs |")


def time_sql() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "python/tests"))
    engines = importlib.import_module("engines")
    rows = pyarrow.parquet.read_table(file(100_000, 1000), columns=FEATURES)
    policy = policyjob.train(file(1_000_000), **ROLES).policy
    expected = [(arm,) for arm in policy.predict(rows)["action"].to_pylist()]

    with engines.postgres_server() as postgres, duckdb.connect() as duck:
        engines.load_into_postgres(postgres, rows)
        duck.from_arrow(engines.numbered(rows)).create("data")
        runs: list[tuple[str, Any, Any]] = [("PostgreSQL", "postgres", postgres), ("DuckDB", "duckdb", duck)]
        for name, dialect, connection in runs:
            query = engines.query(policy.to_sql(dialect))
            began = time.perf_counter()
            found = connection.execute(query).fetchall()
            seconds = time.perf_counter() - began
            others = sum(arm != wanted for arm, wanted in zip(found, expected, strict=True))
            print(f"| The default learner's SQL in {name}, 100,000 rows | {seconds:.1f} s, {others} other arms |")
    print(policy)


if __name__ == "__main__":
    print("| Work | Time |\n|---|---|")
    time_import()
    time_predict()
    time_sql()
