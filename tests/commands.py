"""Running the command: in this process, or as a user does."""

import csv
import json
import subprocess
import sys

from typer.testing import CliRunner

from voxage.cli.app import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def command(*arguments):
    return [sys.executable, "-m", "voxage", *map(str, arguments)]


def run_process(*arguments, **settings):
    return subprocess.run(
        command(*arguments), **{"capture_output": True, "timeout": 120} | settings
    )


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def rows_of(path):
    """An output's rows, as a reader that knows nothing of voxage gives them."""
    if path.suffix == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.read_table(path).to_pylist()
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file)) if path.suffix == ".csv" else json_lines(file.read())
