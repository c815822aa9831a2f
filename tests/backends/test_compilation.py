"""Compiling Numba's kernels, caching them, and doing without one."""

import os
import shutil
import subprocess
import sys

import pytest

from gpubox._backends.numba._cache import SOURCES
from tests.package.test_layers import GRAPH, MODULES
from tests.support.processes import ROOT, run_python

IOU = """
import gpubox, numpy as np
boxes = np.array([[0, 0, 1, 1], [0, 0, 1, 2]], {!r})
print(gpubox.box_iou(boxes[:1], boxes[1:], backend="numba"))
"""
ONE_KERNEL = IOU.format("f4")


@pytest.mark.heavy
def test_no_writable_cache_folder():
    # Permissions do not stop root, so each folder fails Numba's own test of it.
    code = """
from numba.core import caching

def refuse(self):
    raise PermissionError

caching._CacheLocator.ensure_cache_path = refuse
"""
    assert run_python(code + ONE_KERNEL) == "[[0.5]]\n"


@pytest.mark.heavy
def test_only_what_is_called_is_compiled_and_it_is_cached(tmp_path):
    options = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    assert run_python(ONE_KERNEL, **options).count("data saved") == 1
    again = run_python(ONE_KERNEL, **options)
    assert (again.count("data saved"), again.count("data loaded")) == (0, 1)


@pytest.mark.parametrize(("suffix", "length"), [("nbi", 0), ("nbi", 40), ("nbc", 0), ("nbc", 900)])
def test_a_cut_cache_file_is_written_anew(tmp_path, suffix, length):
    options = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    run_python(ONE_KERNEL, **options)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:length])
    assert run_python(ONE_KERNEL, **options).endswith("[[0.5]]\n")
    assert "data loaded" in run_python(ONE_KERNEL, **options)


def test_a_full_cache_disk_costs_only_the_cache(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "
    assert run_python(limit + ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "[[0.5]]\n"
    assert not list(tmp_path.rglob("*.nbc"))


def test_two_processes_that_cache_two_dtypes_at_once(tmp_path):
    # In the race, each finds an empty cache, and then one's index and the other's code land last.
    for dtype in "f4", "f8":
        run_python(IOU.format(dtype), NUMBA_CACHE_DIR=str(tmp_path / dtype))
    both = shutil.copytree(tmp_path / "f4", tmp_path / "both")
    shutil.copytree(tmp_path / "f8", both, dirs_exist_ok=True)
    without_index = shutil.ignore_patterns("*.nbi")
    shutil.copytree(tmp_path / "f4", both, dirs_exist_ok=True, ignore=without_index)
    options = {"NUMBA_CACHE_DIR": str(both), "NUMBA_DEBUG_CACHE": "1"}
    output = run_python(IOU.format("f8") + IOU.format("f4"), **options)
    assert (output.count("[[0.5]]"), output.count("data loaded")) == (2, 2)


def test_two_processors_share_no_cache_file(tmp_path):
    run_python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))
    run_python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_CPU_NAME="generic")
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


def test_the_checksum_covers_what_kernels_are_made_of():
    only_in_python = (
        *("gpubox._arrays", "gpubox._core.arguments", "gpubox._core.ranking"),
        *("gpubox._backends.fallback", "gpubox._backends.numpy", "gpubox._backends.pairing"),
    )
    roots = "gpubox._backends.numba", "gpubox._core.rules"
    reached = {name for name in MODULES if name.startswith(roots)}
    while (
        new := {
            name
            for module in reached
            for name in GRAPH[module]
            if not name.startswith(only_in_python)
        }
        - reached
    ):
        reached |= new
    assert {MODULES[name].resolve() for name in reached} == {path.resolve() for path in SOURCES}


def test_a_terminal_is_told_once_why_a_cold_call_is_slow(tmp_path):
    def run_with(stderr, folder):
        command = sys.executable, "-c", IOU.format("f4") + IOU.format("f8")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / folder)}
        return subprocess.run(command, cwd=ROOT, env=environment, stderr=stderr, check=True).stderr

    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb", 0) as written:
        for _ in "cold", "warm":
            run_with(written, "terminal")
        written.write(b"end")
        text = b""
        while not text.endswith(b"end"):
            text += shown.read(1000)
    (line,) = text.removesuffix(b"end").splitlines()
    assert b"compiling" in line
    assert run_with(subprocess.PIPE, "pipe") == b""


@pytest.mark.parametrize("working", [(), ("_summarise", "flag_boxes")])
def test_numpy_stands_in_for_kernels_that_cannot_compile(tmp_path, working):
    code = f"""
        import warnings
        from numba.core import event
        import gpubox
        from tests.support.busy import are_equal, busy_calls

        class Breaker(event.Listener):
            def on_start(self, start):
                function = start.data["dispatcher"].py_func
                is_kernel = start.data["dispatcher"].targetoptions.get("nogil")
                if is_kernel and function.__name__ not in {working}:
                    attempts.append(function)
                    raise AttributeError("renamed")

            def on_end(self, _):
                pass

        attempts = []
        event.register("numba:compile", Breaker())
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found, expected = busy_calls(), busy_calls(backend="numpy")
            print(all(are_equal(found[name](), expected[name]()) for name in found))
            attempts.clear()
            found["ssd"]()
        print(len(attempts))
        print(*(warning.message for warning in caught), sep="\\n")
        try:
            gpubox.box_iou([[0, 0, 1, 1]], [[0, 0, 1, 1]], backend="numba")
        except RuntimeError as error:
            print(error)
    """
    output = run_python(code, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_NUM_THREADS="3")
    is_right, later_attempts, warning, refusal = output.splitlines()
    assert (is_right, later_attempts) == ("True", "0")
    assert "falls back to NumPy" in warning
    assert "AttributeError: renamed" in warning
    assert "cannot compile" in refusal


def test_a_child_forked_during_a_compilation_can_compile(tmp_path):
    code = """
        import os, signal, threading
        from numba.core import event
        import gpubox

        class Watcher(event.Listener):
            def on_start(self, _):
                is_compiling.set()

            def on_end(self, _):
                pass

        is_compiling = threading.Event()
        event.register("numba:compile", Watcher())
        threading.Thread(target=gpubox.box_iou, args=[[[0, 0, 1, 1]]] * 2).start()
        is_compiling.wait()
        if not os.fork():
            signal.alarm(120)
            print(gpubox.box_iou([[0, 0, 1, 1]], [[0, 0, 1, 2]], kind="giou"), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "[[0.5]]\n"
