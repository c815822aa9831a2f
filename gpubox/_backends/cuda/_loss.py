"""The losses and their gradients. None synchronizes, and sizes alone decide a sum's order."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import losses
from ..._core.ranking import ranking_dtype
from ..protocol import FocalBatch, FocalRule, Mined, MultiboxBatch
from ._runtime import QUICK, WARP, ceil_div, empty, fill, kernel

_THREADS, _FINISH_THREADS = 256, 1024
_STEPS = 8  # How many packs of logits, or anchors, a thread sums.
_LOGITS_PER_LANE = 8
# Left to itself, the compiler spills to fit a fifth block on a multiprocessor.
_OPTIONS = (*QUICK, "--prec-div=false", "-DBLOCKS_PER_SM=4")


def _rows(rows: Array) -> tuple[Array, int]:
    """Where `Rows` start, and the step from one to the next."""
    if rows.flags.c_contiguous:
        return rows, rows.shape[1]
    return rows[0], rows.strides[0] // rows.itemsize


def focal_loss(rule: FocalRule, batch: FocalBatch, loss: Array) -> None:
    blocks = _focal_blocks(batch.logits)
    sums = empty((blocks,), np.float64)
    _launch_focal("sum_focal", rule, batch, sums)
    _finish(sums, None, loss, None)


def focal_gradient(rule: FocalRule, batch: FocalBatch, upstream: Array, gradient: Array) -> None:
    _launch_focal("differentiate_focal", rule, batch, upstream, gradient)


def _pack(logits: Array) -> int:
    return 16 // logits.itemsize if logits.flags.c_contiguous else 1


def _focal_blocks(logits: Array) -> int:
    return ceil_div(logits.size, _THREADS * _STEPS * _pack(logits))


@cache
def _focal_formulas(power: int) -> dict[str, Any]:
    names = "background_loss", "background_gradient", "target_loss", "target_gradient"
    return {name: (getattr(losses, name), ("power", power)) for name in names}


def _launch_focal(name: str, rule: FocalRule, batch: FocalBatch, *rest: Array) -> None:
    logits, labels, quality = batch
    macros = {"Stored": logits.dtype, "Label": labels.dtype, "PACK": _pack(logits), "STEPS": _STEPS}
    kernel("losses/focal.cu", name, _THREADS, _OPTIONS, **macros, **_focal_formulas(rule.power))(
        (_focal_blocks(logits),),
        (_THREADS,),
        (*_rows(logits), *logits.shape, labels, quality, *rule.weights, rule.gamma, *rest),
    )


def _finish(sums: Array, counts: Array, loss: Array, divisor: Array) -> None:
    kernel("losses/total.cu", "finish_sum", _FINISH_THREADS, Loss=loss.dtype)(
        (1,), (_FINISH_THREADS,), (sums, counts, len(sums), loss, divisor)
    )


def cross_entropy(logits: Array, labels: Array) -> Array:
    count, width = logits.shape
    entropy = empty((count,), ranking_dtype(logits.dtype))
    lanes = min(1 << ((width - 1) // _LOGITS_PER_LANE).bit_length(), WARP)
    macros = {"Stored": logits.dtype, "Label": labels.dtype, "LANES": lanes}
    kernel("losses/entropy.cu", "cross_entropy", _THREADS, _OPTIONS, **macros)(
        (ceil_div(count * lanes, _THREADS),),
        (_THREADS,),
        (*_rows(logits), count, width, labels, entropy),
    )
    return entropy


def _launch_multibox(name: str, blocks: int, batch: MultiboxBatch, *rest: Any) -> None:
    logits, offsets, labels, wanted = batch
    types = {"Stored": logits, "Offset": offsets, "Label": labels, "Loss": wanted}
    macros = {macro: array.dtype for macro, array in types.items()}
    kernel("losses/multibox.cu", name, _THREADS, _OPTIONS, STEPS=_STEPS, **macros)(
        (blocks,), (_THREADS,), (*_rows(offsets), len(labels), labels, wanted, *rest)
    )


def multibox_loss(
    batch: MultiboxBatch, alpha: float, entropy: Array, mined: Mined, loss: Array
) -> None:
    keep, divisor = mined
    blocks = ceil_div(len(keep), _THREADS * _STEPS)
    sums, counts = empty((blocks,), np.float64), empty((blocks,), np.int32)
    _launch_multibox("sum_multibox", blocks, batch, alpha, entropy, keep, sums, counts)
    _finish(sums, counts, loss, divisor)


def multibox_gradient(
    batch: MultiboxBatch, alpha: float, mined: Mined, upstream: Array, gradients: Sequence[Array]
) -> None:
    keep, divisor = mined
    _launch_multibox(
        "differentiate_multibox",
        ceil_div(len(keep), _THREADS),
        batch,
        *(alpha, *_rows(batch.logits), batch.logits.shape[1], keep, divisor, upstream),
        *(fill(gradient, 0) for gradient in gradients),
    )
