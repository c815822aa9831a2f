"""Finding a dataset's pictures, and reading their sizes."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ._messages import AnnotationError, Hint, PictureNotFoundError

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
NAME_THE_FOLDER = Hint("Name the images' folder with {}", "images")

_SPELLINGS = (*PICTURE_SUFFIXES, *(suffix.upper() for suffix in PICTURE_SUFFIXES))
_EXIF_ORIENTATION = 0x0112
_EXIF_QUARTER_TURNS = (5, 6, 7, 8)
_TIFF_SIDES = (0x0100, 0x0101)


class Picture(NamedTuple):
    """What is known of one image's file. Nothing is looked for until it is needed."""

    folders: tuple[Path, ...]  # absolute, so that a change of directory does no harm
    stem: str  # of an annotation file that is named after it, or empty
    filename: str  # as the annotation gives it, or empty

    def find(self) -> Path:
        """The first candidate that exists."""
        for folder in self.folders:
            if folder.is_dir():
                for name in self._names():
                    if os.path.isfile(path := os.path.join(folder, name)):  # noqa: PTH113, PTH118
                        return Path(path)
        places = " or ".join(repr(str(f)) for f in self.folders if f.is_dir()) or "any usual folder"
        problem = f"no image {self.stem or self.filename!r} in {places}"
        raise PictureNotFoundError(problem, NAME_THE_FOLDER)

    def _names(self) -> Iterator[str]:
        # The stem goes first, since a filename beside it is often stale.
        if self.stem:
            yield from (self.stem + suffix for suffix in _SPELLINGS)
        else:
            yield self.filename.replace("\\", "/")
        if name := PureWindowsPath(self.filename).name:  # splits at both kinds of slash
            yield from (name + suffix for suffix in ("", *_SPELLINGS))

    def size(self) -> tuple[int, int]:
        """Width and height of the upright image, which is what a labelling tool shows."""
        from PIL import Image

        path = self.find()
        bombs = Image.DecompressionBombWarning  # harmless, as only the header is read
        try:
            with (
                warnings.catch_warnings(action="ignore", category=bombs),
                Image.open(path) as image,
            ):
                # A PNG's own `getexif` decodes the pixels, in case there is a tag behind them.
                exif = Image.Image.getexif(image)
                # Some versions of Pillow turn a TIFF's size themselves, but never its tags.
                is_tiff = image.format == "TIFF"
                width, height = [exif[tag] for tag in _TIFF_SIDES] if is_tiff else image.size
                turned = exif.get(_EXIF_ORIENTATION) in _EXIF_QUARTER_TURNS
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise AnnotationError(f"its image is bad: {error}") from None
        return (height, width) if turned else (width, height)


def could_be_among(path: Path, pictures: list[Picture], any_name: bool) -> bool:
    """Whether a file saved as `path` could be found as one of the pictures, or join them."""
    stem = path.stem.casefold()
    folders = {folder for own in {picture.folders for picture in pictures} for folder in own}
    similar = (p for p in pictures if stem in p.filename.casefold() or stem == p.stem.casefold())
    for picture in similar:
        name = PureWindowsPath(picture.filename.casefold())
        below = PureWindowsPath(picture.filename).parent.as_posix()
        places = (folder / part for folder in picture.folders for part in ("", below))
        if stem in (name.stem, name.name, picture.stem.casefold()) and _is_in(path, places):
            return True
    if not _is_in(path, folders):
        return False
    # The neighbours of the files that were read count too: they may be of another split.
    beside = (file for folder in folders for file in folder.glob("*.[xX][mM][lL]"))
    return any_name or any(file.stem.casefold() == stem for file in beside)


def _is_in(path: Path, folders: Iterable[Path]) -> bool:
    return any(os.path.isdir(f) and path.parent.samefile(f) for f in folders)  # noqa: PTH112
