"""A library that is too old is named, and hinders no other."""

import pytest

from gpubox._arrays.versions import require_version
from tests.support.processes import run_python

BOX = "[[0.0, 0, 1, 1]]"
CASES = {
    "JAX 0.7": ("jax", "0.6.2", f"flip(jax.numpy.array({BOX}))"),
    "TensorFlow 2.18": ("tensorflow", "2.17.1", f"flip(tensorflow.constant({BOX}))"),
    "PyTorch 2.4": ("torch", "2.3.1+cu121", f"flip(torch.tensor({BOX}))"),
    "torch.compile 2.8": (
        "torch",
        "2.7.1",
        f"torch.compile(flip, backend='eager')(flip(torch.tensor({BOX})))",
    ),
    "Numba 0.61": ("numba", "0.60.0", f"gpubox.box_iou({BOX}, {BOX}, backend='numba')"),
}


@pytest.mark.parametrize("needed", CASES)
def test_an_older_version_is_named(needed):
    module, version, call = CASES[needed]
    code = f"""
        import numpy, gpubox, {module}

        {module}.__version__ = {version!r}
        flip = gpubox.flip_boxes
        print(gpubox.box_iou(numpy.ma.array({BOX}), {BOX}))
        try:
            {call}
        except Exception as error:
            print(error)
    """
    result, _, message = run_python(code).partition("\n")
    assert result == "[[1.]]"
    assert f"gpubox needs {needed} or later, but {version} is installed" in message


def test_versions_compare_as_numbers():
    for version in "2.4.0a0+git1234", "2.4.0.post101", "2.10.0", "10.0":
        require_version("PyTorch", version)
    with pytest.raises(ImportError, match=r"2\.9\.3"):
        require_version("TensorFlow", "2.9.3")
