"""The usual metalearners on LightGBM, with early stopping on a fifth of the rows, and a lasso R-learner."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from worlds import Array, codes

Model = Callable[[Any], Array]  # from features to one value, or one for each arm
LEAST_PROPENSITY = 0.02
# The lasso's column for an arm's mean effect is this large, so that it is hardly penalised.
UNPENALISED = 100.0


def side_by_side(models: list[Model]) -> Model:
    return lambda new: np.stack([model(new) for model in models], axis=1)


def over_control(effects: list[Model]) -> Model:
    return side_by_side([lambda new: np.zeros(len(new)), *effects])


class Learners:
    """Each learner gives a model of every arm's outcome, up to what the arms share."""

    def __init__(self, table: Any, observational: bool, threads: int = 2) -> None:
        self.x = table.filter(like="x")
        self.arm = codes(table["arm"])
        self.y = table["y"].to_numpy(float)
        self.arms = range(self.arm.max() + 1)
        self.got = self.arm[:, None] == np.array(self.arms)
        self.observational = observational
        self.threads = threads

    def regression(self, x: Any, y: Array, depth: int = 3, objective: str = "l2") -> Model:
        first = len(y) - len(y) // 5
        rows = lightgbm.Dataset(x.iloc[:first], y[:first])
        settings = {
            "objective": objective,
            "learning_rate": 0.07,
            "max_depth": depth,
            "max_bin": 63,
            "min_data_in_leaf": int(np.clip(len(y) // 100, 5, 100)),
            "num_threads": self.threads,
            "force_col_wise": True,
            "verbose": -1,
        }
        booster = lightgbm.train(
            settings,
            rows,
            num_boost_round=600,
            valid_sets=[rows.create_valid(x.iloc[first:], y[first:])],
            callbacks=[lightgbm.early_stopping(20, verbose=False)],
        )
        return lambda new: np.asarray(booster.predict(new, num_threads=self.threads))

    def by_arm(self, rows: Array) -> Model:
        own = [rows & (self.arm == arm) for arm in self.arms]
        return side_by_side([self.regression(self.x[rows], self.y[rows]) for rows in own])

    def propensity_model(self, rows: Array) -> Model:
        return side_by_side([self.regression(self.x[rows], self.got[rows, arm], 3, "binary") for arm in self.arms])

    def out_of_fold(self, fit: Callable[[Array], Model]) -> Array:
        values = np.zeros((len(self.y), len(self.arms)))
        odd = np.arange(len(self.y)) % 2 == 1
        for half in (odd, ~odd):
            values[half] = fit(~half)(self.x[half])
        return values

    @cached_property
    def propensities(self) -> Array:
        if not self.observational:
            return np.broadcast_to(self.got.mean(axis=0), self.got.shape)
        return self.out_of_fold(self.propensity_model).clip(LEAST_PROPENSITY, 1 - LEAST_PROPENSITY)

    @cached_property
    def expected(self) -> Array:
        return self.out_of_fold(self.by_arm)

    @cached_property
    def outcome_model(self) -> Model:
        return self.by_arm(self.arm >= 0)

    def t(self) -> Model:
        return self.outcome_model

    def s(self, objective: str = "l2") -> Model:
        def with_arm(x: Any, arm: Array | int) -> Any:
            return x.assign(arm=arm).astype({"arm": "category"})

        model = self.regression(with_arm(self.x, self.arm), self.y, 5 if objective == "l2" else 4, objective)
        return lambda new: np.stack([model(with_arm(new, arm)) for arm in self.arms], axis=1)

    def linked_s(self) -> Model:
        if np.isin(self.y, (0, 1)).all():
            return self.s("binary")
        return self.s("poisson" if self.y.min() >= 0 else "regression")

    def x_learner(self) -> Model:
        imputed = self.outcome_model(self.x)
        control = self.arm == 0
        shares = self.got.mean(axis=0)
        propensity_model = self.propensity_model(self.arm >= 0) if self.observational else lambda new: shares[None, :]

        def effect(arm: int) -> Model:
            treated = self.arm == arm
            on_treated = self.regression(self.x[treated], (self.y - imputed[:, 0])[treated])
            on_control = self.regression(self.x[control], (imputed[:, arm] - self.y)[control])

            def blend(new: Any) -> Array:
                propensities = propensity_model(new)
                share = propensities[:, arm] / (propensities[:, arm] + propensities[:, 0])
                return np.asarray(share * on_control(new) + (1 - share) * on_treated(new))

            return blend

        return over_control([effect(arm) for arm in self.arms[1:]])

    def dr(self) -> Model:
        robust = self.expected + self.got * (self.y[:, None] - self.expected) / self.propensities
        return over_control([self.regression(self.x, robust[:, arm] - robust[:, 0]) for arm in self.arms[1:]])

    def lasso_r(self) -> Model:
        numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        encoder = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        ).fit(self.x)

        def basis(x: Any) -> Any:
            return sparse.hstack([np.full((len(x), 1), UNPENALISED), sparse.csr_array(encoder.transform(x))]).tocsr()

        columns = basis(self.x)
        centred = self.got - self.propensities
        design = sparse.hstack([columns.multiply(centred[:, [arm]]) for arm in self.arms[1:]]).tocsc()
        residuals = self.y - (self.propensities * self.expected).sum(axis=1)
        # From the penalty at which only the mean effects are left, down to a hundredth of it.
        penalised = np.arange(design.shape[1]) % columns.shape[1] > 0
        largest = np.abs(design.T @ residuals)[penalised].max() / len(residuals)
        lasso = LassoCV(alphas=largest * np.logspace(0.1, -2, 16), cv=4, fit_intercept=False)
        lasso.fit(design if encoder.sparse_output_ else design.toarray(), residuals)
        slopes = lasso.coef_.reshape(len(self.arms) - 1, -1).T
        return lambda new: np.c_[np.zeros(len(new)), basis(new) @ slopes]
