"""What a job found."""

import html
import json
from typing import Any, TypedDict

from policyjob._errors import UsageError
from policyjob._frames import from_native
from policyjob._jobs import Finished
from policyjob._policy import Policy

REPORT_HEIGHT_PIXELS = 800


class Finding(TypedDict):
    code: str
    message: str


class Result:
    """What `train`, `evaluate` and `run` give. It prints as the command's summary, and in a notebook as the report.

    >>> result.evaluation["verdict"]
    'Personalize'
    >>> result.summary["rows"]["read"]
    12000
    >>> result.job["spec"]["train"]["input"]
    {'paths': ['train.parquet']}
    """

    evaluation: dict[str, Any]
    """The content of evaluation.json. It is empty if the job evaluated nothing."""
    summary: dict[str, Any]
    """The content of result.json."""
    findings: list[Finding]
    warnings: list[str]
    """The findings' messages."""
    job: dict[str, Any]
    """The same work as a PolicyJob. A file's name stands in the place of each frame and policy."""
    report: str
    """The content of report.html."""
    path: str | None
    """The run's folder, if the job had an output path."""
    scores: Any
    """If the job scored a frame, the scores as such a frame, and else None."""

    def __init__(self, finished: Finished) -> None:
        native = finished.native
        self.evaluation = json.loads(native.evaluation or "{}")
        self.summary = finished.record
        self.findings = finished.record["findings"]
        self.warnings = [finding["message"] for finding in self.findings]
        self.job = finished.job
        self.report = native.report or ""
        self.path = None if finished.is_in_memory else finished.record["path"]
        self.scores = native.scores and from_native(native.scores, finished.scored_frame)
        self._policy = native.policy and Policy(native.policy)
        self._text = native.summary

    @property
    def policy(self) -> Policy:
        """The policy that the job trained, or scored with."""
        if self._policy is None:
            raise UsageError("this job only evaluated, so it has no policy")
        return self._policy

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        # In a frame of its own, the report's styles stay out of the notebook.
        style = f"width: 100%; height: {REPORT_HEIGHT_PIXELS}px; border: 0"
        return f'<iframe title="Report" sandbox="" style="{style}" srcdoc="{html.escape(self.report)}"></iframe>'
