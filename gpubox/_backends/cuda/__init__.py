"""The GPU backend: launch code for the CUDA sources in `kernels/`.

Everything is queued on CuPy's current stream. CuPy itself is looked up when it is used.
"""

from ..._arrays import gpu
from ._assign import assign
from ._detect import detect
from ._iou import iou
from ._mine import mine
from ._nms import nms
from ._plan import prepare
from ._points import assign_points
from ._rows import map_rows, pad

__all__ = [
    "assign",
    "assign_points",
    "detect",
    "iou",
    "map_rows",
    "mine",
    "nms",
    "pad",
    "prepare",
    "require_device",
]


def require_device() -> None:
    if not gpu.cupy().cuda.runtime.getDeviceCount():  # Without a driver, the call itself raises.
        raise RuntimeError("no GPU was found")
