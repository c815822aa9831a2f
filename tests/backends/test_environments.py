"""Machines on which something is missing, broken or different."""

import platform
import sys

import numpy as np
import pytest

import gpubox
from tests.support.processes import run, run_python

MAIN_JOB = """
import gpubox
print(gpubox.Assigner([[0, 0, 10, 10], [4, 0, 14, 10]])([[0, 0, 6, 6], [1, 1, 6, 6]]).matches)
"""
ASK_FOR = """
try:
    gpubox.box_iou([[0, 0, 1, 1]], [[0, 0, 1, 1]], backend={!r})
except RuntimeError as error:
    print(error)
print(gpubox.available_backends())
"""
KERNEL_TESTS = [
    *(f"tests/assign/test_{name}.py" for name in ("assigner", "points", "hungarian", "proposals")),
    *("tests/boxes/test_iou.py", "tests/boxes/test_rows.py", "tests/detect", "tests/losses"),
]


def test_import_loads_nothing_heavy():
    loaded = run_python("import sys, gpubox; print(*sys.modules)").split()
    heavy = {"numba", "cupy", "torch", "tensorflow", "jax", "xmltodict", "PIL", "matplotlib"}
    assert "numpy" in loaded
    assert not heavy.intersection(loaded)


@pytest.mark.needs("torch")
def test_only_tensors_need_array_api_compat():
    run_python("""
        import sys, torch
        sys.modules["array_api_compat"] = None
        from tests.cuda import cases
        from tests.cuda.emulator import emulated_gpu
        with emulated_gpu():
            cases.assert_equals_definition(cases.arithmetic)
    """)


@pytest.mark.parametrize("failure", ["ImportError", "OSError", "AttributeError"])
@pytest.mark.parametrize(("package", "name"), [("numba", "numba"), ("cupy", "cuda")])
def test_a_package_that_is_broken_at_import(tmp_path, package, name, failure):
    (tmp_path / f"{package}.py").write_text(f"raise {failure}('out of order')")
    output = run_python(MAIN_JOB + ASK_FOR.format(name), PYTHONPATH=str(tmp_path))
    matches, message, available = output.splitlines()
    assert matches == "[0 1]"
    assert "out of order" in message
    assert "install" in message
    assert name not in available


@pytest.mark.needs("cupy")
def test_cupy_without_a_gpu():
    output = run_python("import cupy" + MAIN_JOB + ASK_FOR.format("cuda"), CUDA_VISIBLE_DEVICES="")
    matches, message, available = output.splitlines()
    assert (matches, available) == ("[0 1]", "['numba', 'numpy', 'portable']")
    assert "driver" in message


def test_numba_with_its_compiler_switched_off():
    assert run_python(MAIN_JOB, NUMBA_DISABLE_JIT="1") == "[0 1]\n"


def test_at_the_thread_limit_the_caller_does_the_work():
    code = """
        import threading, numpy as np, gpubox

        def refuse(_):
            raise RuntimeError("can't start new thread")

        threading.Thread.start = refuse
        boxes = np.tile([0, 0, 1, 1], (2000, 1))
        print(gpubox.box_iou(boxes, boxes).min())
    """
    assert run_python(code, NUMBA_NUM_THREADS="4") == "1.0\n"


PROCESSORS = {"this one": {}}
if platform.machine() == "x86_64":
    PROCESSORS["SSE2"] = {"NUMBA_CPU_NAME": "generic"}
    PROCESSORS["AVX2"] = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}


@pytest.mark.heavy
@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_numba_kernels_with_bounds_checks(tmp_path, processor):
    options = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), **PROCESSORS[processor]}
    command = sys.executable, "-m", "pytest", "-q", "-k", "numba", *KERNEL_TESTS
    assert "passed" in run(*command, **options)


def test_bounds_checks_reach_the_vector_loads():
    code = """
        import numba, numpy as np
        from gpubox._backends.numba.simd import lanes, memory

        read = numba.njit(lambda array: lanes.first(memory.load(array, 1)))
        print(read(np.arange(17)))
        try:
            read(np.arange(16))
        except IndexError:
            print("caught")
    """
    assert run_python(code, NUMBA_BOUNDSCHECK="1") == "1\ncaught\n"


def test_an_array_that_only_speaks_dlpack():
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    boxes = Foreign(np.float32([[0, 0, 2, 1]]))
    assert gpubox.get_array_module(boxes) is np
    assert gpubox.Assigner(boxes)(boxes).matches.tolist() == [0]
    assert gpubox.Assigner(boxes)([boxes, boxes]).matches.tolist() == [[0], [0]]
    assert gpubox.crop_boxes([[[0, 0, 1, 1]]], boxes).tolist() == [[[0, 0, 0.5, 1]]]
    assert gpubox.box_convert(boxes, "xyxy", "yxyx").tolist() == [[0, 0, 1, 2]]
