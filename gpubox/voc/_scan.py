"""Every file of a dataset read into flat columns, before classes or repairs are applied."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ._annotation import Annotation, check_reading_options, read_annotation
from ._layout import Layout, locate
from ._report import AnnotationError, Finding, counted

Item = TypeVar("Item")

_EXIF_ORIENTATION = 0x0112
_EXIF_QUARTER_TURNS = (5, 6, 7, 8)
_TIFF_SIDES = (0x0100, 0x0101)


@dataclass
class Scan:
    """The readable files and their objects, in columns: a few dozen bytes an object."""

    layout: Layout
    origin: int
    # An entry for each file.
    files: list[str] = field(default_factory=list)
    filenames: list[str] = field(default_factory=list)
    sizes: list[tuple[int, int]] = field(default_factory=list)  # width, height
    counts: list[int] = field(default_factory=list)
    # An entry for each object, or four.
    name_indices: list[int] = field(default_factory=list)
    corners: "array[float]" = field(default_factory=lambda: array("d"))
    difficult: list[bool] = field(default_factory=list)

    names: dict[str, int] = field(default_factory=dict)  # every spelling met, to its index
    bad_files: list[Finding] = field(default_factory=list)
    sized_from_image: list[Finding] = field(default_factory=list)

    def add(self, file: str, annotation: Annotation) -> None:
        """Append a file, or raise and change nothing."""
        size = annotation.width, annotation.height
        if 0 in size:
            size = _size_of_image(self.layout.find_image(file, annotation.filename))
            self.sized_from_image.append(Finding(file, None, f"{size[0]} x {size[1]}"))
        self.files.append(file)
        self.filenames.append(annotation.filename)
        self.sizes.append(size)
        self.counts.append(len(annotation.names))
        self.difficult += annotation.difficult
        for name, corners in zip(annotation.names, annotation.corners, strict=True):
            self.name_indices.append(self.names.setdefault(name, len(self.names)))
            self.corners.extend(corners)

    def bad_files_error(self, advice: str) -> AnnotationError:
        """The error that lists every bad file."""
        listing = "".join(f"  {finding}\n" for finding in self.bad_files)
        return AnnotationError(
            f"{counted(len(self.bad_files), 'bad file')} in {str(self.layout.annotations)!r}:\n"
            f"{listing}{advice}"
        )


def scan_files(
    path: Path, *, split: str | None, origin: int, encoding: str | None, progress: bool
) -> Scan:
    """Read all files, noting the bad ones. It is an error if none is readable."""
    check_reading_options(origin, encoding)
    layout, files = locate(path, split, encoding)
    scan = Scan(layout, origin)
    for file in progress_bar(files, "Reading", "file") if progress else files:
        try:
            scan.add(file, read_annotation(layout.annotations / file, encoding))
        except OSError as error:
            scan.bad_files.append(Finding(file, None, error.strerror or str(error)))
        except ValueError as error:
            scan.bad_files.append(Finding(file, None, str(error)))
    if not scan.files:
        raise scan.bad_files_error("No readable file is left")
    return scan


def progress_bar(items: Sequence[Item], action: str, unit: str) -> Iterable[Item]:
    """Show progress through `items` if it takes a while and stderr is a terminal."""
    from tqdm import tqdm

    return tqdm(items, desc=action, unit=unit, disable=None, leave=False, delay=0.5)


def _size_of_image(path: Path | None) -> tuple[int, int]:
    """Width and height of the upright image, which is what a labelling tool shows."""
    if path is None:
        raise AnnotationError("<size> is missing or 0, and there is no image to take it from")
    from PIL import Image

    try:
        with Image.open(path) as image:
            # A PNG's own `getexif` decodes the pixels, in case there is a tag behind them.
            exif = Image.Image.getexif(image)
            turned = exif.get(_EXIF_ORIENTATION) in _EXIF_QUARTER_TURNS
            # Some versions of Pillow turn a TIFF's size themselves, but never its tags.
            width, height = map(exif.get, _TIFF_SIDES) if image.format == "TIFF" else image.size
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise AnnotationError(f"<size> is missing or 0, and its image is bad: {error}") from None
    return (height, width) if turned else (width, height)
