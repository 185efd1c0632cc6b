"""Exceptions and warnings. Their messages are the command's."""

import os
import sys
import warnings
from collections.abc import Iterable


class PolicyJobError(Exception):
    """The base of all that the package raises."""


class UsageError(PolicyJobError, ValueError):
    """The call or the job is wrong, whatever the data. The command would exit with status 2."""


class JobError(PolicyJobError):
    """The job failed. The command would exit with status 1.

    `reason` is the word that the job's status would have, such as `BackoffLimitExceeded`.
    """

    def __init__(self, message: str, reason: str = "Failed") -> None:
        super().__init__(message)
        self.reason = reason


class DataError(JobError, ValueError):
    """The job failed through its data, as when a column is missing or a cell cannot be read."""


class PolicyJobWarning(UserWarning):
    """A finding, with its `code`, or another of the command's warnings, whose code is None."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


def warn(findings: Iterable[tuple[str | None, str]]) -> None:
    """Warns of each code and message, at the line that called the package."""
    for code, message in findings:
        package = os.path.dirname(__file__)
        level = 1
        while os.path.dirname(sys._getframe(level - 1).f_code.co_filename) == package:
            level += 1
        warnings.warn(PolicyJobWarning(message, code), stacklevel=level)
