"""Writing an `.npz` file whose arrays need not fit in memory."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray

from ._files import replacing, writing


def write_npz(
    path: Path, chunks: Iterable[Mapping[str, NDArray[Any]]], whole: Mapping[str, ArrayLike]
) -> None:
    """Write the arrays of `chunks`, joined along their first axis, and those of `whole`.

    A zip file takes one member at a time, so each column first grows in a nameless file. These
    lie beside `path`, because the system's temporary folder may be in memory.
    """
    with ExitStack() as stack:
        columns: dict[str, _Column] = {}
        for chunk in chunks:  # What fails in making a chunk is no fault of the output.
            with writing(path):
                for name, rows in chunk.items():
                    if name not in columns:
                        columns[name] = stack.enter_context(closing(_Column(path.parent, rows)))
                    columns[name].append(rows)

        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, column in columns.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    column.move_to(member)
            for name, array in whole.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


class _Column:
    """An array that grows on disk."""

    def __init__(self, folder: Path, like: NDArray[Any]) -> None:
        self._spool = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - see `close`
        self._descr = npy.dtype_to_descr(like.dtype)
        self._row_shape = like.shape[1:]
        self._length = 0

    def append(self, rows: NDArray[Any]) -> None:
        self._spool.write(rows.tobytes())
        self._length += len(rows)

    def move_to(self, member: IO[bytes]) -> None:
        """Write the array in `.npy` form, and free its disk space."""
        shape = (self._length, *self._row_shape)
        header = {"descr": self._descr, "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(member, header)
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, member)
        self.close()

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, rows that nobody will read are still buffered.
            self._spool.close()
