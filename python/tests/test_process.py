"""The package is a good guest in its process."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pytest

import policyjob
from conftest import COUPONS, EXAMPLES

# It takes minutes, unless it is stopped.
LONG_JOB = f"""
import policyjob
policyjob.train(
    {str(EXAMPLES / "coupons-simulated.csv")!r}, **{COUPONS!r},
    folds=10, learner={{"kind": "Forest", "trees": 500, "maxDepth": 9, "minLeafRows": 1, "minArmRows": 1}},
)
"""


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def threads() -> int:
    return len(os.listdir("/proc/self/task"))


def test_no_library_of_frames_is_needed() -> None:
    script = f"""
import sys
import policyjob
policy = policyjob.train({str(EXAMPLES / "coupons-simulated.csv")!r}, **{COUPONS!r}).policy
policy.predict({{"days_away": 1, "orders": 2, "age": 3, "region": "coast"}})
assert not {{"numpy", "pandas", "polars", "pyarrow", "duckdb"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_progress_is_shown_and_ctrl_c_stops_a_job() -> None:
    with subprocess.Popen([sys.executable, "-c", LONG_JOB], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        assert process.stderr.readline().endswith("%\n")
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith("KeyboardInterrupt\n")


def test_other_threads_run_during_a_job(coupons: pa.Table) -> None:
    before = threads()
    training = threading.Thread(target=lambda: policyjob.train(coupons, folds=3, **COUPONS))
    # With so long an interval, only a thread that gives up the GIL lets another run.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        training.start()
        wait_until(lambda: threads() > before + 3)
        assert training.is_alive()
    finally:
        sys.setswitchinterval(interval)
        training.join()


def test_a_job_leaves_no_handler_thread_array_or_file(coupons: pa.Table, monkeypatch: pytest.MonkeyPatch) -> None:
    def handled_signals() -> str:
        return Path("/proc/self/status").read_text().split("SigCgt:")[1].split()[0]

    monkeypatch.setenv("TMPDIR", os.getcwd())
    rows = pa.array(range(len(coupons)))
    handlers, running, allocated = handled_signals(), threads(), pa.total_allocated_bytes()
    policyjob.train(coupons.take(rows), **COUPONS)
    assert handled_signals() == handlers
    wait_until(lambda: threads() <= running and pa.total_allocated_bytes() <= allocated)
    assert os.listdir() == []
