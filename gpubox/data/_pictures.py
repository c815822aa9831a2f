"""Finding a dataset's pictures, and reading their sizes."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ._messages import AnnotationError, Hint, PictureNotFoundError
from ._splits import PICTURE_SUFFIXES, Index, own_folders, split_word
from ._tree import ANNOTATION_FOLDERS, PICTURE_FOLDERS, AnyPath, Tree, absolute, home_of, stem

_NAME_THE_FOLDER = Hint("Name the images' folder with {}", "images")
_MAX_NESTING = 5  # of folders below `Annotations`, as in ILSVRC
_EXIF_ORIENTATION = 0x0112
_EXIF_QUARTER_TURNS = (5, 6, 7, 8)
_TIFF_SIDES = (0x0100, 0x0101)


class Picture(NamedTuple):
    """What is known of one image's file. Nothing is looked for until it is needed."""

    folders: tuple[Path, ...]  # absolute, to look below; the first is the path to match
    stem: str  # of an annotation file that is named after it, or empty
    filename: str  # as the annotation gives it, or empty


def picture_folders(folder: Path, top: Path, images: AnyPath | None) -> tuple[Path, ...]:
    """`Picture.folders` for the annotations in `folder`."""
    top = top if folder.is_relative_to(top) else folder
    near = [folder, *folder.parents][: _MAX_NESTING + 1]
    home = next((place for place in near if place.name in ANNOTATION_FOLDERS), None)
    if images is None:
        # Above the user's path may lie a whole disk, so only folders of pictures are entered there.
        return folder, top, *((home or folder).parent / n for n in (*PICTURE_FOLDERS, "Data"))
    if not Path(images).is_dir():
        raise AnnotationError(f"the images' folder {os.fspath(images)!r} does not exist")
    return absolute(images) / folder.relative_to(home or top), absolute(images)


class Gallery:
    """The one index of the files below some folders, which `tree` may have listed already.

    Attributes:
        folders: The names of the pictures in each folder that has some, by its absolute path.
    """

    def __init__(self, places: Iterable[tuple[Path, ...]], tree: Tree) -> None:
        for root in sorted({root for own in set(places) for root in own}):
            tree.add(root)
        paths = {folder: f"{(tree.top / folder).as_posix()}/" for folder in tree.folders}
        self.folders = {paths[f]: names for f, names in tree.by_folder(*PICTURE_SUFFIXES).items()}
        whole = ((n, paths[f] + n) for f, names in tree.folders.items() for n in names)
        bare = ((stem(n), folder + n) for folder, names in self.folders.items() for n in names)
        named = (*bare, *(pair for pair in whole if not pair[0].endswith((".txt", ".xml"))))
        self._index = Index((), ((name.casefold(), file) for name, file in named))
        self._last_folders = {part for f in self.folders for part in own_folders(f)[-1:]}
        self._pictured = {tuple(own_folders(f)) for f in self.folders if _is_usual(f)}
        self._annotated = {tuple(own_folders(paths[f])) for f in paths if home_of(f)}

    def find(self, picture: Picture) -> Path:
        """The one file that a picture is."""
        name, found = picture.stem or picture.filename, self.candidates(picture)
        if not found:
            problem = f"no image {name!r} in or near {[str(f) for f in picture.folders[:2]]}"
            raise PictureNotFoundError(problem, _NAME_THE_FOLDER)
        if len(found) > 1 and len(set(map(os.path.realpath, found))) > 1:
            problem = f"the image {name!r} could be any of {sorted(found)[:10]}"
            raise AnnotationError(problem, _NAME_THE_FOLDER)
        return Path(found[0])

    def candidates(self, picture: Picture) -> list[str]:
        """The files of the picture's name whose paths have the longest tail in common with it."""
        written = PureWindowsPath(picture.filename)  # splits at both kinds of slash
        path = "" if picture.stem else written.as_posix()
        places = (place / path for f in picture.folders[:2] if path for place in (f, f.parent))
        as_written = (absolute(place).as_posix() for place in filter(os.path.isfile, places))
        if (written.anchor or ".." in path) and (file := next(as_written, None)):
            return [file]
        # The stem goes first, since a filename beside it is often stale.
        for name in filter(None, (picture.stem, written.name) if picture.folders else ()):
            wanted = own_folders(f"{picture.folders[0].as_posix()}/{path}")
            files = self._index.longest(name.casefold(), wanted)
            if ranks := {f: r for f in files if (r := self._rank(f, wanted, name, written.name))}:
                best = max(ranks.values())
                return [file for file in ranks if ranks[file] == best]
        return list(as_written)[:1]

    def _rank(self, file: str, wanted: list[str], name: str, written: str) -> tuple[int, ...]:
        """What decides between equal tails. Nothing, for a namesake that is evidently another's."""
        own, is_usual = own_folders(file), _is_usual(file)
        shared = len(os.path.commonprefix([own, wanted]))  # noqa: RUF071 - of lists
        here, there = ({*map(split_word, parts[shared:])} - {None} for parts in (own, wanted))
        other_split = here and there and not here & there
        differs = wanted[shared:] and own[-1:] != wanted[-1:]
        is_taken = is_usual and tuple(own) in self._annotated
        other_folder = differs and (is_taken or wanted[-1] in self._last_folders)
        is_mask = not is_usual and tuple(wanted) in self._pictured
        if own[shared:] and (other_split or other_folder or is_mask):
            return ()
        found = file.rpartition("/")[2]
        spelling = found == written, found.startswith(name)
        return bool(here & there), shared, is_usual, *spelling, not own[shared:]


def _is_usual(path: str) -> bool:
    """Whether one of the last folders of a path is named for pictures."""
    return not set(PICTURE_FOLDERS).isdisjoint(path.split("/")[-_MAX_NESTING:-1])


def could_be_among(path: Path, pictures: list[Picture], any_name: bool) -> bool:
    """Whether a file saved as `path` would be found as one of the pictures, or join them."""
    tree, real = Tree(path.parent, listed=False), os.path.realpath(path.parent)
    Gallery((picture.folders for picture in pictures), tree)
    places = [folder for folder in tree.folders if os.path.realpath(tree.top / folder) == real]
    for folder in places:
        tree.folders[folder].append(path.name)
    gallery, added = Gallery((), tree), {tree.top / folder / path.name for folder in places}
    for picture in pictures if added else ():
        names = picture.stem, stem(PureWindowsPath(picture.filename).name)
        is_alike = any_name or path.stem.casefold() in map(str.casefold, names)
        if is_alike and added & {Path(f).with_name(path.name) for f in gallery.candidates(picture)}:
            return True
    return False


def upright_size(path: Path) -> tuple[int, int]:
    """Width and height of the upright image, which is what a labelling tool shows."""
    from PIL import Image

    bombs = Image.DecompressionBombWarning  # harmless, as only the header is read
    try:
        with warnings.catch_warnings(action="ignore", category=bombs), Image.open(path) as image:
            # A PNG's own `getexif` decodes the pixels, in case there is a tag behind them.
            exif = Image.Image.getexif(image)
            # Some versions of Pillow turn a TIFF's size themselves, but never its tags.
            is_tiff = image.format == "TIFF"
            width, height = [exif[tag] for tag in _TIFF_SIDES] if is_tiff else image.size
            turned = exif.get(_EXIF_ORIENTATION) in _EXIF_QUARTER_TURNS
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise AnnotationError(f"its image is bad: {error}") from None
    return (height, width) if turned else (width, height)
