"""Where a dataset keeps its annotations, splits and images."""

import os
from pathlib import Path
from typing import NamedTuple

from ..data import AnnotationError

_CLASS_LIST_FLAGS = {"1": True, "0": True, "-1": False}  # 0: the class is there, but difficult


class Layout(NamedTuple):
    """The folders of a dataset, absolute so that a change of directory does no harm."""

    annotations: Path
    root: Path  # holds JPEGImages and ImageSets, if there are any

    @property
    def image_folders(self) -> tuple[Path, Path]:
        return self.root / "JPEGImages", self.annotations


def stem(xml_file: str) -> str:
    """The image id that an XML file's name stands for."""
    return xml_file.rpartition(".")[0] or xml_file


def locate(path: Path, split: str | None, encoding: str | None) -> tuple[Layout, list[str]]:
    """The layout around a VOC root, a folder of XMLs or one file, and the XML files to read."""
    if not path.exists():
        raise FileNotFoundError(f"no such file or folder: {str(path)!r}")
    path = Path(os.path.abspath(path))  # noqa: PTH100 - resolve() would leave a linked folder
    if not path.is_dir():
        if split is not None:
            raise ValueError(f"split={split!r} needs a VOC root, but {str(path)!r} is one file")
        return _layout_around(path.parent), [path.name]

    nested = (path / name for name in ("Annotations", "annotations"))
    folder = next((folder for folder in nested if folder.is_dir()), path)
    layout = _layout_around(folder)
    files = _xml_files(folder)
    if split is not None:
        by_stem = {stem(file): file for file in files}
        ids = _split_ids(layout.root / "ImageSets" / "Main", split, encoding, by_stem)
        files = [by_stem.get(image_id, f"{image_id}.xml") for image_id in ids]
    return layout, files


def _layout_around(folder: Path) -> Layout:
    is_root = (folder / "JPEGImages").is_dir() or (folder / "ImageSets").is_dir()
    return Layout(folder, folder if is_root else folder.parent)


def _xml_files(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        files = [
            entry.name
            for entry in entries
            if entry.name.lower().endswith(".xml") and entry.name[0] != "." and not entry.is_dir()
        ]
    if not files:
        below = next(folder.glob("[!.]*/Annotations"), None)
        advice = f"; subfolders are not read, try {str(below.parent)!r}" if below else ""
        raise AnnotationError(f"no XML files in {str(folder)!r}{advice}")
    return sorted(files, key=stem)


def _split_ids(folder: Path, split: str, encoding: str | None, known: dict[str, str]) -> list[str]:
    path = folder / f"{split}.txt"
    if not path.is_file():
        splits = sorted(file.stem for file in folder.glob("[!.]*.txt"))
        raise FileNotFoundError(f"no split {split!r} in {str(folder)!r}, which has {splits}")
    try:
        text = path.read_text(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        raise AnnotationError(f"cannot decode {str(path)!r} ({error}); save it as UTF-8") from None
    ids = [line.strip() for line in text.splitlines() if line.strip()]

    # A per-class list has a flag after each id, but a plain id may end in " 1" too.
    rows = [line.rsplit(maxsplit=1) for line in ids]
    flagged = all(len(row) == 2 and row[1] in _CLASS_LIST_FLAGS for row in rows)
    if flagged and not all(line in known for line in ids):
        ids = [image_id for image_id, flag in rows if _CLASS_LIST_FLAGS[flag]]
    if not ids:
        raise AnnotationError(f"{str(path)!r} lists no images")
    return ids
