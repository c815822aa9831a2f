"""Errors, warnings and progress, in words that suit both Python and the command line."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")
Spelling = Callable[[str, object], str]


def as_keyword(option: str, value: object) -> str:
    """An option as Python spells it: `origin=0`, or `images=` if the value is for the user."""
    return f"{option}={'' if value is None else repr(value)}"


class Hint(NamedTuple):
    """Advice to set an option, which the command line spells in its own way."""

    advice: str
    """A sentence with `{}` in the place of the option."""
    option: str
    value: object = None

    def spelled(self, spell: Spelling = as_keyword) -> str:
        return self.advice.format(spell(self.option, self.value))


class HintedError(Exception):
    """A problem, and the options that would solve it."""

    def __init__(self, problem: str, *hints: Hint) -> None:
        super().__init__(problem)
        self.problem = problem
        self.hints = hints

    def spelled(self, spell: Spelling = as_keyword) -> str:
        separator = "\n" if "\n" in self.problem else ". "
        return separator.join([self.problem, *(hint.spelled(spell) for hint in self.hints)])

    def __str__(self) -> str:
        return self.spelled()


class AnnotationError(HintedError, ValueError):
    """Annotations that cannot be read without guessing. The message names file and cause."""


class PictureNotFoundError(HintedError, FileNotFoundError):
    """No file of the dataset is the image."""


class AnnotationWarning(UserWarning):
    """Objects or files were left out."""


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot steer the terminal that shows it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """A count with its noun: `1 box`, `1,200 boxes`."""
    ending = "" if count == 1 else "es" if noun.endswith(("x", "s")) else "s"
    return f"{count:,} {noun}{ending}"


def progress_bar(items: Sequence[Item], action: str, unit: str, shown: bool) -> Iterable[Item]:
    """Show progress through `items` if it takes a while and stderr is a terminal."""
    if not shown or sys.stderr is None or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, desc=action, unit=unit, leave=False, delay=0.5)
