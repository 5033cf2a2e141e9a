"""One folder stands in for the examples' servers, ledgers and warehouse."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow.configuration import AIRFLOW_HOME

ROOT = Path(AIRFLOW_HOME) / "files"


def write(name: str, text: str) -> None:
    path = ROOT / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def read(name: str) -> str:
    return (ROOT / name).read_text()


def write_json(name: str, value: Any) -> None:
    write(name, json.dumps(value, indent=2) + "\n")


def write_csv(name: str, rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write(name, text.getvalue())


def read_csv(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(read(name).splitlines()))
