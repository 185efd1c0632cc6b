"""Tables as other engines write them: `outside.py KIND FOLDER`, from FOLDER/experiment.parquet.

Beside each table goes NAME.parquet, the plain table that the engine itself reads from it.
"""

import os
import sys
import warnings
from pathlib import Path

import deltalake
import duckdb
import openpyxl
import pyarrow
import pyarrow.parquet

VERSIONS_BEFORE_CHECKPOINT = 3


def experiment() -> pyarrow.Table:
    """With a whole number, a date and a time to partition and skip by, and a region that a path must escape."""
    return duckdb.execute("""
        SELECT * REPLACE (replace(region, 'r1', 'far north/50%') AS region, n::INTEGER AS n),
            DATE '2024-01-01' + (n // 500)::INTEGER AS day, TIMESTAMP '2024-01-01' + to_minutes(n) AS sent_at
        FROM (SELECT *, row_number() OVER () AS n FROM 'experiment.parquet')
    """).to_arrow_table()


def save_plain(table: deltalake.DeltaTable, name: str) -> None:
    rows = deltalake.QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all()
    pyarrow.parquet.write_table(pyarrow.table(rows), f"{name}.parquet")


def delta() -> None:
    """Appends, a checkpoint, an update, a delete and a new column; and a table with column mapping."""
    rows = experiment()
    part = len(rows) // 4
    for version in range(VERSIONS_BEFORE_CHECKPOINT):
        deltalake.write_deltalake("edited", rows.slice(version * part, part), mode="append", partition_by=["region"])
    table = deltalake.DeltaTable("edited")
    save_plain(table, "version-2")
    table.create_checkpoint()
    table.update({"y": "y + 1"}, predicate="arm = 'mail' AND n % 3 = 0")
    table.delete("n % 5 = 0")
    later = rows.slice(VERSIONS_BEFORE_CHECKPOINT * part)
    later = later.append_column("x_new", later["x0"])
    deltalake.write_deltalake("edited", later, mode="append", schema_mode="merge")
    save_plain(deltalake.DeltaTable("edited"), "edited")

    deltalake.write_deltalake("mapped", rows, partition_by=["day"], configuration={"delta.columnMapping.mode": "name"})
    table = deltalake.DeltaTable("mapped")
    table.delete("n % 7 = 0")
    save_plain(table, "mapped")


def vectors() -> None:
    """Deletion vectors, which `deltalake` does not write and Sail, an engine for PySpark, does."""
    warnings.simplefilter("ignore")
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    deltalake.write_deltalake("vectors", experiment(), configuration={"delta.enableDeletionVectors": "true"})
    server = SparkConnectServer(ip="127.0.0.1")
    server.start()
    host, port = server.listening_address
    spark = SparkSession.builder.remote(f"sc://{host}:{port}").getOrCreate()
    spark.sql(f"CREATE TABLE t USING delta LOCATION '{Path('vectors').resolve().as_uri()}'").collect()
    for statement in [
        "DELETE FROM t WHERE n % 7 = 0",
        "DELETE FROM t WHERE n < 40",
        "UPDATE t SET y = 2 WHERE n % 50 = 1",
    ]:
        spark.sql(statement).collect()
    pyarrow.parquet.write_table(spark.table("t").toArrow(), "vectors.parquet")
    spark.stop()
    server.stop()
    assert list(Path("vectors").rglob("deletion_vector_*.bin"))


def joins() -> None:
    """Assignments in Parquet, customers in CSV and orders in Delta, with some of each unmatched, and one hot buyer."""
    database = duckdb.connect()
    database.register("rows", experiment())
    database.execute("""
        CREATE TABLE assignments AS SELECT n AS customer_id, arm, sent_at FROM rows;
        CREATE TABLE customers AS SELECT n AS customer_id, x0, x1, region FROM rows WHERE n % 10 != 0;
        CREATE TABLE orders AS
            SELECT n::BIGINT AS buyer, round(abs(y) * 40 + k) / 4 AS amount,
                sent_at + to_hours((n + 3 * k) % 10 - 3) AS ordered_at,
                CASE WHEN (n + k) % 4 = 0 THEN 'refunded' ELSE 'paid' END AS status
            FROM (SELECT *, unnest(range(CASE WHEN n = 77 THEN 20000 ELSE n % 4 END)) AS k FROM rows);
        COPY assignments TO 'assignments.parquet' (ROW_GROUP_SIZE 2048);
        COPY (FROM customers ORDER BY hash(customer_id)) TO 'customers.csv';
        COPY (
            SELECT customer_id, arm, x0, x1, region,
                coalesce(sum(amount) FILTER (WHERE ordered_at >= sent_at), 0) AS y,
                count(buyer) FILTER (WHERE ordered_at < sent_at) AS x_orders,
                avg(amount) FILTER (WHERE ordered_at < sent_at) AS x_mean,
                max(ordered_at) FILTER (WHERE ordered_at < sent_at) AS x_last
            FROM assignments LEFT JOIN customers USING (customer_id)
                LEFT JOIN (FROM orders WHERE status = 'paid') ON customer_id = buyer
            GROUP BY ALL
        ) TO 'joined.parquet';
    """)
    deltalake.write_deltalake("orders", database.sql("FROM orders").to_arrow_table())


def workbooks() -> None:
    """One with a title, an empty sheet and a hidden one; one with two sheets of data; one with a bare formula."""
    rows = experiment()
    pyarrow.parquet.write_table(rows, "workbook.parquet")
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Results")
    sheet["B2"] = "Spring mailing"
    sheet.append([])
    sheet.append([None, *rows.column_names])
    for row in rows.to_pylist():
        sheet.append([None, *row.values()])
    notes = book.create_sheet("Notes")
    notes.append(["a", "b"])
    book.save("two.xlsx")
    notes.sheet_state = "hidden"
    book.save("one.xlsx")
    sheet["C9"] = "=1+1"
    book.save("formula.xlsx")


def azure() -> None:
    """Puts the folder's files in the container `crm` of the Azurite at AZURE_STORAGE_ENDPOINT."""
    from azure.storage.blob import ContainerClient

    account = {
        "account_name": os.environ["AZURE_STORAGE_ACCOUNT_NAME"],
        "account_key": os.environ["AZURE_STORAGE_ACCOUNT_KEY"],
    }
    container = ContainerClient(os.environ["AZURE_STORAGE_ENDPOINT"], "crm", credential=account)
    container.create_container()
    container.upload_blob("in", b"", metadata={"hdi_isfolder": "true"})
    for path in [*Path("in").rglob("*"), *Path("edited").rglob("*")]:
        if path.is_file():
            container.upload_blob(str(path), path.read_bytes())


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    {"delta": delta, "vectors": vectors, "joins": joins, "workbooks": workbooks, "azure": azure}[sys.argv[1]]()
