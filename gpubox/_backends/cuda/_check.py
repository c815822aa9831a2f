"""The input checks: one launch, which reports to pinned host memory."""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..._arrays import Array, gpu
from ..._core import traits
from ..._core.formulas import Box
from ..._core.units import may_be_imprecise
from ..protocol import SAMPLE_SIZE, Batch, Outputs, Sample
from ._runtime import by_value, kernel

_THREADS, _MOST_FAULTS = 512, 28
_TRAITS = "IMPRECISE", "VOTES", "NO_PROBABILITY", "FINDING"
_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)
_NO_OUTPUTS = Outputs(None, None, None, None)
# These mirror the structs in kernels/checks/check.cu.
_EVIDENCE = struct.Struct("8Q6I")
_POLICY, _FAULT = struct.Struct("6fi4x"), struct.Struct("2Q2i")
_SAMPLE_END = struct.Struct("5fi")


def new_reports() -> Array:
    """Room for an error and a warning: its number from 1 up, and its layer, image and row."""
    reports = np.frombuffer(gpu.cupy().cuda.alloc_pinned_memory(32), np.uint32, 8).reshape(2, 4)
    reports.fill(0)
    return reports


def pack_policy(view: Box, input_size: Sequence[float], faults: Sequence[Any]) -> Array:
    """Each fault is a mask of traits, those wanted within it, one to locate, and if it warns."""
    table = b"".join(_FAULT.pack(*fault) for fault in faults)
    head = _POLICY.pack(*view, *input_size, len(faults))
    return by_value(head + table.ljust(_MOST_FAULTS * _FAULT.size, b"\0"))


def pack_sample(sample: Sample) -> Array:
    count = sample.rows.shape[1]
    table = np.zeros((4, SAMPLE_SIZE), np.uint32)
    table[:2, :count], table[2:, :count] = sample.rows, sample.points.view(np.uint32)
    return by_value(table.tobytes() + _SAMPLE_END.pack(*sample.frame, count))


def check(
    policy: Array,
    sample: Array,
    batch: Batch,
    classes: int,
    outputs: Outputs | None,
    reports: Array,
) -> None:
    """The boxes and regions of `batch` may have any dtype, and any of its arrays may be None."""
    (boxes, labels, regions, sizes), (predicted, scores, _, finding) = batch, outputs or _NO_OUTPUTS
    arrays = boxes, labels, regions, sizes, predicted, scores, finding
    evidence = _EVIDENCE.pack(
        *[0 if x is None else x.data.ptr for x in arrays],
        reports.ctypes.data,
        len(predicted if boxes is None else boxes),  # Layers come only with boxes.
        *[0 if x is None else x.shape[-2] for x in (boxes, regions, predicted)],
        0 if scores is None else scores.shape[-1],
        classes,
    )
    dtypes = [None if x is None else x.dtype for x in (boxes, labels, regions, predicted, scores)]
    macros = _macros(*dtypes)
    kernel("checks/check.cu", "check_inputs", _THREADS, **macros)(
        (1,), (_THREADS,), (by_value(evidence), policy, sample)
    )


@cache
def _macros(*dtypes: Any) -> dict[str, Any]:
    names = "Coordinate", "Label", "Region", "Predicted", "Score"
    usual = _FLOAT32, _INT32, _FLOAT32, _FLOAT32, _FLOAT32
    types = {n: d if t is None else t for n, t, d in zip(names, dtypes, usual, strict=True)}
    is_wide = may_be_imprecise(types["Coordinate"]) or may_be_imprecise(types["Region"])
    sizes = {"MOST_FAULTS": _MOST_FAULTS, "SAMPLE_SIZE": SAMPLE_SIZE}
    named = {name: getattr(traits, name) for name in _TRAITS}
    return {**types, **sizes, **named, "MAY_BE_IMPRECISE": int(is_wide)}
