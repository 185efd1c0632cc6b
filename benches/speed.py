"""policyjob beside its rivals, on the same files and two threads: speed.py [WORD], where a word picks rows.

causalml takes minutes, so it runs only when it is named.
"""

import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import product
from measure import Run, file, ours, process
from worlds import ARMS, SPEED, draw

SMALL, LARGE, SCORED = 100_000, 1_000_000, 4_000_000
SCRATCH = tempfile.TemporaryDirectory()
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


@cache
def rival(name: str, rows: int) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        script = str(Path(__file__).with_name("rivals.py"))
        run = process([sys.executable, script, name, str(file(rows)), str(file(*FUTURE)), folder])
        timed = json.loads(next(line for line in run.printed.splitlines() if line.startswith('{"seconds"')))
        # Spark's memory is in processes that are not waited for.
        memory = None if name.startswith("spark") else run.mebibytes
        return result(timed["rows"], timed["seconds"], memory, Path(folder) / "chosen.npy")


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


@cache
def trained(learner: str, rows: int, binary: str | None = None) -> tuple[Run, Path]:
    """With no holdout, so that it learns from as many rows as a rival does. It gives the output folder too."""
    folder = new_folder()
    spec = product.training(file(rows), holdout=0, learner=LEARNERS[learner])
    return ours(spec, folder, binary=binary), folder / "out"


@cache
def train(learner: str, rows: int, binary: str | None = None) -> Result:
    run, policy = trained(learner, rows, binary)
    folder = new_folder()
    ours(product.scoring(file(*FUTURE), policy=str(policy)), folder, runs=1)
    return result(rows, run.seconds, run.mebibytes, folder / "out")


@cache
def score(learner: str) -> Result:
    _, policy = trained(learner, LARGE, None)
    run = ours(product.scoring(file(SCORED), policy=str(policy)), new_folder())
    return result(SCORED, run.seconds, run.mebibytes)


@cache
def score_in_memory() -> Result:
    command = ["cargo", "bench", "--locked", "-p", "policyjob-learn", "--bench", "score", "--", "floats"]
    printed = subprocess.run([*command, "--output-format", "bencher"], capture_output=True, text=True, check=True)
    nanoseconds = re.findall(r"bench:\s+([\d,]+) ns", printed.stdout)[0].replace(",", "")
    return result(LARGE, float(nanoseconds) / 1e9, None)


def catboost_like_the_default() -> Result:
    """With as many trees as the default policy, about as many leaves in each, and a score for each arm."""
    policy = json.loads((trained("auto", LARGE, None)[1] / "latest/policy.json").read_text())
    baseline = policy["baseline"]
    trees = policy["trees"] + baseline["rawScore"]["trees"] + baseline["relativeEffects"]["trees"]
    depth = round(math.log2(statistics.mean((len(nodes) + 1) / 2 for nodes in trees)))
    found = rival(f"catboost_files:{len(trees)}:{depth}:{len(ARMS)}", SCORED)
    return replace(found, cell=f"{len(trees)} trees of depth {depth}: {found.cell}")


@dataclass
class Rival:
    name: str
    measure: Callable[[], Result]
    target: float | None = None


def beside(name: str, function: str, rows: int, target: float | None = None) -> Rival:
    return Rival(name, partial(rival, function, rows), target)


def table() -> list[tuple[str, Callable[[], Result], list[Rival]]]:
    catboost = beside("Polars and CatBoost", "catboost_files:50:7:1", SCORED, 1.5)
    in_memory = [
        beside("CatBoost", "catboost_in_memory", LARGE, 1.5),
        beside("oneDAL", "onedal_in_memory", LARGE),
        beside("XGBoost", "xgboost_in_memory", LARGE, 4),
    ]
    forest_files = [
        beside("Polars, only reading the file", "polars_reading", SCORED),
        catboost,
        beside("Polars and oneDAL", "onedal_files", SCORED),
        beside("pandas and XGBoost", "xgboost_files", SCORED, 3),
        beside("PySpark, `mapInArrow`", "spark:arrow", SCORED, 5),
        beside("PySpark, `mapInPandas`", "spark:pandas", SCORED),
        beside("PySpark, row UDF, 100,000 rows", "spark:udf", SMALL),
    ]
    default_files = [catboost, Rival("The same with four outputs", catboost_like_the_default)]
    small_forests = [
        beside("EconML `PolicyForest`", "econml_forest", SMALL, 50),
        beside("YDF, two arms", "ydf_uplift:forest", SMALL, 30),
    ]
    if "causalml" in sys.argv[1:]:
        small_forests.append(beside("causalml", "causalml_forest", SMALL, 30))
    earlier = os.environ.get("POLICYJOB_EARLIER")
    our_forest = Rival(
        "The forest of 0.1.0" if earlier else "Our forest", partial(train, "forest", LARGE, earlier), 1.5
    )
    lightgbm = beside("LightGBM regression", "lightgbm_regression", LARGE, 3)
    cart = beside("YDF CART, two arms", "ydf_uplift:tree", LARGE, 20)
    return [
        ("Score 1M rows in memory, forest", score_in_memory, in_memory),
        ("Score 4M rows, forest", partial(score, "forest"), forest_files),
        ("Score 4M rows, default policy", partial(score, "auto"), default_files),
        ("Forest, 1M rows", partial(train, "forest", LARGE), [lightgbm]),
        ("Forest, 100,000 rows", partial(train, "forest", SMALL), small_forests),
        ("Tree of depth 6, 1M rows", partial(train, "tree", LARGE), [cart]),
        ("`Auto`, 1M rows", partial(train, "auto", LARGE), [beside("DR-learner", "dr_learner", LARGE, 4)]),
        ("`OptimalTree`, 1M rows", partial(train, "optimal", LARGE), [our_forest]),
    ]


def main() -> None:
    os.environ |= {"OMP_NUM_THREADS": "2", "POLARS_MAX_THREADS": "2"}
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    print("| Work | policyjob | Rival | Its figures | Ratio | Target |\n" + "|---" * 6 + "|")
    for work, measure, rivals in table():
        picked = [other for other in rivals if all(word in work + other.name for word in sys.argv[1:])]
        for place, other in enumerate(picked):
            own, theirs = measure(), other.measure()
            ratio = f"{own.rows_per_second / theirs.rows_per_second:.1f}×"
            first_cells = ["", ""] if place else [work, own.cell]
            cells = [*first_cells, other.name, theirs.cell, ratio, f"{other.target}×" if other.target else ""]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with SCRATCH:
        main()
