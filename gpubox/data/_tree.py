"""The files below a dataset's path, and the folder conventions that the formats share."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ._messages import AnnotationError
from ._report import Finding

AnyPath = str | os.PathLike[str]

ANNOTATION_FOLDERS = ("Annotations", "annotations", "labels", "Labels")
PICTURE_FOLDERS = ("JPEGImages", "images", "Images")

_MEANINGFUL = (*ANNOTATION_FOLDERS, *PICTURE_FOLDERS, "train", "val", "valid", "test")
_MAX_NESTING = 5  # of folders below `Annotations`, as in ILSVRC


class Tree:
    """One file, or every file below a folder but the hidden ones. Each folder is listed once.

    Attributes:
        top: The folder, or the file's.
        file: The file's name, or None.
        folders: The names of the files in each folder. A key is `""`, or like `"train/labels/"`.
        unlisted: The folders that could not be opened.
    """

    def __init__(self, path: AnyPath) -> None:
        if not Path(path).exists():
            raise FileNotFoundError(f"no such file or folder: {os.fspath(path)!r}")
        self.path = absolute(path)
        self.top, self.file = self.path, None
        self.folders: dict[str, list[str]] = {}
        self.unlisted: list[Finding] = []
        if self.path.is_dir():
            self._list_folders()
        else:
            self.top, self.file = self.path.parent, self.path.name
            self.folders[""] = [self.file]

    def _list_folders(self) -> None:
        waiting, seen = [""], set()
        for folder in waiting:
            try:
                status, name = (self.top / folder).stat(), Path(folder).name
                # Links may lead in a circle, so a folder is listed once, or once for each role.
                place = status.st_dev, status.st_ino
                if (key := (place, name if name in _MEANINGFUL else "")) not in seen:
                    seen |= {key, (place, "")}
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
                if entry.name[0] != ".":
                    (below if entry.is_dir() else files).append(entry.name)
        self.folders[folder] = files
        return [f"{folder}{name}/" for name in sorted(below) if name != "__MACOSX"]

    def by_folder(self, *suffixes: str) -> dict[str, list[str]]:
        """The names with one of the suffixes, in any letter case, for each folder that has some."""
        found = (
            (folder, [name for name in names if name.lower().endswith(suffixes)])
            for folder, names in sorted(self.folders.items())
            if any(f"{suffix}/" in self._joined[folder] for suffix in suffixes)
        )
        return {folder: names for folder, names in found if names}

    @cached_property
    def _joined(self) -> dict[str, str]:
        """Each folder's names as one text, in which to rule a suffix out quickly."""
        return {folder: "/".join([*names, ""]).lower() for folder, names in self.folders.items()}

    def files(self, *suffixes: str) -> list[str]:
        """Likewise, as sorted paths from the top."""
        return sorted(f + name for f, names in self.by_folder(*suffixes).items() for name in names)

    def head(self, file: str, size: int = 4096) -> bytes:
        """The start of a file, or nothing if it cannot be read."""
        try:
            with (self.top / file).open("rb") as stream:
                return stream.read(size)
        except OSError:
            return b""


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
    homes = defaultdict(list)
    for folder in folders:
        homes[home_of(folder)].append(folder)
    if at_top := [f"{name}/" for name in ANNOTATION_FOLDERS if f"{name}/" in homes]:
        chosen = at_top[:1]
    elif "" in homes.get("", ()) or set(homes) == {""}:
        chosen = [""]
    else:
        chosen = [home for home in homes if home]
    eligible = [folder for home in chosen for folder in homes[home]]
    return eligible, [
        f for home in chosen for f in ([home] if home in homes[home] else homes[home])
    ]


def unread(files: dict[str, list[str]], read: Iterable[str], reason: str) -> list[Finding]:
    """A finding for each file outside the folders that are read."""
    left = sorted(files.keys() - set(read))
    return [
        Finding(folder + name, None, reason) for folder in left for name in sorted(files[folder])
    ]


def shared_folder(folders: Iterable[str]) -> str:
    """The deepest folder that holds them all."""
    prefix = os.path.commonprefix(list(folders))  # noqa: RUF071 - cut back to a slash below
    return prefix[: prefix.rfind("/") + 1]


def image_ids(stems: list[str], files: list[str]) -> list[str]:
    """The stems if they tell the images apart, else the paths without their suffixes."""
    return stems if len(set(stems)) == len(stems) else [stem(file) for file in files]


def picture_folders(folder: Path, top: Path, images: AnyPath | None) -> tuple[Path, ...]:
    """Where the pictures of the annotations in `folder` may be, the likeliest first."""
    near = [folder, *folder.parents][: _MAX_NESTING + 1]
    home = next((place for place in near if place.name in ANNOTATION_FOLDERS), None)
    if images is not None:
        if not Path(images).is_dir():
            raise AnnotationError(f"the images' folder {os.fspath(images)!r} does not exist")
        base = home or (top if folder.is_relative_to(top) else folder)
        return (_mirrored(absolute(images), folder.relative_to(base)),)
    below = folder.relative_to(home or folder)
    root = (home or folder).parent
    first, *others = (_mirrored(root / name, below) for name in PICTURE_FOLDERS)
    inside = (folder / name for name in PICTURE_FOLDERS)
    places = [next(inside), first, folder, *inside, *others, root / "Data" / below]
    if not home and folder != top and folder.is_relative_to(top):
        # Such as `xml/train` beside `images/train`.
        places += [root.parent / name / folder.name for name in PICTURE_FOLDERS]
    return tuple(dict.fromkeys(places))


def _mirrored(pictures: Path, below: Path) -> Path:
    """The subfolder that matches the annotations', unless the pictures lie flat."""
    return pictures / below if (pictures / below).is_dir() else pictures
