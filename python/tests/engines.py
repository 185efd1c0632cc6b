"""Real engines, each with its default settings, that give an exported policy's arm for each row of a table."""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import onnxruntime
import psycopg
import pyarrow as pa
import pyarrow.parquet

POSTGRES_TYPES = {
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.int64(): "bigint",
    pa.bool_(): "boolean",
    pa.date32(): "date",
    pa.timestamp("us"): "timestamp",
    pa.string(): "text",
}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def numbered(table: pa.Table) -> pa.Table:
    return table.append_column("place", pa.array(range(len(table))))


def rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def query(expression: str) -> str:
    return f"SELECT {expression} AS arm FROM data ORDER BY place"


def in_duckdb(expression: str, table: pa.Table) -> list[str]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.from_arrow(numbered(table)).create("data")
        return [arm for (arm,) in connection.execute(query(expression)).fetchall()]


def in_sqlite(expression: str, table: pa.Table) -> list[str]:
    table = numbered(table)
    for place, field in enumerate(table.schema):
        if pa.types.is_temporal(field.type):
            texts = [value and str(value) for value in table[field.name].to_pylist()]
            table = table.set_column(place, field.name, pa.array(texts, pa.string()))
    connection = sqlite3.connect(":memory:")
    connection.execute(f"CREATE TABLE data ({', '.join(map(quoted, table.column_names))})")
    connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * table.num_columns)})", rows(table))
    return [arm for (arm,) in connection.execute(query(expression))]


@contextmanager
def postgres_server() -> Iterator[psycopg.Connection[Any]]:
    """A new server that listens only on a socket in its own folder. It refuses to run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def call(program: str, *arguments: str) -> None:
            command = [str(programs / program), "--pgdata", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        call("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
        call("pg_ctl", "start", f"--log={folder}/log", f"--options=-k {folder} -c listen_addresses=")
        try:
            with psycopg.connect(host=folder, user="postgres", autocommit=True) as connection:
                yield connection
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


def load_into_postgres(connection: psycopg.Connection[Any], table: pa.Table) -> None:
    table = numbered(table)
    columns = ", ".join(f"{quoted(field.name)} {POSTGRES_TYPES[field.type]}" for field in table.schema)
    connection.execute(f"DROP TABLE IF EXISTS data; CREATE TABLE data ({columns})")
    with connection.cursor().copy("COPY data FROM STDIN") as copy:
        for row in rows(table):
            copy.write_row(row)
    connection.execute("ANALYZE data")


def in_postgres(connection: psycopg.Connection[Any], expression: str, table: pa.Table) -> list[str]:
    load_into_postgres(connection, table)
    return [arm for (arm,) in connection.execute(query(expression))]


def in_spark(session: Any, expression: str, table: pa.Table) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.parquet.write_table(numbered(table), f"{folder}/data.parquet")
        session.read.parquet(folder).createOrReplaceTempView("data")
        found = session.sql(f"SELECT place, {expression} AS arm FROM data").collect()
        return [arm for _, arm in sorted(found)]


def onnx_inputs(session: Any, table: pa.Table) -> dict[str, Any]:
    """As the manual says to give them: a date as days, NaN for a missing number, and "" for a missing category."""
    inputs = {}
    for wanted in session.get_inputs():
        column = table[wanted.name]
        if wanted.type == "tensor(string)":
            values = np.array(column.cast(pa.string()).fill_null("").to_pylist(), dtype=object)
        elif pa.types.is_temporal(column.type):
            values = ((column.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D")).astype(np.float32)
        else:
            with np.errstate(over="ignore"):
                values = column.cast(pa.float64()).to_numpy().astype(np.float32)
        inputs[wanted.name] = values.reshape(-1, 1)
    return inputs


def in_onnx_runtime(model: bytes, table: pa.Table) -> tuple[list[str], Any]:
    session = onnxruntime.InferenceSession(model)
    actions, scores = session.run(["action", "scores"], onnx_inputs(session, table))
    return list(actions), scores


def in_javascript(model: bytes, table: pa.Table) -> list[str]:
    inputs = onnx_inputs(onnxruntime.InferenceSession(model), table)
    # JSON has no NaN, so a number travels as its bits.
    plain = {
        name: (values if values.dtype == object else values.view(np.uint32)).ravel().tolist()
        for name, values in inputs.items()
    }
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(model)
        command = ["node", str(Path(__file__).with_name("run_onnx.cjs")), file.name]
        done = subprocess.run(command, input=json.dumps(plain), stdout=subprocess.PIPE, text=True, check=True)
    return list(json.loads(done.stdout))
