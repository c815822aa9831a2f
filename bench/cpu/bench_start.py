"""What a new process pays: the import, and the first call with a cold and a warm cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BOX, ONE_POINT = "[[0.1, 0.1, 0.9, 0.9]]", "gpubox.anchors.points((8, 8), [8])"
FIRST_CALLS = {
    "assign": "gpubox.Assigner(gpubox.anchors.ssd300())([[0.1, 0.1, 0.4, 0.5]])",
    "mining": "gpubox.hard_negative_mining([0.5, 0.2, 0.1], [True, False, False])",
    "box_iou": "gpubox.box_iou([[0, 0, 1, 1]], [[0, 0, 1, 2]])",
    "nms": "gpubox.nms([[0, 0, 1, 1]], [0.5], 0.5)",
    "detect": "gpubox.Assigner([[0, 0, 1, 1]]).detect([[0, 0, 0, 0]], [[0.5, 0.5]])",
    "task-aligned": f"gpubox.TaskAlignedAssigner({ONE_POINT})({BOX}, [1], {BOX}, [[0.5]])",
    "SimOTA": f"gpubox.SimOTAAssigner({ONE_POINT})({BOX}, [1], {BOX}, [[0.5]])",
    "ATSS": f"gpubox.ATSSAssigner({ONE_POINT})({BOX})",
    "FCOS": f"gpubox.FCOSAssigner({ONE_POINT})({BOX})",
    "Hungarian": f"gpubox.HungarianAssigner()({BOX}, [1], {BOX}, [[0.5]])",
    "match_proposals": f"gpubox.match_proposals({BOX}, {BOX})",
    "focal_loss": "gpubox.focal_loss([[0.5]], [1], return_gradient=True)",
    "multibox_loss": (
        f"gpubox.multibox_loss([[0.5, 0.5]], {BOX}, gpubox.Targets([1], {BOX}, [0]), "
        "return_gradient=True)"
    ),
}


def python(code, **environment):
    command, checkout = [sys.executable, "-c", code], Path(__file__).parents[2]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # An installed package has its bytecode.
    subprocess.run(command, cwd=checkout, env=os.environ | environment, check=True)


@pytest.mark.parametrize("contender", ["gpubox", "import numpy"])
def test_import(benchmark, contender):
    benchmark.group = "a new process: import gpubox"
    benchmark.extra_info["contender"] = contender
    code = "import gpubox" if contender == "gpubox" else contender
    benchmark.pedantic(python, [code], rounds=20, warmup_rounds=1)


@pytest.mark.parametrize(
    ("function", "cache"),
    [*((name, "cold") for name in FIRST_CALLS), ("assign", "warm"), ("task-aligned", "warm")],
)
def test_first_call(benchmark, tmp_path, function, cache):
    benchmark.group = f"a new process: import and first {function}, {cache} cache"
    benchmark.extra_info["contender"] = "gpubox"
    rounds = {"rounds": 1} if cache == "cold" else {"rounds": 3, "warmup_rounds": 1}
    code = f"import gpubox; {FIRST_CALLS[function]}"
    benchmark.pedantic(python, [code], {"NUMBA_CACHE_DIR": str(tmp_path)}, **rounds)
    assert list(tmp_path.rglob("*.nbc"))
