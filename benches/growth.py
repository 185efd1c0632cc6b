"""How time and memory grow with rows and features."""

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
        print(f"Train a forest on {rows:,} rows: {run.seconds:.1f} s, {run.mebibytes} MiB", flush=True)
    for millions in [5, 50]:
        run = ours(product.scoring(copies(millions, second), policy=str(first / "out")), second, runs=1)
        print(f"Score {millions}M rows: {run.seconds:.1f} s, {run.mebibytes} MiB", flush=True)


def by_features(folder: Path) -> None:
    """On raw outcomes, so that no baseline is fitted and every level is one of the tree's."""
    learner = {"kind": "Tree", "criterion": "Euclidean", "maxDepth": 6, "maxBins": 32}
    for features in [10, 100, 1000]:
        job = product.command(product.training(file(500_000, features=features), learner=learner), folder)[2]
        plan = process([os.environ["POLICYJOB"], "explain", "--analyze", job, "--threads", "2"]).printed
        seconds = sum(map(float, re.findall(r"(?:Count|Search) .* ([\d.]+) s\)", plan)))
        print(f"Split search over {features} features: {seconds:.2f} s of tasks", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        by_rows(Path(one), Path(other))
        by_features(Path(one))
