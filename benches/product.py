"""Runs policyjob as a user would, each time with a fresh output path."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from worlds import Array, codes

Json = dict[str, Any]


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


def run(spec: Json, binary: str | None = None, threads: int = 2) -> tuple[Json, Array]:
    """A job's result, and the arms that it chose if it scored."""
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command(spec, Path(folder), binary, threads), capture_output=True, text=True)
        if done.returncode != 0 or (result := json.loads(done.stdout)["result"])["reused"]:
            raise RuntimeError(done.stderr)
        return result, chosen(Path(folder) / "out") if "score" in spec else codes([])
