"""The parts of `scripts/gpu-check`, each one command with a time limit."""

import re
import sys
from typing import NamedTuple

from .needs import DEPENDENCIES, PEERS, ROOT, TESTING

# Checks and compilation run side by side. Timings and profiles then have the machine in turn, and
# each keeps back these seconds: the CPU time of its rehearsal with Inductor and warm caches, that
# of building its real inputs, and 0.4 for each contender.
TOTAL_SECONDS = 580
_TIMING_SECONDS = {
    "assign": 55,
    "assign_variants": 45,
    "mining": 50,
    "losses": 50,
    "iou": 30,
    "detection": 30,
    "matching": 25,
    "points": 80,
}
_WITH_COMPILED_PEERS = ("assign", "assign_variants", "mining", "losses", "iou", "points")


_INTEROP = "tests/cuda/test_routing.py", "tests/cuda/test_hardware.py"
_COMPILER = "tests/cuda/test_compile.py"
_EMULATED = [
    f"tests/cuda/test_{name}.py" for name in ("emulator", "gpu_check", "mutations", "work")
]


class Part(NamedTuple):
    name: str
    command: list[str]
    seconds_alone: int = 0  # 0 for a part that shares the machine.
    needs: tuple[str, ...] = ()


def all_parts(rehearsal=None):
    """`rehearsal` is the backend of `torch.compile` in one, or None on a GPU."""
    everywhere = *DEPENDENCIES, "g++" if rehearsal else "cupy"

    def job(name, *words, seconds=0, needs=PEERS, under=()):
        command = [sys.executable, "-m", "bench.gpu.jobs", *words]
        if rehearsal:  # The CUDA tools run nothing without a GPU.
            command, under = [*command, "--rehearse", rehearsal], ()
        return Part(name, [*under, *command], seconds, (*everywhere, *TESTING, *needs, *under[:1]))

    def tests(name, *words, needs=()):
        plugins = "-p", "no:cacheprovider", "-p", "hypothesispytest"
        command = [sys.executable, "-m", "pytest", "-q", *plugins, *words]
        return Part(name, command, needs=(*everywhere, *TESTING, "g++", *needs))

    kernels = "|".join(kernel_names())
    sanitizer = ["compute-sanitizer", "--error-exitcode", "1", "--report-api-errors", "no"]
    # The other two tools have to see CuPy's own kernels write, to know what is initialised.
    filters = {"racecheck": ["--kernel-name", f"regex={kernels}"], "memcheck": [], "initcheck": []}
    nsight = ["ncu", "--clock-control", "none", "--kernel-name", f"regex:{kernels}"]
    nsight += ["--section", "SpeedOfLight", "--section", "Occupancy", "--section", "LaunchStats"]
    others = [f"--ignore={path}" for path in (*_INTEROP, _COMPILER, *_EMULATED)]
    return [
        job("machine", "describe", needs=()),
        tests("compiler", _COMPILER, needs=["cuda-bindings"]),
        tests("suite", "-k", "cuda", *_tests_of_every_backend(), needs=PEERS),
        tests("kernels", "tests/cuda", *others),
        tests("interop", *_INTEROP, needs=PEERS),
        *(
            job(tool, "every_kernel", needs=(), under=[*sanitizer, "--tool", tool, *only])
            for tool, only in filters.items()
        ),
        *(job(f"precompile_{group}", "precompile", group) for group in _WITH_COMPILED_PEERS),
        *(
            job(group, "time_group", group, seconds=limit)
            for group, limit in _TIMING_SECONDS.items()
        ),
        job("host_profile", "profile_host", seconds=15),
        job("nsight", "each_row_once", seconds=50, under=nsight),
    ]


def kernel_names():
    sources = "".join(path.read_text("utf-8") for path in sorted(ROOT.glob("kernels/**/*.cu")))
    return re.findall(r"^KERNEL (\w+)", sources, re.MULTILINE)


def _tests_of_every_backend():
    """The files that use the `backend` fixture, less those that need TensorFlow or DALI."""
    texts = {path: path.read_text("utf-8") for path in sorted(ROOT.glob("tests/**/test_*.py"))}
    return [
        str(path.relative_to(ROOT))
        for path, text in texts.items()
        if re.search(r"def test_\w+\([^)]*\bbackend\b", text)
        and not re.search(r"^import (tensorflow|keras)|nvidia\.dali", text, re.MULTILINE)
    ]
