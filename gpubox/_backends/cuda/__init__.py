"""The GPU backend: launch code for the CUDA sources in `kernels/`.

Everything is queued on CuPy's current stream. CuPy itself is looked up when it is used.
"""

from ..._arrays import gpu
from ._assign import assign
from ._check import check, new_reports, pack_policy, pack_sample
from ._detect import detect
from ._hungarian import match_queries
from ._iou import iou
from ._loss import cross_entropy, focal_gradient, focal_loss, multibox_gradient, multibox_loss
from ._mine import mine
from ._nms import nms
from ._plan import prepare
from ._points import assign_points
from ._proposals import match_proposals
from ._rows import map_rows, pad
from ._sample import sample

__all__ = [
    "assign",
    "assign_points",
    "check",
    "cross_entropy",
    "detect",
    "focal_gradient",
    "focal_loss",
    "iou",
    "map_rows",
    "match_proposals",
    "match_queries",
    "mine",
    "multibox_gradient",
    "multibox_loss",
    "new_reports",
    "nms",
    "pack_policy",
    "pack_sample",
    "pad",
    "prepare",
    "require_device",
    "sample",
]


def require_device() -> None:
    if not gpu.cupy().cuda.runtime.getDeviceCount():  # Without a driver, the call itself raises.
        raise RuntimeError("no GPU was found")
