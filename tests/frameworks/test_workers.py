"""Several processes give what one does."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.frameworks.reference_loss import multibox
from tests.frameworks.workers import run_both, run_program
from tests.frameworks.workers.scene import BOXES, HALVES, LABELS, Y_PRED, assign

UNSHARE = "unshare", "--map-root-user", "--net"


def check_saved(folder, alpha):
    """The workers' targets are one process's, and their loss is the mean of the halves' own."""
    saved = [dict(np.load(folder / f"{rank}.npz")) for rank in range(2)]
    for field, expected in assign(BOXES, LABELS)._asdict().items():
        np.testing.assert_array_equal(np.concatenate([own[field] for own in saved]), expected)

    halves = [multibox(assign(BOXES[h], LABELS[h]), Y_PRED[h], alpha=alpha) for h in HALVES]
    losses, gradients = zip(*halves, strict=True)
    for own in saved:
        assert own["loss"] == pytest.approx(np.mean(losses), rel=1e-5)
        np.testing.assert_allclose(own["gradient"], np.sum(gradients, (0, 1, 2)) / 2, atol=1e-5)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_data_loader(start_method):
    assert "equal" in run_program("loader", start_method)


def test_torch_ddp(tmp_path):
    run_both("ddp", tmp_path)
    check_saved(tmp_path, alpha=0)


def test_tf_distribute(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("only a network namespace keeps TensorFlow's workers on loopback")
    run_program("isolated", "multi_worker", tmp_path, prefix=UNSHARE)
    check_saved(tmp_path, alpha=1)


def test_keras_fit_on_two_replicas():
    halves = [multibox(assign(BOXES[h], LABELS[h]), Y_PRED[h]) for h in HALVES]
    *_, loss, step = run_program("mirrored").split()
    assert float(loss) == pytest.approx(np.mean([value for value, _ in halves]), rel=1e-5)
    mean_gradient = np.mean([gradient[..., 4].sum() for _, gradient in halves])
    assert float(step) == pytest.approx(-mean_gradient, rel=1e-4)
