"""Every label file of a dataset read into one table."""

import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..data import AnnotationError, Dataset, Finding
from ..data._classes import Classes
from ..data._messages import progress_bar
from ..data._policy import OnError, Policy
from ..data._table import Rows, Table
from ..data._text import check_encoding, read_bytes
from ..data._tree import AnyPath, Request, Tree, image_ids, shared_folder
from ._layout import Layout
from ._shapes import Shapes, interpret, meaning_of, shapes_of
from ._text import MAX_BYTES, parse, tidied

_BYTES_AT_ONCE = 2**18


def load(
    path: AnyPath,
    classes: Classes | None = None,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    encoding: str | None = None,
    on_error: OnError = "raise",
    progress: bool = False,
) -> Dataset:
    """Read YOLO labels into a `Dataset`. No picture is opened until its size is needed.

    >>> gpubox.yolo.load("examples/sample_yolo/data.yaml")
    <Dataset of 1 image, 2 boxes, 2 classes>

    Args:
        path: A folder, a YAML or Darknet `.data` file, a list of images, or one label file.
        classes: Without it, class `k` is label `k + 1`. It names the numbers if no file does.
        split, images, encoding, on_error, progress: As for `gpubox.load`.
    """
    policy = Policy(classes, "keep", on_error)
    request = Request(split, images, encoding, progress, all_names=classes is None)
    return Dataset(read(Tree(path), request), policy)


def read(tree: Tree, request: Request) -> Table:
    """Read the label files, noting the bad ones. No picture is opened."""
    check_encoding(request.encoding)
    layout = Layout(tree, request)
    files, report, given = layout.files, layout.report, layout.config.names
    shapes, errors = _read_shapes(layout, request)
    xyxy, problems = interpret(shapes, meaning_of(shapes, layout.config.keypoint_values))
    count = len(given)
    # What the rows mean, and how many nameless classes there are, is a matter of all splits.
    if request.split is not None and (problems or (request.all_names and not given)):
        whole = _read_shapes(Layout(tree, request._replace(split=None)), request)[0]
        meaning = meaning_of(whole, layout.config.keypoint_values)
        xyxy, problems = interpret(shapes, meaning)
        sound = ~np.isin(whole.files, list(interpret(whole, meaning)[1]))
        count = count or int(whole.classes[sound].max(initial=-1)) + 1

    errors = problems | errors
    good = np.ones(len(files), bool)
    good[list(errors)] = False
    for index in sorted(errors):
        if not layout.is_note(files[index]):
            report.add_bad_file(files[index], errors[index])
    for index in np.flatnonzero(good & ~np.isin(np.arange(len(files)), shapes.files)).tolist():
        if files[index] not in layout.unlabelled and layout.lacks_picture(files[index]):
            report.unread.append(Finding(files[index], None, "has neither rows nor a picture"))
            good[index] = False

    kept = good[shapes.files]
    rows = Rows.of(*(column[kept] for column in (*shapes[:3], xyxy)))
    if (repeats := _repeats(rows)).any():
        report.repeated += _located(files, rows.take(repeats), "the same as an earlier line")
        rows = rows.take(~repeats)

    count = max(count, rows.classes.max(initial=-1) + 1)
    names = [(given[k] if k < len(given) else "") or str(k) for k in range(count)]
    if given:
        has_name = np.array([k < len(given) and bool(given[k]) for k in range(count)])
        others = rows.take(~has_name[rows.classes])
        firsts = others.take(np.unique(others.classes, return_index=True)[1])
        list_name = layout.config.file and layout.config.file.name
        report.unnamed += _located(files, firsts, f"which {list_name} does not name")

    pictures = list(map(layout.picture, files))
    # Folders outside the top have absolute paths, which are no part of an id.
    outside = shared_folder(files) if files and os.path.isabs(files[0]) else ""  # noqa: PTH117
    ids = image_ids([each.stem for each in pictures], [f.removeprefix(outside) for f in files])
    table = Table(
        folder=layout.top,
        sources=files,
        ids=ids,
        original_ids=ids,
        files=files,
        pictures=pictures,
        sizes=None,
        rows=rows,
        names=names,
        category_ids=list(range(count)),
        nameless=not given,
        pictures_are_images=True,
        report=report,
    )
    return table if good.all() else table.with_images(good)


def _read_shapes(layout: Layout, request: Request) -> tuple[Shapes, dict[int, Exception]]:
    """The lines of all files, and why some files cannot be read."""
    errors: dict[int, Exception] = {}
    chunks = _chunks(layout, request.progress, errors)
    parts = [_parsed(first, contents, request.encoding, errors) for first, contents in chunks]
    return Shapes(*map(np.concatenate, zip(*parts, strict=True))), errors


def _chunks(
    layout: Layout, progress: bool, errors: dict[int, Exception]
) -> Iterator[tuple[int, list[bytes]]]:
    """The contents of a run of files, after the index of the first."""
    first, size = 0, 0
    contents: list[bytes] = []
    for file in progress_bar(layout.files, "Reading", "file", progress):
        try:
            path = os.path.join(layout.top, file)  # noqa: PTH118
            content = b"" if file in layout.unlabelled else read_bytes(path, MAX_BYTES)
        except (OSError, ValueError) as error:
            content, errors[first + len(contents)] = b"", error
        contents.append(content)
        size += len(content)
        if size > _BYTES_AT_ONCE:
            yield first, contents
            first, size, contents = first + len(contents), 0, []
    yield first, contents


def _parsed(
    first: int, contents: list[bytes], encoding: str | None, errors: dict[int, Exception]
) -> Shapes:
    try:
        lines = parse(contents)
    except ValueError:
        for index, content in enumerate(contents):
            try:
                contents[index] = tidied(content, encoding)
            except AnnotationError as error:
                contents[index], errors[first + index] = b"", error
        lines = parse(contents)
    return shapes_of(lines._replace(files=lines.files + first))


def _repeats(rows: Rows) -> NDArray[np.bool_]:
    """The rows that have the class and the box of an earlier one in their file."""
    # Sorting by one number first leaves few rows to compare in full.
    digest = rows.images * 64.0 + rows.xyxy[:, 0] + rows.xyxy[:, 3] * np.pi
    ordered = np.sort(digest)
    (suspects,) = np.isin(digest, ordered[1:][ordered[1:] == ordered[:-1]]).nonzero()
    whole = np.c_[rows.images[suspects], rows.classes[suspects], rows.xyxy[suspects]]
    repeats = np.zeros(len(digest), bool)
    repeats[np.delete(suspects, np.unique(whole, axis=0, return_index=True)[1])] = True
    return repeats


def _located(files: list[str], rows: Rows, detail: str) -> list[Finding]:
    columns = (column.tolist() for column in (rows.images, rows.numbers, rows.classes))
    return [
        Finding(files[image], number, f"class {label}, {detail}")
        for image, number, label in zip(*columns, strict=True)
    ]
