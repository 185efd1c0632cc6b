"""One rival's run, in a process of its own: rivals.py NAME DATA FUTURE FOLDER. It prints its seconds and its rows.

Imports, and for training the reading of the data, are not timed. Short work is timed as the median of three.
A rival that learns a policy for all arms saves the arms that it chooses for FUTURE in FOLDER.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from worlds import ARMS, Array, codes

TREES, DEPTH, FEATURES = 50, 7, [f"x{index}" for index in range(32)]
THREADS = 2
SHORT_SECONDS = 10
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

    model = boosted_trees(first_rows(data))

    def work() -> None:
        table = pd.read_parquet(data, columns=["id", *FEATURES])
        table[["id"]].assign(score=model.inplace_predict(table[FEATURES])).to_parquet(folder / "scores.parquet")

    return work, pyarrow.parquet.read_metadata(data).num_rows


def first_rows(data: Path) -> Any:
    """Enough to fit a model whose scoring is timed."""
    import polars

    return polars.read_parquet(data, n_rows=200_000).to_pandas()


def oblivious_trees(table: Any, trees: int, depth: int, outputs: int) -> Any:
    import catboost

    loss = "RMSE" if outputs == 1 else "MultiRMSE"
    model = catboost.CatBoostRegressor(
        trees, depth=depth, border_count=63, loss_function=loss, verbose=False, allow_writing_files=False
    )
    labels = np.column_stack([table["y"] * (1 + (codes(table["arm"]) == arm)) for arm in range(outputs)])
    return model.fit(table[FEATURES], labels.squeeze())


def catboost_in_memory(data: Path, folder: Path) -> Timed:
    model = oblivious_trees(first_rows(data), TREES, DEPTH, 1)
    x = np.asfortranarray(pd.read_parquet(data, columns=FEATURES))  # CatBoost is quickest on columns
    return lambda: model.predict(x, thread_count=THREADS), len(x)


def converted_trees(data: Path) -> Any:
    import daal4py

    daal4py.daalinit(THREADS)
    return daal4py.mb.convert_model(boosted_trees(first_rows(data)))


def onedal_in_memory(data: Path, folder: Path) -> Timed:
    model, x = converted_trees(data), np.ascontiguousarray(pd.read_parquet(data, columns=FEATURES))
    return lambda: model.predict(x), len(x)


def with_polars(data: Path, folder: Path, predict: Callable[[Any], Array] | None) -> Timed:
    """Reads the ids and the features, and if there is a model, writes the ids and its scores."""
    import polars

    def work() -> None:
        table = polars.read_parquet(data, columns=["id", *FEATURES])
        if predict:
            scores = predict(table.drop("id")).reshape(len(table), -1)
            table.select("id").hstack(polars.from_numpy(scores)).write_parquet(folder / "scores.parquet")

    return work, polars.scan_parquet(data).select(polars.len()).collect().item()


def polars_reading(data: Path, folder: Path) -> Timed:
    return with_polars(data, folder, None)


def catboost_files(trees: str, depth: str, outputs: str, data: Path, folder: Path) -> Timed:
    model = oblivious_trees(first_rows(data), int(trees), int(depth), int(outputs))
    return with_polars(data, folder, lambda x: model.predict(x.to_numpy(order="fortran"), thread_count=THREADS))


def onedal_files(data: Path, folder: Path) -> Timed:
    model = converted_trees(data)
    return with_polars(data, folder, lambda x: model.predict(x.to_numpy(order="c")))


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
    """With the forest's draws of rows and features, and gradients as small integers."""
    import lightgbm

    table = pd.read_parquet(data)
    settings = {"max_depth": DEPTH, "num_leaves": 2**DEPTH, "max_bin": 63, "num_threads": 2, "verbose": -1}
    settings |= {"bagging_fraction": 0.5, "bagging_freq": 1, "feature_fraction_bynode": 0.5, "use_quantized_grad": True}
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
    times: list[float] = []
    while not times or (times[0] < SHORT_SECONDS and len(times) < 3):
        began = time.perf_counter()
        choose = work()
        times.append(time.perf_counter() - began)
    print(json.dumps({"seconds": statistics.median(times), "rows": rows}))
    if callable(choose):
        np.save(Path(folder) / "chosen.npy", choose(pd.read_parquet(future)))


if __name__ == "__main__":
    main(*sys.argv[1:])
