"""The oldest version of each library that gpubox works with."""

import re

OLDEST = {
    "JAX": "0.7",
    "Numba": "0.61",
    "PyTorch": "2.4",
    "TensorFlow": "2.18",
    "torch.compile": "2.8",
}


def require_version(library: str, installed: str) -> None:
    if _release(installed) < _release(OLDEST[library]):
        raise ImportError(
            f"gpubox needs {library} {OLDEST[library]} or later, but {installed} is installed"
        )


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
