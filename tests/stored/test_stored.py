"""What an earlier gpubox stored opens whole, and what is stored now names nothing private."""

import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpubox

from . import write
from .write import BOXES, HERE, LABELS, LOGITS, POINTS, PREDICTED

ARRAYS = BOXES, LABELS, PREDICTED, LOGITS
each_release = pytest.mark.parametrize("release", ["0.2.0", "now"])


def objects(release):
    if release == "now":
        return pickle.loads(pickle.dumps(write.objects()))
    return pickle.loads((HERE / f"objects-{release}.pickle").read_bytes())


@each_release
def test_assigners(release):
    stored, new = objects(release)["assigners"], write.assigners()
    assert list(map(repr, stored)) == list(map(repr, new))
    results = (write.assign_all(own, *ARRAYS) for own in (stored, new))
    for found, expected in zip(*results, strict=True):
        assert expected.labels.max() == 3
        for part, expected_part in zip(found, expected, strict=True):
            assert_array_equal(part, expected_part)


@each_release
def test_anchors(release):
    stored = objects(release)["anchors"]
    assert_array_equal(stored, POINTS)
    assert vars(stored) | {"boxes": 0} == vars(POINTS) | {"boxes": 0}


@each_release
def test_datasets(release):
    stored, new = objects(release)["dataset"], write.dataset()
    assert (stored.class_names, str(stored.report)) == (new.class_names, str(new.report))
    for found, expected in zip(stored.batch(range(4)), new.batch(range(4)), strict=True):
        assert_array_equal(found, expected, strict=True)
    assert release != "now" or stored.image_path(3) == new.image_path(3)  # Its folder is here.


@pytest.mark.needs("torch")
def test_exported_programs():
    import torch

    import gpubox.torch  # noqa: F401

    tensors = list(map(torch.tensor, ARRAYS))
    found = torch.export.load(HERE / "program-0.2.0.pt2").module()(*tensors)
    torch.testing.assert_close(found, write.every_operation(write.assigners(), *tensors))


@pytest.mark.needs("keras", "tensorflow")
def test_keras_focal_loss():
    import keras

    new = write.keras_loss()
    stored = keras.models.load_model(HERE / "focal-0.2.0.keras").loss
    assert stored.get_config() == new.get_config()
    y_true, y_pred = np.ones((1, 5, 5)), np.zeros((1, 5, 6))
    assert_allclose(stored(y_true, y_pred), new(y_true, y_pred))


@pytest.mark.needs("torch")
def test_a_program_names_its_version_and_each_setting():
    import torch

    import gpubox.torch  # noqa: F401

    call = torch.ops.gpubox.call
    settings = {"num_negatives_per_positive": 1.0, "min_negatives": 0, "backend": None}
    arguments = {"positive_mask": {"tensor": 1}, "losses": {"tensor": 0}}
    stored = {"operation": "hard_negative_mining", "settings": settings, "arguments": arguments}
    tensors = [torch.tensor([1.0, 2, 3]), torch.tensor([1, 0, 0])]
    assert call(tensors, repr({"version": 2, **stored}), None)[0].tolist() == [True, False, True]
    with pytest.raises(ValueError, match=r"format version 3.*upgrade"):
        call(tensors, repr({"version": 3, **stored}), None)


def test_pickles_name_nothing_private():
    assigners = write.assigners()
    stored = [assigners, POINTS, write.dataset(), write.assign_all(assigners, *ARRAYS)]
    words = [argument for _, argument, _ in pickletools.genops(pickle.dumps(stored))]
    assert {word for word in words if str(word).startswith(("gpubox", "_"))} <= {
        "gpubox",
        "_reconstruct",
        "_frombuffer",
    }


@pytest.mark.parametrize("build", [gpubox.HungarianAssigner, lambda: POINTS, write.dataset])
def test_a_later_version_is_named(build):
    kind, state = type(build()), build().__getstate__()
    with pytest.raises(ValueError, match=r"format version 3.*upgrade"):
        object.__new__(kind).__setstate__(state | {"version": 3})
