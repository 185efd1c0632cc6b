"""`predict` gives a scoring job's columns, in the kind of frame that came in."""

import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import awkward
import policyjob


def scores_of_a_job(policy: policyjob.Policy, table: pa.Table, decision: Any = None, **score: Any) -> pa.Table:
    """Through files, as the command would."""
    pyarrow.parquet.write_table(table, "rows.parquet")
    policy.save("policy.json")
    spec = {
        "score": {"input": {"paths": ["rows.parquet"]}, "policy": "policy.json"} | score,
        "decision": decision,
        "output": {"path": "out"},
    }
    policyjob.run({"apiVersion": "policyjob.dev/v1", "kind": "PolicyJob", "metadata": {"name": "x"}, "spec": spec})
    return pyarrow.parquet.read_table("out/latest/scores")


def test_each_kind_of_frame_comes_back_with_the_jobs_scores(result: policyjob.Result, coupons: pa.Table) -> None:
    expected = scores_of_a_job(result.policy, coupons).to_pydict()
    frames = [
        coupons,
        coupons.combine_chunks().to_batches()[0],
        coupons.to_reader(7),
        coupons.to_pandas(),
        pl.DataFrame(coupons),
        pl.LazyFrame(coupons),
        duckdb.from_arrow(coupons),
    ]
    for frame in frames:
        scores = result.policy.predict(frame)
        assert type(scores) is type(frame)
        assert pa.table(scores.collect() if isinstance(scores, pl.LazyFrame) else scores).to_pydict() == expected


@pytest.mark.filterwarnings("ignore::policyjob.PolicyJobWarning")
def test_derived_features_terms_and_single_rows_give_the_jobs_scores() -> None:
    decision = {"costs": {awkward.MAIL: "coalesce(abs(twice) / 50, 0)"}, "eligible": {awkward.CALL: "flag"}}
    policy = awkward.train(
        features=[*awkward.FEATURES, "twice"], derive={"twice": '2 * "order"'}, decision=decision
    ).policy
    table = awkward.later_rows(policy)
    expected = scores_of_a_job(policy, table, keep=[])
    assert policy.predict(table) == expected
    assert [policy.predict(row) for row in table.slice(0, 200).to_pylist()] == expected.slice(0, 200).to_pylist()
    assert policy.predict(table.slice(0, 0)).schema == expected.schema
    assert policy.columns == tuple(sorted(awkward.FEATURES))


@pytest.mark.filterwarnings("ignore::policyjob.PolicyJobWarning")
def test_limits_and_reasons_give_the_jobs_scores_with_its_ties() -> None:
    policy = awkward.policy_of("Tree")
    table = awkward.experiment()
    scores = policy.predict(table, budget=20, capacity={awkward.MAIL: 500}, reasons=1)
    expected = scores_of_a_job(policy, table, {"budget": 20, "capacity": {awkward.MAIL: 500}}, reasons=1)
    assert scores == expected.drop_columns(table.column_names)
    assert scores["action"].to_pylist().count(awkward.MAIL) == 500


def test_pandas_keeps_its_index_and_may_hold_anything_else(result: policyjob.Result, coupons: pa.Table) -> None:
    frame = coupons.to_pandas().sample(500, random_state=0).assign(notes=[1, "a"] * 250)
    scores = result.policy.predict(frame)
    assert scores.index.equals(frame.index)
    assert scores["customer"].equals(frame["customer"])
    assert list(result.policy.predict(frame, keep=["age"]))[:2] == ["age", "action"]
    assert list(result.policy.predict(frame.drop(columns="customer")))[0] == "action"
    row = frame.iloc[0].to_dict() | {"age": np.float32(frame["age"].iloc[0])}
    assert result.policy.predict(row) == scores.iloc[0].to_dict()


def test_threads_change_nothing(result: policyjob.Result, coupons: pa.Table) -> None:
    many = pa.concat_tables([coupons] * 5)
    with ThreadPoolExecutor(3) as pool:
        scores = list(pool.map(lambda threads: result.policy.predict(many, threads=threads), [1, 2, 7]))
    assert scores == [pa.concat_tables([result.policy.predict(coupons)] * 5)] * 3


def test_unseen_categories_and_drift_are_warned_of(result: policyjob.Result, coupons: pa.Table) -> None:
    with pytest.warns(policyjob.PolicyJobWarning) as caught:
        result.policy.predict(coupons.to_pandas().assign(region="moon"))
    assert [getattr(warning.message, "code", None) for warning in caught] == ["Drift", "UnseenCategories"]


def test_bad_rows_are_named(result: policyjob.Result, coupons: pa.Table) -> None:
    frame = coupons.to_pandas().astype({"age": str})
    frame.loc[9000, "age"] = "old"
    mistakes = [
        (frame, 'the frame, row 9001, column "age": "old" is not a number'),
        (frame.drop(columns="orders"), 'there is no column "orders" in the frame'),
        (frame.assign(age=1, region=range(len(frame))), 'column "region" holds only numbers'),
        ({"age": [1, 2]}, "a dict is one row"),
        ({}, "no columns"),
    ]
    for rows, message in mistakes:
        with pytest.raises(policyjob.DataError, match=message):
            result.policy.predict(rows)


def test_a_policy_is_saved_and_pickled_whole(result: policyjob.Result, coupons: pa.Table) -> None:
    result.policy.save(Path("folder/policy.json"))
    for copy in (policyjob.Policy.load("folder"), pickle.loads(pickle.dumps(result.policy))):
        assert copy.predict(coupons) == result.policy.predict(coupons)
    Path("folder/policy.json").write_text(Path("folder/policy.json").read_text()[:-9])
    with pytest.raises(policyjob.UsageError, match="truncated"):
        policyjob.Policy.load("folder")


def test_a_policy_of_the_first_release_gives_its_scores() -> None:
    release = Path(__file__).parents[2] / "tests/fixtures/0.1.0"
    scores = policyjob.Policy.load(release / "auto").predict(pd.read_csv(release / "customers.csv"), keep=[])
    stored = pd.read_csv(release / "auto/scores/part-00000.csv", dtype=scores.dtypes.to_dict())
    pd.testing.assert_frame_equal(scores.filter(like="score_"), stored.filter(like="score_"), check_exact=True)


def test_a_policy_scores_in_sparks_map_in_arrow(result: policyjob.Result, coupons: pa.Table, spark: Any) -> None:
    policy = result.policy

    def score(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield policy.predict(batch).select(["customer", "action"])

    found = spark.createDataFrame(coupons).repartition(3).mapInArrow(score, "customer string, action string").collect()
    expected = policy.predict(coupons).to_pydict()
    assert dict(found) == dict(zip(expected["customer"], expected["action"], strict=True))


def test_a_missing_code_does_not_change_the_other_rows() -> None:
    policy = awkward.train(features="order", types={"order": "Category"}, learner={"kind": "Tree"}).policy
    codes = list(range(9))
    whole = policy.predict(pd.DataFrame({"order": codes}))
    assert whole["gain"].nunique() > 1
    pd.testing.assert_frame_equal(policy.predict(pd.DataFrame({"order": [*codes, None]}))[:9], whole)


def test_intervals_lengths_of_time_and_numpys_booleans_are_read_alike_in_frames_and_rows() -> None:
    frame = awkward.experiment().to_pandas()
    frame = frame.assign(band=pd.cut(frame["b0"], 4), wait=pd.to_timedelta(frame["order"], "D"))
    roles: dict[str, Any] = {"treatment": "arm", "control": awkward.CONTROL, "outcome": "amount"}
    features = ["band", "wait", "flag"]
    policy = policyjob.train(
        frame, features=features, types={"flag": "Category"}, learner={"kind": "Tree"}, **roles
    ).policy
    rows = [{name: frame[name].iloc[row] for name in features} for row in range(40)]
    assert [policy.predict(row) for row in rows] == policy.predict(frame[:40]).to_dict("records")


def test_an_empty_frame_of_any_kind_gives_no_scores(result: policyjob.Result, coupons: pa.Table) -> None:
    frames = [
        coupons[:0],
        coupons.to_pandas()[:0],
        pd.DataFrame(columns=coupons.column_names),
        pl.DataFrame(coupons)[:0],
    ]
    assert [len(result.policy.predict(frame)) for frame in frames] == [0] * 4
