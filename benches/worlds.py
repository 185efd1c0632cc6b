"""Simulated experiments. Each arm's true mean is known for every row, so a policy's regret is exact."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]
Random = np.random.Generator
ByArm = list[Array | float]
ARMS = ["control", "a", "b", "c"]


def bernoulli(means: Array, x: Array, rng: Random) -> Array:
    return (rng.random(len(means)) < means).astype("i1")


def poisson(means: Array, x: Array, rng: Random) -> Array:
    return np.asarray(rng.poisson(means))


def gaussian(noise: float) -> Callable[[Array, Array, Random], Array]:
    return lambda means, x, rng: means + noise * rng.standard_normal(len(means))


def purchases(basket: Callable[[Array], Array]) -> Callable[[Array, Array, Random], Array]:
    """Most rows spend nothing, and the others a skewed amount whose mean is their basket."""

    def outcome(means: Array, x: Array, rng: Random) -> Array:
        bought = rng.random(len(means)) < means / basket(x)
        return np.asarray(bought * basket(x) * np.exp(rng.normal(-0.32, 0.8, len(means))))

    return outcome


@dataclass(frozen=True)
class World:
    """Functions take the covariates with one feature to an index."""

    covariates: Callable[[int, Random], Array]
    means: Callable[[Array], ByArm]
    outcome: Callable[[Array, Array, Random], Array] = bernoulli
    propensities: Callable[[Array], ByArm] | None = None  # equal, if unset
    observational: bool = False
    costs: tuple[float, ...] = ()  # of the treatments
    rows: int = 100_000
    recorded: Callable[[Array, Random], dict[str, Any]] = lambda x, rng: {}  # columns that differ from the covariates


def normal(features: int) -> Callable[[int, Random], Array]:
    return lambda rows, rng: rng.standard_normal((features, rows), dtype=np.float32)


def added(baseline: Callable[[Array], Array], effects: Callable[[Array], ByArm]) -> Callable[[Array], ByArm]:
    def means(x: Array) -> ByArm:
        control = baseline(x)
        return [control + effect for effect in [0.0, *effects(x)]]

    return means


def sigmoid(z: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-z)))


def logistic(baseline: Callable[[Array], Array], effects: Callable[[Array], ByArm]) -> Callable[[Array], ByArm]:
    return lambda x: [sigmoid(np.asarray(log_odds)) for log_odds in added(baseline, effects)(x)]


def level(values: Array, levels: int) -> Array:
    """A category made of a normal value's later digits, so that it has no order."""
    return np.asarray(np.abs(values.astype(float)) * 100 * levels % levels, dtype=int)


def category(values: Array, levels: int) -> Any:
    return pd.Categorical.from_codes(level(values, levels), [f"level {code}" for code in range(levels)])


def trait(values: Array, levels: int) -> Array:
    """A fixed standard normal value for each row's category."""
    return np.asarray(np.random.default_rng(levels).standard_normal(levels)[level(values, levels)])


SPEED_FEATURES = 32
SPEED = World(
    normal(SPEED_FEATURES),
    added(
        lambda x: 0.4 + 0.1 * np.tanh(x[0]),
        lambda x: [0.1 * np.tanh(x[first : first + 8].sum(axis=0)) for first in (1, 9, 17)],
    ),
    recorded=lambda x, rng: {
        f"x{index}": np.where(rng.random(len(values)) < 0.1, np.float32("nan"), values)
        for index, values in enumerate(x)
    },
)


@dataclass
class Experiment:
    table: Any  # a data frame of x0…, id, arm and y
    truth: Array  # the mean outcome less the cost, by row and arm

    def value(self, chosen: Array, weights: Array | None = None) -> float:
        return float(np.average(self.truth[np.arange(len(chosen)), chosen], weights=weights))

    def regret(self, chosen: Array) -> float:
        return float(self.truth.max(axis=1).mean()) - self.value(chosen)

    def save(self, path: Path) -> Path:
        self.table.to_parquet(path, index=False, row_group_size=1 << 17, use_dictionary=["arm"])
        return path


def draw(world: World, rows: int, seed: int) -> Experiment:
    rng = np.random.default_rng([seed, rows])
    x = world.covariates(rows, rng)
    rows = x.shape[1]
    means = np.stack(world.means(x), axis=1)
    arms = means.shape[1]

    propensities = world.propensities(x) if world.propensities else [1 / arms] * arms
    arm = np.zeros(rows, dtype=int)
    left = np.asarray(rng.random(rows))
    for propensity in propensities[:-1]:
        left = left - propensity
        arm += left > 0

    y = world.outcome(means[np.arange(rows), arm], x, rng)
    columns = {f"x{index}": values for index, values in enumerate(x)} | world.recorded(x, rng)
    table = pd.DataFrame(columns | {"id": np.arange(rows), "arm": np.array(ARMS)[arm], "y": y})
    return Experiment(table, means - np.array([0, *world.costs]) if world.costs else means)


def codes(arms: Any) -> Array:
    """Arms' names as their places in ARMS."""
    return np.asarray(pd.Categorical(arms, ARMS).codes)
