"""Learns who should get which treatment, from an experiment.

`train` learns a policy from a frame, `evaluate` compares policies on a log, and `run` runs any PolicyJob.

>>> result = policyjob.train(
...     coupons, features=["days_away", "orders"], treatment="coupon", control="none", outcome="bought"
... )
>>> result.policy.predict({"days_away": 150, "orders": 2})["action"] in result.policy.arms
True
"""

from policyjob._api import evaluate, run, train
from policyjob._errors import DataError, JobError, PolicyJobError, PolicyJobWarning, UsageError
from policyjob._native import VERSION
from policyjob._policy import Policy
from policyjob._result import Finding, Result

__version__ = VERSION
__all__ = [
    "DataError",
    "Finding",
    "JobError",
    "Policy",
    "PolicyJobError",
    "PolicyJobWarning",
    "Result",
    "UsageError",
    "evaluate",
    "run",
    "train",
]

# Pickles and tracebacks then name them as users do, whichever private module holds them.
for _name in __all__:
    globals()[_name].__module__ = __name__
