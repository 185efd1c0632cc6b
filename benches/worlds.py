"""Simulated experiments. Each arm's true mean is known for every row, so a policy's regret is exact."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]
ARMS = ["control", "a", "b", "c"]


@dataclass(frozen=True)
class World:
    """Functions take the features as standard normal values, one feature to an index."""

    features: int
    baseline: Callable[[Array], Array]
    effects: Callable[[Array], list[Array | float]]
    noise: float = 0  # 0 gives an outcome of 0 or 1
    chances: Callable[[Array], list[Array | float]] | None = None  # equal, if unset
    observational: bool = False
    recorded: Callable[[Array, np.random.Generator], dict[str, Any]] = lambda x, rng: {}  # columns that differ from x


def region(x: Array) -> Array:
    return np.asarray(np.abs(x[10]) * 3000 % 30, dtype=int)


def income_unknown(x: Array) -> Array:
    return np.asarray(np.abs(x[9]) * 1000 % 5 < 1)


def targeted(x: Array) -> list[Array | float]:
    chance = (0.5 + 0.5 * np.tanh(x[0] / 2 + x[1] / 4)).clip(0.05, 0.95)
    return [1 - chance, chance]


WORLDS = {
    "steps": World(
        32,
        lambda x: 0.3 + 0.12 * np.tanh(x[0]) + 0.06 * (x[1] > 0),
        lambda x: [
            0.14 * (x[2] > 0) * (x[3] > -0.3) + 0.05 * np.sin(1.5 * x[4]) - 0.04,
            0.1 * (x[5] > 0.5) + 0.08 * (x[0] < 0) * (x[7] > 0.3) - 0.08 * (x[2] > 0) * (x[6] < 0) - 0.02,
        ],
    ),
    "smooth": World(
        20,
        lambda x: 10 + 3 * x[0] + 2 * abs(x[1]) + x[2] * x[3],
        lambda x: [(3 * x[0] + 2 * (x[4] - x[5]) + x[6]) / 10],
        noise=3,
    ),
    "segments": World(
        11,
        lambda x: 0.1 + 0.04 * np.tanh(x[0]),
        lambda x: [
            0.07 * (region(x) % 3 == 0) - 0.02,
            0.08 * income_unknown(x) - 0.01,
            0.04 * (region(x) % 5 < 2) * (x[2] > 0) - 0.01,
        ],
        chances=lambda x: [0.4, 0.3, 0.2, 0.1],
        recorded=lambda x, rng: {
            "x1": np.where(income_unknown(x), np.nan, x[1]),
            "x9": rng.standard_normal(x.shape[1]),
            "x10": pd.Categorical.from_codes(region(x), [f"region {code}" for code in range(30)]),
        },
    ),
    "flat": World(20, lambda x: 0.3 + 0.15 * np.tanh(x[0] + x[1]), lambda x: [0.02, 0.005]),
    "confounded": World(
        15,
        lambda x: 2 * x[0] + np.sin(2 * x[1]) + x[2],
        lambda x: [0.4 * np.tanh(x[3]) + 0.3 * (x[0] < 0) - 0.15],
        noise=2,
        chances=targeted,
        observational=True,
    ),
    # The defaults were chosen without the next three.
    "products": World(12, lambda x: x[0] + x[1] ** 2, lambda x: [0.4 * x[2] * x[3], 0.3 * x[0] * np.sign(x[4])], 2),
    "rare": World(
        10,
        lambda x: 0.02 + 0.01 * np.tanh(x[0]),
        lambda x: [0.02 * (x[1] > 0.7) - 0.004],
        chances=lambda x: [0.15, 0.85],
    ),
    "ladder": World(8, lambda x: 5 * np.tanh(x[0]), lambda x: [k * (0.3 * x[1] - 0.06 * k) for k in (1, 2, 3)], 2),
    "speed": World(
        32,
        lambda x: 0.4 + 0.1 * np.tanh(x[0]),
        lambda x: [0.1 * np.tanh(x[first : first + 8].sum(axis=0)) for first in (1, 9, 17)],
        recorded=lambda x, rng: {
            f"x{index}": np.where(rng.random(len(values)) < 0.1, np.float32("nan"), values)
            for index, values in enumerate(x)
        },
    ),
}


@dataclass
class Experiment:
    table: Any  # a data frame of x0…, id, arm and y
    truth: Array  # by row and arm

    def value(self, chosen: Array, weights: Array | None = None) -> float:
        return float(np.average(self.truth[np.arange(len(chosen)), chosen], weights=weights))

    def regret(self, chosen: Array) -> float:
        return float(self.truth.max(axis=1).mean()) - self.value(chosen)

    def save(self, path: Path) -> Path:
        self.table.to_parquet(path, index=False, row_group_size=1 << 17, use_dictionary=["arm"])
        return path


def draw(world: World, rows: int, seed: int) -> Experiment:
    rng = np.random.default_rng([seed, rows])
    x = rng.standard_normal((world.features, rows), dtype=np.float32)
    baseline = world.baseline(x)
    truth = np.stack([baseline + effect for effect in [0.0, *world.effects(x)]], axis=1)
    arms = truth.shape[1]
    chances = world.chances(x) if world.chances else [1 / arms] * arms
    arm, left = np.zeros(rows, dtype=int), rng.random(rows)
    for chance in chances[:-1]:
        left = left - chance
        arm += left > 0
    expected = truth[np.arange(rows), arm]
    y = (
        expected + world.noise * rng.standard_normal(rows)
        if world.noise
        else (rng.random(rows) < expected).astype("i1")
    )
    columns = {f"x{index}": values for index, values in enumerate(x)} | world.recorded(x, rng)
    return Experiment(pd.DataFrame(columns | {"id": np.arange(rows), "arm": np.array(ARMS)[arm], "y": y}), truth)


def codes(arms: Any) -> Array:
    """Arms' names as their places in ARMS."""
    return np.asarray(pd.Categorical(arms, ARMS).codes)
