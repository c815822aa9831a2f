"""Loading a dataset of any format."""

from importlib import import_module
from typing import Any, Literal

from ._core.arguments import one_of
from .data import AnnotationError, Dataset, Hint
from .data._classes import Classes
from .data._policy import Difficult, OnError, Policy
from .data._table import Table
from .data._tree import AnyPath, Request, Tree

# The suffixes of each format's files. Its parser is imported only if some are there.
FORMATS = {"voc": (".xml",), "coco": (".json",), "yolo": (".txt", ".yaml", ".yml", ".data")}


def load(
    path: AnyPath,
    classes: Classes | None = None,
    *,
    format: Literal["voc", "coco", "yolo"] | None = None,
    split: str | None = None,
    images: AnyPath | None = None,
    origin: Literal[0, 1] | None = None,
    difficult: Difficult = "keep",
    encoding: str | None = None,
    on_error: OnError = "raise",
    progress: bool = False,
) -> Dataset:
    """Read Pascal VOC, COCO or YOLO annotations into a `Dataset`.

    Boxes are clipped to their image, and dropped if no area is left. `Dataset.report` counts and
    locates every such change, and one `AnnotationWarning` sums up what was left out.

    >>> gpubox.load("examples/sample", split="train")
    <Dataset of 3 images, 11 boxes, 6 classes>

    Args:
        path: A dataset's top folder, a folder of annotations, or one annotation file.
        classes: A list of names, numbered from 1, or a mapping of name to id. Objects of other
            classes are skipped. The default is the classes that the files have, in every split.
        format: Needed only where the files could be of two formats.
        split: The name of a list of images or of a folder, such as `"train"`.
        images: The pictures' folder, if it is not below `path`.
        origin: For VOC, the coordinate of the first pixel: 1, or 0 in some labelling tools.
        difficult: Whether VOC's difficult boxes are trained on (`"keep"`), left out (`"drop"`),
            or left out and given by `Dataset.ignore_regions` (`"ignore"`).
        encoding: For files that are not UTF-8 and do not say so, such as `"gbk"`.
        on_error: `"skip"` leaves bad files out and lists them in the report.
        progress: Show a progress bar on a terminal.

    Raises:
        AnnotationError: With every bad file and its cause; or, even with `on_error="skip"`, if
            no file is readable, the classes do not fit the files, or the path is ambiguous.
    """
    policy, tree = Policy(classes, difficult, on_error), Tree(path)
    request = Request(split, images, encoding, progress, classes is None, origin)
    return Dataset(read(tree, format_of(tree, format), request), policy)


def read(tree: Tree, format: str, request: Request) -> Table:
    """The raw table of a tree."""
    if format != "voc" and request.origin not in (None, 0):
        raise ValueError(f"origin is for VOC files; {format.upper()} counts from 0")
    return _module(format, "_read").read(tree, request)


def format_of(tree: Tree, stated: str | None) -> str:
    """The format that is stated, or else the one that the files are in."""
    if stated is not None:
        one_of(stated, FORMATS, "format")
        return stated
    possible = [name for name, suffixes in FORMATS.items() if tree.by_folder(*suffixes)]
    if len(possible) == 1:
        return possible[0]
    if tree.file and tree.head(tree.file).lstrip().startswith(b"<"):
        return "voc"
    found = {name: file for name in possible if (file := _module(name, "_layout").recognise(tree))}
    if len(found) == 1:
        return next(iter(found))
    if not found and possible:
        return possible[0]  # whose reader says what is wrong with the files
    if found:
        both = " or ".join(f"{name.upper()} ({file!r})" for name, file in found.items())
        raise AnnotationError(
            f"{str(tree.path)!r} could be {both}", Hint("Choose with {}", "format")
        )
    raise AnnotationError(f"no VOC (.xml), COCO (.json) or YOLO (.txt) files in {str(tree.path)!r}")


def _module(format: str, name: str) -> Any:
    return import_module(f"{__package__}.{format}.{name}")
