"""Every XML file of a dataset read into one table."""

from array import array
from contextlib import suppress
from functools import cache
from typing import Literal

import numpy as np

from ..data import Dataset
from ..data._classes import Classes, ClassMap
from ..data._messages import progress_bar
from ..data._pictures import Picture, picture_folders
from ..data._policy import Difficult, OnError, Policy, classes_error
from ..data._report import Report
from ..data._table import Rows, Table, numbered_within
from ..data._tree import AnyPath, Request, Tree, image_ids, stem
from ._annotation import VOC_LABELS, check_reading_options, read_annotation
from ._layout import locate


def load(
    path: AnyPath,
    classes: Classes | None = None,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    origin: Literal[0, 1] = 1,
    difficult: Difficult = "keep",
    encoding: str | None = None,
    on_error: OnError = "raise",
    progress: bool = False,
) -> Dataset:
    """Read Pascal VOC annotations into a `Dataset`.

    >>> gpubox.voc.load("examples/sample", split="train")
    <Dataset of 3 images, 11 boxes, 20 classes>

    Args:
        path: A dataset's top folder, a folder of XML files, or one of them.
        classes: The default is `VOC_LABELS`, and then other classes are an error.
        split, images, origin, difficult, encoding, on_error, progress: As for `gpubox.load`.
    """
    policy = Policy(VOC_LABELS if classes is None else classes, difficult, on_error)
    table = read(Tree(path), Request(split, images, encoding, progress, False, origin))
    if classes is None:
        require_voc_classes(table, policy)
    return Dataset(table, policy)


def require_voc_classes(table: Table, policy: Policy) -> None:
    """Refuse to skip a user's own classes merely because none were named."""
    if ClassMap(VOC_LABELS).unknown(table.names):
        raise classes_error(policy.usable(table), "some are not Pascal VOC's")


def read(tree: Tree, request: Request) -> Table:
    """Read the files, noting the bad ones."""
    split, images, encoding, progress, all_names, origin = request
    check_reading_options(origin, encoding)
    layout = locate(tree, split, encoding)
    report = Report(unread=tree.unlisted + layout.unread)
    folders_of = cache(lambda folder: picture_folders(layout.folder / folder, tree.top, images))
    files, pictures, sizes, counts, classes, difficult = [], [], [], [], [], []
    xyxy = array("d")
    names: dict[str, int] = {}  # every spelling met, to its index
    for file in progress_bar(layout.files, "Reading", "file", progress):
        try:
            annotation = read_annotation(layout.folder / file, encoding)
        except (OSError, ValueError) as error:
            report.add_bad_file(file, error)
            continue
        folder, _, name = file.rpartition("/")
        files.append(file)
        pictures.append(Picture(folders_of(folder), stem(name), annotation.filename))
        sizes.append((annotation.width, annotation.height))
        counts.append(len(annotation.names))
        difficult += annotation.difficult
        for name, box in zip(annotation.names, annotation.boxes, strict=True):
            classes.append(names.setdefault(name, len(names)))
            xyxy.extend(box)

    for file in progress_bar(layout.other_splits * all_names, "Classes", "file", progress):
        with suppress(OSError, ValueError):  # It is reported when its own split is read.
            for name in read_annotation(layout.folder / file, encoding).names:
                names.setdefault(name, len(names))

    ids = image_ids([picture.stem for picture in pictures], files)
    return Table(
        folder=layout.folder,
        sources=layout.files + layout.other_splits,
        ids=ids,
        original_ids=ids,
        files=files,
        pictures=pictures,
        sizes=np.array(sizes, np.int32).reshape(-1, 2),
        rows=Rows.of(*numbered_within(counts), classes, xyxy, difficult=difficult),
        names=list(names),
        origin=1 if origin is None else origin,
        report=report,
    )
