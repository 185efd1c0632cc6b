"""The usual T-, S- and DR-learners on LightGBM, with early stopping on a fifth of the rows."""

from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np

from worlds import Array, codes

Model = Callable[[Any], Array]  # from features to one value, or one for each arm


def regression(x: Any, y: Array, depth: int = 3) -> Model:
    first = len(y) - len(y) // 5
    rows = lightgbm.Dataset(x.iloc[:first], y[:first])
    booster = lightgbm.train(
        {"learning_rate": 0.07, "max_depth": depth, "min_data_in_leaf": 100, "num_threads": 2, "verbose": -1},
        rows,
        num_boost_round=600,
        valid_sets=[rows.create_valid(x.iloc[first:], y[first:])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    return lambda new: np.asarray(booster.predict(new))


def side_by_side(models: list[Model]) -> Model:
    return lambda new: np.stack([model(new) for model in models], axis=1)


class Learners:
    def __init__(self, table: Any, observational: bool) -> None:
        self.x, self.arm, self.y = table.filter(like="x"), codes(table["arm"]), table["y"].to_numpy(float)
        self.arms, self.observational = range(self.arm.max() + 1), observational

    def by_arm(self, rows: Array) -> Model:
        own = [rows & (self.arm == arm) for arm in self.arms]
        return side_by_side([regression(self.x[rows], self.y[rows]) for rows in own])

    def chances(self, rows: Array) -> Model:
        return side_by_side([regression(self.x[rows], self.arm[rows] == arm) for arm in self.arms])

    def out_of_fold(self, fit: Callable[[Array], Model]) -> Array:
        values, odd = np.zeros((len(self.y), len(self.arms))), np.arange(len(self.y)) % 2 == 1
        for half in (odd, ~odd):
            values[half] = fit(~half)(self.x[half])
        return values

    def t(self) -> Model:
        return self.by_arm(self.arm >= 0)

    def s(self) -> Model:
        def with_arm(x: Any, arm: Array | int) -> Any:
            return x.assign(arm=arm).astype({"arm": "category"})

        model = regression(with_arm(self.x, self.arm), self.y, depth=5)
        return lambda new: np.stack([model(with_arm(new, arm)) for arm in self.arms], axis=1)

    def dr(self) -> Model:
        got = self.arm[:, None] == np.array(self.arms)
        chance = self.out_of_fold(self.chances).clip(0.02, 0.98) if self.observational else got.mean(axis=0)
        expected = self.out_of_fold(self.by_arm)
        robust = expected + got * (self.y[:, None] - expected) / chance
        effects = [regression(self.x, robust[:, arm] - robust[:, 0]) for arm in self.arms[1:]]
        return side_by_side([lambda new: np.zeros(len(new)), *effects])
