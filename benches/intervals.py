"""How often 95% intervals cover the truth, and how wide they are: intervals.py [WORD].

The width is given against that which the spread of the estimates' errors implies. POLICYJOB_DRAWS sets the draws.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import product
import programme
from product import Json
from suite import WORLDS, treated_with
from worlds import Array, Experiment, World, added, codes, draw, gaussian, normal, sigmoid

DRAWS = int(os.environ.get("POLICYJOB_DRAWS", "200"))
FOLDS = 5
Z_95 = 1.96
WORLD = World(normal(4), added(lambda x: x[0], lambda x: [0.6 * x[1], 0.5 * np.sign(x[2])]), gaussian(1))
NO_EFFECT = World(normal(4), added(lambda x: x[0], lambda x: [0.0]), gaussian(1))
EFFECT = 0.5
CONSTANT = World(normal(4), added(lambda x: x[0], lambda x: [EFFECT]), gaussian(1))
CONFOUNDED = World(
    normal(4),
    added(lambda x: 2 * x[0] + x[1], lambda x: [EFFECT]),
    gaussian(1),
    lambda x: treated_with(sigmoid(x[0] + 0.5 * x[1])),
)
RARE_RATE = 0.003
RARE = World(
    normal(2),
    added(lambda x: np.full(x.shape[1], RARE_RATE), lambda x: [0.0]),
    propensities=lambda x: [0.1, 0.9],
)
RULES = {
    "old": "CASE WHEN recency > 60 THEN 'pct10' ELSE 'none' END",
    "new": "CASE WHEN deal_share > 0.5 THEN 'pct20' WHEN basket > 150 THEN 'call' ELSE 'none' END",
}


@dataclass
class Claim:
    estimate: Json
    truth: float


Trial = Callable[[int, Path], dict[str, Claim]]


def weights(table: Any) -> Array:
    """They rise with the outcome, so that an evaluation which ignored them would miss."""
    return np.asarray(np.exp(0.5 * table["x0"].clip(-2, 2)))


def holdout(repeated: bool, seed: int, folder: Path) -> dict[str, Claim]:
    past, future = draw(WORLD, 4000, seed), draw(WORLD, 50_000, 1000 + seed)
    if repeated:
        # A unit's rows share its features, its arm and most of its luck.
        rng = np.random.default_rng(seed)
        table = past.table.loc[past.table.index.repeat(rng.integers(1, 6, size=len(past.table)))]
        past.table = table.assign(y=table["y"] + 0.3 * rng.standard_normal(len(table)), w=weights(table))
    train = product.training(past.save(folder / "past.parquet"), weight="w" if repeated else None)
    result, chosen = product.run(train | product.scoring(future.save(folder / "future.parquet")), threads=1)
    truth = future.value(chosen, weights(future.table) if repeated else None)
    return {"value": Claim(result["evaluation"]["policy"], truth)}


def observational(rows: int, seed: int, folder: Path) -> dict[str, Claim]:
    train = product.training(draw(CONFOUNDED, rows, seed).save(folder / "past.parquet"), observational=True)
    return {"effect": Claim(product.run(train, threads=1)[0]["effects"]["a"], EFFECT)}


def fold_policies(spec: Json, folder: Path) -> list[Path]:
    """Only a run that has not committed holds them, so the job is made to fail on a row that it skips."""
    subprocess.run(product.command(spec | {"failOn": ["SkippedRows"]}, folder, threads=1), capture_output=True)
    paths = [folder / f"fold-{fold}.json" for fold in range(FOLDS)]
    for fold, path in enumerate(paths):
        (stored,) = folder.glob(f"out/work/*/fold-{fold}-policy")
        policy, _ = json.JSONDecoder().raw_decode(stored.read_bytes().decode(errors="replace"))
        path.write_text(json.dumps(policy))
    return paths


def folds(name: str, seed: int, folder: Path) -> dict[str, Claim]:
    world = {"varied": WORLD, "flat": WORLDS["flat"], "none": NO_EFFECT}[name]
    past, future = draw(world, 3000, seed), draw(world, 50_000, 1000 + seed)
    past.table.loc[0, "arm"] = None
    spec = product.training(past.save(folder / "past.parquet"), folds=FOLDS)
    rows = future.save(folder / "future.parquet")
    scorings = [product.scoring(rows, policy=str(policy)) for policy in fold_policies(spec, folder)]
    value = float(np.mean([future.value(product.run(scoring, threads=1)[1]) for scoring in scorings]))

    evaluation = product.run_in(spec, folder, threads=1)["evaluation"]
    best_arm = codes([evaluation["overBestArm"]["arm"]] * len(future.truth))
    return {
        "value": Claim(evaluation["policy"], value),
        "lead over the best arm": Claim(evaluation["overBestArm"], value - future.value(best_arm)),
    }


def schools(count: int, seed: int) -> Experiment:
    """Schools of uneven sizes, half of them treated. They differ, and the treatment does nothing."""
    rng = np.random.default_rng([seed, count])
    school = np.repeat(np.arange(count), rng.integers(30, 130, count))
    experiment = draw(NO_EFFECT, len(school), seed)
    table = experiment.table.assign(id=school, x_size=rng.standard_normal(count)[school])
    table["arm"] = np.take(["control", "a"], rng.permutation(count) % 2)[school]
    table["y"] += 0.5 * rng.standard_normal(count)[school]
    return replace(experiment, table=table)


def without_effects(experiment: Experiment, mean: float, more: Json, folder: Path) -> dict[str, Claim]:
    result, _ = product.run(product.training(experiment.save(folder / "past.parquet"), **more), threads=1)
    claims = {"effect": Claim(result["effects"]["a"], 0)}
    if evaluation := result.get("evaluation"):
        claims["value"] = Claim(evaluation["policy"], mean)
        claims["control's value"] = Claim(evaluation["arms"]["control"], mean)
        claims["lead over the best arm"] = Claim(evaluation["overBestArm"], 0)
    return claims


def clusters(count: int, more: Json, seed: int, folder: Path) -> dict[str, Claim]:
    return without_effects(schools(count, seed), 0, more, folder)


def rare_events(seed: int, folder: Path) -> dict[str, Claim]:
    return without_effects(draw(RARE, 20_000, seed), RARE_RATE, {}, folder)


def uneven_weights(seed: int, folder: Path) -> dict[str, Claim]:
    experiment = draw(NO_EFFECT, 3000, seed)
    experiment.table["w"] = np.random.default_rng(seed).lognormal(0, 1.5, len(experiment.table))
    return without_effects(experiment, 0, {"weight": "w"}, folder)


def lottery(seed: int, folder: Path) -> dict[str, Claim]:
    data = draw(CONSTANT, 4000, seed).save(folder / "past.parquet")
    spec = product.training(data) | product.scoring(data) | {"decision": {"capacity": {"a": 1000}}}
    return {"lead over a lottery": Claim(product.run(spec, threads=1)[0]["evaluation"]["overRandom"], 0)}


def rule_truths() -> dict[str, float]:
    customers = programme.Customers(4_000_000, 0)
    table, chances = customers.table, customers.order_chances()
    rows = np.arange(len(table))

    def mean(amounts: Array, offers: Any) -> float:
        offer = np.asarray(pd.Categorical(offers, programme.OFFERS).codes)
        return float(amounts[rows, np.where(customers.open_offers()[rows, offer], offer, 0)].mean())

    old = np.where(table["recency"] > 60, "pct10", "none")
    new = np.select([table["deal_share"] > 0.5, table["basket"] > 150], ["pct20", "call"], "none")
    gains = customers.gains(chances)
    return {"lead": mean(gains, new) - mean(gains, old), "spend": mean(customers.spends(chances), new)}


def two_rules(truths: dict[str, float], seed: int, folder: Path) -> dict[str, Claim]:
    programme.Customers(20_000, seed).experiment().to_parquet(folder / "log.parquet", index=False)
    evaluate = {
        "input": {"paths": [str(folder / "log.parquet")]},
        "id": "id",
        "treatment": {"column": "offer", "control": "none", "probabilityColumn": "chance"},
        "outcome": {"column": "ordered"},
        "policies": {name: {"sql": sql} for name, sql in RULES.items()},
        "baseline": "old",
    }
    result, _ = product.run({"evaluate": evaluate, "decision": programme.DECISION}, threads=1)
    new = result["comparison"]["policies"]["new"]
    return {
        "paired difference": Claim(new["overBaseline"], truths["lead"]),
        "spend": Claim(new["spend"], truths["spend"]),
    }


def describe(claims: list[Claim]) -> str:
    covered = sum(claim.estimate["low"] <= claim.truth <= claim.estimate["high"] for claim in claims)
    width = np.mean([claim.estimate["high"] - claim.estimate["low"] for claim in claims])
    spread = np.std([claim.estimate["value"] - claim.truth for claim in claims])
    relative = f"at {width / (2 * Z_95 * spread):.2f} times the width" if spread else "with no spread"
    return f"covered in {covered} of {len(claims)}, {relative}"


def main() -> None:
    trials: dict[str, Trial] = {
        "two rules on the coupon programme": partial(two_rules, rule_truths()),
        "folds, with effects that vary": partial(folds, "varied"),
        "folds, on the flat world": partial(folds, "flat"),
        "folds, with no effect": partial(folds, "none"),
        "10 clusters, with a holdout": partial(clusters, 10, {}),
        "10 clusters, with folds": partial(clusters, 10, {"folds": FOLDS}),
        "30 clusters, with a holdout": partial(clusters, 30, {}),
        "30 clusters, with folds": partial(clusters, 30, {"folds": FOLDS}),
        "rare events and a small control": rare_events,
        "uneven weights": uneven_weights,
        "a constant effect and a capacity": lottery,
        "independent rows": partial(holdout, False),
        "repeated ids and weights": partial(holdout, True),
        "observational, 8,000 rows": partial(observational, 8_000),
        "observational, 100,000 rows": partial(observational, 100_000),
    }
    for what, trial in trials.items():
        if all(word in what for word in sys.argv[1:]):
            draws = product.for_each_seed(trial, DRAWS)
            for name in dict.fromkeys(name for claims in draws for name in claims):
                print(f"{what}: {name}: {describe([claims[name] for claims in draws if name in claims])}", flush=True)


if __name__ == "__main__":
    main()
