"""Hard negative mining: the usual batches, other sizes, and awkward losses."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpubox

from .. import peers
from ..contenders import FLOOR, OURS, enter
from ..workloads import loss_batches

# Rows, length, what is done to the losses, and negatives per positive.
CASES = {
    "32 x 8732": (32, 8732, np.asarray, 3),
    "8 x 200,000": (8, 200_000, np.asarray, 3),
    "1 x 1917": (1, 1917, np.asarray, 3),
    "320 x 8732": (320, 8732, np.asarray, 3),
    "one row of 20 million": (1, 20_000_000, np.asarray, 3),
    "32 x 8732, all losses equal": (32, 8732, np.ones_like, 3),
    "32 x 8732, sorted losses": (32, 8732, np.sort, 3),
    "32 x 8732, k near N": (32, 8732, np.asarray, None),
}


@pytest.mark.parametrize("contender", [*OURS, FLOOR, *peers.MINING])
@pytest.mark.parametrize("case", CASES)
def test_mining(measure, case, contender):
    rows, length, shape_losses, ratio = CASES[case]
    inputs = [
        (shape_losses(losses), labels)
        for losses, labels in loss_batches(rows, length, 1 if length > 10**6 else 4)
    ]
    if ratio is None:
        ratio, every_200th = 190, np.tile(np.arange(length) % 200 == 0, (rows, 1))
        inputs = [(losses, every_200th.astype(np.int32)) for losses, _ in inputs]

    rivals = {name: lambda peer=peer: peer for name, peer in peers.MINING.items()}
    call, converted = enter(contender, gpubox.hard_negative_mining, inputs, rivals)
    if contender != FLOOR:
        converted = [(*arguments, ratio) for arguments in converted]
        found = np.asarray(call(*converted[0]))
        expected = gpubox.hard_negative_mining(*inputs[0], ratio, backend="numpy")
        if contender in OURS:
            assert_array_equal(found, expected)
        elif shape_losses is not np.ones_like:
            assert (found != expected).sum() <= rows  # Peers break ties as they please.
    measure(f"mining, {case}", contender, call, converted)


@pytest.mark.parametrize("contender", ["gpubox", "double sort"])
def test_the_numpy_backend(measure, contender):
    def ours(losses, labels, ratio):
        return gpubox.hard_negative_mining(losses, labels, ratio, backend="numpy")

    inputs = loss_batches(32, 8732)
    call, converted = enter(contender, ours, inputs, {contender: lambda: peers.MINING[contender]})
    assert_array_equal(call(*converted[0], 3), gpubox.hard_negative_mining(*inputs[0]))
    measure("numpy backend: mining, 32 x 8732", contender, call, [(*x, 3) for x in converted])
