"""Every label file of a dataset read into one table."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..data import AnnotationError, Finding
from ..data._messages import progress_bar
from ..data._pictures import Picture
from ..data._table import Rows, Table
from ..data._text import check_encoding
from ..data._tree import AnyPath, Tree, image_ids
from ._layout import Layout
from ._shapes import Shapes, interpret, shapes_of
from ._text import parse, read_bytes, tidied

_BYTES_AT_ONCE = 2**18


def read(
    tree: Tree,
    *,
    split: str | None,
    images: AnyPath | None,
    encoding: str | None,
    progress: bool,
    all_names: bool = False,
) -> Table:
    """Read the label files, noting the bad ones. No picture is opened.

    If no file names the classes, `all_names` counts them in the other splits too.
    """
    check_encoding(encoding)
    layout = Layout(tree, split, images, encoding)
    files, report = layout.files, layout.report
    errors: dict[int, Exception] = {}
    parts = [
        _parsed(first, contents, encoding, errors)
        for first, contents in _chunks(layout, progress, errors)
    ]
    shapes = Shapes(*map(np.concatenate, zip(*parts, strict=True)))
    with np.errstate(all="ignore"):
        corners, problems = interpret(shapes, layout.config.keypoint_values)
    for row, problem in problems:
        error = AnnotationError(f"line {shapes.numbers[row]}: {problem}")
        errors.setdefault(int(shapes.files[row]), error)
    good = np.ones(len(files), bool)
    for index in sorted(errors):
        report.add_bad_file(files[index], errors[index])
        good[index] = False

    classes = np.where(good[shapes.files], shapes.classes, 0)
    rows = Rows.of(shapes.files, shapes.numbers, classes, corners)
    if errors:
        rows = rows.take(good[rows.images])
    if (repeats := _repeats(rows)).any():
        report.repeated += _located(files, rows.take(repeats), "the same as an earlier line")
        rows = rows.take(~repeats)

    given = layout.config.names
    count = max(len(given), rows.classes.max(initial=-1) + 1)
    if all_names and not given and split is not None:
        whole = read(tree, split=None, images=images, encoding=encoding, progress=progress)
        count = max(count, len(whole.names))
    names = [(given[k] if k < len(given) else "") or str(k) for k in range(count)]
    if given:
        has_name = np.array([k < len(given) and bool(given[k]) for k in range(count)])
        others = rows.take(~has_name[rows.classes])
        firsts = others.take(np.unique(others.classes, return_index=True)[1])
        list_name = layout.config.file and layout.config.file.name
        report.unnamed += _located(files, firsts, f"which {list_name} does not name")

    places = [file.rpartition("/") for file in files]
    folders = layout.picture_folders
    pictures = [Picture(folders[folder + slash], name[:-4], "") for folder, slash, name in places]
    ids = image_ids([picture.stem for picture in pictures], files)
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
    return table.with_images(good) if errors else table


def _chunks(
    layout: Layout, progress: bool, errors: dict[int, Exception]
) -> Iterator[tuple[int, list[bytes]]]:
    """The contents of a run of files, after the index of the first."""
    top, unlabelled = f"{layout.top}/", layout.unlabelled
    first, size = 0, 0
    contents: list[bytes] = []
    for file in progress_bar(layout.files, "Reading", "file", progress):
        try:
            content = b"" if file in unlabelled else read_bytes(top + file)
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
    with np.errstate(all="ignore"):  # An infinite value is refused later, with its line.
        return shapes_of(lines._replace(files=lines.files + first))


def _repeats(rows: Rows) -> NDArray[np.bool_]:
    """The rows that have the class and the box of an earlier one in their file."""
    # Sorting by one number first leaves few rows to compare in full.
    digest = rows.images * 64.0 + rows.corners[:, 0] + rows.corners[:, 3] * np.pi
    ordered = np.sort(digest)
    (suspects,) = np.isin(digest, ordered[1:][ordered[1:] == ordered[:-1]]).nonzero()
    whole = np.c_[rows.images[suspects], rows.classes[suspects], rows.corners[suspects]]
    repeats = np.zeros(len(digest), bool)
    repeats[np.delete(suspects, np.unique(whole, axis=0, return_index=True)[1])] = True
    return repeats


def _located(files: list[str], rows: Rows, detail: str) -> list[Finding]:
    columns = (column.tolist() for column in (rows.images, rows.numbers, rows.classes))
    return [
        Finding(files[image], number, f"class {label}, {detail}")
        for image, number, label in zip(*columns, strict=True)
    ]
