"""The default learner on more blocks, rows and workers, and the simulation that projects it further."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

import product
from measure import DATA, file
from product import Json
from worlds import SPEED, draw

MILLION = 1_000_000
PART_ROWS = 5 * MILLION
SAMPLE_SECONDS = 0.1
# The sizes that make 7, 49 and 245 blocks of a million rows.
BLOCK_BYTES = [7_000_000, 1_000_000, 200_000]
DRIVER_LOG = "policyjob_engine=trace"
# The additive models' passes and the boosters' rounds that `rows` found on 50M rows.
LARGE_JOB = {"mostRounds": 1000, "passes": [6, 2, 2], "rounds": [13, 366, 26]}


@dataclass
class Watched:
    seconds: float
    # By subcommand.
    processor_seconds: dict[str, float]
    # Of all processes together, and of the largest.
    mebibytes: int
    largest_mebibytes: int
    signature: str
    stages: dict[str, Json]
    log: str

    def numbers(self, pattern: str) -> list[int]:
        """What the driver logged for each model, in the order of their ids."""
        return [int(number) for _, number in sorted(re.findall(pattern, self.log))]

    def passes(self) -> list[int]:
        return self.numbers(r"model=(\d+) passes=(\d+)")

    def rounds(self) -> list[int]:
        return self.numbers(r"booster=(\d+) rounds=(\d+)")


def watch(spec: Json, flags: list[str], threads: int, **variables: str | int) -> Watched:
    """Runs a job, and samples its processes."""
    environment = os.environ | {"POLICYJOB_LOG": DRIVER_LOG, "NO_COLOR": "1"}
    environment |= {f"POLICYJOB_{name.upper()}": str(value) for name, value in variables.items()}
    with tempfile.TemporaryDirectory() as name, open(Path(name) / "log", "w+") as log:
        command = product.command(spec, Path(name), threads=threads) + flags
        began = time.perf_counter()
        run = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=log)
        used: dict[int, tuple[str, float]] = {}
        peak = largest = 0
        while run.poll() is None:
            try:
                processes = [run, *run.children()]
                resident = [process.memory_info().rss for process in processes]
                peak, largest = max(peak, sum(resident)), max(largest, *resident)
                for process in processes:
                    used[process.pid] = (process.cmdline()[1], sum(process.cpu_times()[:2]))
            except (psutil.Error, IndexError):
                pass  # One has just started or ended.
            time.sleep(SAMPLE_SECONDS)
        seconds = time.perf_counter() - began

        log.seek(0)
        logged = log.read()
        if run.returncode != 0:
            raise RuntimeError(logged[-2000:])
        result = json.loads((Path(name) / "out/latest/result.json").read_text())
    by_role = {role: sum(spent for other, spent in used.values() if other == role) for role, _ in used.values()}
    stages = {stage["stage"]: stage for stage in result["timings"]["stages"]}
    return Watched(seconds, by_role, peak >> 20, largest >> 20, result["policySignature"], stages, logged)


def simulate(scenario: Json) -> tuple[Json, int]:
    """The simulation's totals, and the peak MiB of its process, which holds the real driver."""
    build = ["cargo", "test", "--locked", "--release", "--test", "simulation", "--no-run", "--message-format=json"]
    built = subprocess.run(build, check=True, capture_output=True, text=True).stdout.splitlines()
    tests = next(item["executable"] for item in map(json.loads, built) if item.get("profile", {}).get("test"))
    command = ["time", "-f", "%M", tests, "--ignored", "--nocapture", "scale::projection"]
    environment = os.environ | {"POLICYJOB_SCENARIO": json.dumps(scenario)}
    done = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    return json.loads(re.findall(r"totals: (.*)", done.stdout)[0]), int(done.stderr.split()[-1]) >> 10


def parts(rows: int) -> Path:
    """A folder of files that have so many rows together, each with an id of its own."""
    folder = DATA / f"speed-parts-{rows}"
    folder.mkdir(exist_ok=True)
    for part in range(rows // PART_ROWS):
        if not (path := folder / f"{part}.parquet").exists():
            drawn = draw(SPEED, PART_ROWS, part)
            drawn.table["id"] += part * PART_ROWS
            drawn.save(DATA / "part").rename(path)
    return folder


def thirty_two_rounds() -> Json:
    return product.training(file(MILLION), learner={"trees": 32})


def blocks() -> None:
    runs = [watch(thirty_two_rounds(), ["--workers", "2"], 1, block_bytes=size) for size in BLOCK_BYTES]
    for run in runs:
        gathers = run.log.count('task="Gather"')
        print(f"{gathers} blocks: {run.seconds:.1f} s", flush=True)
    assert len({run.signature for run in runs}) == 1


def check() -> None:
    """Each cell is the real run's, and then the simulation's."""
    size = BLOCK_BYTES[-1]
    for workers in [2, 8, 32]:
        run = watch(thirty_two_rounds(), ["--workers", str(workers)], 1, block_bytes=size)
        scenario = {"rows": MILLION, "workers": workers, "threads": 1, "nodes": 1, "blockBytes": size}
        totals, _ = simulate(scenario | {"mostRounds": 32, "passes": run.passes(), "rounds": run.rounds()})
        cells = {
            "tasks": (run.log.count("assigned"), sum(totals["tasks"].values())),
            "controller's KB": (
                sum(map(int, re.findall(r"bytes=(\d+)", run.log))) / 1000,
                totals["controllerBytes"] / 1000,
            ),
            "controller's s": (run.processor_seconds["run"], totals["controllerSeconds"]),
            "shuffle service's s": (run.processor_seconds["shuffle"], totals["shuffleSeconds"]),
            "workers' s": (run.processor_seconds["worker"], totals["workerSeconds"]),
        }
        listed = "; ".join(f"{name} {real:,.1f}, {simulated:,.1f}" for name, (real, simulated) in cells.items())
        print(f"{workers} workers: {listed}", flush=True)


def projection() -> None:
    for millions, workers in [(100, 8), (1000, 8), (1000, 16), (1000, 32), (1000, 63)]:
        scenario = {"rows": millions * MILLION, "workers": workers, "threads": 16, "nodes": workers}
        totals, mebibytes = simulate(scenario | LARGE_JOB)
        threads = workers * 16
        both = [totals["baseline"], totals["effects"]]
        busy = sum(growth["busySeconds"] for growth in both) / sum(growth["seconds"] for growth in both) / threads
        shape = f"{millions}M rows, {workers} workers"
        print(f"{shape}: {totals['seconds']:.0f} s, {busy:.0%} busy in trees, {mebibytes} MiB")
        for name in ["baseline", "effects"]:
            growth = totals[name]
            rounds, seconds = growth["rounds"], growth["seconds"]
            print(
                f"  {name}: {seconds:.1f} s, {growth['busySeconds'] / seconds / threads:.0%} busy, "
                f"controller {growth['controllerSeconds'] / seconds:.2f} cores; a round has "
                f"{growth['tasks'] / rounds:.0f} tasks, {growth['roundTrips'] / rounds:.0f} round trips, "
                f"{growth['controllerBytes'] / rounds / 1e3:.0f} KB for the controller and "
                f"{growth['shuffledBytes'] / rounds / 1e6:.0f} MB shuffled",
                flush=True,
            )


def rows() -> None:
    for count in [PART_ROWS, 50 * MILLION]:
        run = watch(product.training(parts(count)), [], 2)
        each = run.seconds / count / sum(run.rounds()) * 1e9
        print(
            f"{count:,} rows: {run.seconds:.0f} s, {run.mebibytes} MiB, passes {run.passes()}, rounds {run.rounds()}; "
            f"{each:.0f} ns for each row and round",
            flush=True,
        )


def memory() -> None:
    """Five million training rows on one worker of one thread."""
    spec = product.training(parts(PART_ROWS), holdout=0, learner={"trees": 16})
    for limit in ["4Gi", "1000M", "512Mi", "256Mi"]:
        run = watch(spec, ["--workers", "1"], 1, memory=limit)
        print(f"{limit}: Grow takes {run.stages['Grow']['seconds']:.0f} s; {run.largest_mebibytes} MiB", flush=True)


PARTS: list[Callable[[], None]] = [blocks, check, projection, rows, memory]

if __name__ == "__main__":
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
