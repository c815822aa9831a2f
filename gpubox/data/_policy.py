"""What every way of loading shares: which files and classes stop it, and what it warns of."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.arguments import one_of
from ._classes import Classes, ClassMap, distinct, is_background
from ._messages import AnnotationError, AnnotationWarning, Hint, counted
from ._report import Report
from ._sizes import settle_sizes
from ._table import Table

DIFFICULT_MODES = ("keep", "drop", "ignore")
ERROR_MODES = ("raise", "skip")

_LOSSES = ("bad_files", "unread", "dropped", "repeated", "unnamed")


class Labelling(NamedTuple):
    """The classes of a dataset."""

    labels: NDArray[np.int32]  # for each of the table's names; 0 to skip it
    class_names: list[str]
    category_ids: list[Any]


class Policy:
    """The options that all formats share, checked before a file is read."""

    def __init__(
        self, classes: Classes | None, difficult: str, on_error: str, may_skip_all: bool = False
    ) -> None:
        one_of(difficult, DIFFICULT_MODES, "difficult")
        one_of(on_error, ERROR_MODES, "on_error")
        self.classes = None if classes is None else ClassMap(classes)
        self.difficult = difficult
        self.on_error = on_error
        self._may_skip_all = may_skip_all

    def usable(self, table: Table) -> Table:
        """The table without its bad files, if they may be left out."""
        table = settle_sizes(table)
        bad = table.report.bad_files
        if table.ids and not (bad and self.on_error == "raise"):
            return table
        if not bad:
            raise AnnotationError(f"no images in {str(table.folder)!r}")
        lines = [f"{counted(len(bad), 'bad file')} in {str(table.folder)!r}:"]
        lines += [f"  {finding}" for finding in bad]
        if not table.ids:
            raise AnnotationError(
                "\n".join([*lines, "No readable file is left"]), *table.report.hints
            )
        skip = Hint("Mend them, or leave them out with {}", "on_error", "skip")
        raise AnnotationError("\n".join(lines), *table.report.hints, skip)

    def labelling(self, table: Table) -> Labelling:
        """Labels by the user's classes, or else by the files' own."""
        listed = table.category_ids
        if self.classes is None:
            _refuse_background(table)
            if listed is not None:
                labels = np.arange(1, len(listed) + 1, dtype=np.int32)
                return Labelling(labels, _told_apart(table.names, listed), listed)
        classes = self.classes or ClassMap(distinct(table.names))
        labels = np.array([classes.label(name) for name in table.names], np.int32)
        class_names = classes.names()
        numbers = list(range(1, len(class_names) + 1))
        are_numbers = labels.any() and all(name.isdecimal() for name in class_names if name)
        if table.nameless and not are_numbers:  # The user's list names the numbers.
            labels[:] = 0
            labels[: len(numbers)] = numbers[: len(labels)]
            return Labelling(labels, class_names, [number - 1 for number in numbers])
        skips_all = len(table.rows.classes) and not labels[table.rows.classes].any()
        if skips_all and not self._may_skip_all:
            raise classes_error(table, "none is among those given")
        if listed is None:
            return Labelling(labels, class_names, numbers)
        first_ids = dict(zip(labels.tolist()[::-1], listed[::-1], strict=True))
        return Labelling(labels, class_names, [first_ids.get(label) for label in numbers])


def classes_error(table: Table, problem: str) -> AnnotationError:
    """An error that offers the classes that the files have."""
    names = distinct(table.names) if table.category_ids is None else dict.fromkeys(table.names)
    real = [name for name in names if not is_background(name)]
    offer = Hint("To read them all, pass {}", "classes", real)
    return AnnotationError(f"of the classes in {str(table.folder)!r}, {problem}", offer)


def _refuse_background(table: Table) -> None:
    for name in filter(is_background, table.names):
        raise classes_error(table, f"{name!r} is no object, and would shift the others' labels")


def _told_apart(names: list[str], ids: list[Any]) -> list[str]:
    """Scores are given by name, so two classes of one name get their ids as well."""
    uses = Counter(names)
    return [f"{n} ({own})" if uses[n] > 1 else n for n, own in zip(names, ids, strict=True)]


def warn_of_losses(report: Report, skipped_classes: list[str], stacklevel: int) -> None:
    """One warning for all that was left out."""
    losses = [report.heading(kind) for kind in _LOSSES if getattr(report, kind)]
    if skipped_classes:
        losses.append(f"{report.heading('skipped')}, {skipped_classes}")
    if losses:
        message = f"{'; '.join(losses)}. The dataset's report says where"
        warnings.warn(message, AnnotationWarning, stacklevel=stacklevel + 1)
