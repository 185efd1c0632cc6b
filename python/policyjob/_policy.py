"""A trained policy."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, TypeVar, cast

from policyjob._errors import UsageError, warn
from policyjob._frames import from_native, to_native
from policyjob._jobs import HoldsPolicy, job_of, run_document
from policyjob._native import NativeFrame, NativePolicy

Rows = TypeVar("Rows")
Dialect = Literal["duckdb", "postgres", "spark", "bigquery", "snowflake", "sqlite"]

# The names that scoring may write, and so cannot keep.
WRITTEN = re.compile(r"(recommended_)?action(_probability)?|gain|expected_spend|other_contribution|(score|reason)_.*")


class Policy(HoldsPolicy):
    """A model and its decision rule. Get one from `Result.policy` or `Policy.load`.

    It never changes, can be used from several threads, and pickles.
    """

    def __init__(self, native: NativePolicy) -> None:
        if not isinstance(native, NativePolicy):
            raise UsageError("a Policy comes from Result.policy or Policy.load")
        self._native = native

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        """The policy of an output folder, a run folder or a policy.json, on a disk or in an object store.

        >>> policy.save("policy.json")
        >>> policyjob.Policy.load("policy.json") == policy
        True
        """
        return cls(NativePolicy.load(os.fspath(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the policy.json that a job's `score.policy` and the command's `show` and `export` take."""
        self._native.save(os.fspath(path))

    @property
    def signature(self) -> str:
        """A hash of all that decides its scores. The same rows give the same one, here and on a cluster."""
        return self._native.signature

    @property
    def arms(self) -> list[str]:
        """In the order of the score columns."""
        return self._native.arms

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that `predict` needs.

        >>> policy.columns
        ('age', 'days_away', 'orders', 'region')
        """
        return tuple(sorted(self._native.columns()))

    def predict(
        self,
        frame: Rows,
        *,
        budget: float | None = None,
        capacity: Mapping[str, int] | None = None,
        explore: Mapping[str, Any] | None = None,
        decision: Mapping[str, Any] | None = None,
        reasons: int | None = None,
        keep: Sequence[str] | None = None,
        threads: int | None = None,
    ) -> Rows:
        """Each row's action, scores and gain, in the order and in the kind of frame that came in.

        A dict is one row, and gives a dict. `budget`, `capacity` and `explore` are those of a job's `decision`, and
        `decision` takes its other fields. The limits apply to this call's rows. `keep` names columns to copy: by
        default the policy's id, if the frame has it.

        >>> scores = policy.predict(coupons, budget=500)
        >>> scores.column_names
        ['customer', 'action', 'score_free_shipping', 'score_none', 'score_ten_percent', 'gain']
        >>> policy.predict({"days_away": 150, "orders": 2, "age": 40, "region": "coast"})["action"] in policy.arms
        True
        """
        kept = [keep] if isinstance(keep, str) else None if keep is None else list(keep)
        limits = {"budget": budget, "capacity": capacity, "explore": explore}
        overrides = dict(decision or {}) | {name: limit for name, limit in limits.items() if limit is not None}
        needs_job = bool(overrides or reasons)

        if isinstance(frame, dict):
            if needs_job:
                raise UsageError("a dict is scored by the policy as it is; for limits, prices or reasons, give a frame")
            row, findings = self._native.predict_row(frame, kept)
            warn(findings)
            return cast(Rows, row)
        if needs_job:
            scores = self._score_as_job(to_native(frame), overrides, reasons, kept, threads)
        else:
            native = to_native(frame, {*self.columns, *(kept or ())}, self._native.id)
            scores, findings = self._native.predict(native, kept, threads)
            warn(findings)
        return cast(Rows, from_native(scores, frame))

    def _score_as_job(
        self,
        frame: NativeFrame,
        decision: dict[str, Any],
        reasons: int | None,
        kept: list[str] | None,
        threads: int | None,
    ) -> NativeFrame:
        unwanted = []
        if kept is None and (self._native.id or "").lower() not in map(str.lower, filter(None, frame.names)):
            # A job with no id keeps all columns, and breaks ties at a limit by them.
            kept = unwanted = [name for name in frame.names if name and not WRITTEN.fullmatch(name.lower())]
        score = {"input": {"paths": [frame]}, "policy": self, "keep": kept, "reasons": reasons}
        finished = run_document(job_of({"score": score, "decision": decision}), threads, progress=False)
        return cast(NativeFrame, finished.native.scores).without_first(len(set(unwanted)))

    def to_sql(self, dialect: Dialect | None = None) -> str:
        """One SQL expression whose value is the row's arm, as `policyjob export` prints it.

        >>> query = f"SELECT customer, {policy.to_sql('duckdb')} AS action FROM coupons"
        >>> len(duckdb.sql(query))
        12000
        """
        sql, caveats = self._native.sql(dialect)
        warn((None, caveat) for caveat in caveats)
        return sql

    def to_onnx(self) -> bytes:
        """An ONNX model, as `policyjob export` writes it.

        >>> session = onnxruntime.InferenceSession(policy.to_onnx())
        >>> [output.name for output in session.get_outputs()]
        ['action', 'scores']
        """
        model, caveats = self._native.onnx()
        warn((None, caveat) for caveat in caveats)
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {"policy": self._native.policy_json(), "record": self._native.record_json()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._native = NativePolicy(state["policy"], state["record"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and self.signature == other.signature

    def __hash__(self) -> int:
        return hash(self.signature)

    def __repr__(self) -> str:
        return f"<{self._native.headline()}>"
