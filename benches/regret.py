"""The default learner's regret beside that of six rivals: regret.py [WORLD...].

With POLICYJOB_EARLIER naming another build, that is compared too. Every regret is kept with the data files, under the
learner's name or the build's checksum, so a run goes on where the last one stopped.
"""

import hashlib
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import product
from metalearners import Learners
from suite import FLAT, UNSEEN, WORLDS
from worlds import ARMS, Array, Experiment, World, draw

SEEDS = int(os.environ.get("POLICYJOB_SEEDS", 10))
NEW_ROWS = 50_000
# A world counts for no less than this in the geometric mean, so that one easy win cannot carry it.
LEAST_RATIO = 0.25
# A rival that loses this many times as much as the best on the first seeds is not run on the others.
# On a flat world all are.
FIRST_SEEDS = 3
HOPELESS = 2.0
RIVALS = {
    "T": Learners.t,
    "S": Learners.s,
    "S with a link": Learners.linked_s,
    "X": Learners.x_learner,
    "DR": Learners.dr,
    "Lasso R": Learners.lasso_r,
}


def build_name(binary: str) -> str:
    return hashlib.sha256(Path(binary).read_bytes()).hexdigest()[:12]


def our_choices(binary: str, world: World, past: Experiment, future: Experiment) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        train = product.training(past.save(Path(folder) / "past.parquet"), world.observational, holdout=0)
        score = product.scoring(future.save(Path(folder) / "future.parquet"))
        decision = {"decision": {"costs": dict(zip(ARMS[1:], world.costs, strict=False))}}
        return product.run(train | score | decision, binary, threads=1)[1]


def regrets(name: str, seed: int, rivals: list[str], builds: dict[str, str]) -> dict[str, float]:
    """Of each rival and build, on one draw of a world."""
    folder = Path(os.environ["POLICYJOB_BENCH_DATA"]) / "regret" / name / str(seed)
    folder.mkdir(parents=True, exist_ok=True)
    missing = [learner for learner in [*rivals, *builds] if not (folder / learner).exists()]
    if missing:
        world = WORLDS[name]
        past = draw(world, world.rows, seed)
        future = draw(world, NEW_ROWS, 1000 + seed)
        learners = Learners(past.table, world.observational, threads=1)
        for learner in missing:
            if learner in RIVALS:
                scores = RIVALS[learner](learners)(future.table.filter(like="x"))
                chosen = (scores - np.array([0, *world.costs])).argmax(axis=1)
            else:
                chosen = our_choices(builds[learner], world, past, future)
            (folder / learner).write_text(str(future.regret(chosen)))
    return {learner: float((folder / learner).read_text()) for learner in [*rivals, *builds]}


def contenders(name: str) -> list[str]:
    """The rivals that may be a world's best."""
    if name in FLAT:
        return list(RIVALS)
    draws = [regrets(name, seed, list(RIVALS), {}) for seed in range(FIRST_SEEDS)]
    totals = {rival: sum(draw[rival] for draw in draws) for rival in RIVALS}
    return [rival for rival in RIVALS if totals[rival] <= HOPELESS * min(totals.values())]


def ratio(ours: Array, theirs: Array) -> str:
    """The ratio of two mean regrets, with the standard error of their paired difference on the same scale."""
    if theirs.mean() == 0:
        return f"{ours.mean():.2g} against 0"
    error = (ours - theirs).std(ddof=1) / np.sqrt(len(ours))
    return f"{ours.mean() / theirs.mean():.2f} ± {error / theirs.mean():.2f}"


def main() -> None:
    binaries = [os.environ[name] for name in ("POLICYJOB", "POLICYJOB_EARLIER") if name in os.environ]
    builds = {build_name(binary): binary for binary in binaries}
    ours, *earlier = builds
    ratios = {}
    print("| World | Rows | Best rival | Its regret | Ours | Ratio |" + " Against the earlier build |" * len(earlier))
    print("|---" * (6 + len(earlier)) + "|")
    with ProcessPoolExecutor() as pool:
        names = sys.argv[1:] or list(WORLDS)
        rivals = dict(zip(names, pool.map(contenders, names), strict=True))
        draws = {
            name: [pool.submit(regrets, name, seed, rivals[name], builds) for seed in range(SEEDS)] for name in names
        }
        for name, futures in draws.items():
            learners = [*rivals[name], *builds]
            found = {learner: np.array([draw.result()[learner] for draw in futures]) for learner in learners}
            best = min(rivals[name], key={rival: found[rival].mean() for rival in rivals[name]}.__getitem__)
            cells = [name, f"{WORLDS[name].rows:,}", best, f"{found[best].mean():.3g}", f"{found[ours].mean():.3g}"]
            cells += [ratio(found[ours], found[other]) for other in [best, *earlier]]
            print("| " + " | ".join(cells) + " |", flush=True)
            if name not in FLAT:
                ratios[name] = max(found[ours].mean() / found[best].mean(), LEAST_RATIO)

    for what, worlds in [("all worlds with something to personalise", ratios), ("the unseen", ratios.keys() & UNSEEN)]:
        if worlds:
            print(f"The geometric mean over {what} is {np.exp(np.mean([np.log(ratios[name]) for name in worlds])):.2f}")


if __name__ == "__main__":
    main()
