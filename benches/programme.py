"""A simulated coupon programme, whose truth is known.

Customers are offered one of two discounts or a call, in four waves that mix the arms differently. Few of them order.
A discount is paid only on an order, trade accounts cannot have the larger one, and not everybody takes calls.
"""

from typing import Any

import numpy as np
import pandas as pd

from worlds import Array, sigmoid

OFFERS = ["none", "pct10", "pct20", "call"]
FEATURES = ["recency", "orders", "basket", "deal_share", "opens", "channel", "tier", "age", "phone_ok", "noise"]
MARGIN = 0.45
COSTS = np.array([0, 0.01, 0.01, 3])
DISCOUNTS = np.array([0, 0.085, 0.17, 0])
WAVES = [(0.4, 0.25, 0.25, 0.1), (0.4, 0.25, 0.25, 0.1), (0.2, 0.35, 0.35, 0.1), (0.2, 0.35, 0.35, 0.1)]
SHARE_IN_A_WAVE = 0.72

DECISION = {
    "outcomeValue": f"{MARGIN} * basket",
    "costs": dict(zip(OFFERS[1:], COSTS[1:].tolist(), strict=True)),
    "costsPerOutcome": {"pct10": f"{DISCOUNTS[1]} * basket", "pct20": f"{DISCOUNTS[2]} * basket"},
    "eligible": {"pct20": "tier <> 'trade'", "call": "phone_ok = 1"},
}


class Customers:
    def __init__(self, rows: int, seed: int) -> None:
        self.rng = rng = np.random.default_rng([seed, rows])
        table = pd.DataFrame({"id": np.arange(rows) + seed * rows})
        table["tier"] = pd.Categorical.from_codes(rng.choice(3, rows, p=[0.72, 0.2, 0.08]), ["basic", "plus", "trade"])
        table["channel"] = pd.Categorical.from_codes(rng.choice(3, rows, p=[0.5, 0.3, 0.2]), ["web", "app", "store"])
        table["basket"] = np.round(rng.lognormal(4.3, 0.55, rows) * (1 + 2 * (table["tier"] == "trade")), 2)
        table["recency"] = np.round(rng.exponential(110, rows)).clip(max=720)
        table["orders"] = rng.negative_binomial(1.5, 0.35, rows)
        table["opens"] = rng.geometric(0.25, rows) - 1
        table["deal_share"] = np.round(rng.beta(1.1, 1.8, rows), 3)
        table["age"] = pd.Series(np.round(rng.normal(44, 14, rows)).clip(18, 90)).mask(rng.random(rows) < 0.15)
        table["phone_ok"] = rng.binomial(1, 0.4, rows)
        table["noise"] = np.round(rng.standard_normal(rows), 3)
        self.table = table

    def open_offers(self) -> Array:
        is_open = np.ones((len(self.table), len(OFFERS)), dtype=bool)
        is_open[:, OFFERS.index("pct20")] = self.table["tier"] != "trade"
        is_open[:, OFFERS.index("call")] = self.table["phone_ok"] == 1
        return is_open

    def order_chances(self) -> Array:
        """The truth, by row and offer."""
        table = self.table
        untreated = 0.45 * np.log1p(table["orders"]) - 0.003 * table["recency"] - 4.75
        has_lapsed = table["recency"] > 90
        love_of_deals = table["deal_share"] * np.where(has_lapsed, 1.5, 0.6) + 0.25 * (table["channel"] == "app")
        by_call = np.where(has_lapsed, 0.6, 0.3) + 1.1 * (table["basket"] > 150)
        lifts = [0, 0.9 * love_of_deals, 1.7 * love_of_deals, by_call]
        return sigmoid(np.stack([untreated + lift for lift in lifts], axis=1))

    def spends(self, chances: Array) -> Array:
        return np.asarray(COSTS + DISCOUNTS * self.table[["basket"]].to_numpy() * chances)

    def gains(self, chances: Array) -> Array:
        """Net values over control."""
        net = MARGIN * self.table[["basket"]].to_numpy() * chances - self.spends(chances)
        return np.asarray(net - net[:, :1])

    def experiment(self) -> Any:
        rows = np.arange(len(self.table))
        order_chances = self.order_chances()
        waves = []
        for mix in WAVES:
            propensities = np.where(self.open_offers(), mix, 0)
            propensities /= propensities.sum(axis=1, keepdims=True)
            offer = self.rng.multinomial(1, propensities).argmax(axis=1)
            ordered = self.rng.binomial(1, order_chances[rows, offer])
            wave = self.table.assign(offer=np.take(OFFERS, offer), chance=propensities[rows, offer], ordered=ordered)
            waves.append(wave[self.rng.random(len(rows)) < SHARE_IN_A_WAVE])
        return pd.concat(waves)
