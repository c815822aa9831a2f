"""The GPU backend: launch code for the CUDA sources in `kernels/`.

Everything is queued on CuPy's current stream. Only `prepare` waits for the device.
"""

from ._assign import assign
from ._detect import detect
from ._iou import iou
from ._mine import mine
from ._nms import nms
from ._plan import prepare
from ._runtime import cupy

__all__ = ["assign", "detect", "iou", "mine", "nms", "prepare"]

if not cupy.cuda.runtime.getDeviceCount():  # Without a driver, the call itself raises.
    raise RuntimeError("no GPU was found")
