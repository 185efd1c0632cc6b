"""How often the 95% interval covers the policy's true value, and how often the verdict is Personalize."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import product
from worlds import WORLDS, Array, World, draw

EXPERIMENTS = 200
WORLD = World(4, lambda x: x[0], lambda x: [0.6 * x[1], 0.5 * np.sign(x[2])], noise=1)


def weights(table: Any) -> Array:
    """They rise with the outcome, so that an evaluation which ignored them would miss."""
    return np.asarray(np.exp(0.5 * table["x0"].clip(-2, 2)))


def covers(seed: int, repeated: bool, folder: Path) -> bool:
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


def personalizes(world: str, rows: int, seed: int, folder: Path) -> bool:
    result, _ = product.run(product.training(draw(WORLDS[world], rows, seed).save(folder / "past.parquet")))
    return bool(result["evaluation"]["verdict"] == "Personalize")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        for what, repeated in [("independent rows", False), ("repeated ids and weights", True)]:
            covered = sum(covers(seed, repeated, Path(name)) for seed in range(EXPERIMENTS))
            print(f"{what}: the interval covers the true value in {covered} of {EXPERIMENTS}", flush=True)
        for world, rows, runs in [("steps", 100_000, 5), ("flat", 20_000, EXPERIMENTS)]:
            said = sum(personalizes(world, rows, seed, Path(name)) for seed in range(runs))
            print(f"{world}, {rows:,} rows: the verdict is Personalize in {said} of {runs}", flush=True)


if __name__ == "__main__":
    main()
