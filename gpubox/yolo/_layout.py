"""Which label files and pictures make a YOLO dataset, or one of its splits."""

import os
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath

from ..data import AnnotationError, Finding, Report
from ..data import _splits as splits
from ..data._pictures import Gallery, Picture, picture_folders
from ..data._splits import PICTURE_SUFFIXES, Index, in_split, own_folders
from ..data._tree import PICTURE_FOLDERS, Request, Tree, absolute, stem, usual_folders
from ._config import YAML_SUFFIXES, Config, find_config
from ._text import ROW, has_boxes, is_prose


def recognise(tree: Tree) -> str | None:
    """A file that shows the tree to be YOLO."""
    rows = (file for file in tree.files(".txt") if ROW.match(tree.head(file)))
    described = (file for file in tree.files(*YAML_SUFFIXES) if b"names" in tree.head(file))
    return next(rows, None) or (None if tree.by_folder(".xml", ".json") else next(described, None))


class Layout:
    """The images of a dataset, each by the path that its label file has or would have.

    Attributes:
        files: From `top`, in order. Notes may be among them, which only reading shows.
        unlabelled: Those among them that do not exist.
    """

    def __init__(self, tree: Tree, request: Request) -> None:
        self.config, self.report = find_config(tree, request.encoding), Report()
        self.top, self._request, self._tree = tree.top, request, tree
        self.unlabelled: set[str] = set()
        self._folders_of = cache(lambda f: picture_folders(tree.top / f, tree.top, request.images))
        self._labels: dict[str, list[str]] = {}
        self._pictured: dict[str, str] = {}  # the folder of pictures for one of labels
        entries = self.config.splits
        if is_part := tree.file and self.config.file != tree.path:
            if request.split is not None:
                raise splits.no_such_split(request.split, tree, [])
            if not _is_list(tree.head(tree.path)):
                self.files = [tree.path.name]
                return
        self._places = {e: _resolved(e, self.config) for own in entries.values() for e in own}

        places = [tree.path] if is_part else list(filter(None, self._places.values()))
        if tree.file and (not places or any(place.is_relative_to(tree.top) for place in places)):
            self._tree = tree = Tree(tree.top)
        for place in places:  # They may lie anywhere, even on other drives.
            tree.add(place.parent if place.is_file() else place)
            tree.add(_label_twin(place))
        self._labels = _label_folders(tree)
        if not self._labels:
            raise AnnotationError(f"no label files (.txt) in {str(self.top)!r}")
        if is_part:
            self.files = self._at(places[0])
        else:
            self.files = self._whole() if request.split is None else self._split(request.split)
        self.report.unread += tree.unlisted

    def picture(self, file: str) -> Picture:
        """The picture of a label file."""
        folder, slash, name = file.rpartition("/")
        return Picture(self._folders_of(folder + slash), name[:-4], "")

    def is_note(self, file: str) -> bool:
        """Whether a file that does not read as labels was never meant to."""
        is_other = self.top / file == self.config.file or is_prose(self._tree.head(file))
        return bool(self._labels) and is_other and not self._gallery.candidates(self.picture(file))

    def lacks_picture(self, file: str) -> bool:
        """Whether a file has no picture, although others of its folder do."""
        has_some = file[: file.rfind("/") + 1] in self._pictured
        return has_some and not self._gallery.candidates(self.picture(file))

    @cached_property
    def _gallery(self) -> Gallery:
        tree = self._tree if self._request.images is None else Tree(self.top, listed=False)
        return Gallery(map(self._folders_of, self._labels), tree)

    @cached_property
    def _index(self) -> Index:
        return Index(self._in_folders(self._labels))

    def _usual_folders(self) -> tuple[list[str], list[str]]:
        """Stray numbers at the top, such as a log, do not make the folders below it backups."""
        heads = map(self._tree.head, self._labels.get("", ()))
        counts = len(self._labels) == 1 or any(map(ROW.match, heads))
        return usual_folders(folder for folder in self._labels if folder or counts)

    def _whole(self) -> list[str]:
        files, reason, listed = [], "in no split", list(self._tree.folders)
        for entry, place in self._places.items():
            files += (own := self._at(place))
            if not own:
                problem = "is a split that " + ("has no labels" if place else "does not exist")
                self.report.unread.append(Finding(entry, None, problem))
        if not files:
            files = self._in_folders(self._usual_folders()[1])
            reason = "outside the usual folders"
        left = {folder + name for folder, names in self._labels.items() for name in names}
        left = {file for file in left.difference(files) if not is_prose(self._tree.head(file))}
        self.report.unread += [Finding(file, None, reason) for file in sorted(left)]
        self._report_other_pictures(listed)
        return list(dict.fromkeys(files))  # Splits may overlap.

    def _split(self, split: str) -> list[str]:
        """A split is in the configuration, or else is a folder, or else has a list."""
        tree, files = self._tree, []
        for name in in_split({name: [name] for name in self.config.splits}, split)[:1]:
            for entry in self.config.splits[name]:
                if not (place := self._places[entry]) or not (own := self._at(place)):
                    raise AnnotationError(f"no labels for {entry!r}, which is the split {name!r}")
                files += own
            places = filter(None, map(self._places.get, self.config.splits[name]))
            self._report_other_pictures(folder for place in places for folder in tree.below(place))
            return files
        eligible, listed = self._usual_folders()[0], list(tree.folders)
        if folders := splits.split_folders(eligible, split):
            files = self._in_folders(folders)
            self._report_other_pictures(splits.split_folders(listed, split))
            return files
        lists = {f: [Path(f).stem] for f in tree.files(".txt") if _is_list(tree.head(f))}
        for file in in_split(lists, split)[:1]:
            return self._at(self.top / file)
        parts = (part for folder in eligible for part in folder.split("/"))
        names = [*self.config.splits, *parts, *(name for (name,) in lists.values())]
        raise splits.no_such_split(split, tree, names)

    def _at(self, place: Path | None) -> list[str]:
        """The images that a list names, or those below a folder."""
        if place and place.is_file():
            return list(self._listed(place))
        below = self._tree.below(_label_twin(place)) if place else []
        return self._in_folders(folder for folder in below if folder in self._labels)

    def _listed(self, path: Path) -> Iterator[str]:
        entries = splits.read_list(path, self._request.encoding)
        files = list(map(self._index.listed, entries))
        # Without its pictures, CVAT's export has only the list to show for a frame without objects.
        are_frames = any(files) and not self._pictured
        for entry, file in zip(entries, files, strict=True):
            if not file and are_frames:
                self.unlabelled.add(file := f"{splits.without_suffix(entry)}.txt")
            if file:
                yield file
            else:
                missing = f"is listed in {path.name}, but has neither labels nor a picture"
                self.report.bad_files.append(Finding(entry, None, missing))

    def _in_folders(self, folders: Iterable[str]) -> list[str]:
        files = []
        for folder in folders:
            extra = [f"{folder}{name}.txt" for name in self._pictures_without_labels(folder)]
            self.unlabelled.update(extra)
            files += sorted([*(folder + name for name in self._labels[folder]), *extra])
        return files

    def _pictures_without_labels(self, folder: str) -> set[str]:
        names, gallery = self._labels[folder], self._gallery
        pictures = (self.picture(folder + name) for name in names if gallery.folders)
        if not (first := next((f for each in pictures for f in gallery.candidates(each)), None)):
            return set()
        self._pictured[folder] = place = first[: first.rfind("/") + 1]
        # A flat folder for several label folders holds the other splits' pictures too.
        own, wanted = own_folders(place), own_folders(f"{self._folders_of(folder)[0].as_posix()}/")
        alone = len(self._labels) == 1 and not splits.split_word((self.top / folder).name)
        if own[-1:] != wanted[-1:] and not (alone and own == wanted[: len(own)]):
            return set()
        stems = set(map(stem, names))  # Some tools write `a.jpg.txt`.
        return {stem(name) for name in gallery.folders.get(place, ()) if name not in stems} - stems

    def _report_other_pictures(self, folders: Iterable[str]) -> None:
        """A folder of pictures with no label folder at all is unlabelled, not empty."""
        used, reason = set(self._pictured.values()), "its folder has no labels, or is in no split"
        for folder in sorted(folders) if self._request.images is None else ():
            place = f"{(self.top / folder).as_posix()}/"
            if place not in used and set(folder.split("/")) & set(PICTURE_FOLDERS):
                names = sorted(self._gallery.folders.get(place, ()))
                self.report.unread += [Finding(folder + name, None, reason) for name in names]


def _label_folders(tree: Tree) -> dict[str, list[str]]:
    """The text files of each folder where one has boxes, or all are empty."""
    texts = tree.by_folder(".txt")
    return {
        folder: names
        for folder, names in texts.items()
        if any(has_boxes(tree.head(folder + name)) for name in names)
        or not any(tree.head(folder + name).strip() for name in names)
    } or texts


def _is_list(head: bytes) -> bool:
    lines = head.decode(errors="replace").strip().splitlines()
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
        is_there = os.path.exists(place) or os.path.isdir(_label_twin(place))  # noqa: PTH110, PTH112
        return is_there and bool(place.name)  # A whole drive is no split.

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
