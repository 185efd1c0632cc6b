"""`train`, `evaluate` and `run` give what the command gives."""

import copy
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

import policyjob
from conftest import COUPONS, EXAMPLES

COMMAND = str(Path(sys.executable).with_name("policyjob"))
ROLES: dict[str, Any] = {"treatment": "coupon", "control": "none", "outcome": "bought"}


def run_command(job: Any, *options: str) -> Any:
    Path("job.yaml").write_text(json.dumps(job))
    return json.loads(subprocess.check_output([COMMAND, "run", "job.yaml", "--json", *options]))["result"]


def test_the_results_job_gives_the_same_policy_in_worker_processes(result: policyjob.Result, coupons: pa.Table) -> None:
    pyarrow.parquet.write_table(coupons, "train.parquet")
    summary = run_command(result.job, "--workers", "2")
    assert summary["policySignature"] == result.policy.signature
    assert json.loads(Path("out/latest/evaluation.json").read_text()) == result.evaluation


def test_run_takes_a_file(result: policyjob.Result) -> None:
    for name in ("coupons.yaml", "coupons-simulated.csv"):
        shutil.copy(EXAMPLES / name, name)
    ran = policyjob.run("coupons.yaml")
    assert ran.policy == result.policy
    assert ran.path == str(Path("out/coupons/latest").resolve())
    assert policyjob.run(Path("coupons.yaml")).summary["reused"]


@pytest.mark.skipif(not os.environ.get("POLICYJOB_TEST_DATA"), reason="needs POLICYJOB_TEST_DATA")
def test_hillstrom_has_the_commands_signature_and_scores() -> None:
    shutil.copy(EXAMPLES / "hillstrom.yaml", ".")
    shutil.copy(Path(os.environ["POLICYJOB_TEST_DATA"]) / "hillstrom.csv", ".")
    summary = json.loads(subprocess.check_output([COMMAND, "run", "hillstrom.yaml", "--json"]))["result"]
    frame = pd.read_csv("hillstrom.csv")
    features = ["recency", "history_segment", "history", "mens", "womens", "zip_code", "newbie", "channel"]
    policy = policyjob.train(frame, features=features, treatment="segment", control="No E-Mail", outcome="visit").policy
    assert policy.signature == summary["policySignature"]
    scores = policy.predict(frame)
    pd.testing.assert_frame_equal(scores, pd.read_parquet("out/hillstrom/latest/scores")[scores.columns])


def test_every_kind_of_frame_gives_the_same_policy(result: policyjob.Result, coupons: pa.Table) -> None:
    shuffled = coupons.to_pandas().sample(frac=1, random_state=0)
    frames = [
        shuffled.astype({"region": "category", "orders": "Int32"}),
        shuffled.set_index("customer"),
        pd.concat([shuffled, *[pd.Series([1, "a"], name="unused")] * 2], axis=1),
        pl.DataFrame(coupons).with_columns(empty=None, wide=pl.lit(1, pl.Int128)),
        pl.DataFrame(coupons).cast({"region": pl.Categorical}).lazy(),
        duckdb.from_df(shuffled),
        pa.RecordBatchReader.from_batches(coupons.schema, coupons.to_batches(max_chunksize=7)),
        [coupons.slice(0, 100), coupons.slice(100)],
    ]
    for frame in frames:
        assert policyjob.train(frame, **COUPONS).policy == result.policy, type(frame)


def test_a_frame_can_be_joined_and_scored_and_nothing_is_left(result: policyjob.Result, coupons: pa.Table) -> None:
    join = [{"paths": [coupons.select(["customer", "bought"])], "keys": ["customer"]}]
    joined = policyjob.train(coupons.drop_columns("bought"), join=join, score=coupons, **COUPONS)
    assert joined.policy == result.policy
    assert joined.scores == result.policy.predict(coupons)
    assert joined.path is None
    assert os.listdir() == []
    assert "memory://" not in repr(joined) + joined.report + json.dumps([joined.summary, joined.job])


def test_evaluate_takes_policies_paths_and_rules(coupons: pa.Table) -> None:
    policy = policyjob.train(coupons.slice(0, 6000), **COUPONS).policy
    policy.save("saved.json")
    policies: dict[str, Any] = {"a/b~c": policy, "saved": "saved.json", "nobody": {"sql": "'none'"}}
    compared = policyjob.evaluate(coupons.slice(6000), policies=policies, **ROLES)
    values = compared.evaluation["policies"]
    assert values["a/b~c"] == values["saved"]
    assert values["saved"]["value"]["value"] > values["nobody"]["value"]["value"]
    with pytest.raises(policyjob.UsageError, match="no policy"):
        _ = compared.policy


def test_findings_are_warnings_at_the_callers_line(coupons: pa.Table) -> None:
    frame = coupons.to_pandas()
    frame.loc[:2000, "bought"] = None
    with pytest.warns(policyjob.PolicyJobWarning) as caught:
        found = policyjob.train(frame, **COUPONS)
    assert [str(warning.message) for warning in caught] == found.warnings != []
    assert [getattr(warning.message, "code", None) for warning in caught] == [each["code"] for each in found.findings]
    assert {warning.filename for warning in caught} == {__file__}
    with pytest.raises(policyjob.DataError, match="failOn"):
        policyjob.train(frame, fail_on=found.findings[0]["code"], **COUPONS)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"features": ["oders"]}, policyjob.DataError, r'(?s)no column "oders" in the frame.*did you mean "orders"'),
        ({"control": "None!"}, policyjob.DataError, "train.treatment.control"),
        ({"control": None}, policyjob.UsageError, "control"),
        ({"outcome": "region", "features": "age"}, policyjob.DataError, 'the frame, row 1, column "region"'),
        ({"folds": 1}, policyjob.UsageError, "train.folds"),
        ({"learner": {"max_depth": 2}}, policyjob.UsageError, "maxDepth"),
        ({"where": "age >"}, policyjob.UsageError, "train.input.where"),
        ({"holdout": float("nan")}, policyjob.UsageError, "train.holdout: nan is not"),
        ({"score": "customers.csv"}, policyjob.UsageError, "output.path"),
        ({"threads": -1}, policyjob.UsageError, "threads"),
    ],
)
def test_a_mistake_is_named(coupons: pa.Table, changes: dict[str, Any], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message) as raised:
        policyjob.train(coupons, **(COUPONS | changes))
    copied = pickle.loads(pickle.dumps(raised.value))
    assert (type(copied), str(copied), vars(copied)) == (error, str(raised.value), vars(raised.value))


def test_what_is_no_frame_is_refused(coupons: pa.Table) -> None:
    for wrong in (coupons.to_pydict(), coupons.to_pylist(), coupons.to_pandas().to_numpy(), None):
        with pytest.raises(policyjob.UsageError, match="is no frame"):
            policyjob.train(wrong, **COUPONS)
    with pytest.raises(policyjob.DataError, match="no rows"):
        policyjob.train(coupons.slice(0, 0), **COUPONS)


def test_a_result_shows_its_report_and_can_be_copied(result: policyjob.Result) -> None:
    assert result.policy.signature in repr(result)
    assert result._repr_html_().count("<") == 2
    assert copy.deepcopy(result).policy == result.policy
