"""Data and engines that several tests share."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pytest
from pyspark.sql import SparkSession

import engines
import policyjob

EXAMPLES = Path(__file__).parents[2] / "examples"
COUPONS: dict[str, Any] = {
    "id": "customer",
    "features": ["days_away", "orders", "age", "region"],
    "treatment": "coupon",
    "control": "none",
    "outcome": "bought",
    "decision": {"outcomeValue": 20, "costs": {"ten percent": 1.5, "free shipping": 1}},
}

Engine = Callable[[str, pa.Table], list[str]]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def coupons() -> pa.Table:
    options = pyarrow.csv.ConvertOptions(column_types={"customer": pa.string()})
    return pyarrow.csv.read_csv(EXAMPLES / "coupons-simulated.csv", convert_options=options)


@pytest.fixture(scope="session")
def result(coupons: pa.Table) -> policyjob.Result:
    return policyjob.train(coupons, **COUPONS)


@pytest.fixture(scope="session")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    places = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[2]").config(map=dict(places)).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def postgres() -> Iterator[Any]:
    with engines.postgres_server() as connection:
        yield connection


@pytest.fixture(params=["duckdb", "sqlite", "postgres", "spark"])
def dialect(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def engine(dialect: str, request: pytest.FixtureRequest) -> Engine:
    if dialect == "postgres":
        return partial(engines.in_postgres, request.getfixturevalue("postgres"))
    if dialect == "spark":
        return partial(engines.in_spark, request.getfixturevalue("spark"))
    return engines.in_duckdb if dialect == "duckdb" else engines.in_sqlite
