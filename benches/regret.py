"""The default learner's regret beside that of three metalearners: regret.py [WORLD...]."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import product
from metalearners import Learners
from worlds import WORLDS, World, draw

ROWS, SEEDS = 100_000, 3


def regrets(world: World, seed: int, folder: Path) -> list[float]:
    past, future = draw(world, ROWS, seed), draw(world, ROWS, 1000 + seed)
    learners = Learners(past.table, world.observational)
    choices = [fit()(future.table.filter(like="x")).argmax(axis=1) for fit in (learners.t, learners.s, learners.dr)]
    train = product.training(past.save(folder / "past.parquet"), world.observational, holdout=0)
    _, ours = product.run(train | product.scoring(future.save(folder / "future.parquet")))
    return [future.regret(chosen) for chosen in [*choices, ours]]


def main() -> None:
    print("| World | T-learner | S-learner | DR-learner | policyjob | Against the best |\n" + "|---" * 6 + "|")
    for name in sys.argv[1:] or [name for name in WORLDS if name != "speed"]:
        with tempfile.TemporaryDirectory() as folder:
            means = np.mean([regrets(WORLDS[name], seed, Path(folder)) for seed in range(SEEDS)], axis=0)
        cells = " | ".join(f"{mean:.5f}" for mean in means)
        print(f"| {name} | {cells} | {means[-1] / means[:-1].min():.2f} |", flush=True)


if __name__ == "__main__":
    main()
