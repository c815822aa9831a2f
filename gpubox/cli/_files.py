"""Output files: they appear whole or not at all, and never take the place of a dataset's file."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..data import Dataset
from ..data._splits import PICTURE_SUFFIXES

SIGNATURE = "Drawn by gpubox"  # in the header of every picture that a command writes

_PHOTO_HEADS = (b"\x89PNG", b"\xff\xd8", b"BM", b"II", b"MM", b"RIFF", b"GIF8")
_PHOTO_SUFFIXES = (".png", ".jpg")  # the outputs that a reader could take for a dataset's image


def check_output(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse a bad output path before the work starts. The suffix also protects the inputs."""
    target = _target(path)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"the output {str(path)!r} must end in {' or '.join(suffixes)}")
    if target.suffix.lower() != path.suffix.lower():
        raise ValueError(f"the output {str(path)!r} is a link to {str(target)!r}; name a new file")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the output folder {str(path.parent)!r} does not exist")
    if path.exists() and not path.is_file():
        raise ValueError(f"the output {str(path)!r} exists and is not a file")
    if not all(os.access(place, os.W_OK) for place in (target, target.parent) if place.exists()):
        raise PermissionError(f"no permission to write {str(path)!r}")
    if path.exists() and _is_foreign_picture(path):
        raise ValueError(
            f"the output {str(path)!r} may be an image of the dataset: gpubox replaces only the "
            "pictures that it drew. Delete it, or name another file"
        )


def protect_dataset(path: Path, data: Dataset, anchors: str) -> None:
    """Refuse an output that is one of the inputs, or that a reader would take for an image."""
    if path.exists() and _is_among(path, [anchors, *data.annotation_files()]):
        raise ValueError(f"the output {str(path)!r} is also an input; name another file")
    places = (path, _target(path)) if path.suffix.lower() in _PHOTO_SUFFIXES else ()
    if any(data.would_show(place) or _has_namesake(place) for place in places):
        raise ValueError(
            f"the output {str(path)!r} would be taken for an image of the dataset; "
            "write it to another folder"
        )


def _target(path: Path) -> Path:
    """Where the bytes go: an output is written through a link, not over it."""
    return Path(os.path.realpath(path))


def _is_foreign_picture(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1024)
    return head.startswith(_PHOTO_HEADS) and SIGNATURE.encode() not in head


def _has_namesake(path: Path) -> bool:
    """Whether an image or annotation beside it has its stem, as in a split that was not read."""
    kinds = (*PICTURE_SUFFIXES, ".xml")
    others = (path.with_suffix(suffix) for kind in kinds for suffix in (kind, kind.upper()))
    return any(o.suffix.lower() == ".xml" or _is_foreign_picture(o) for o in others if o.is_file())


def _is_among(path: Path, others: Iterable[str]) -> bool:
    own = path.stat()
    for other in others:
        with suppress(OSError):
            is_same = os.path.samestat(own, os.stat(other))  # noqa: PTH116 - a Path is far slower
            if is_same and (own.st_ino or _target(path) == _target(Path(other))):  # Some have none.
                return True
    return False


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame `path` for an `OSError` in the block, which must therefore do nothing but write."""
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot write {str(path)!r}: {error.strerror or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has written it."""
    target = _target(path)
    draft = target.with_name(f".gpubox-{secrets.token_hex(4)}.tmp")
    try:
        with writing(path):
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
