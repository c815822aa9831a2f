"""The losses with their gradients, all through their framework's autodiff: gpubox's is torch's.

The floor is one copy of the logits. Peak memory is what a call adds to the resident size;
TensorFlow keeps its memory from call to call, so none of that shows.
"""

from functools import lru_cache

import numpy as np
import pytest

from .. import losses
from ..contenders import FLOOR
from ..memory import watched
from ..peers import as_given, to_torch
from ..peers.losses import COMPILED, through_torch

KINDS = {"multibox": losses.multibox, "focal": losses.focal, "soft-target": losses.soft_target}
ROWS = [
    *(("multibox", (32, 8732, columns)) for columns in (21, 81, 2, 4)),
    ("multibox", (2, 8732, 1203)),
    *(("focal", (2, 120_087, classes)) for classes in (80, 2, 4)),
    ("focal", (1, 12_276, 1203)),
    *(("soft-target", (16, 8400, classes)) for classes in (80, 2, 4)),
    ("soft-target", (2, 8400, 1203)),
]


@lru_cache(maxsize=1)
def work_and_results(kind, shape):
    work = KINDS[kind](shape)
    return work, work.ours(*work.inputs, return_gradient=True)


def enter(contender, work):
    if contender == FLOOR:
        return as_given, lambda logits, *_: logits.copy()
    if contender in COMPILED:
        return COMPILED[contender](work.dense, work.outputs)
    loss = work.ours if contender == "gpubox" else work.eager_loss()
    return to_torch, through_torch(loss, work.outputs)


@pytest.mark.parametrize("contender", ["gpubox", FLOOR, "eager torch", *COMPILED])
@pytest.mark.parametrize(("kind", "shape"), ROWS, ids=str)
def test_loss(benchmark, kind, shape, contender):
    work, (loss, gradient, *_) = work_and_results(kind, shape)
    convert, call = enter(contender, work)
    inputs = convert(*work.inputs)
    found = call(*inputs)
    if contender != FLOOR:
        assert float(found[-1]) == pytest.approx(loss, rel=1e-3)
        # Peers break ties in mining as they please.
        assert np.isclose(found[0][0], gradient[0], 1e-3, 1e-6).mean() > 0.999
    del found

    benchmark.group = f"{kind} loss with gradients, {' x '.join(map(str, shape))}"
    benchmark.extra_info["contender"] = contender
    seconds, peak = watched(call, *inputs)[1:]
    benchmark.extra_info["peak_mb"] = None if "TensorFlow" in contender else peak
    rounds = min(max(int(0.4 / seconds), 3), 200)
    benchmark.pedantic(call, inputs, rounds=rounds, warmup_rounds=rounds // 4)
