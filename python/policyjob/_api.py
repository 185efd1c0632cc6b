"""From a call's arguments to a PolicyJob. The engine checks it, so each message is the command's."""

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from policyjob._errors import UsageError
from policyjob._jobs import Attached, Json, finish, input_of, job_of, run_document
from policyjob._native import NativeJob
from policyjob._policy import Policy
from policyjob._result import Result

Path = str | os.PathLike[str]
Fields = Mapping[str, Any]
Goal = Literal["Maximize", "Minimize"]
Assignment = Literal["Randomized", "Observational"]


def _names(names: str | Iterable[str] | None) -> list[str] | None:
    return [names] if isinstance(names, str) else None if names is None else [str(name) for name in names]


def _section(given: Any, shorthand: str, **fields: Any) -> Json:
    """A part of a job, which may be given as its main field alone, with those of the other fields that are set."""
    section = dict(given) if isinstance(given, Mapping) else {shorthand: given}
    return section | {name: value for name, value in fields.items() if value is not None}


def _treatment(
    given: str | Fields,
    control: Any,
    assignment: Assignment | None,
    probability_column: str | None,
    strata: str | Iterable[str] | None,
) -> Json:
    design = {"assignment": assignment, "probabilityColumn": probability_column, "strata": _names(strata)}
    return _section(given, "column", control=control, **design)


def _with_input(given: Any) -> Json | None:
    """A `score` or an `evaluate`. The first may be given as its input alone."""
    if given is None:
        return None
    section = _section(given, "input")
    return section | {"input": input_of(section["input"])} if "input" in section else section


def _contenders(policies: Mapping[str, Any]) -> Json:
    if not isinstance(policies, Mapping):
        raise UsageError('policies: give each a name, as in {"champion": policy}')
    return {name: _section(policy, "path") for name, policy in policies.items()}


def train(
    frame: Any,
    *,
    features: str | Iterable[str],
    treatment: str | Fields,
    outcome: str | Fields,
    control: Any = None,
    id: str | None = None,
    exclude: str | Iterable[str] | None = None,
    assignment: Assignment | None = None,
    probability_column: str | None = None,
    strata: str | Iterable[str] | None = None,
    goal: Goal | None = None,
    weight: str | None = None,
    count: str | None = None,
    holdout: float | None = None,
    holdout_where: str | None = None,
    folds: int | None = None,
    contract: Policy | Path | None = None,
    boundaries: Mapping[str, Sequence[float]] | None = None,
    learner: Fields | None = None,
    where: str | None = None,
    derive: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    join: Sequence[Fields] | None = None,
    limit: int | None = None,
    csv: Fields | None = None,
    decision: Fields | None = None,
    score: Any = None,
    evaluate: Fields | None = None,
    report: Fields | None = None,
    fail_on: str | Iterable[str] | None = None,
    output: Path | Fields | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Result:
    """Learns a policy from an experiment, and evaluates it on rows that it has not seen.

    `frame` is one of pandas, Polars, PyArrow or DuckDB, or a path. `treatment` and `outcome` name its columns, and
    `control` the arm that the others are compared with. The other arguments are a PolicyJob's fields in snake case,
    and nested values are as in its YAML. `score` takes rows to score, and `output` a folder for the result's files.

    >>> result = policyjob.train(
    ...     coupons,
    ...     features=["days_away", "orders", "age", "region"],
    ...     treatment="coupon",
    ...     control="none",
    ...     outcome="bought",
    ...     decision={"outcomeValue": 20, "costs": {"ten percent": 1.5, "free shipping": 1}},
    ... )
    >>> result.evaluation["overBestArm"]["low"] > 0
    True
    """
    steps = {"where": where, "derive": derive, "types": types, "join": join, "limit": limit, "csv": csv}
    experiment = {
        "input": _section(input_of(frame), "paths", **steps),
        "id": id,
        "features": _names(features),
        "exclude": _names(exclude),
        "treatment": _treatment(treatment, control, assignment, probability_column, strata),
        "outcome": _section(outcome, "column", goal=goal),
        "weight": weight,
        "count": count,
        "holdout": holdout,
        "holdoutWhere": holdout_where,
        "folds": folds,
        "contract": contract,
        "boundaries": boundaries,
        "learner": learner,
    }
    spec = {
        "train": experiment,
        "decision": decision,
        "score": _with_input(score),
        "evaluate": _with_input(evaluate),
        "report": report,
        "failOn": _names(fail_on),
        "output": _section(output, "path"),
    }
    return Result(run_document(job_of(spec), threads, progress))


def evaluate(
    frame: Any,
    *,
    policies: Mapping[str, Policy | Path | Fields],
    treatment: str | Fields,
    outcome: str | Fields,
    control: Any = None,
    baseline: Any = None,
    id: str | None = None,
    features: str | Iterable[str] | None = None,
    assignment: Assignment | None = None,
    probability_column: str | None = None,
    strata: str | Iterable[str] | None = None,
    goal: Goal | None = None,
    weight: str | None = None,
    count: str | None = None,
    where: str | None = None,
    derive: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    join: Sequence[Fields] | None = None,
    limit: int | None = None,
    csv: Fields | None = None,
    decision: Fields | None = None,
    report: Fields | None = None,
    fail_on: str | Iterable[str] | None = None,
    output: Path | Fields | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Result:
    """Compares policies and rules on a log that none of them has learned from.

    Each of `policies` is a `Policy`, the path of a saved one, or a rule as `{"sql": ...}`. The other arguments are as
    for `train`.

    >>> rule = {"sql": "CASE WHEN days_away > 90 THEN 'ten percent' ELSE 'none' END"}
    >>> result = policyjob.evaluate(
    ...     coupons, policies={"lapsed": rule}, treatment="coupon", control="none", outcome="bought"
    ... )
    >>> result.evaluation["leader"]
    'lapsed'
    """
    steps = {"where": where, "derive": derive, "types": types, "join": join, "limit": limit, "csv": csv}
    log = {
        "input": _section(input_of(frame), "paths", **steps),
        "id": id,
        "features": _names(features),
        "treatment": _treatment(treatment, control, assignment, probability_column, strata),
        "outcome": _section(outcome, "column", goal=goal),
        "weight": weight,
        "count": count,
        "policies": _contenders(policies),
        "baseline": baseline,
    }
    spec = {
        "evaluate": log,
        "decision": decision,
        "report": report,
        "failOn": _names(fail_on),
        "output": _section(output, "path"),
    }
    return Result(run_document(job_of(spec), threads, progress))


def run(
    job: Path | Fields,
    *,
    name: str | None = None,
    date: str | datetime.date | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Result:
    """Runs a PolicyJob, or one of a PolicySchedule's, as `policyjob run` does.

    `job` is a file, or a dict. A dict's relative paths start at the current folder. It may have a frame among any
    `paths`, and a `Policy` in the place of a saved one's path.

    >>> job = result.job
    >>> job["spec"]["train"]["input"]["paths"] = [coupons]
    >>> job["spec"]["output"]["path"] = "out/coupons"
    >>> policyjob.run(job).policy == result.policy == policyjob.Policy.load("out/coupons")
    True
    """
    day = None if date is None else str(date)
    if isinstance(job, Mapping):
        return Result(run_document(job, threads, progress, name, day))
    return Result(finish(NativeJob.from_file(job, name, day), Attached(), False, threads, progress))
