"""The default learner on Starbucks and the 401(k) over ten seeds. The files are in POLICYJOB_TEST_DATA."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import product

DATA = Path(os.environ["POLICYJOB_TEST_DATA"])
SEEDS = range(10)
PURCHASE = 10
PROMOTION = 0.15


def result_folder(spec: product.Json, folder: str) -> Path:
    subprocess.run(product.command(spec, Path(folder)), capture_output=True, check=True)
    return Path(folder) / "out/latest"


def starbucks(seed: int) -> float:
    """The exercise's measure: among the test rows that the policy promotes, the treated less the controls."""
    train = {
        "input": {"paths": [str(DATA / "starbucks_train.csv")]},
        "id": "ID",
        "features": ["V*"],
        "treatment": {"column": "Promotion", "control": "No"},
        "outcome": {"column": "purchase"},
        "learner": {"seed": seed},
    }
    decision = {"outcomeValue": PURCHASE, "costs": {"Yes": PROMOTION}}
    score = product.scoring(DATA / "starbucks_test.csv", keep=["Promotion", "purchase"])
    with tempfile.TemporaryDirectory() as folder:
        scores = pd.read_parquet(result_folder({"train": train, "decision": decision} | score, folder) / "scores")
    promoted = scores[scores["action"] == "Yes"]
    revenue = PURCHASE * promoted["purchase"].astype(int)
    return float(np.where(promoted["Promotion"] == "Yes", revenue - PROMOTION, -revenue).sum())


def pension(seed: int) -> float:
    """The effect of eligibility on a household's assets."""
    train = {
        "input": {"paths": [str(DATA / "pension_401k.csv")]},
        "features": ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"],
        "treatment": {"column": "e401", "control": 0, "assignment": "Observational"},
        "outcome": {"column": "net_tfa"},
        "learner": {"seed": seed},
    }
    with tempfile.TemporaryDirectory() as folder:
        result = json.loads((result_folder({"train": train}, folder) / "result.json").read_text())
    return float(result["effects"]["1"]["value"])


def main() -> None:
    for name, measure in [("Starbucks", starbucks), ("401(k)", pension)]:
        values = np.array([measure(seed) for seed in SEEDS])
        spread = f"a deviation of {values.std(ddof=1):,.0f}, from {values.min():,.0f} to {values.max():,.0f}"
        print(f"{name}: a mean of {values.mean():,.0f}, with {spread}", flush=True)


if __name__ == "__main__":
    main()
