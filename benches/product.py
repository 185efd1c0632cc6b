"""Runs policyjob as a user would, each time with a fresh output path."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from worlds import Array, codes

Json = dict[str, Any]
T = TypeVar("T")


def training(data: Path, observational: bool = False, **more: Any) -> Json:
    assignment = "Observational" if observational else "Randomized"
    treatment = {"column": "arm", "control": "control", "assignment": assignment}
    train = {"input": {"paths": [str(data)]}, "id": "id", "features": ["x*"], "treatment": treatment}
    return {"train": train | {"outcome": {"column": "y"}} | more}


def scoring(data: Path, **more: Any) -> Json:
    return {"score": {"input": {"paths": [str(data)]}} | more}


def command(spec: Json, folder: Path, binary: str | None = None, threads: int = 2) -> list[str]:
    """The command that runs a spec, with its job file and output in `folder`."""
    job = {"apiVersion": "policyjob.dev/v1", "kind": "PolicyJob", "metadata": {"name": "bench"}}
    (folder / "job.yaml").write_text(
        json.dumps(job | {"spec": spec | {"output": spec.get("output", {}) | {"path": "out"}}})
    )
    return [binary or os.environ["POLICYJOB"], "run", str(folder / "job.yaml"), "--json", "--threads", str(threads)]


def chosen(output: Path) -> Array:
    return codes(pd.read_parquet(output / "latest/scores", columns=["action"])["action"])


def run_in(spec: Json, folder: Path, binary: str | None = None, threads: int = 2) -> Json:
    """A job's result, with its output in `folder`."""
    done = subprocess.run(command(spec, folder, binary, threads), capture_output=True, text=True)
    if done.returncode != 0 or (result := json.loads(done.stdout)["result"])["reused"]:
        raise RuntimeError(done.stderr)
    return dict(result)


def run(spec: Json, binary: str | None = None, threads: int = 2) -> tuple[Json, Array]:
    """A job's result, and the arms that it chose if it scored."""
    with tempfile.TemporaryDirectory() as folder:
        result = run_in(spec, Path(folder), binary, threads)
        return result, chosen(Path(folder) / "out") if "score" in spec else codes([])


def in_new_folder(trial: Callable[[int, Path], T], seed: int) -> T:
    with tempfile.TemporaryDirectory() as folder:
        return trial(seed, Path(folder))


def for_each_seed(trial: Callable[[int, Path], T], seeds: int) -> list[T]:
    """Runs a trial on all cores, each time with a seed and a folder of its own."""
    with ProcessPoolExecutor() as pool:
        return list(pool.map(partial(in_new_folder, trial), range(seeds)))
