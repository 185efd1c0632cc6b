"""A seeded experiment whose names and values break an export unless it is careful, and policies trained on it."""

import datetime
import json
import warnings
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

import policyjob

ROWS = 9000
NUMBER = 'x "quoted" `too`; -- it\'s \\'
REGIONS = [
    "it's'); DROP TABLE data; --",
    "back\\slash\\",
    '"é" ✓',
    "${env:HOME}",
    "two\nlines",
    "50%_",
    "a",
    "b",
    "c",
    "d",
]
CONTROL, MAIL, CALL = "none", "*/ o'mail\\", '${call} "now"'
FEATURES = [NUMBER, "b0", "order", "flag", "region", "store", "joined"]
LEARNERS = ["Auto", "Boosted", "Forest", "Tree", "OptimalTree"]
# The default learner gives each of these outcomes another link.
OUTCOMES = {"amount": "Identity", "bought": "Logit", "spend": "Log"}


@cache
def experiment() -> pa.Table:
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, ROWS))
    order = rng.integers(0, 9, ROWS)
    flag = rng.random(ROWS) < 0.5
    region = rng.integers(0, len(REGIONS), ROWS)
    store = rng.integers(0, 300, ROWS)
    day = rng.integers(19_000, 19_400, ROWS)
    arm = rng.integers(0, 3, ROWS)
    is_missing = rng.random(ROWS) < 0.1

    mail = np.where(is_missing, 1, np.tanh(x)) + (region % 2 - 0.5) + 0.6 * (store % 2 - 0.5)
    call = 0.5 * other * np.where(flag, 1, -1) + (day > 19_200) - 0.1 * order
    mean = 0.3 * other + (arm == 1) * mail + (arm == 2) * call
    return pa.table(
        {
            NUMBER: pa.array(x, mask=is_missing),
            "b0": pa.array(other.astype(np.float32)),
            "order": order,
            "flag": flag,
            "region": [REGIONS[place] for place in region],
            "store": [f"s{place}" for place in store],
            "joined": pa.array(day.astype(np.int32), pa.date32()),
            "seen": pa.array(day * 86_400_000_000 + rng.integers(0, 86_400, ROWS) * 1_000_000, pa.timestamp("us")),
            "arm": [[CONTROL, MAIL, CALL][place] for place in arm],
            "amount": mean + rng.normal(size=ROWS),
            "bought": rng.random(ROWS) < 1 / (1 + np.exp(2 - 1.5 * other - mean)),
            "spend": np.exp(other + 0.5 * mean) * rng.exponential(size=ROWS),
        }
    )


def train(**changes: Any) -> policyjob.Result:
    arguments: dict[str, Any] = {"features": FEATURES, "treatment": "arm", "control": CONTROL, "outcome": "amount"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", policyjob.PolicyJobWarning)
        return policyjob.train(experiment(), **(arguments | changes), progress=False)


@cache
def policy_of(learner: str, outcome: str = "amount") -> policyjob.Policy:
    costs = {MAIL: 0.0123, CALL: 0.0345}
    # Every engine takes seconds to plan a thousand rounds.
    rounds = {"trees": 60} if learner in ("Auto", "Boosted") else {"trees": 15} if learner == "Forest" else {}
    return train(learner={"kind": learner} | rounds, outcome=outcome, decision={"costs": costs}).policy


def file_of(policy: policyjob.Policy) -> Any:
    policy.save("policy.json")
    with open("policy.json") as file:
        return json.load(file)


def edge_values(boundaries: list[float]) -> list[float | None]:
    """Each boundary, its neighbours, and the doubles on both sides of where rounding to a float turns."""
    values: list[float | None] = [None, np.nan, np.inf, -np.inf, 1e300, -1e300, 0.0, -0.0]
    for boundary in np.array(boundaries, dtype=np.float32):
        above = np.nextafter(boundary, np.float32(np.inf))
        middle = (float(boundary) + float(above)) / 2
        values += [float(boundary), float(above), middle, np.nextafter(middle, np.inf), np.nextafter(middle, -np.inf)]
    return values


def later_rows(policy: policyjob.Policy) -> pa.Table:
    """Rows to score. Half of the cells of each feature are missing, unseen, infinite or on a boundary."""
    rng = np.random.default_rng(1)
    table = experiment().slice(0, 3000)
    binnings = {feature["name"]: feature["binning"] for feature in file_of(policy)["contract"]["features"]}
    edges: dict[str, list[Any]] = {
        "order": [None, -5, 100],
        "flag": [None],
        "region": [None, "", "unseen", "it's", "back\\", "A"],
        "store": [None, "s300"],
        "joined": [None, datetime.date(1969, 1, 1), datetime.date(2100, 1, 1)],
    }
    for name in (NUMBER, "b0"):
        edges[name] = edge_values(binnings.get(name, {"number": {"boundaries": []}})["number"]["boundaries"])
        edges[name] += 10 * edges[name][:4]
    for name, values in edges.items():
        cells = [values[rng.integers(len(values))] if rng.random() < 0.5 else cell for cell in table[name].to_pylist()]
        table = table.set_column(table.column_names.index(name), name, pa.array(cells, table[name].type))
    return table


def scored(policy: policyjob.Policy, table: pa.Table) -> pa.Table:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", policyjob.PolicyJobWarning)
        return policy.predict(table)


def actions(policy: policyjob.Policy, table: pa.Table) -> list[str]:
    """Those of scoring. A policy that gives all rows one arm would test nothing."""
    chosen: list[str] = scored(policy, table)["action"].to_pylist()
    assert len(set(chosen)) > 1
    return chosen


def differing(found: list[str], expected: list[str]) -> list[int]:
    return [row for row, (one, other) in enumerate(zip(found, expected, strict=True)) if one != other]
