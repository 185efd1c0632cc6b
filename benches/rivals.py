"""One rival's run, in a process of its own: rivals.py NAME DATA FUTURE FOLDER. It prints its seconds and its rows.

Imports, and for training the reading of the data, are not timed. A rival that learns a policy for all arms saves the
arms that it chooses for FUTURE in FOLDER.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from worlds import ARMS, Array, codes

TREES, DEPTH, FEATURES = 50, 7, [f"x{index}" for index in range(32)]
Timed = tuple[Callable[[], Any], int]  # the work, which may give a way to choose arms; and its rows


def boosted_trees(table: Any) -> Any:
    import xgboost

    settings = {"max_depth": DEPTH, "max_bin": 64, "nthread": 2}
    return xgboost.train(settings, xgboost.DMatrix(table[FEATURES][:200_000], table["y"][:200_000]), TREES)


def xgboost_in_memory(data: Path, folder: Path) -> Timed:
    table = pd.read_parquet(data)
    model, x = boosted_trees(table), np.ascontiguousarray(table[FEATURES])
    return lambda: model.inplace_predict(x), len(x)


def xgboost_files(data: Path, folder: Path) -> Timed:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(data)
    model = boosted_trees(file.read_row_groups([0, 1]).to_pandas())

    def work() -> None:
        table = pd.read_parquet(data, columns=["id", *FEATURES])
        table[["id"]].assign(score=model.inplace_predict(table[FEATURES])).to_parquet(folder / "scores.parquet")

    return work, file.metadata.num_rows


def spark(style: str, data: Path, folder: Path) -> Timed:
    """Full random trees, walked level by level in NumPy or row by row in Python."""
    import pyarrow
    from pyspark.sql import SparkSession, functions

    rng, branches = np.random.default_rng(0), 2**DEPTH - 1
    feature, limit = rng.integers(32, size=(TREES, branches)), rng.standard_normal((TREES, branches), dtype="f4")
    leaves = rng.random((TREES, branches + 1, 4), dtype="f4")

    def score(table: Any) -> Any:
        x, sums = table[FEATURES].to_numpy("f4").ravel(order="C"), np.zeros((len(table), 4), dtype="f4")
        starts = np.arange(len(table)) * 32
        for tree in range(TREES):
            node = np.zeros(len(table), dtype=np.intp)
            for _ in range(DEPTH):
                node = 2 * node + 2 - (x.take(starts + feature[tree].take(node)) <= limit[tree].take(node))
            sums += leaves[tree].take(node - branches, axis=0)
        return pd.DataFrame({"id": table["id"], "action": sums.argmax(axis=1)} | dict(zip(ARMS, sums.T, strict=True)))

    def by_arrow(batches: Iterator[Any]) -> Iterator[Any]:
        return (pyarrow.RecordBatch.from_pandas(score(batch.to_pandas())) for batch in batches)

    lists = list(zip(feature.tolist(), limit.tolist(), leaves.tolist(), strict=True))

    def by_row(*x: float | None) -> list[float]:
        sums = [0.0] * 4
        for features, limits, scores in lists:
            node = 0
            while node < branches:
                value = x[features[node]]
                node = 2 * node + (1 if value is not None and value <= limits[node] else 2)
            sums = [total + part for total, part in zip(sums, scores[node - branches], strict=True)]
        return sums

    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
    session = builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.memory", "4g").getOrCreate()
    schema = "id long, action long, " + ", ".join(f"{arm} float" for arm in ARMS)

    def work(rows: Any) -> None:
        if style == "udf":
            scored = rows.select("id", functions.udf(by_row, "array<float>")(*FEATURES).alias("scores"))
        elif style == "pandas":
            scored = rows.mapInPandas(lambda tables: map(score, tables), schema)
        else:
            scored = rows.mapInArrow(by_arrow, schema)
        scored.write.mode("overwrite").parquet(str(folder / "scores"))

    rows = session.read.parquet(str(data)).select("id", *FEATURES)
    work(rows.limit(2000))  # starts the Python workers
    return lambda: work(rows), rows.count()


def lightgbm_regression(data: Path, folder: Path) -> Timed:
    import lightgbm

    table = pd.read_parquet(data)
    settings = {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "max_bin": 63, "num_threads": 2, "verbose": -1}
    return lambda: lightgbm.train(settings, lightgbm.Dataset(table[FEATURES], table["y"]), TREES), len(table)


def filled(table: Any) -> Array:
    return np.asarray(table[FEATURES].fillna(-9))


def econml_forest(data: Path, folder: Path) -> Timed:
    from econml.policy import PolicyForest

    table = pd.read_parquet(data)
    got, y = codes(table["arm"])[:, None] == np.arange(4), table["y"].to_numpy(float)[:, None]
    x, values = filled(table), got * (y - y.mean()) / got.mean(axis=0)
    forest = PolicyForest(TREES, max_depth=DEPTH, min_samples_leaf=100, max_features=0.5, n_jobs=2, random_state=0)
    return lambda: (forest.fit(x, values), lambda new: forest.predict(filled(new)))[1], len(table)


def causalml_forest(data: Path, folder: Path) -> Timed:
    from causalml.inference.tree import UpliftRandomForestClassifier

    table = pd.read_parquet(data)
    forest = UpliftRandomForestClassifier(
        control_name="control", n_estimators=TREES, max_depth=DEPTH + 1, max_features=16, n_jobs=2, random_state=0
    )

    def choose(new: Any) -> Array:
        effects = forest.predict(filled(new))
        return np.where(effects.max(axis=1) > 0, effects.argmax(axis=1) + 1, 0)

    x, arms, y = filled(table), table["arm"].to_numpy(str), table["y"].to_numpy(int)
    return lambda: (forest.fit(x, arms, y), choose)[1], len(table)


def ydf_uplift(kind: str, data: Path, folder: Path) -> Timed:
    """YDF takes two arms, so all treatments count as one."""
    import ydf

    table = pd.read_parquet(data)
    table = table[FEATURES].assign(arm=np.where(table["arm"] == "control", 0, 1), y=table["y"].astype(int))
    common = {"label": "y", "uplift_treatment": "arm", "task": ydf.Task.CATEGORICAL_UPLIFT, "num_threads": 2}
    common |= {"min_examples": 100, "max_depth": DEPTH + 1}
    if kind == "forest":
        more = {"num_trees": TREES, "num_candidate_attributes_ratio": 0.5, "compute_oob_performances": False}
        learner = ydf.RandomForestLearner(**common, **more)
    else:
        learner = ydf.CartLearner(**common | {"max_depth": 7})  # it counts the root as a level
    return lambda: (learner.train(table, verbose=0), None)[1], len(table)


def dr_learner(data: Path, folder: Path) -> Timed:
    from metalearners import Learners

    learners = Learners(pd.read_parquet(data), observational=False)

    def work() -> Callable[[Any], Array]:
        model = learners.dr()
        return lambda new: model(new.filter(like="x")).argmax(axis=1)

    return work, len(learners.y)


def main(name: str, data: str, future: str, folder: str) -> None:
    function, *options = name.split(":")
    work, rows = globals()[function](*options, Path(data), Path(folder))
    began = time.perf_counter()
    choose = work()
    print(json.dumps({"seconds": time.perf_counter() - began, "rows": rows}))
    if callable(choose):
        np.save(Path(folder) / "chosen.npy", choose(pd.read_parquet(future)))


if __name__ == "__main__":
    main(*sys.argv[1:])
