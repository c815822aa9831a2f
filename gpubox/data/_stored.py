"""A table as it is pickled: named fields of arrays and Python's own types."""

from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from ._messages import Hint
from ._pictures import Picture
from ._report import Finding, Report
from ._table import Rows, Table


def table_to_fields(table: Table) -> dict[str, Any]:
    report, as_text = table.report, cache(lambda folders: tuple(map(str, folders)))
    pictures = [(as_text(folders), stem, filename) for folders, stem, filename in table.pictures]
    return {each.name: getattr(table, each.name) for each in fields(table)} | {
        "folder": str(table.folder),
        "rows": table.rows._asdict(),
        "pictures": _columns(Picture, pictures),
        "report": {
            "findings": {kind: _columns(Finding, own) for kind, own in report.findings().items()},
            "hints": _columns(Hint, report.hints),
            "starting_at_zero": report.starting_at_zero,
        },
    }


def table_from_fields(stored: dict[str, Any]) -> Table:
    report, as_paths = stored["report"], cache(lambda folders: tuple(map(Path, folders)))
    pictures = stored["pictures"] | {"folders": map(as_paths, stored["pictures"]["folders"])}
    findings: Any = {kind: _rows(Finding, own) for kind, own in report["findings"].items()}
    rebuilt: dict[str, Any] = {
        "folder": Path(stored["folder"]),
        "rows": Rows(**stored["rows"]),
        "pictures": _rows(Picture, pictures),
        "report": Report(
            **findings,
            hints=_rows(Hint, report["hints"]),
            starting_at_zero=report["starting_at_zero"],
        ),
    }
    return Table(**stored | rebuilt)


def _columns(kind: Any, rows: list[Any]) -> dict[str, list[Any]]:
    return {name: [row[index] for row in rows] for index, name in enumerate(kind._fields)}


def _rows(kind: Any, columns: dict[str, Any]) -> list[Any]:
    return list(map(kind, *(columns[name] for name in kind._fields)))
