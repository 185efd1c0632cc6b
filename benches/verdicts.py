"""How often the verdict is Personalize, and how often a sound experiment gets a finding of bias: verdicts.py [WORD]."""

import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import product
from product import Json
from suite import WORLDS
from worlds import ARMS, World, added, draw, gaussian, normal, sigmoid

DRAWS = 200
LARGE_DRAWS = 20
CONSTANT = World(normal(6), added(lambda x: x[0], lambda x: [1.0, 0.7]), gaussian(1))
COST = 0.001

Trial = Callable[[int, Path], str]


def verdict(world: str, rows: int, budgeted: bool, more: Json, seed: int, folder: Path) -> str:
    """The budget treats half as many rows as gain by it."""
    experiment = draw((WORLDS | {"constant": CONSTANT})[world], rows, seed)
    data = experiment.save(folder / "past.parquet")
    spec = product.training(data, **more)
    if budgeted:
        gainers = int((experiment.truth.argmax(axis=1) > 0).sum())
        costs = dict.fromkeys(ARMS[1 : experiment.truth.shape[1]], COST)
        spec |= product.scoring(data) | {"decision": {"costs": costs, "budget": COST * gainers / 2}}
    return str(product.run(spec, threads=1)[0]["evaluation"]["verdict"])


def sound_experiment(seed: int, folder: Path) -> str:
    """The findings of bias in an experiment whose size, arms, outcome, design and other columns are all drawn."""
    rng = np.random.default_rng(seed)
    units = int(np.exp(rng.uniform(np.log(300), np.log(40_000))))
    arms = int(rng.integers(2, 5))
    design = str(rng.choice(["plain", "weights", "logged", "strata", "repeats", "clusters"]))
    unit = np.repeat(np.arange(units), rng.integers(1, 5, units)) if design == "repeats" else np.arange(units)
    if design == "clusters":
        unit = rng.integers(0, max(40, units // 50), units)
    rows = len(unit)

    x = rng.standard_normal((int(rng.integers(2, 12)), rows))
    wave = rng.integers(0, 3, rows)
    mixes = rng.dirichlet(np.full(arms, 6.0), size=3)
    chances = mixes[wave] if design in ("logged", "strata") else np.tile(mixes[0], (rows, 1))
    arm = (rng.random(units)[unit, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    signal = 0.5 * x[0] + 0.2 * wave + 0.4 * (arm > 0) * (1 + x[1]) + 0.5 * rng.standard_normal(units)[unit]
    bought = rng.random(rows) < sigmoid(signal - rng.uniform(0, 4))
    outcomes = [signal + rng.standard_normal(rows), 1.0 * bought, bought * rng.lognormal(3, 1, rows)]

    time = pd.Timestamp("2025-03-03") + pd.to_timedelta(rng.integers(0, 10**6, rows), unit="s")
    table = pd.DataFrame({f"x{index}": values for index, values in enumerate(x)}).assign(
        x_tier=rng.choice(["basic", "plus", "trade"], rows, p=[0.9, 0.09, 0.01]),
        id=unit,
        arm=np.take(ARMS, arm),
        y=np.where(rng.random(rows) < rng.choice([0, 0.02, 0.2]), np.nan, outcomes[rng.integers(3)]),
        chance=chances[np.arange(rows), arm].round(3),
        w=rng.lognormal(0, 1, rows),
        wave=wave,
        timestamp=time,
        store_id=rng.integers(0, 200, rows),
        opened=(arm > 0) & (rng.random(rows) < 0.4),
        visits=rng.poisson(1 + arm),
        bought_at=pd.Series(time).where(bought),
    )
    table.to_parquet(folder / "past.parquet", index=False)

    spec = product.training(folder / "past.parquet", weight="w" if design == "weights" else None)
    by_design: dict[str, Json] = {"logged": {"probabilityColumn": "chance"}, "strata": {"strata": ["wave"]}}
    spec["train"]["treatment"] |= by_design.get(design, {})
    doubts = product.run(spec, threads=1)[0].get("doubts", [])
    return " and ".join(doubt["code"] for doubt in doubts) or "none"


def main() -> None:
    trials: list[tuple[str, Trial, int]] = [
        ("sound experiments, findings of bias", sound_experiment, DRAWS),
        ("constant effects, 5,000 rows", partial(verdict, "constant", 5_000, False, {}), DRAWS),
        ("constant effects, 5,000 rows, a budget", partial(verdict, "constant", 5_000, True, {}), DRAWS),
        (
            "constant effects, 2,000 rows, a budget, folds",
            partial(verdict, "constant", 2_000, True, {"folds": 5}),
            DRAWS,
        ),
        ("flat, 20,000 rows", partial(verdict, "flat", 20_000, False, {}), DRAWS),
        ("steps, 100,000 rows", partial(verdict, "steps", 100_000, False, {}), LARGE_DRAWS),
        ("steps, 100,000 rows, a budget", partial(verdict, "steps", 100_000, True, {}), LARGE_DRAWS),
    ]
    for what, trial, draws in trials:
        if all(word in what for word in sys.argv[1:]):
            counts = Counter(product.for_each_seed(trial, draws))
            print(f"{what}: {dict(counts.most_common())} of {draws}", flush=True)


if __name__ == "__main__":
    main()
