"""The default learner's regret on one faint effect, as the rows grow. It must never rise."""

import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from regret import NEW_ROWS, SEEDS, our_choices
from suite import FAINT
from worlds import draw

SIZES = [100_000, 200_000, 290_000, 310_000, 1_000_000, 3_000_000]


def regret(rows: int, seed: int) -> float:
    future = draw(FAINT, NEW_ROWS, 1000 + seed)
    return future.regret(our_choices(os.environ["POLICYJOB"], FAINT, draw(FAINT, rows, seed), future))


def main() -> None:
    with ProcessPoolExecutor() as pool:
        for rows in SIZES:
            regrets = np.array(list(pool.map(regret, [rows] * SEEDS, range(SEEDS))))
            error = regrets.std(ddof=1) / np.sqrt(SEEDS)
            print(f"{rows:,} rows: a regret of {regrets.mean():.5f} ± {error:.5f}", flush=True)


if __name__ == "__main__":
    main()
