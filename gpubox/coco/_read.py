"""COCO files read into one table."""

import math
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress, count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import AnnotationError, Dataset, Finding, Hint, Report
from ..data._classes import Classes, is_background, trimmed
from ..data._pictures import Picture
from ..data._policy import OnError, Policy
from ..data._table import MAX_SIDE, Id, Rows, Table, degrees, upright_hull
from ..data._text import check_encoding
from ..data._tree import AnyPath, Request, Tree, image_ids, stem
from ._json import Catalogue, Document, Image, Problems, as_catalogue, read_json
from ._layout import folders_for, other_splits, read_documents

_NO_BOX = (math.nan,) * 4
_BOX_KEYS = [keys.split() for keys in ("x y width height", "x y w h", "left top width height")]


def load(
    path: AnyPath,
    classes: Classes | None = None,
    *,
    split: str | None = None,
    images: AnyPath | None = None,
    encoding: str | None = None,
    on_error: OnError = "raise",
) -> Dataset:
    """Read COCO annotations into a `Dataset`, whose `ignore_regions` gives the crowds.

    >>> gpubox.coco.load("examples/sample_coco/annotations.json")
    <Dataset of 1 image, 1 box, 1 ignore region, 2 classes>

    Args:
        path: A JSON file, or a folder with one for each split.
        classes: Without it, labels count from 1 in the order of the category ids of all splits.
        split: A folder, or a word in a file's name, such as `"val"` for `instances_val2017.json`.
        images, encoding, on_error: As for `gpubox.load`.
    """
    policy = Policy(classes, "keep", on_error)
    request = Request(split, images, encoding, False, all_names=classes is None)
    return Dataset(read(Tree(path), request), policy)


def read(tree: Tree, request: Request) -> Table:
    """Read the files. An image with an annotation that makes no sense counts as a bad file."""
    check_encoding(request.encoding)
    report = Report(unread=list(tree.unlisted))
    documents = read_documents(tree, request, report)
    sources = list(documents)
    others = other_splits(tree, sources) if request.all_names else []
    own = [document for document, _ in documents.values()]
    catalogues: list[Catalogue] = [*own]
    for file in others:
        with suppress(AnnotationError):  # It is reported when its own split is read.
            catalogues.append(read_json(tree.top / file, request.encoding, as_catalogue))
    categories = _categories(catalogues)
    for own_id, name in list(categories.items()):
        annotations = (each for document in own for each in document.annotations or ())
        if is_background(name) and all(_key(each.category_id) != own_id for each in annotations):
            del categories[own_id]
        elif not name:
            report.unnamed.append(Finding(sources[0], None, f"category {own_id!r}"))
    records: list[Image] = []
    pictures: list[Picture] = []
    parts = []
    problems: dict[int, str] = {}
    for file in sources:
        reader = _Reader(*documents[file], list(categories))
        rows = reader.rows(file, report)
        parts.append(rows._replace(images=rows.images + len(records)))
        problems |= {len(records) + image: text for image, text in reader.problems.items()}
        folders = folders_for(tree, file, request.images)
        pictures += [Picture(folders, "", _file_name(image)) for image in reader.images]
        records += reader.images

    files = [picture.filename for picture in pictures]
    report.bad_files += [Finding(files[image], None, problems[image]) for image in sorted(problems)]
    ids = image_ids([stem(file.replace("\\", "/").rpartition("/")[2]) for file in files], files)
    sizes = np.c_[[each.width or 0 for each in records], [each.height or 0 for each in records]]
    table = Table(
        folder=tree.top,
        sources=sources + others,
        ids=ids if len(set(ids)) == len(ids) else [f"{k}/{name}" for k, name in enumerate(ids)],
        original_ids=[image.id for image in records],
        files=files,
        pictures=pictures,
        sizes=np.where((sizes > 0) & (sizes <= MAX_SIDE), sizes, 0).round().astype(np.int32),
        rows=Rows(*map(np.concatenate, zip(*parts, strict=True))),
        names=[name or str(own_id) for own_id, name in categories.items()],
        category_ids=list(categories),
        report=report,
    )
    _refuse_xyxy(table)
    return table.with_images(~np.isin(range(len(files)), list(problems))) if problems else table


def _refuse_xyxy(table: Table) -> None:
    """xyxy in place of xywh would pass for large boxes that need clipping."""
    x, y, far_x, far_y = table.rows.xyxy.T
    assert table.sizes is not None
    with np.errstate(all="ignore"):
        if not ((far_x >= 2 * x) & (far_y >= 2 * y)).all():
            return
        width, height = table.sizes[table.rows.images].T + 1.0
        would_fit = ((far_x - x <= width) & (far_y - y <= height)).all()
    beyond = int(((far_x > width) | (far_y > height)).sum())
    if would_fit and beyond > max(2, len(x) / 5):
        raise AnnotationError(
            f"the boxes in {table.sources[0]!r} look like xyxy, but COCO has xywh: "
            f"read that way, {beyond:,} of {len(x):,} pass the border"
        )


def _key(own_id: Id) -> Id:
    """An id may be a string in one list and a number in another."""
    is_number = isinstance(own_id, str) and own_id.isdecimal() and len(own_id) < 100
    return int(own_id) if is_number else own_id


def _file_name(image: Image) -> str:
    return image.file_name or "/".join((image.coco_url or str(image.id)).split("/")[-2:])


def _categories(documents: list[Catalogue]) -> dict[Id, str]:
    """The name of each category, in the order of the ids."""
    names: dict[Id, str] = {}
    for own_id, given in chain.from_iterable(map(_listed, documents)):
        if not isinstance(own_id, Id):
            raise AnnotationError(f"the category {given!r} has no id")
        name = "" if given is None else trimmed(str(given))
        first = names[_key(own_id)] = names.get(_key(own_id)) or name
        if name and name != first:
            problem = f"the category {own_id!r} is both {first!r} and {name!r}"
            by_name = Hint("If splits differ so, read one at a time, with the same {}", "classes")
            raise AnnotationError(problem, *[by_name] * (len(documents) > 1))
    return dict(sorted(names.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _listed(document: Any) -> Iterator[tuple[Any, Any]]:
    """Ids and names, from a list, from one record, or from a mapping in either direction."""
    given = document.categories
    if not given:
        used = {_key(annotation.category_id) for annotation in document.annotations or ()}
        yield from zip(used - {""}, repeat(None))
    elif isinstance(given, list):
        yield from ((category.id, category.name) for category in given)
    elif "id" in given and isinstance(given.get("name"), str):
        yield given["id"], given["name"]
    else:
        for key, value in given.items():
            if isinstance(value, dict):
                yield value.get("id", key), value.get("name") or key
            else:
                yield (value, key) if isinstance(value, int) else (key, value)


class _Reader:
    """The columns of one file, and what is wrong with each of its bad images."""

    def __init__(self, document: Document, spoilt: Problems, category_ids: list[Id]) -> None:
        self._annotations = document.annotations or []
        self._classes = {own_id: index for index, own_id in enumerate(category_ids)}
        self._places: dict[Id, int] = {}
        self.images: list[Image] = []
        self.problems: dict[int, str] = {}
        for image in document.images:
            place = self._places.setdefault(_key(image.id), len(self.images))
            if place == len(self.images):
                self.images.append(image)
            elif image != self.images[place]:
                self.problems[place] = f"its id {image.id!r} is also that of {_file_name(image)!r}"
        for own_id, problem in spoilt:
            if _key(own_id) in self._places:
                self.problems.setdefault(self._places[_key(own_id)], problem)

    def rows(self, file: str, report: Report) -> Rows:
        """The annotations by image, and within an image in the order of the file."""
        annotations = self._annotations
        images = _looked_up([each.image_id for each in annotations], self._places)
        classes = _looked_up([each.category_id for each in annotations], self._classes)
        for row in np.flatnonzero(images < 0).tolist():
            detail = f"its image_id {annotations[row].image_id!r} is not among the images"
            report.bad_files.append(Finding(file, row + 1, detail))
        for row in np.flatnonzero(classes < 0).tolist():
            own_id = annotations[row].category_id
            self._blame(images[row], row, f"its category_id {own_id!r} is not among the categories")

        rows = Rows.of(
            images,
            np.arange(1, len(images) + 1),
            classes,
            self._xyxy(file, images),
            crowd=np.fromiter([each.iscrowd or each.ignore for each in annotations], bool),
            areas=np.fromiter([each.area for each in annotations], float),
        )
        return rows.take(np.argsort(images, kind="stable")[(images < 0).sum() :])

    def _blame(self, image: int, row: int, problem: str) -> None:
        if image >= 0:
            self.problems.setdefault(int(image), f"annotation {row + 1}: {problem}")

    def _xyxy(self, file: str, images: NDArray[np.intp]) -> NDArray[np.float64]:
        """NaN where an annotation has no box."""
        boxes: list[Any] = [each.bbox for each in self._annotations]
        if boxes and not any(boxes):
            raise AnnotationError(f"no annotation in {file!r} has a bbox")
        for row in [k for k, box in enumerate(boxes) if type(box) is not tuple or len(box) != 4]:
            if (box := _four_numbers(boxes[row])) is None:
                problem = f"its bbox {reprlib.repr(boxes[row])} is not x, y, width and height"
                self._blame(images[row], row, problem)
            boxes[row] = box or _NO_BOX
        xyxy = np.fromiter(chain.from_iterable(boxes), float, 4 * len(boxes)).reshape(-1, 4)
        with np.errstate(all="ignore"):
            xyxy[:, 2:] += xyxy[:, :2]
        for row in compress(count(), [each.attributes for each in self._annotations]):
            if turn := degrees(getattr(self._annotations[row].attributes, "rotation", None)):
                xyxy[row] = upright_hull(xyxy[row].tolist(), turn)
        return xyxy


def _looked_up(ids: list[Any], places: dict[Id, int]) -> NDArray[np.intp]:
    """The place of each id, or -1."""
    found = {own_id: places.get(_key(own_id), -1) for own_id in set(ids)}
    return np.fromiter(map(found.__getitem__, ids), np.intp, len(ids))


def _four_numbers(box: Any) -> tuple[Any, ...] | None:
    """The values of a box that is absent or an object, or None if it makes no sense."""
    if not box:
        return _NO_BOX
    named = (keys for keys in _BOX_KEYS if isinstance(box, dict) and box.keys() >= set(keys))
    return next((tuple(box[key] for key in keys) for keys in named), None)
