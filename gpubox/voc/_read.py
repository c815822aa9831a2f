"""Every XML file of a dataset read into one table."""

from array import array
from contextlib import suppress
from functools import cache

import numpy as np

from ..data._messages import progress_bar
from ..data._pictures import Picture
from ..data._report import Report
from ..data._table import Rows, Table, numbered_within
from ..data._tree import AnyPath, Tree, image_ids, picture_folders, stem
from ._annotation import check_reading_options, read_annotation
from ._layout import locate


def read(
    tree: Tree,
    *,
    split: str | None,
    images: AnyPath | None,
    encoding: str | None,
    progress: bool,
    origin: int = 1,
    all_names: bool = False,
) -> Table:
    """Read the files, noting the bad ones. `all_names` adds the classes of the other splits."""
    check_reading_options(origin, encoding)
    layout = locate(tree, split, encoding)
    report = Report(unread=tree.unlisted + layout.unread)
    folders_of = cache(lambda folder: picture_folders(layout.folder / folder, tree.top, images))
    files, pictures, sizes, counts, classes, difficult = [], [], [], [], [], []
    corners = array("d")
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
        for name, box in zip(annotation.names, annotation.corners, strict=True):
            classes.append(names.setdefault(name, len(names)))
            corners.extend(box)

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
        rows=Rows.of(*numbered_within(counts), classes, corners, difficult=difficult),
        names=list(names),
        origin=origin,
        report=report,
    )
