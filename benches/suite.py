"""The worlds of the regret benchmark. Those on real covariates need the folder that POLICYJOB_TEST_DATA names."""

import functools
import os
from pathlib import Path

import numpy as np
import pandas as pd

from worlds import (
    Array,
    ByArm,
    Random,
    World,
    added,
    category,
    gaussian,
    level,
    logistic,
    normal,
    poisson,
    purchases,
    sigmoid,
    trait,
)

REGIONS = 30
STORES = 2_000
POSTCODES = 3_000


def income_unknown(x: Array) -> Array:
    return np.asarray(level(x[9], 5) == 0)


def treated_with(propensity: Array) -> ByArm:
    return [1 - propensity, propensity]


def softmax(*scores: Array | float) -> ByArm:
    total = sum(np.exp(score) for score in scores)
    return [np.exp(score) / total for score in scores]


def basket(x: Array) -> Array:
    return np.asarray(np.exp(3.5 + 0.5 * x[2]))


def spending(x: Array, lifts: ByArm) -> ByArm:
    log_odds = -3.2 + 0.6 * x[0] + 0.4 * (x[1] > 0)
    return [sigmoid(log_odds + lift) * basket(x) for lift in [0.0, *lifts]]


def revenue_lift(x: Array) -> Array:
    return np.asarray(0.15 + 0.3 * (x[3] > 0.3) - 0.25 * (x[5] > 0.8))


def rare_rate(x: Array) -> Array:
    return np.asarray(0.02 + 0.01 * np.tanh(x[0]))


def buying_odds(x: Array) -> Array:
    return np.asarray(-4 + 0.9 * x[0] + 0.6 * x[1] + 0.5 * (x[2] > 0) * x[3])


def correlated(features: int, rows: int, rng: Random) -> Array:
    """Each feature has a correlation of 0.7 with the one before."""
    x = normal(features)(rows, rng)
    for index in range(1, features):
        x[index] = 0.7 * x[index - 1] + np.sqrt(0.51) * x[index]
    return x


@functools.cache
def real_file(name: str, header: int | None) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["POLICYJOB_TEST_DATA"]) / name, header=header)


def households(rows: int, rng: Random) -> Array:
    """Households of the 1991 SIPP, standardised."""
    names = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
    x = real_file("pension_401k.csv", 0)[names].to_numpy(float)
    return np.asarray(((x - x.mean(axis=0)) / x.std(axis=0))[rng.permutation(len(x))[:rows]].T)


def ihdp(*columns: int) -> Array:
    """Columns of Hill's first replication: the arm, two outcomes, two true means, and 25 covariates."""
    return np.asarray(real_file("trials/ihdp_npci_1.csv", None)[list(columns)].to_numpy(float).T)


# The defaults were chosen with these in view.
SEEN = {
    "steps": World(
        normal(32),
        added(
            lambda x: 0.3 + 0.12 * np.tanh(x[0]) + 0.06 * (x[1] > 0),
            lambda x: [
                0.14 * (x[2] > 0) * (x[3] > -0.3) + 0.05 * np.sin(1.5 * x[4]) - 0.04,
                0.1 * (x[5] > 0.5) + 0.08 * (x[0] < 0) * (x[7] > 0.3) - 0.08 * (x[2] > 0) * (x[6] < 0) - 0.02,
            ],
        ),
    ),
    "smooth": World(
        normal(20),
        added(
            lambda x: 10 + 3 * x[0] + 2 * abs(x[1]) + x[2] * x[3],
            lambda x: [(3 * x[0] + 2 * (x[4] - x[5]) + x[6]) / 10],
        ),
        gaussian(3),
    ),
    "segments": World(
        normal(11),
        added(
            lambda x: 0.1 + 0.04 * np.tanh(x[0]),
            lambda x: [
                0.07 * (level(x[10], REGIONS) % 3 == 0) - 0.02,
                0.08 * income_unknown(x) - 0.01,
                0.04 * (level(x[10], REGIONS) % 5 < 2) * (x[2] > 0) - 0.01,
            ],
        ),
        propensities=lambda x: [0.4, 0.3, 0.2, 0.1],
        recorded=lambda x, rng: {
            "x1": np.where(income_unknown(x), np.nan, x[1]),
            "x9": rng.standard_normal(x.shape[1]),
            "x10": category(x[10], REGIONS),
        },
    ),
    "confounded": World(
        normal(15),
        added(
            lambda x: 2 * x[0] + np.sin(2 * x[1]) + x[2],
            lambda x: [0.4 * np.tanh(x[3]) + 0.3 * (x[0] < 0) - 0.15],
        ),
        gaussian(2),
        lambda x: treated_with(sigmoid(x[0] + x[1] / 2).clip(0.05, 0.95)),
        observational=True,
    ),
    "products": World(
        normal(12),
        added(lambda x: x[0] + x[1] ** 2, lambda x: [0.4 * x[2] * x[3], 0.3 * x[0] * np.sign(x[4])]),
        gaussian(2),
    ),
    "ladder": World(
        normal(8),
        added(lambda x: 5 * np.tanh(x[0]), lambda x: [k * (0.3 * x[1] - 0.06 * k) for k in (1, 2, 3)]),
        gaussian(2),
    ),
    "rare_step": World(
        normal(10),
        added(rare_rate, lambda x: [0.02 * (x[1] > 0.7) - 0.004]),
        propensities=lambda x: [0.15, 0.85],
    ),
    "rare_ratio": World(
        normal(12),
        lambda x: [0.02 * np.exp(0.5 * np.tanh(x[0])) * ratio for ratio in (1, 0.75 + 0.8 * (x[4] > 0.4))],
        propensities=lambda x: [0.15, 0.85],
    ),
    "proportional": World(normal(20), logistic(buying_odds, lambda x: [0.25 + 0.1 * x[4]]), costs=(0.006,)),
    "revenue": World(normal(15), lambda x: spending(x, [revenue_lift(x)]), purchases(basket), costs=(0.4,)),
    "diffuse": World(normal(60), added(lambda x: 0.3 + 0.1 * np.tanh(x[0]), lambda x: [0.008 * x[:25].sum(axis=0)])),
    "weak": World(
        normal(15), added(lambda x: 0.1 + 0.04 * np.tanh(x[0]), lambda x: [0.006 * np.tanh(2 * x[1]) + 0.001])
    ),
    "rare_step_3": World(
        normal(10),
        added(rare_rate, lambda x: [0.02 * (x[1] > 0.7) - 0.004, 0.012 * (x[2] < 0) - 0.005]),
        propensities=lambda x: [0.2, 0.4, 0.4],
    ),
    "proportional_4": World(
        normal(20),
        logistic(buying_odds, lambda x: [0.2, 0.35 + 0.1 * x[4], 0.5 - 0.15 * x[5]]),
        costs=(0.003, 0.008, 0.016),
    ),
    "revenue_3": World(
        normal(15),
        lambda x: spending(x, [revenue_lift(x), 0.3 + 0.2 * x[6]]),
        purchases(basket),
        costs=(0.4, 0.7),
    ),
    "diffuse_3": World(
        normal(30),
        added(
            lambda x: 0.3 + 0.1 * np.tanh(x[0]),
            lambda x: [0.008 * x[:15].sum(axis=0), 0.008 * x[10:25].sum(axis=0)],
        ),
    ),
    "stores": World(
        normal(8),
        added(lambda x: x[0] + trait(x[7], STORES), lambda x: [0.3 * trait(x[7], STORES) + 0.1 * x[1]]),
        gaussian(1),
        recorded=lambda x, rng: {"x7": category(x[7], STORES)},
    ),
    "trial": World(
        normal(6),
        added(lambda x: x[0] + 0.5 * x[2], lambda x: [1.5 * (x[1] > 0.25) - 0.5]),
        gaussian(1),
        rows=400,
    ),
    "survey": World(
        normal(12),
        logistic(lambda x: -0.5 + 0.8 * x[0] - 0.5 * x[1] ** 2, lambda x: [0.5 * x[2] + 0.6 * (x[0] > 0) - 0.2]),
        rows=3_000,
    ),
    "households": World(
        households,
        added(
            lambda x: np.log1p(np.exp(2 * x[1])) + 0.5 * x[0] * x[8] + x[7],
            lambda x: [0.8 * (x[0] > 0.5) * (x[4] > 0) + 0.4 * np.tanh(x[2]) + 0.3 * x[7] - 0.2],
        ),
        gaussian(1),
        lambda x: treated_with(sigmoid(np.tanh(x[1]) + 0.4 * x[6] - 0.4)),
        observational=True,
        rows=5_000,
    ),
    # The rows and arms are Hill's, with new noise. The cost is the mean effect, so that there is a choice to make.
    "ihdp": World(
        lambda rows, rng: ihdp(*range(5, 30)),
        lambda x: list(ihdp(3, 4)),
        gaussian(1),
        lambda x: treated_with(ihdp(0)[0]),
        observational=True,
        costs=(4.0,),
        rows=747,
    ),
}

# These were written down before the defaults were chosen, and run only afterwards.
UNSEEN = {
    "churn": World(
        lambda rows, rng: correlated(16, rows, rng),
        logistic(
            lambda x: -2 + 0.7 * x[0] - 0.5 * x[3] + 0.4 * x[6] * (x[9] > 0),
            lambda x: [0.5 * (x[2] > 0) * (x[10] < 0.5) - 0.15 * x[13] - 0.1],
        ),
        rows=40_000,
    ),
    "postcodes": World(
        normal(10),
        lambda x: spending(x, [0.25 + 0.3 * trait(x[9], POSTCODES), 0.35 * np.tanh(x[4]) + 0.2]),
        purchases(basket),
        costs=(0.5, 0.3),
        recorded=lambda x, rng: {"x9": category(x[9], POSTCODES)},
    ),
    "doses": World(
        normal(8),
        added(lambda x: 50 + 6 * x[0] + 3 * x[1], lambda x: [2 + 2 * x[2], 1 + 4 * x[2] - 3 * (x[3] > 0.5)]),
        gaussian(6),
        rows=900,
    ),
    "visits": World(
        normal(14),
        lambda x: [np.exp(0.5 * x[0] + 0.3 * abs(x[1]) + lift) for lift in (0, 0.1 + 0.15 * np.sin(2 * x[2]))],
        poisson,
        costs=(0.15,),
        rows=20_000,
    ),
    "clinics": World(
        lambda rows, rng: correlated(10, rows, rng),
        added(
            lambda x: 2 * np.sin(x[0]) + x[1] * x[4] + x[7],
            lambda x: [0.5 * x[0] ** 2 - 0.5, 0.6 * np.maximum(x[5], 0) - 0.3 * (x[8] > 0)],
        ),
        gaussian(1.5),
        lambda x: softmax(0.0, 0.6 * x[0], 0.5 * x[7] - 0.3 * x[1]),
        observational=True,
        rows=20_000,
    ),
    "skewed": World(
        lambda rows, rng: np.exp(correlated(24, rows, rng)),
        logistic(
            lambda x: -3.5 + 0.6 * np.log(x[0]) + 0.4 * np.log(x[12]),
            lambda x: [0.2 + 0.3 * np.log(x[6]).clip(-1, 1) - 0.3 * (x[18] > 2)],
        ),
        costs=(0.004,),
        rows=60_000,
    ),
}

# There is nothing to personalise in these.
FLAT = {
    "flat": World(normal(20), added(lambda x: 0.3 + 0.15 * np.tanh(x[0] + x[1]), lambda x: [0.02, 0.005])),
    "flat_rare": World(normal(20), added(lambda x: 0.03 + 0.015 * np.tanh(x[0]), lambda x: [0.003])),
}

# A faint effect, whose regret must fall as the rows grow.
FAINT = World(normal(3), added(lambda x: 0 * x[0], lambda x: [0.02 * np.sign(x[0])]), gaussian(1))

WORLDS = SEEN | UNSEEN | FLAT
