"""The parts of `scripts/gpu-check`, each one command with a time limit."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]

# Checks and compilation run side by side. Timings and profiles then have the machine in turn.
SHARED_SECONDS = 160
_TIMING_SECONDS = {
    "assign": 60,
    "assign_variants": 40,
    "mining": 45,
    "losses": 45,
    "iou": 25,
    "detection": 35,
    "matching": 25,
    "points": 60,
}
_WITH_COMPILED_PEERS = ("assign", "assign_variants", "mining", "losses", "iou", "points")


class Part(NamedTuple):
    name: str
    command: list[str]
    seconds_alone: int = 0  # 0 for a part that shares the machine.


def all_parts(rehearse):
    def job(*words, under=()):
        if rehearse:  # The CUDA tools run nothing without a GPU.
            return [sys.executable, "-m", "bench.gpu.jobs", *words, "--rehearse"]
        return [*under, sys.executable, "-m", "bench.gpu.jobs", *words]

    def pytest(*words):
        return [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *words]

    sources = "".join(path.read_text("utf-8") for path in sorted(ROOT.glob("kernels/**/*.cu")))
    kernels = "|".join(re.findall(r"^KERNEL (\w+)", sources, re.MULTILINE))
    sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--report-api-errors", "no"]
    # The other two tools have to see CuPy's own kernels write, to know what is initialised.
    filters = {"racecheck": ["--kernel-name", f"regex={kernels}"], "memcheck": [], "initcheck": []}
    nsight = ["ncu", "--clock-control", "none", "--kernel-name", f"regex:{kernels}"]
    nsight += ["--section", "SpeedOfLight", "--section", "Occupancy", "--section", "LaunchStats"]
    return [
        Part("machine", job("describe")),
        Part("compiler", pytest("tests/cuda/test_compile.py")),
        Part("suite", pytest("-k", "cuda", *_tests_of_every_backend())),
        Part(
            "kernels",
            pytest(*(f"tests/cuda/test_{x}.py" for x in ("kernels", "matchers", "losses"))),
        ),
        Part("interop", pytest("tests/cuda/test_routing.py", "tests/cuda/test_hardware.py")),
        *(
            Part(tool, job("every_kernel", under=[*sanitizer, "--tool", tool, *only]))
            for tool, only in filters.items()
        ),
        *(Part(f"precompile_{group}", job("precompile", group)) for group in _WITH_COMPILED_PEERS),
        *(Part(group, job("time_group", group), limit) for group, limit in _TIMING_SECONDS.items()),
        Part("host_profile", job("profile_host"), 20),
        Part("nsight", job("each_row_once", under=nsight), 60),
    ]


def _tests_of_every_backend():
    """The files that use the `backend` fixture, less those that need TensorFlow or DALI."""
    texts = {path: path.read_text("utf-8") for path in sorted(ROOT.glob("tests/**/test_*.py"))}
    return [
        str(path.relative_to(ROOT))
        for path, text in texts.items()
        if re.search(r"def test_\w+\([^)]*\bbackend\b", text)
        and not re.search(r"^import (tensorflow|keras)|nvidia\.dali", text, re.MULTILINE)
    ]
