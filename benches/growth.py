"""How time, memory and traffic grow with rows and features, and time with less memory."""

import os
import re
import tempfile
from pathlib import Path

import product
from measure import file, ours, process

FOREST = {"kind": "Forest", "trees": 50, "maxDepth": 7}


def copies(count: int, folder: Path) -> Path:
    """A folder with the file of a million rows in it so many times."""
    (folder / str(count)).mkdir()
    for index in range(count):
        (folder / str(count) / f"{index}.parquet").symlink_to(file(1_000_000))
    return folder / str(count)


def by_rows(first: Path, second: Path) -> None:
    for rows in [1_000_000, 10_000_000]:
        run = ours(product.training(file(rows), learner=FOREST), first, runs=1)
        allowed = (rows * (3 * 32 + 64) >> 20) + 300
        print(f"Train a forest on {rows:,} rows: {run.seconds:.1f} s, {run.mebibytes} MiB of {allowed}", flush=True)
    for millions in [5, 50]:
        run = ours(product.scoring(copies(millions, second), policy=str(first / "out")), second, runs=1)
        print(f"Score {millions}M rows: {run.seconds:.1f} s, {run.mebibytes} MiB", flush=True)


def by_features(folder: Path) -> None:
    """On raw outcomes, so that no baseline is fitted and every level is one of the tree's."""
    learner = {"kind": "Tree", "criterion": "Euclidean", "maxDepth": 6, "maxBins": 32}
    for features in [10, 100, 1000]:
        job = product.command(product.training(file(500_000, features=features), learner=learner), folder)[2]
        plan = process([os.environ["POLICYJOB"], "explain", "--analyze", job, "--threads", "2"]).printed
        used = re.findall(r"(?:Count|Search) .*\(([\d,]+) tasks, ([\d,]+) bytes shuffled, ([\d.]+) s", plan)
        tasks, shuffled, seconds = (sum(float(row[column].replace(",", "")) for row in used) for column in range(3))
        level = f"{tasks / 6:.0f} tasks and {shuffled / 6 / 2**20:.1f} MiB shuffled"
        print(f"Split search over {features} features: {seconds:.2f} s of tasks; for a level, {level}", flush=True)


def by_memory(folder: Path) -> None:
    """At 256 MiB, no worker's cache holds the rows, and the four together do."""
    for memory in ["4Gi", "256Mi"]:
        (folder / memory).mkdir()
        job = product.command(product.training(file(1_000_000), holdout=0, learner={"trees": 100}), folder / memory)[2]
        run = process(["env", f"POLICYJOB_MEMORY={memory}", os.environ["POLICYJOB"], "run", job, "--workers", "4"])
        print(f"Boost on 1M rows with four workers of {memory}: {run.seconds:.1f} s, {run.mebibytes} MiB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        by_rows(Path(one), Path(other))
        by_features(Path(one))
        by_memory(Path(one))
