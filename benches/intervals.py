"""How often 95% intervals cover the truth, and how often the verdict is Personalize: intervals.py [WORD]."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import product
from suite import WORLDS, treated_with
from worlds import Array, World, added, draw, gaussian, normal, sigmoid

EXPERIMENTS = 200
WORLD = World(normal(4), added(lambda x: x[0], lambda x: [0.6 * x[1], 0.5 * np.sign(x[2])]), gaussian(1))
EFFECT = 0.5
CONFOUNDED = World(
    normal(4),
    added(lambda x: 2 * x[0] + x[1], lambda x: [EFFECT]),
    gaussian(1),
    lambda x: treated_with(sigmoid(x[0] + 0.5 * x[1])),
)


def weights(table: Any) -> Array:
    """They rise with the outcome, so that an evaluation which ignored them would miss."""
    return np.asarray(np.exp(0.5 * table["x0"].clip(-2, 2)))


def covers_value(repeated: bool, seed: int, folder: Path) -> bool:
    past, future = draw(WORLD, 4000, seed), draw(WORLD, 50_000, 1000 + seed)
    if repeated:
        # A unit's rows share its features, its arm and most of its luck.
        rng = np.random.default_rng(seed)
        table = past.table.loc[past.table.index.repeat(rng.integers(1, 6, size=len(past.table)))]
        past.table = table.assign(y=table["y"] + 0.3 * rng.standard_normal(len(table)), w=weights(table))
    train = product.training(past.save(folder / "past.parquet"), weight="w" if repeated else None)
    result, chosen = product.run(train | product.scoring(future.save(folder / "future.parquet")))
    estimate, truth = result["evaluation"]["policy"], future.value(chosen, weights(future.table) if repeated else None)
    return bool(abs(estimate["value"] - truth) <= 1.96 * estimate["standardError"])


def covers_effect(rows: int, seed: int, folder: Path) -> bool:
    train = product.training(draw(CONFOUNDED, rows, seed).save(folder / "past.parquet"), observational=True)
    subprocess.run(product.command(train, folder, threads=1), capture_output=True, check=True)
    estimate = json.loads((folder / "out/latest/evaluation.json").read_text())["treatments"]["a"]["effect"]
    return bool(abs(estimate["value"] - EFFECT) <= 1.96 * estimate["standardError"])


def personalizes(world: str, rows: int, seed: int, folder: Path) -> bool:
    result, _ = product.run(product.training(draw(WORLDS[world], rows, seed).save(folder / "past.parquet")))
    return bool(result["evaluation"]["verdict"] == "Personalize")


Trial = Callable[[int, Path], bool]


def in_new_folder(trial: Trial, seed: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        return trial(seed, Path(folder))


def main() -> None:
    trials: list[tuple[str, Trial, int]] = [
        ("independent rows: the interval covers the true value", partial(covers_value, False), EXPERIMENTS),
        ("repeated ids and weights: the interval covers the true value", partial(covers_value, True), EXPERIMENTS),
        ("observational, 8,000 rows: the interval covers the effect", partial(covers_effect, 8_000), EXPERIMENTS),
        ("observational, 100,000 rows: the interval covers the effect", partial(covers_effect, 100_000), EXPERIMENTS),
        ("steps, 100,000 rows: the verdict is Personalize", partial(personalizes, "steps", 100_000), 5),
        ("flat, 20,000 rows: the verdict is Personalize", partial(personalizes, "flat", 20_000), EXPERIMENTS),
    ]
    with ProcessPoolExecutor() as pool:
        for what, trial, runs in trials:
            if all(word in what for word in sys.argv[1:]):
                print(f"{what} in {sum(pool.map(partial(in_new_folder, trial), range(runs)))} of {runs}", flush=True)


if __name__ == "__main__":
    main()
