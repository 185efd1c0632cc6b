"""Prints, as JSON, the value of a SQL expression for each row of a Parquet file: run_sql.py ENGINE SQL_FILE PARQUET."""

import json
import sqlite3
import sys
from pathlib import Path

import duckdb


def main(engine: str, sql_file: str, parquet: str) -> None:
    query = f"SELECT {Path(sql_file).read_text()} FROM data ORDER BY rowid"
    duck = duckdb.connect(config={"autoinstall_known_extensions": False})
    duck.execute("CREATE TABLE data AS SELECT * FROM read_parquet(?)", [parquet])
    if engine == "duckdb":
        rows = duck.execute(query).fetchall()
    else:
        table = duck.sql("FROM data")
        lite = sqlite3.connect(":memory:")
        names = ", ".join('"' + name.replace('"', '""') + '"' for name in table.columns)
        lite.execute(f"CREATE TABLE data ({names})")
        lite.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(table.columns))})", table.fetchall())
        rows = lite.execute(query).fetchall()
    print(json.dumps([arm for (arm,) in rows]))


if __name__ == "__main__":
    main(*sys.argv[1:])
