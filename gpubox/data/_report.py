"""The report of everything that loading repaired or left out."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ._messages import Hint, HintedError, Spelling, as_keyword, counted, printable


class Finding(NamedTuple):
    """One entry of a `Report`."""

    file: str
    """The annotation file. For COCO, which has one for all images, the image's `file_name`."""
    object: int | None
    """Which `<object>`, line or annotation of the file, from 1; None for the file as a whole."""
    detail: str
    """What was found, in words."""

    def __str__(self) -> str:
        place = self.file if self.object is None else f"{self.file}, object {self.object}"
        return printable(f"{place}: {self.detail}")


_HEADINGS = {
    "bad_files": ("bad file", "left out"),
    "unread": ("file", "left out unread"),
    "skipped": ("object", "skipped for their class"),
    "dropped": ("box", "dropped for having no area in the image"),
    "repeated": ("row", "dropped for repeating another"),
    "clipped": ("box", "clipped to the image"),
    "difficult": ("difficult box", "set aside"),
    "unnamed": ("class", "without a name"),
    "sized_from_image": ("size", "taken from the image"),
    "wrong_size": ("image", "of another size than stated"),
    "emptied": ("image", "lost every box"),
}


@dataclass(repr=False)
class Report:
    """Everything that `load` repaired or left out, as lists of `Finding`. Print it for a summary.

    >>> gpubox.load("examples/sample_yolo").report.clipped[0].detail
    "'bird' at 0.75, 0.05, 1.05, 0.15 in normalized units"

    Attributes:
        bad_files: Files left out by `on_error="skip"`.
        unread: Files and folders that could hold annotations and were not read, with the reason.
        skipped: Objects of a class outside `classes`.
        dropped: Boxes with no width or height inside their image.
        repeated: Rows of a YOLO file that say what an earlier row does.
        clipped: Boxes that were cut back to their image and kept.
        difficult: Boxes kept out of batches by `difficult="drop"` or `"ignore"`.
        unnamed: Classes that the files number but do not name. The number is then the name.
        sized_from_image: Files whose size came from the header of their image.
        wrong_size: What `Dataset.check_image_sizes` has found.
        emptied: Files that have objects, none of which is left to train on.
        starting_at_zero: How many boxes cross the border because they start at 0 while
            `origin` is 1.
        hints: The options that would help.
    """

    bad_files: list[Finding] = field(default_factory=list)
    unread: list[Finding] = field(default_factory=list)
    skipped: list[Finding] = field(default_factory=list)
    dropped: list[Finding] = field(default_factory=list)
    repeated: list[Finding] = field(default_factory=list)
    clipped: list[Finding] = field(default_factory=list)
    difficult: list[Finding] = field(default_factory=list)
    unnamed: list[Finding] = field(default_factory=list)
    sized_from_image: list[Finding] = field(default_factory=list)
    wrong_size: list[Finding] = field(default_factory=list)
    emptied: list[Finding] = field(default_factory=list)
    starting_at_zero: int = 0
    hints: list[Hint] = field(default_factory=list)

    def add_bad_file(self, file: str, error: Exception) -> None:
        """For readers: note why `file` cannot be used. A shared hint is given once."""
        cause = getattr(error, "strerror", None) or str(error)
        if isinstance(error, HintedError):
            cause = error.problem
            self.hints += [hint for hint in error.hints if hint not in self.hints]
        self.bad_files.append(Finding(file, None, cause))

    def findings(self) -> dict[str, list[Finding]]:
        """Every list, by the name of its attribute.

        >>> len(gpubox.load("examples/sample_yolo").report.findings()["clipped"])
        1
        """
        return {kind: getattr(self, kind) for kind in _HEADINGS}

    def heading(self, kind: str) -> str:
        """One `kind` of finding, which is an attribute's name, in words.

        >>> gpubox.load("examples/sample_yolo").report.heading("clipped")
        '1 box clipped to the image'
        """
        noun, outcome = _HEADINGS[kind]
        return f"{counted(len(getattr(self, kind)), noun)} {outcome}"

    def summary(self, examples: int = 3, spell: Spelling = as_keyword) -> str:
        """The count of each kind of finding, with so many `examples`, and then the hints.

        `spell` writes a hint's option and value, by default as a keyword argument.

        >>> gpubox.load("examples/sample_yolo").report.summary(examples=0)
        '1 box clipped to the image'
        """
        lines = []
        for kind, findings in self.findings().items():
            if findings:
                lines.append(self.heading(kind))
                lines += [f"  {finding}" for finding in findings[:examples]]
            if len(findings) > examples > 0:
                lines.append(f"  and {len(findings) - examples:,} more")
        lines += [hint.spelled(spell) for hint in self.hints]
        return "\n".join(lines) or "Nothing was repaired or left out"

    def __bool__(self) -> bool:
        return any(self.findings().values())

    def __repr__(self) -> str:
        return self.summary()
