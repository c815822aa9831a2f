"""What the reader tells its user: errors, warnings, and the report of every repair."""

from dataclasses import dataclass, field
from typing import NamedTuple


class AnnotationError(ValueError):
    """Annotations that cannot be read without guessing. The message names file and cause."""


class AnnotationWarning(UserWarning):
    """Objects or files were left out."""


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot steer the terminal that shows it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """A count with its noun: `1 box`, `1,200 boxes`."""
    ending = "" if count == 1 else "es" if noun.endswith(("x", "s")) else "s"
    return f"{count:,} {noun}{ending}"


class Finding(NamedTuple):
    """One entry of a `Report`."""

    file: str
    """The name of the XML file."""
    object: int | None
    """Which `<object>` of the file, counted from 1, or None for the file as a whole."""
    detail: str

    def __str__(self) -> str:
        place = self.file if self.object is None else f"{self.file}, object {self.object}"
        return printable(f"{place}: {self.detail}")


_HEADINGS = {
    "bad_files": ("bad file", "left out"),
    "skipped": ("object", "skipped for their class"),
    "dropped": ("box", "dropped for having no area in the image"),
    "clipped": ("box", "clipped to the image"),
    "difficult": ("difficult box", "set aside"),
    "sized_from_image": ("size", "taken from the image"),
    "emptied": ("image", "lost every box"),
}


@dataclass(repr=False)
class Report:
    """Everything that `load` repaired or left out, as lists of `Finding`. Print it for a summary.

    Attributes:
        bad_files: Files left out by `on_error="skip"`.
        skipped: Objects of a class outside `classes`.
        dropped: Boxes with no width or height inside their image.
        clipped: Boxes that were cut back to their image and kept.
        difficult: Boxes kept out of batches by `difficult="drop"` or `"ignore"`.
        sized_from_image: Files whose size came from the header of their image.
        emptied: Files that have objects, none of which is left to train on.
        starting_at_zero: How many boxes cross the border because they start at 0 while
            `origin` is 1.
    """

    bad_files: list[Finding] = field(default_factory=list)
    skipped: list[Finding] = field(default_factory=list)
    dropped: list[Finding] = field(default_factory=list)
    clipped: list[Finding] = field(default_factory=list)
    difficult: list[Finding] = field(default_factory=list)
    sized_from_image: list[Finding] = field(default_factory=list)
    emptied: list[Finding] = field(default_factory=list)
    starting_at_zero: int = 0

    def findings(self) -> dict[str, list[Finding]]:
        """Every list, by the name of its attribute."""
        return {kind: getattr(self, kind) for kind in _HEADINGS}

    def heading(self, kind: str) -> str:
        """One kind of finding in words, such as `3 boxes clipped to the image`."""
        noun, outcome = _HEADINGS[kind]
        return f"{counted(len(getattr(self, kind)), noun)} {outcome}"

    def summary(self, examples: int = 3) -> str:
        """The count of each kind of finding, with its first few places."""
        lines = []
        for kind, findings in self.findings().items():
            if findings:
                lines.append(self.heading(kind))
                lines += [f"  {finding}" for finding in findings[:examples]]
            if len(findings) > examples > 0:
                lines.append(f"  and {len(findings) - examples:,} more")
        if self.starting_at_zero:
            lines.append(
                f"A coordinate is 0 in {counted(self.starting_at_zero, 'box')}, but VOC counts "
                "from 1. If your tool counts from 0, pass origin=0"
            )
        return "\n".join(lines) or "Nothing was repaired or left out"

    def __bool__(self) -> bool:
        return any(self.findings().values())

    def __repr__(self) -> str:
        return self.summary()
