"""The files below a dataset's path, and the folder conventions that the formats share."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ._report import Finding

AnyPath = str | os.PathLike[str]

ANNOTATION_FOLDERS = ("Annotations", "annotations", "labels", "Labels")
PICTURE_FOLDERS = ("JPEGImages", "images", "Images")

_MEANINGFUL = (*ANNOTATION_FOLDERS, *PICTURE_FOLDERS, "train", "val", "valid", "test")


class Request(NamedTuple):
    """The options of `load` that a reader needs."""

    split: str | None
    images: AnyPath | None
    encoding: str | None
    progress: bool
    all_names: bool  # add the classes of the other splits, so that labels mean the same in each
    origin: int | None = None


class Tree:
    """One file, or every file below a folder but the hidden ones. Each folder is listed once.

    Attributes:
        top: The folder, or the file's.
        file: The file's name, or None.
        folders: The names of the files in each folder. A key is `""`, or like `"train/labels/"`,
            or absolute for a folder that was added from outside the top.
        unlisted: The folders that could not be opened.
    """

    def __init__(self, path: AnyPath, listed: bool = True) -> None:
        self.path = self.top = absolute(path)
        self.file: str | None = None
        self.folders: dict[str, list[str]] = {}
        self.unlisted: list[Finding] = []
        self._ordered: list[str] = []
        if listed and self.path.is_dir():
            self.add(self.path)
        elif listed and self.path.exists():
            self.top, self.file = self.path.parent, self.path.name
            self.folders[""] = [self.file]
        elif listed:
            raise FileNotFoundError(f"no such file or folder: {os.fspath(path)!r}")

    def add(self, place: Path) -> None:
        """List a folder and those below it, unless that is done or there is no such folder."""
        if self._key(place) in self.folders or not os.path.isdir(place):  # noqa: PTH112
            return
        waiting, seen = [self._key(place)], set()
        for folder in waiting:
            try:
                # Links may lead in a circle, so a folder is listed once, or once for each role.
                real, name = os.path.realpath(self.top / folder), Path(folder).name
                if (key := (real, name if name in _MEANINGFUL else "")) not in seen:
                    seen |= {key, (real, "")}
                    waiting += self._list(folder)
            except OSError as error:
                if not folder:
                    raise
                self.unlisted.append(Finding(folder, None, error.strerror or str(error)))

    def _list(self, folder: str) -> list[str]:
        """Note the files of a folder, and give its subfolders."""
        files: list[str] = []
        below: list[str] = []
        with os.scandir(self.top / folder) as entries:
            for entry in entries:
                if entry.name[0] != "." and entry.name != "__MACOSX":
                    # A link that leads nowhere is reported by whatever then fails to open it.
                    is_broken = entry.is_symlink() and not os.path.exists(entry)  # noqa: PTH110
                    is_folder = "." not in entry.name if is_broken else entry.is_dir()
                    (below if is_folder else files).append(entry.name)
        self.folders[folder] = files
        return [f"{folder}{name}/" for name in sorted(below)]

    def _key(self, place: Path) -> str:
        shown = place.relative_to(self.top) if place.is_relative_to(self.top) else place
        return shown.as_posix().rstrip("/") + "/" if shown.parts else ""

    def below(self, place: Path) -> list[str]:
        """A folder and those below it."""
        if len(self._ordered) != len(self.folders):
            self._ordered = sorted(self.folders)
        first, last = (bisect_left(self._ordered, self._key(place) + c) for c in ("", "\U0010ffff"))
        return self._ordered[first:last]

    def by_folder(self, *suffixes: str) -> dict[str, list[str]]:
        """The names with one of the suffixes, in any letter case, for each folder that has some."""
        listed = sorted(self.folders.items())
        found = {f: [n for n in names if n.lower().endswith(suffixes)] for f, names in listed}
        return {folder: names for folder, names in found.items() if names}

    def files(self, *suffixes: str) -> list[str]:
        """Likewise, as sorted paths from the top."""
        return sorted(f + name for f, names in self.by_folder(*suffixes).items() for name in names)

    def head(self, file: AnyPath, size: int = 4096) -> bytes:
        """The start of a file, or nothing if it cannot be read. Without NULs, UTF-16 is legible."""
        try:
            with (self.top / file).open("rb") as stream:
                return stream.read(size).replace(b"\0", b"")
        except OSError:
            return b""


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The values of each key."""
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)


def absolute(path: AnyPath) -> Path:
    """Proof against a change of directory. `resolve` would leave a linked folder."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def stem(file: str) -> str:
    """A name or path without its suffix."""
    return file.rpartition(".")[0] or file


def home_of(folder: str) -> str:
    """The part of a folder up to its first `Annotations` or `labels`; empty if it has none."""
    parts = folder.split("/")
    ends = (k + 1 for k, part in enumerate(parts) if part in ANNOTATION_FOLDERS)
    return "".join(f"{part}/" for part in parts[: next(ends, 0)])


def usual_folders(folders: Iterable[str]) -> tuple[list[str], list[str]]:
    """Of the folders with annotation files: those that a split may draw on, and those that make
    the whole dataset. The rest are likely to be backups or predictions."""
    homes = grouped((home_of(folder), folder) for folder in folders)
    if at_top := [f"{name}/" for name in ANNOTATION_FOLDERS if f"{name}/" in homes]:
        chosen = at_top[:1]
    elif "" in homes.get("", ()) or set(homes) == {""}:
        chosen = [""]
    else:
        chosen = [home for home in homes if home]
    whole = [f for home in chosen for f in ([home] if home in homes[home] else homes[home])]
    return [folder for home in chosen for folder in homes[home]], whole


def shared_folder(folders: Iterable[str]) -> str:
    """The deepest folder that holds them all."""
    prefix = os.path.commonprefix(list(folders))  # noqa: RUF071 - cut back to a slash below
    return prefix[: prefix.rfind("/") + 1]


def image_ids(stems: list[str], files: list[str]) -> list[str]:
    """The stems if they tell the images apart, else the paths without their suffixes."""
    return stems if len(set(stems)) == len(stems) else [stem(file) for file in files]
