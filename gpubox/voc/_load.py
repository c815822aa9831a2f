"""Loading a Pascal VOC dataset."""

import os
from pathlib import Path
from typing import Literal

from ..data import Dataset
from ..data._classes import Classes, ClassMap
from ..data._policy import Policy, classes_error
from ._labels import VOC_LABELS
from ._read import read


def load(
    path: str | os.PathLike[str],
    classes: Classes | None = None,
    *,
    split: str | None = None,
    origin: int = 1,
    difficult: Literal["keep", "drop", "ignore"] = "keep",
    encoding: str | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    progress: bool = False,
) -> Dataset:
    """Read Pascal VOC annotations into a `Dataset`.

    Boxes are clipped to their image, and dropped if no area is left. `Dataset.report` counts and
    locates every such change, and one `AnnotationWarning` sums up what was left out.

    Args:
        path: A VOC root, a folder of XML files, or one file.
        classes: A list of names, numbered from 1, or a mapping of name to id. Objects of other
            classes are skipped. The default is `VOC_LABELS`, and then other classes are an error.
        split: Read the images listed in `ImageSets/Main/<split>.txt`, in that order.
        origin: The coordinate of the first pixel: 1 in VOC, 0 in some labelling tools.
        difficult: Whether boxes marked difficult are trained on (`"keep"`), left out (`"drop"`),
            or left out and given by `Dataset.ignore_regions` (`"ignore"`).
        encoding: For files that are neither UTF-8 nor UTF-16, such as `"gbk"`.
        on_error: `"skip"` leaves bad files out and lists them in the report.
        progress: Show a progress bar on a terminal.

    Raises:
        AnnotationError: With every bad file and its cause; or, even with `on_error="skip"`, if
            no file is readable or the classes do not fit the files.
    """
    policy = Policy(VOC_LABELS if classes is None else classes, difficult, on_error)
    table = read(Path(path), split=split, origin=origin, encoding=encoding, progress=progress)
    if classes is None and ClassMap(VOC_LABELS).unknown(table.names):
        raise classes_error(policy.usable(table), "some are not Pascal VOC's")
    return Dataset(table, policy)
