"""Every XML file of a dataset read into one table."""

from array import array
from pathlib import Path

import numpy as np

from ..data._messages import progress_bar
from ..data._pictures import Picture
from ..data._report import Report
from ..data._table import Rows, Table, numbered_within
from ._annotation import check_reading_options, read_annotation
from ._layout import locate, stem


def read(
    path: Path, *, split: str | None, origin: int, encoding: str | None, progress: bool
) -> Table:
    """Read all files, noting the bad ones."""
    check_reading_options(origin, encoding)
    layout, listed = locate(path, split, encoding)
    folders, report = layout.image_folders, Report()
    files, pictures, sizes, counts, classes, difficult = [], [], [], [], [], []
    corners = array("d")
    names: dict[str, int] = {}  # every spelling met, to its index
    for file in progress_bar(listed, "Reading", "file", progress):
        try:
            annotation = read_annotation(layout.annotations / file, encoding)
        except (OSError, ValueError) as error:
            report.add_bad_file(file, error)
            continue
        files.append(file)
        pictures.append(Picture(folders, stem(file), annotation.filename))
        sizes.append((annotation.width, annotation.height))
        counts.append(len(annotation.names))
        difficult += annotation.difficult
        for name, box in zip(annotation.names, annotation.corners, strict=True):
            classes.append(names.setdefault(name, len(names)))
            corners.extend(box)

    ids = [picture.stem for picture in pictures]
    return Table(
        folder=layout.annotations,
        sources=listed,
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
