"""What users store: pickles name a class as `gpubox.Name`, and hold a version and named fields."""

from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

VERSION = 2
"""Of pickles and exported programs. What was stored without a version is version 1."""


def public(kind: Class) -> Class:
    """Store a class under its public name, so that its module may move."""
    kind.__module__ = "gpubox"
    return kind


def versioned(fields: dict[str, Any]) -> dict[str, Any]:
    return {"version": VERSION, **fields}


def unversioned(stored: dict[str, Any], what: str) -> dict[str, Any]:
    fields = dict(stored)
    if (version := fields.pop("version", 1)) > VERSION:
        raise ValueError(
            f"this {what} has format version {version}, and this gpubox reads up to {VERSION}: "
            "upgrade it"
        )
    return fields
