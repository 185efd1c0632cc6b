"""Decisions on the coupon programme: beside an LP solver, beside the oracle, and at scale. decision.py [PART...]."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, sparse

import measure
import product
from programme import DECISION, FEATURES, OFFERS, Customers
from worlds import Array

CUSTOMERS = 100_000
BUDGET = 10_000
SEEDS = range(4)
SOLVED_ROWS = 20_000
FILE_ROWS = 1_000_000
FILES = 50


def limits(rows: int) -> product.Json:
    """A budget and two capacities that all bind."""
    return {"budget": 0.14 * rows, "capacity": {"pct10": rows // 10, "pct20": rows // 25}}


def best_gain(customers: Customers, chances: Array, limits: product.Json) -> float:
    """By HiGHS, with a share of each open offer for each row."""
    rows, offers = np.nonzero(customers.open_offers()[:, 1:])
    offers += 1
    uses = [sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))))]
    room = [1.0] * len(chances)
    if "budget" in limits:
        uses.append(sparse.csr_array([customers.spends(chances)[rows, offers]]))
        room.append(limits["budget"])
    for offer, capacity in limits.get("capacity", {}).items():
        uses.append(sparse.csr_array([offers == OFFERS.index(offer)]))
        room.append(capacity)
    losses = -customers.gains(chances)[rows, offers]
    return float(-optimize.linprog(losses, sparse.vstack(uses), room, method="highs-ipm").fun)


def job(folder: Path, seed: int, scored: Customers, kind: product.Json) -> product.Json:
    Customers(CUSTOMERS, seed).experiment().to_parquet(folder / "past.parquet", index=False)
    scored.table.to_parquet(folder / "future.parquet")
    train = {
        "input": {"paths": [str(folder / "past.parquet")]},
        "id": "id",
        "features": FEATURES,
        "treatment": {"column": "offer", "control": "none", "probabilityColumn": "chance"},
        "outcome": {"column": "ordered"},
        "learner": kind,
    }
    return {"train": train, "decision": DECISION} | product.scoring(folder / "future.parquet")


def decide(spec: product.Json, folder: Path) -> tuple[Array, Array, product.Json]:
    """Each row's action, as an index into a table by row and offer; the scores; and what the result says of them."""
    printed = measure.ours(spec, folder, runs=1).printed
    scores = pd.read_parquet(folder / "out/latest/scores")
    is_given = scores[["action"]].to_numpy() == np.array(OFFERS)
    chances = scores[[f"score_{offer}" for offer in OFFERS]].to_numpy(float)
    return is_given, chances, json.loads(printed)["result"]["decision"]


def solver(folder: Path) -> None:
    customers = Customers(SOLVED_ROWS, 1000)
    kinds: list[product.Json] = [{"kind": "Auto"}, {"kind": "Tree", "maxDepth": 2}]
    for kind in kinds:
        spec = job(folder, 0, customers, kind) | {"decision": DECISION | limits(SOLVED_ROWS)}
        is_given, chances, decided = decide(spec, folder)
        share = customers.gains(chances)[is_given].sum() / best_gain(customers, chances, limits(SOLVED_ROWS))
        print(f"{kind}: {share:.4%} of the solver's gain; {decided}", flush=True)


def oracle(folder: Path) -> None:
    budgets: list[product.Json] = [{}, {"budget": BUDGET}]
    for budget in budgets:
        shares = []
        for seed in SEEDS:
            customers = Customers(CUSTOMERS, 1000 + seed)
            spec = job(folder, seed, customers, {"kind": "Auto"}) | {"decision": DECISION | budget}
            is_given, _, _ = decide(spec, folder)
            truth = customers.order_chances()
            shares.append(customers.gains(truth)[is_given].sum() / best_gain(customers, truth, budget))
            spend = customers.spends(truth)[is_given].sum()
            ineligible = (is_given & ~customers.open_offers()).sum()
            print(f"  seed {seed}: {shares[-1]:.1%}, a true spend of {spend:,.0f}, {ineligible} ineligible", flush=True)
        print(f"{budget or 'No budget'}: {np.mean(shares):.1%} of the oracle's gain", flush=True)


def scale(folder: Path) -> None:
    files = measure.DATA / "customers"
    files.mkdir(exist_ok=True)
    for number in range(FILES):
        if not (path := files / f"{number:02}.parquet").exists():
            Customers(FILE_ROWS, 2000 + number).table.to_parquet(path, row_group_size=1 << 17)

    # The saved policy has no terms, so that plain scoring reads and computes nothing for them.
    spec = job(folder, 0, Customers(SOLVED_ROWS, 1000), {"kind": "Auto"})
    measure.ours({"train": spec["train"]}, folder, runs=1)
    policy = (folder / "out").rename(folder / "policy")
    for count in (FILES // 10, FILES):
        score = {"input": {"paths": [str(path) for path in sorted(files.iterdir())[:count]]}, "policy": str(policy)}
        plain = measure.ours({"score": score}, folder, runs=1)
        limited = measure.ours({"score": score, "decision": DECISION | limits(count * FILE_ROWS)}, folder, runs=1)
        print(f"{count * FILE_ROWS:,} rows: plain {plain.seconds:.1f} s, {plain.mebibytes} MiB;", end=" ")
        print(f"within limits {limited.seconds:.1f} s, {limited.mebibytes} MiB")
        print(f"  {json.loads(limited.printed)['result']['decision']}", flush=True)


def main() -> None:
    for part in (solver, oracle, scale):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory(dir=measure.DATA) as folder:
                part(Path(folder))


if __name__ == "__main__":
    main()
