"""Splits that are named by a folder or listed in a file, and the file that a path means."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ._messages import AnnotationError
from ._text import read_lines
from ._tree import ANNOTATION_FOLDERS, PICTURE_FOLDERS, Tree, grouped, stem

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")

_ROLES = {*ANNOTATION_FOLDERS, *PICTURE_FOLDERS, "", ".", ".."}
_SPLIT = re.compile(r"(trainval|train|val|test)(?:ing|id|idation)?[-_ ]?\d*", re.IGNORECASE)


def read_list(path: Path, encoding: str | None) -> list[str]:
    """The entries of a split's file."""
    if entries := [line.replace("\\", "/") for line in read_lines(path, encoding) if line]:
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
    """Files by a name, their stem unless others are given, and by the tail of their folders."""

    def __init__(self, files: Iterable[str], named: Iterable[tuple[str, str]] = ()) -> None:
        self._files = grouped([*((stem(file.rpartition("/")[2]), file) for file in files), *named])
        self._forks: dict[tuple[str, ...], dict[str, list[str]]] = {}

    def longest(self, name: str, folders: Sequence[str]) -> list[str]:
        """The files of that name whose own folders end most like these."""
        files, tail = self._files.get(name, []), [name]
        for depth, folder in enumerate(folders[::-1] if len(files) > 1 else ()):
            if (key := tuple(tail)) not in self._forks:
                parts = (own_folders(file)[::-1][depth : depth + 1] for file in files)
                self._forks[key] = grouped(zip(map("".join, parts), files, strict=True))
            if folder not in self._forks[key]:
                break
            files, tail = self._forks[key][folder], [*tail, folder]
        return files

    def listed(self, entry: str) -> str | None:
        """The one file that a line of a list means, with any suffix and stale folders before it."""
        name, wanted = entry.rpartition("/")[2], own_folders(entry)
        files = self.longest(name, wanted) or self.longest(without_suffix(name), wanted)
        agreeing = [file for file in files if own_folders(file) == wanted] or [
            f for f in files if all(map(str.__eq__, own_folders(f)[::-1], wanted[::-1]))
        ]
        if len(agreeing) > 1:
            raise AnnotationError(f"{entry!r} in the split could be any of {agreeing}")
        return agreeing[0] if agreeing else None


def own_folders(file: str) -> list[str]:
    """The folders of a file that an image and its annotation have in common."""
    return [part for part in file.split("/")[:-1] if part not in _ROLES]


def without_suffix(name: str) -> str:
    """Without the suffix of a picture or an annotation. Any other dot is part of the id."""
    return stem(name) if name.lower().endswith((*PICTURE_SUFFIXES, ".xml", ".txt")) else name
