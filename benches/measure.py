"""Timing a process, and the files of the `speed` world, which are drawn once and kept."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import product
from worlds import SPEED, SPEED_FEATURES, draw, normal

DATA = Path(os.environ["POLICYJOB_BENCH_DATA"])


@dataclass
class Run:
    seconds: float
    mebibytes: int
    printed: str


def process(command: list[str]) -> Run:
    """Its peak memory is that of the largest of its processes."""
    with tempfile.NamedTemporaryFile("r") as peak:
        began = time.perf_counter()
        done = subprocess.run(["time", "-f", "%M", "-o", peak.name, *command], capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if done.returncode != 0:
            raise RuntimeError(done.stderr[-2000:])
        return Run(seconds, int(peak.read()) >> 10, done.stdout)


def ours(spec: product.Json, folder: Path, runs: int = 3, binary: str | None = None) -> Run:
    """The median of some runs, each with a new output path. The last one's output is left as `folder`/out."""
    measured = []
    for _ in range(runs):
        subprocess.run(["rm", "-rf", folder / "out"], check=True)
        measured.append(process(product.command(spec, folder, binary)))
        assert '"reused": false' in measured[-1].printed
    return sorted(measured, key=lambda run: run.seconds)[runs // 2]


def file(rows: int, seed: int = 0, features: int = SPEED_FEATURES) -> Path:
    path = DATA / f"speed-{rows}-{features}-{seed}.parquet"
    if not path.exists():
        table = draw(replace(SPEED, covariates=normal(max(features, SPEED_FEATURES))), rows, seed)
        table.table = table.table.drop(columns=[f"x{index}" for index in range(features, SPEED_FEATURES)])
        table.save(path.with_suffix(".part")).rename(path)
    return path
