"""Class names and the labels they stand for."""

import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np

Classes = Mapping[str, int] | Iterable[str]

MAX_LABEL = 1_000_000


def trimmed(name: str) -> str:
    """Without outer spaces, padding, or the byte order mark that a file's first line has."""
    return name.replace("\ufeff", "").replace("\0", "").strip()


def canonical(name: str) -> str:
    """The form in which class names are compared."""
    return unicodedata.normalize("NFC", " ".join(trimmed(name).casefold().split()))


def is_background(name: str) -> bool:
    """Whether `name` is the placeholder that other libraries list before their classes."""
    return canonical(name) in ("__background__", "_background_")


def distinct(names: Iterable[str]) -> list[str]:
    """One spelling of each class among `names`, in alphabetical order."""
    spellings = {canonical(name): name for name in sorted(names, reverse=True)}
    return [spellings[key] for key in sorted(spellings)]


class ClassMap:
    """A user's `classes`, checked."""

    def __init__(self, classes: Classes) -> None:
        self._labels: dict[str, int] = {}
        self._names: dict[int, str] = {}
        for name, label in _numbered(classes):
            if not isinstance(name, str) or not trimmed(name):
                raise ValueError(f"classes must be names, but one is {name!r}")
            if is_background(name):
                raise ValueError(
                    f"leave {name!r} out of the classes: label 0 stands for it already"
                )
            if not isinstance(label, (int, np.integer)) or not 1 <= label <= MAX_LABEL:
                raise ValueError(
                    f"class {name!r} has the id {label!r}, but ids are whole numbers from 1 to "
                    f"{MAX_LABEL:,} (0 is background)"
                )
            if self._labels.setdefault(canonical(name), int(label)) != label:
                raise ValueError(f"class {name!r} is given twice (letter case does not count)")
            self._names.setdefault(int(label), trimmed(name))

    def label(self, name: str) -> int:
        """The label of `name`, or 0 if it is none of the classes."""
        return self._labels.get(canonical(name), 0)

    def unknown(self, names: Iterable[str]) -> list[str]:
        """The distinct `names` that are none of the classes."""
        return distinct(name for name in names if not self.label(name))

    def names(self) -> list[str]:
        """The first name of each label from 1 up; empty for a label that has none."""
        last = max(self._names, default=0)
        return [self._names.get(label, "") for label in range(1, last + 1)]


def _numbered(classes: Classes) -> Iterable[tuple[str, object]]:
    if isinstance(classes, Mapping):
        return classes.items()
    # A set has another order in every process, and so would the labels.
    if isinstance(classes, str | bytes | set | frozenset) or not isinstance(classes, Iterable):
        raise TypeError(
            f"classes must be a list of names or a mapping of name to id, got {classes!r}"
        )
    # `Dataset.class_names` has an empty name for a label that is not used.
    return ((name, label) for label, name in enumerate(classes, 1) if name != "")
