"""gpubox's entries in a row, and the memory floor."""

import numpy as np

from . import peers

OURS = {
    "gpubox": peers.as_given,
    "gpubox via torch": peers.to_torch,
    "gpubox via TensorFlow": peers.to_tensorflow,
}
FLOOR = "floor"
DENSE = "dense"  # A peer written here and compiled, which is reported apart from the real ones.


def floor(results):
    """A call that only reads its inputs once and fills arrays like `results`, on one thread."""

    def call(*inputs):
        for array in inputs:
            array.max()
        filled = [np.empty_like(result) for result in results]
        for array in filled:
            array.reshape(-1).view(np.uint8).fill(1)
        return filled

    return call


def filling(shape, *widths):
    """The floor where most input is never read: results of `widths` 32-bit numbers a point."""
    return floor([np.empty((*shape, width), "f4") for width in widths])


def enter(contender, function, inputs, rivals):
    """`(call, inputs)` for one of OURS, the floor, or a peer that `rivals[name]()` builds."""
    if contender == FLOOR:
        results = function(*inputs[0])
        return floor(results if isinstance(results, tuple) else [results]), inputs
    convert, call = (OURS[contender], function) if contender in OURS else rivals[contender]()
    return call, [convert(*arguments) for arguments in inputs]
