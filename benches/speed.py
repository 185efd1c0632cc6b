"""policyjob beside its rivals, on the same files and two threads: speed.py [WORD], where a word picks rows."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import product
from measure import file, ours, process
from worlds import SPEED, draw

FUTURE = 100_000, 1000  # the rows and the seed on which regret is judged
LEARNERS = {
    "forest": {"kind": "Forest", "trees": 50, "maxDepth": 7},
    "tree": {"kind": "Tree", "maxDepth": 6},
    "auto": {},
    "optimal": {"kind": "OptimalTree"},
}


@dataclass
class Result:
    rows_per_second: float
    cell: str


def result(rows: int, seconds: float, mebibytes: int | None, chosen: Path | None = None) -> Result:
    parts = [f"{seconds:.2f} s", *([f"{mebibytes:,} MiB"] if mebibytes else [])]
    if chosen and chosen.exists():
        arms = np.load(chosen) if chosen.is_file() else product.chosen(chosen)
        parts.append(f"regret {draw(SPEED, *FUTURE).regret(arms):.4f}")
    return Result(rows / seconds, ", ".join(parts))


def rival(name: str, rows: int) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        script = str(Path(__file__).with_name("rivals.py"))
        run = process([sys.executable, script, name, str(file(rows)), str(file(*FUTURE)), folder])
        timed = json.loads(next(line for line in run.printed.splitlines() if line.startswith('{"seconds"')))
        # Spark's memory is in processes that are not waited for.
        memory = None if name.startswith("spark") else run.mebibytes
        return result(timed["rows"], timed["seconds"], memory, Path(folder) / "chosen.npy")


@cache
def train(learner: str, rows: int) -> Result:
    """With no holdout, so that it learns from as many rows as a rival does."""
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        spec = product.training(file(rows), holdout=0, learner=LEARNERS[learner])
        run = ours(spec, Path(first), runs=1 if learner == "auto" else 3)
        ours(product.scoring(file(*FUTURE), policy=f"{first}/out"), Path(second), runs=1)
        return result(rows, run.seconds, run.mebibytes, Path(second) / "out")


@cache
def score(rows: int) -> Result:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        ours(product.training(file(1_000_000), holdout=0, learner=LEARNERS["forest"]), Path(first), runs=1)
        run = ours(product.scoring(file(rows), policy=f"{first}/out"), Path(second))
        return result(rows, run.seconds, run.mebibytes)


def score_in_memory() -> Result:
    command = ["cargo", "bench", "--locked", "-p", "policyjob-learn", "--bench", "score", "--", "floats"]
    printed = subprocess.run([*command, "--output-format", "bencher"], capture_output=True, text=True, check=True)
    nanoseconds = re.findall(r"bench:\s+([\d,]+) ns", printed.stdout)[0].replace(",", "")
    return result(1_000_000, float(nanoseconds) / 1e9, None)


def main() -> None:
    million, four, small = 1_000_000, 4_000_000, 100_000
    table = [
        ("Score 1M rows in memory", "XGBoost, one output", 4, "xgboost_in_memory", million, score_in_memory),
        ("Score 4M rows, file to file", "pandas and XGBoost", 3, "xgboost_files", four, lambda: score(four)),
        ("Score 4M rows, file to file", "PySpark, `mapInArrow`", 5, "spark:arrow", four, lambda: score(four)),
        ("Score 4M rows, file to file", "PySpark, `mapInPandas`", 0, "spark:pandas", four, lambda: score(four)),
        ("Score 4M rows, file to file", "PySpark, row UDF, 100,000 rows", 0, "spark:udf", small, lambda: score(four)),
        ("Forest, 1M rows", "LightGBM regression", 2, "lightgbm_regression", million, lambda: train("forest", million)),
        ("Forest, 100,000 rows", "EconML `PolicyForest`", 30, "econml_forest", small, lambda: train("forest", small)),
        ("Forest, 100,000 rows", "YDF, two arms", 30, "ydf_uplift:forest", small, lambda: train("forest", small)),
        ("Forest, 100,000 rows", "causalml", 30, "causalml_forest", small, lambda: train("forest", small)),
        (
            "Tree of depth 6, 1M rows",
            "YDF CART, two arms",
            20,
            "ydf_uplift:tree",
            million,
            lambda: train("tree", million),
        ),
        ("`Auto`, 1M rows", "DR-learner", 1, "dr_learner", million, lambda: train("auto", million)),
        ("`OptimalTree`, 1M rows", "Our forest", 1, "", million, lambda: train("optimal", million)),
    ]
    os.environ |= {"OMP_NUM_THREADS": "2", "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    print("| Work | policyjob | Rival | Its figures | Ratio | Target |\n" + "|---" * 6 + "|")
    for work, name, target, function, rows, measure in table:
        if all(word in work + name for word in sys.argv[1:]):
            own, other = measure(), rival(function, rows) if function else train("forest", rows)
            ratio, wanted = own.rows_per_second / other.rows_per_second, f"{target}×" if target else ""
            print(f"| {work} | {own.cell} | {name} | {other.cell} | {ratio:.1f}× | {wanted} |", flush=True)


if __name__ == "__main__":
    main()
