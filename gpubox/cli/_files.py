"""Output files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..voc import Dataset


def check_output(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse a bad output path before the work starts. The suffix also protects the inputs."""
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"the output {str(path)!r} must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"the output folder {str(path.parent)!r} does not exist")
    if path.exists() and not path.is_file():
        raise ValueError(f"the output {str(path)!r} exists and is not a file")
    if not all(os.access(place, os.W_OK) for place in (path, path.parent) if place.exists()):
        raise PermissionError(f"no permission to write {str(path)!r}")


def protect_images(path: Path, data: Dataset) -> None:
    """Refuse to draw over one of the dataset's own images."""
    for index, (image_id, filename) in enumerate(zip(data.ids, data._filenames, strict=True)):
        if path.stem == image_id or path.stem in filename:
            with suppress(FileNotFoundError):
                if data.image_path(index).samefile(path):
                    raise ValueError(f"the output {str(path)!r} is an image of the dataset")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has ended well."""
    target = path.resolve()  # write through a link, not over it
    draft = target.with_name(f".gpubox-{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {str(path)!r}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
