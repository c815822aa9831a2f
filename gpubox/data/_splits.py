"""Splits that are named by a folder or listed in a file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ._messages import AnnotationError
from ._pictures import PICTURE_SUFFIXES
from ._text import read_lines
from ._tree import ANNOTATION_FOLDERS, PICTURE_FOLDERS, Tree, stem

_ROLES = {*ANNOTATION_FOLDERS, *PICTURE_FOLDERS, "", ".", ".."}
_SPLIT = re.compile(r"(trainval|train|val|test)(?:ing|id|idation)?[-_ ]?\d*", re.IGNORECASE)


def read_list(path: Path, encoding: str | None) -> list[str]:
    """The entries of a split's file."""
    if entries := [line for line in read_lines(path, encoding) if line]:
        return entries
    raise AnnotationError(f"{str(path)!r} lists no images")


def split_word(name: str) -> str | None:
    """`"val"` for `val`, `valid` or `val2017`, and so on; None for a name that is no split's."""
    match = _SPLIT.fullmatch(name)
    return match[1].lower() if match else None


def in_split(names_of: dict[str, list[str]], split: str) -> list[str]:
    """The keys that have the split among their names, or else a variant of it."""
    if exact := [key for key, names in names_of.items() if split in names]:
        return exact
    word = split.isalpha() and split_word(split)
    return [key for key, names in names_of.items() if word and word in map(split_word, names)]


def split_folders(folders: Iterable[str], split: str) -> list[str]:
    """The folders with the split's name somewhere in their path."""
    return in_split({folder: [folder[:-1], *folder.split("/")] for folder in folders}, split)


def no_such_split(split: str, tree: Tree, names: Iterable[str]) -> Exception:
    """The error that lists the splits that there are."""
    if tree.file and tree.file.lower().endswith((".xml", ".txt", ".json")):
        return ValueError(f"split={split!r} needs a folder, but {str(tree.path)!r} is one file")
    known = sorted(set(names) - _ROLES, key=lambda name: (not split_word(name), name))[:20]
    return FileNotFoundError(f"no split {split!r} in {str(tree.path)!r}, which has {known}")


class Index:
    """Finds the file that a line of a list means, whatever folders and suffix the line gives it."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_stem = defaultdict(list)
        for file in files:
            self._by_stem[stem(file.rpartition("/")[2])].append(file)

    def find(self, entry: str) -> str | None:
        """The one file whose stem is the entry's, and whose folders do not contradict it."""
        folder, _, name = entry.replace("\\", "/").rpartition("/")
        files = self._by_stem.get(name) or self._by_stem.get(without_suffix(name), [])
        if len(files) == 1 and not folder:
            return files[0]
        wanted = own_folders(folder)
        has = {file: own_folders(file.rpartition("/")[0]) for file in files}
        agreeing = [f for f in files if has[f] == wanted] or [
            f
            for f in files
            if all(a == b for a, b in zip(has[f][::-1], wanted[::-1], strict=False))
        ]
        if len(agreeing) > 1:
            raise AnnotationError(f"{entry!r} in the split could be any of {agreeing}")
        return agreeing[0] if agreeing else None


def own_folders(folder: str) -> list[str]:
    """The parts of a folder that an image and its annotation have in common."""
    return [part for part in folder.split("/") if part not in _ROLES]


def without_suffix(name: str) -> str:
    """Without the suffix of a picture or an annotation. Any other dot is part of the id."""
    return stem(name) if name.lower().endswith((*PICTURE_SUFFIXES, ".xml", ".txt")) else name
