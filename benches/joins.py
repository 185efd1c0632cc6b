"""20M assignments joined to 20M orders with an aggregate, from Parquet to Parquet, beside DuckDB."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import duckdb

import product
from measure import DATA, file, ours, process

ROWS = 20_000_000
RUNS = 3
WORKER_MEMORY = "512Mi"

ASSIGNMENTS = f"SELECT (n * 7919) % {ROWS} AS id, (hash(n) % 1000)::FLOAT AS x0 FROM range({ROWS}) AS each(n)"
BUYERS = {"even keys": f"hash(n, 1) % {ROWS}", "half of one key": f"hash(n, 1) % {ROWS} * (n % 2)"}


def orders_query(buyer: str) -> str:
    return f"SELECT ({buyer})::BIGINT AS buyer, (hash(n, 2) % 40000) / 100 AS amount FROM range({ROWS}) AS each(n)"


def saved(name: str, query: str) -> Path:
    path = DATA / f"join-{name.replace(' ', '-')}.parquet"
    if not path.exists():
        duckdb.execute(f"COPY ({query}) TO '{path}'")
    return path


def rival(assignments: Path, orders: Path, result: Path) -> float:
    database = duckdb.connect(config={"threads": 2})
    began = time.perf_counter()
    database.execute(f"""
        COPY (
            SELECT id, x0, coalesce(revenue, 0) AS revenue, coalesce(orders, 0) AS orders
            FROM '{assignments}' LEFT JOIN (
                SELECT buyer, sum(amount) AS revenue, count(*) AS orders FROM '{orders}' GROUP BY buyer
            ) ON id = buyer
        ) TO '{result}'
    """)
    return time.perf_counter() - began


def check_same(scores: Path, result: Path) -> None:
    rows = duckdb.execute(f"""
        SELECT count(*) FROM '{scores}/*.parquet' AS ours JOIN '{result}' AS theirs USING (id)
        WHERE ours.orders = theirs.orders AND abs(ours.revenue - theirs.revenue) <= 1e-9 * theirs.revenue
    """).fetchall()
    assert rows == [(ROWS,)], rows


def main() -> None:
    assignments = saved("assignments", ASSIGNMENTS)
    with tempfile.TemporaryDirectory() as training, tempfile.TemporaryDirectory() as scoring:
        folder = Path(scoring)
        ours(product.training(file(5000), features=["x0"], learner={"kind": "Tree", "maxDepth": 1}), Path(training), 1)
        for name, buyer in BUYERS.items():
            orders = saved(name, orders_query(buyer))
            spec = product.scoring(assignments, policy=f"{training}/out", keep=["id", "x0", "revenue", "orders"])
            aggregate = {"revenue": "sum(amount)", "orders": "count(*)"}
            spec["score"]["input"]["join"] = [{"paths": [str(orders)], "keys": ["id = buyer"], "aggregate": aggregate}]

            theirs = statistics.median(rival(assignments, orders, folder / "rival.parquet") for _ in range(RUNS))
            run = ours(spec, folder, RUNS)
            check_same(folder / "out/latest/scores", folder / "rival.parquet")
            stages = json.loads((folder / "out/latest/result.json").read_text())["timings"]["stages"]
            joining = sum(stage["seconds"] for stage in stages if stage["stage"] == "Join")
            print(
                f"{name}: {run.seconds:.1f} s, of which {joining:.1f} s join, and {run.mebibytes} MiB; "
                f"DuckDB {theirs:.1f} s; {run.seconds / theirs:.2f} times",
                flush=True,
            )

            (folder / name).mkdir()
            command = product.command(spec, folder / name, threads=1)
            small = process(["env", f"POLICYJOB_MEMORY={WORKER_MEMORY}", *command, "--workers", "2"])
            print(
                f"  on two worker processes: {small.seconds:.1f} s, and the largest {small.mebibytes} MiB", flush=True
            )


if __name__ == "__main__":
    main()
