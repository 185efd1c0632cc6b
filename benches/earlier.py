"""The default learner's time beside that of the build that POLICYJOB_EARLIER names, in alternating runs."""

import os
import statistics
import tempfile
from pathlib import Path

import product
from measure import file, process

SIZES = [5_000, 1_000_000]
RUNS = 3


def seconds(binary: str, rows: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return process(product.command(product.training(file(rows), holdout=0), Path(folder), binary)).seconds


def main() -> None:
    binaries = [os.environ["POLICYJOB"], os.environ["POLICYJOB_EARLIER"]]
    for rows in SIZES:
        runs = [[seconds(binary, rows) for binary in binaries] for _ in range(RUNS)]
        ours, earlier = (statistics.median(times) for times in zip(*runs, strict=True))
        print(f"{rows:,} rows: {ours:.2f} s against {earlier:.2f} s, or {ours / earlier:.2f} times", flush=True)


if __name__ == "__main__":
    main()
