"""What every way of loading shares: which files and classes stop it, and what it warns of."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from .._core.arguments import one_of
from ._classes import Classes, ClassMap, canonical, distinct, is_background
from ._messages import AnnotationError, AnnotationWarning, Hint, counted
from ._report import Report
from ._sizes import resolve_sizes
from ._table import Id, Table
from ._text import FORMATS_READ

Difficult = Literal["keep", "drop", "ignore"]
OnError = Literal["raise", "skip"]

_LOSSES = ("bad_files", "unread", "dropped", "repeated", "unnamed")


class Policy:
    """The options that all formats share, checked before a file is read."""

    def __init__(
        self, classes: Classes | None, difficult: str, on_error: str, may_skip_all: bool = False
    ) -> None:
        one_of(difficult, get_args(Difficult), "difficult")
        one_of(on_error, get_args(OnError), "on_error")
        self.classes = None if classes is None else ClassMap(classes)
        self.difficult = difficult
        self.on_error = on_error
        self._may_skip_all = may_skip_all

    def usable(self, table: Table) -> Table:
        """The table without its bad files, if they may be left out."""
        table = resolve_sizes(table)
        bad = table.report.bad_files
        if table.ids and not (bad and self.on_error == "raise"):
            return table
        if not bad:
            raise AnnotationError(f"no images in {str(table.folder)!r}")
        lines = [f"{counted(len(bad), 'bad file')} in {str(table.folder)!r}:"]
        lines += [f"  {finding}" for finding in bad]
        if not table.ids:
            lines.append(f"No readable file is left. {FORMATS_READ}")
            raise AnnotationError("\n".join(lines), *table.report.hints)
        skip = Hint("Mend them, or leave them out with {}", "on_error", "skip")
        raise AnnotationError("\n".join(lines), *table.report.hints, skip)

    def labelling(self, table: Table) -> tuple[NDArray[np.int32], list[str], Sequence[Id | None]]:
        """The label of each of the table's names (0 to skip it), and each label's name and id."""
        listed = table.category_ids
        if self.classes is None:
            for name in filter(is_background, table.names):
                raise classes_error(table, f"{name!r} is no object, and would shift the labels")
            if listed is not None:
                labels = np.arange(1, len(listed) + 1, dtype=np.int32)
                return labels, _own_names(table), listed
        classes = self.classes or ClassMap(distinct(table.names))
        names = zip(table.names, _with_ids(table), strict=True)
        labels = np.array([classes.label(full) or classes.label(n) for n, full in names], np.int32)
        class_names = classes.names()
        numbers = list(range(1, len(class_names) + 1))
        are_numbers = labels.any() and all(name.isdecimal() for name in class_names if name)
        if table.nameless and not are_numbers:  # The user's list names the numbers.
            labels[:] = 0
            labels[: len(numbers)] = numbers[: len(labels)]
            return labels, class_names, [number - 1 for number in numbers]
        skips_all = len(table.rows.classes) and not labels[table.rows.classes].any()
        if skips_all and not self._may_skip_all:
            raise classes_error(table, "none is among those given")
        if listed is None:
            return labels, class_names, numbers
        # Of two categories with one name, as Roboflow writes, the label stands for the one in use.
        uses = np.bincount(table.rows.classes, minlength=len(listed))
        ids = {labels[k]: listed[k] for k in np.argsort(uses, kind="stable").tolist()}
        return labels, class_names, [ids.get(label) for label in numbers]


def classes_error(table: Table, problem: str) -> AnnotationError:
    """An error that offers the classes that the files have."""
    foreground = [name for name in _own_names(table) if not is_background(name)]
    offer = Hint("To read them all, pass {}", "classes", foreground)
    return AnnotationError(f"of the classes in {str(table.folder)!r}, {problem}", offer)


def _own_names(table: Table) -> list[str]:
    """Scores and `classes` go by name, so two classes of one name get their ids as well."""
    if table.category_ids is None:
        return distinct(table.names)
    uses, names = Counter(map(canonical, table.names)), _with_ids(table)
    return [names[k] if uses[canonical(n)] > 1 else n for k, n in enumerate(table.names)]


def _with_ids(table: Table) -> list[str]:
    ids = table.category_ids
    return [f"{name} ({ids[k]})" if ids else name for k, name in enumerate(table.names)]


def warn_of_losses(report: Report, skipped_classes: list[str], stacklevel: int) -> None:
    """One warning for all that was left out."""
    losses = [report.heading(kind) for kind in _LOSSES if getattr(report, kind)]
    if skipped_classes:
        losses.append(f"{report.heading('skipped')}, {skipped_classes}")
    if losses:
        message = f"{'; '.join(losses)}. The dataset's report says where"
        warnings.warn(message, AnnotationWarning, stacklevel=stacklevel + 1)
