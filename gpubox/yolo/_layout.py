"""Which label files and pictures make a YOLO dataset, or one of its splits."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from ..data import AnnotationError, Finding, Report
from ..data._pictures import PICTURE_SUFFIXES
from ..data._splits import (
    Index,
    in_split,
    no_such_split,
    own_folders,
    read_list,
    split_folders,
    split_word,
)
from ..data._tree import (
    PICTURE_FOLDERS,
    AnyPath,
    Tree,
    absolute,
    picture_folders,
    stem,
    unread,
    usual_folders,
)
from ._config import NAME_LISTS, YAML_SUFFIXES, Config, find_config

_ROW = re.compile(rb"\W*\d+(?:\.0*)?(?:[ \t,;]+[-+\d.eE]+){4}")
_NO_LABELS = re.compile(r"(readme|license|requirements|notes)\b.*", re.IGNORECASE)
_FEW = 20  # Names and lists are told from labels by their content, where a folder has so few.


def recognise(tree: Tree) -> str | None:
    """A file that shows the tree to be YOLO."""
    for folder, names in tree.by_folder(".txt").items():
        if "ImageSets/" not in folder:
            for name in names[:200]:
                if _ROW.match(tree.head(folder + name, 256).replace(b"\0", b"")):
                    return folder + name
    described = (file for file in tree.files(*YAML_SUFFIXES) if b"names" in tree.head(file))
    return None if tree.by_folder(".xml", ".json") else next(described, None)


class Layout:
    """The images of a dataset, each by the path that its label file has or would have.

    Attributes:
        files: From `top`, in order.
        unlabelled: Those among them that do not exist, although their pictures do.
    """

    def __init__(
        self, tree: Tree, split: str | None, images: AnyPath | None, encoding: str | None
    ) -> None:
        self.config = find_config(tree, encoding)
        self.report = Report()
        self.unlabelled: set[str] = set()
        self.picture_folders: dict[str, tuple[Path, ...]] = {}
        self._encoding, self._images, self._given = encoding, images, tree
        self._entries = {
            name: [_resolved(entry, self.config) for entry in entries]
            for name, entries in self.config.splits.items()
        }
        if tree.file and self.config.file != tree.path:
            if split is not None:
                raise no_such_split(split, tree, [])
            if not _is_list(tree.head(tree.file)):
                self.top, self.files = tree.top, [tree.file]
                self.picture_folders[""] = picture_folders(tree.top, tree.top, images)
                return
            self._entries = {stem(tree.file): [tree.path]}

        self._tree = tree = self._whole_tree()
        self.top = tree.top
        self._labels = _label_files(tree)
        if not self._labels:
            raise AnnotationError(f"no label files (.txt) in {str(self.top)!r}")
        self.files = self._whole() if split is None else self._split(split)
        self.report.unread += tree.unlisted

    def _whole_tree(self) -> Tree:
        """The tree that holds every split's labels."""
        places = [place for places in self._entries.values() for place in places if place]
        folders = [place.parent if place.is_file() else _label_twin(place) for place in places]
        if self._given.file and not folders:
            return Tree(self._given.top)
        if not all(folder.is_relative_to(self._given.top) for folder in folders):
            return Tree(os.path.commonpath(folders))
        return Tree(self._given.top) if self._given.file else self._given

    def _whole(self) -> list[str]:
        places = [place for places in self._entries.values() for place in places if place]
        files = [file for place in places for file in self._at(place)]
        if not files:
            usual = usual_folders(self._labels)[1]
            self.report.unread += unread(self._labels, usual, "outside the folders that were read")
            files = self._in_folders(usual)
        elif self._given.path not in places:
            files = list(dict.fromkeys(files))  # Splits may overlap.
            left = {f + name for f, names in self._labels.items() for name in names} - set(files)
            self.report.unread += [Finding(file, None, "in no split") for file in sorted(left)]
        self._note_pictures_without_labels(self._tree.folders)
        return files

    def _split(self, split: str) -> list[str]:
        """A split is in the configuration, or else is a folder, or else has a list."""
        for name in in_split({name: [name] for name in self._entries}, split)[:1]:
            found = [self._at(place) if place else [] for place in self._entries[name]]
            for entry, files in zip(self.config.splits[name], found, strict=True):
                if not files:
                    raise AnnotationError(f"no labels for {entry!r}, which is the split {name!r}")
            places = [place for place in self._entries[name] if place]
            self._note_pictures_without_labels(
                f for f in self._tree.folders if any(map((self.top / f).is_relative_to, places))
            )
            return [file for files in found for file in files]
        eligible = usual_folders(self._labels)[0]
        if folders := split_folders(eligible, split):
            files = self._in_folders(folders)
            self._note_pictures_without_labels(split_folders(self._tree.folders, split))
            return files
        texts = self._tree.by_folder(".txt")
        others = (f + n for f in texts for n in set(texts[f]).difference(self._labels.get(f, ())))
        lists = {f: [Path(f).stem] for f in sorted(others) if _is_list(self._tree.head(f))}
        for file in in_split(lists, split)[:1]:
            return self._at(self.top / file)
        parts = (part for folder in eligible for part in folder.split("/"))
        names = [*self._entries, *parts, *(name for (name,) in lists.values())]
        raise no_such_split(split, self._tree, names)

    def _at(self, place: Path) -> list[str]:
        """The images that a list names, or those below a folder."""
        if place.is_file():
            return list(self._listed(place))
        twin = _label_twin(place)
        return self._in_folders([f for f in self._labels if (self.top / f).is_relative_to(twin)])

    def _listed(self, path: Path) -> Iterator[str]:
        index = Index(self._in_folders(usual_folders(self._labels)[0]))
        for entry in read_list(path, self._encoding):
            if file := index.find(entry):
                yield file
            else:
                missing = f"is listed in {path.name}, but has neither labels nor a picture"
                self.report.bad_files.append(Finding(entry, None, missing))

    def _in_folders(self, folders: list[str]) -> list[str]:
        files = []
        for folder in folders:
            places = picture_folders(self.top / folder, self.top, self._images)
            place, pictured = self._pictures(self.top / folder, places)
            self.picture_folders[folder] = (place,) if place else places
            names = self._labels[folder]
            if pictured:
                extra = [f"{name}.txt" for name in pictured.difference(map(stem, names))]
                self.unlabelled.update(folder + name for name in extra)
                names = names + extra
            files += [folder + name for name in sorted(names)]
        return files

    def _pictures(self, labels: Path, places: tuple[Path, ...]) -> tuple[Path | None, set[str]]:
        """The folder with the pictures of a label folder, and the stems of its images."""
        # Pictures beside the labels come last: they may be plots.
        for place in sorted(filter(Path.is_dir, places), key=lambda place: place == labels):
            names = self._names_in(place)
            if stems := {stem(n) for n in names if n.lower().endswith(PICTURE_SUFFIXES)}:
                # A flat folder for several label folders holds the other splits' pictures too.
                own = own_folders(labels.as_posix())[-1:] == own_folders(place.as_posix())[-1:]
                alone = len(self._labels) == 1 and not split_word(labels.name)
                return place, stems if own or alone else set()
        return None, set()

    def _names_in(self, place: Path) -> list[str]:
        if place.is_relative_to(self.top):
            key = "".join(f"{part}/" for part in place.relative_to(self.top).parts)
            if key in self._tree.folders:
                return self._tree.folders[key]
        return [path.name for path in place.glob("[!.]*")]

    def _note_pictures_without_labels(self, folders: Iterable[str]) -> None:
        """A folder of pictures with no label folder at all is unlabelled, not empty."""
        used = {place for places in self.picture_folders.values() for place in places}
        for folder in folders if self._images is None else ():
            if self.top / folder not in used and set(folder.split("/")) & set(PICTURE_FOLDERS):
                names = sorted(self._tree.folders[folder])
                pictures = (name for name in names if name.lower().endswith(PICTURE_SUFFIXES))
                reason = "its folder has no labels, or is in no split"
                self.report.unread += [Finding(folder + name, None, reason) for name in pictures]


def _label_files(tree: Tree) -> dict[str, list[str]]:
    """The text files, less names, lists and notes."""
    texts = {f: names for f, names in tree.by_folder(".txt").items() if "ImageSets/" not in f}
    labels = {}
    for folder, names in texts.items():
        # An id has a digit more often than not, which spares most names the closer look.
        doubtful = names if len(names) <= _FEW else [n for n in names if not n[-5].isdigit()]
        others = {
            name
            for name in doubtful
            if _is_no_label(tree, folder, name, len(doubtful) <= _FEW, len(texts) > 1)
        }
        if kept := [name for name in names if name not in others]:
            labels[folder] = kept
    return labels


def _is_no_label(tree: Tree, folder: str, name: str, look_inside: bool, has_rivals: bool) -> bool:
    if name.lower() in NAME_LISTS or _NO_LABELS.fullmatch(name):
        return True
    if not look_inside and not split_word(stem(name)):
        return False
    head = tree.head(folder + name)
    if _ROW.match(head):
        return False
    is_stray = not folder and has_rivals and bool(head.strip())
    return is_stray or _is_list(head) or bool(split_word(stem(name)) and stem(name).isalpha())


def _is_list(head: bytes) -> bool:
    lines = head.replace(b"\0", b"").decode(errors="replace").strip().splitlines()
    return bool(lines) and lines[0].strip().lower().endswith(PICTURE_SUFFIXES)


def _label_twin(folder: Path) -> Path:
    """The folder of labels for one of pictures: its last `images` is `labels`, if that exists."""
    for place in (folder, *folder.parents):
        if place.name in PICTURE_FOLDERS:
            twin = place.with_name("labels") / folder.relative_to(place)
            return twin if twin.is_dir() else folder
    return folder


def _resolved(entry: str, config: Config) -> Path | None:
    """The folder or list that a split's entry means. Paths are often stale at their start."""
    assert config.file
    home = config.file.parent
    written = PureWindowsPath(entry)

    def exists(place: Path) -> bool:
        return os.path.exists(place) or os.path.isdir(_label_twin(place))  # noqa: PTH110, PTH112

    roots = [home / config.root, home.parent / config.root] if config.root else [home]
    exact = (absolute(root / written.as_posix()) for root in roots)
    parts = [part for part in written.parts if part not in ("..", written.anchor)]
    ends = (home.joinpath(*parts[start:]) for start in range(len(parts)))
    as_written, inside = next(filter(exists, exact), None), next(filter(exists, ends), None)
    # Roboflow writes `../train/images` for a folder beside the YAML file.
    if as_written and inside and entry.startswith("..") and as_written != inside:
        raise AnnotationError(
            f"{entry!r} in {str(config.file)!r} could be {str(as_written)!r} or {str(inside)!r}; "
            "write the whole path there"
        )
    return as_written or inside
