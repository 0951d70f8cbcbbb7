"""A document as lists and dicts that JSON can hold."""

import json
import math
from dataclasses import asdict
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_mleval.render.document import Document, Table

# It rises when a key is removed or changes its meaning, and not when one is added.
FORMAT_VERSION = 1


def as_dict(document: Document) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **_document(document)}


def _document(document: Document) -> dict[str, Any]:
    return {
        "title": document.title,
        "subtitle": document.subtitle,
        "headlines": list(map(asdict, document.headlines)),
        "findings": list(document.findings),
        "checks": [
            {"status": check.status, **_plain(dict(check.data)), "text": check.text}
            for check in document.checks
        ],
        "sections": [
            {"title": section.title, "lead": section.lead, "tables": [*map(_table, section.tables)]}
            for section in document.sections
            if section.tables or section.lead
        ],
        "methods": list(document.methods),
        "frames": {name: _records(frame) for name, frame in document.frames.items()},
        "parts": list(map(_document, document.parts)),
    }


def _table(table: Table) -> dict[str, Any]:
    return {
        "name": table.name,
        "columns": list(table.labels),
        "rows": [list(row) for row in (*table.rows, *table.more_rows)],
        "notes": list(table.notes),
    }


def _records(frame: pl.DataFrame) -> Any:
    # Polars has no JSON form for bytes or Python objects.
    return json.loads(frame.drop(cs.binary() | cs.object()).write_json())


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
