"""The examples in the docstrings, in the manual and in the notebook run."""

import copy
import doctest
import importlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import nbclient
import nbformat
import onnxruntime
import pyarrow as pa
import pytest

import policyjob
from conftest import EXAMPLES


@pytest.mark.parametrize("name", ["policyjob", "train", "evaluate", "run", "Policy", "Result"])
def test_docstrings(name: str, coupons: pa.Table, result: policyjob.Result) -> None:
    names = {"policyjob": policyjob, "duckdb": duckdb, "onnxruntime": onnxruntime, "coupons": coupons}
    names |= {"result": copy.deepcopy(result), "policy": result.policy}
    documented = getattr(policyjob, name) if name != "policyjob" else importlib.import_module(name)
    finder = doctest.DocTestFinder(recurse=name != "policyjob")
    runner = doctest.DocTestRunner()
    for test in finder.find(documented, name, module=False, globs=names):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/deploying.md"])
def test_the_manuals_python(page: str) -> None:
    shutil.copytree(EXAMPLES, "examples", ignore=shutil.ignore_patterns("out"))
    subprocess.run([sys.executable, "-m", "policyjob", "run", "examples/coupons.yaml"], check=True)
    blocks = re.findall(r"(?s)```python\n(.*?)```", (EXAMPLES.parent / page).read_text())
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], check=True)


def test_the_notebook() -> None:
    shutil.copy(EXAMPLES / "coupons-simulated.csv", ".")
    notebook = nbformat.read(EXAMPLES / "coupons.ipynb", as_version=4)  # type: ignore[no-untyped-call]
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(Path.cwd())}}).execute()
    pages = [
        output.get("data", {}).get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert any(page.startswith("<iframe") for page in pages)


def test_the_stub_is_that_of_the_native_module() -> None:
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "policyjob._native"], check=True)
