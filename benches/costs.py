"""Inputs whose cost could outgrow their size: each at one size and at ten times that."""

import gzip
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import product
from measure import ours

TREE = {"kind": "Tree"}
MEMORY_CAP_MEBIBYTES = 1024


def experiment(rows: int, features: int = 3) -> pa.Table:
    random = np.random.default_rng(1)
    columns = {f"x{index}": random.normal(size=rows).round(4) for index in range(features)}
    treated = random.random(rows) < 0.5
    outcome = (treated * np.sign(columns["x0"]) + random.normal(size=rows)).round(4)
    return pa.table(columns | {"id": np.arange(rows), "arm": np.where(treated, "mail", "control"), "y": outcome})


def job(data: Path, **scoring: list[str]) -> product.Json:
    return product.training(data, learner=TREE) | product.scoring(data, **scoring)


def row_groups(data: Path, scale: int) -> product.Json:
    pq.write_table(experiment(200_000 * scale, 10), data, row_group_size=200)
    return job(data)


def sparse_keys(data: Path, scale: int) -> product.Json:
    rows = experiment(20_000 * scale).to_pylist()
    tags = np.random.default_rng(2).integers(0, 9_000 * scale, (len(rows), 3))
    lines = (json.dumps(row | {f"tag{tag}": 1 for tag in own}) for row, own in zip(rows, tags, strict=True))
    data.write_text("\n".join(lines))
    return job(data)


def repeated_text(data: Path, scale: int) -> product.Json:
    rows = 100_000 * scale
    notes = pa.DictionaryArray.from_arrays(np.arange(rows) % 20, [f"{note} " + "word " * 960 for note in range(20)])
    pq.write_table(experiment(rows).append_column("note", notes), data, store_schema=False)
    return job(data, keep=["id", "note"]) | {"output": {"format": "Csv"}}


def large_gzip(data: Path, scale: int) -> product.Json:
    with gzip.open(data, "wb", compresslevel=1) as packed:
        pyarrow.csv.write_csv(experiment(400_000 * scale, 10), packed)
    return job(data)


def nested_between(data: Path, scale: int) -> product.Json:
    pq.write_table(experiment(2000), data)
    spec = job(data)
    spec["train"]["input"]["where"] = "(" * 5 * scale + "(x0 > 0)" + " BETWEEN false AND true)" * 5 * scale
    return spec


CASES: dict[str, Callable[[Path, int], product.Json]] = {
    "1,000 row groups of 200 rows": row_groups,
    "20,000 JSON lines with 9,000 sparse keys": sparse_keys,
    "100,000 rows with a kept text of 4.8 KB, to CSV": repeated_text,
    "400,000 rows in one gzip file": large_gzip,
    "5 nested BETWEENs": nested_between,
}


def aliases_refused(folder: Path, scale: int) -> float:
    """The seconds until a job file is refused whose aliases stand for far more text than any memory holds."""
    levels = "".join(f"k{level}: &k{level} [{', '.join([f'*k{level - 1}'] * 9)}]\n" for level in range(1, 7))
    command = product.command({}, folder)
    (folder / "job.yaml").write_text(f"k0: &k0 {'x' * 10_000 * scale}\n{levels}")
    began = time.perf_counter()
    done = subprocess.run(["prlimit", f"--data={MEMORY_CAP_MEBIBYTES << 20}", *command], capture_output=True)
    assert done.returncode == 2, done.stderr
    return time.perf_counter() - began


def main() -> None:
    for name, make in CASES.items():
        runs = []
        for scale in [1, 10]:
            with tempfile.TemporaryDirectory() as folder:
                runs.append(ours(make(Path(folder) / "data", scale), Path(folder)))
        small, large = runs
        ratio = large.seconds / small.seconds
        print(
            f"| {name} | {small.seconds:.2f} s | {large.seconds:.2f} s | {ratio:.1f} | {large.mebibytes} MiB |",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as folder:
        print("Aliases are refused in", [f"{aliases_refused(Path(folder), scale):.3f} s" for scale in [1, 10]])


if __name__ == "__main__":
    main()
