"""The work that `scripts/gpu-check` gives a process of its own: `python -m bench.gpu.jobs JOB`."""

import argparse
import cProfile
import json
import pstats
import sys
import traceback
from contextlib import nullcontext
from importlib import metadata

import numpy as np

import gpubox
from gpubox._arrays import gpu, to_numpy
from tests.cuda import cases, matching_cases
from tests.cuda.emulator import emulated_gpu
from tests.support.strategies import FORCES

from .report import RESULT_PREFIX


def publish(**result):
    """A line at a time, so that a job that is stopped keeps what it had finished."""
    print(RESULT_PREFIX + json.dumps(result), flush=True)


def describe(rehearse):
    wanted = ("cupy", "jax", "numba", "numpy", "nvidia-cuda-nvrtc", "torch", "triton")
    found = sorted((each.name, each.version) for each in metadata.distributions())
    versions = {name: version for name, version in found if (name or "").startswith(wanted)}
    versions |= {"gpubox": gpubox.__version__, "Python": sys.version.split()[0]}
    card = None
    if not rehearse:
        runtime = gpu.cupy().cuda.runtime
        card = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        versions |= {"CUDA driver": runtime.driverGetVersion()}
        versions |= {"CUDA runtime": runtime.runtimeGetVersion()}
    publish(card=card, versions=versions)


def every_kernel(rehearse):
    """For compute-sanitizer: each kernel, on inputs that take its rarer paths."""
    if not rehearse:
        gpu.cupy().cuda.set_allocator(None)  # A pool would hide overruns and stale contents.
    for force in FORCES:
        cases.assert_equals_definition(cases.collisions, force)
    for case in cases.identical_boxes, cases.tied_mining, cases.tied_mining_of_long_rows:
        cases.assert_equals_definition(case)
    cases.assert_equals_definition(cases.dense_nms, 1100, 2)
    cases.assert_equals_definition(cases.tied_detection)
    cases.assert_equals_definition(cases.overlaps)
    cases.assert_equals_definition(cases.arithmetic)
    for arguments in cases.LOSS_VARIANTS:
        cases.assert_equals_definition(cases.losses, *arguments)
    for case in matching_cases.ALL:
        cases.assert_equals_definition(case)
    for name in cases.RULES:
        cases.assert_equals_definition(cases.point_rule, name)


def _machine_and_rows(rehearse, *groups):
    # Imported here, so that the sanitizer need not watch torch start.
    from .machine import Gpu, Rehearsal
    from .rows import GROUPS

    rows = (row for group in groups or GROUPS for row in GROUPS[group](tiny=bool(rehearse)))
    return Rehearsal(rehearse) if rehearse else Gpu(), rows


def precompile(rehearse, group):
    """Fills the compilers' disk caches, which groups can do side by side while timings cannot."""
    machine, rows = _machine_and_rows(rehearse, group)
    for row in rows:
        for name in row.peers.keys() & {"torch.compile + graph", "jax.jit"}:
            row.peers[name](machine, row.inputs)
            machine.release_memory()


def time_group(rehearse, group):
    machine, rows = _machine_and_rows(rehearse, group)
    bandwidth, failed = machine.copy_bandwidth(), False
    for row in rows:
        figures, reference = {}, None
        for name, enter in (row.ours | row.peers).items():
            try:
                figures[name], sample = _measure(machine, enter(machine, row.inputs))
                reference = sample if reference is None else reference
                if sample is not None and sample.shape == reference.shape:
                    figures[name]["agreement"] = np.isclose(sample, reference, atol=1e-5).mean()
            except Exception as error:
                traceback.print_exc()
                figures[name], failed = {"error": repr(error)[:200]}, True
            machine.release_memory()
        publish(
            row=row.name,
            ours={name: figures[name] for name in row.ours},
            peers={name: figures[name] for name in row.peers},
            copy_bandwidth=bandwidth,
            speedup=row.speedup,
            bandwidth=row.bandwidth,
            read_bytes=row.read_bytes,
        )
    if failed:
        sys.exit("some contenders could not be timed")


def _measure(machine, entry):
    """An entry's figures, and some of its first result, to show that all do the same work."""
    results = entry.call()
    results = results if isinstance(results, tuple | list) else [results]
    arrays = [part for part in results if hasattr(part, "nbytes")]
    sample = to_numpy(arrays[0].reshape(-1)[: 1 << 20]) if arrays else None
    figures = {"output_bytes": sum(part.nbytes for part in arrays), "peak_bytes": entry.jax_bytes}
    del results, arrays

    figures["wall"] = machine.wall_time(entry.call)
    if entry.jax_bytes is None:
        figures["device"] = machine.device_time(entry.call, figures["wall"])
        figures["peak_bytes"] = machine.peak_memory(entry.plain_call or entry.call)
    return figures, sample


def profile_host(rehearse):
    """Where Python's time goes in a small batch."""
    machine, rows = _machine_and_rows(rehearse, "assign")
    row = next(rows)
    for name, enter in row.ours.items():
        call = enter(machine, row.inputs).call
        call()
        with cProfile.Profile() as profile:
            for _ in range(2 if rehearse else 2000):
                call()
        print(f"{row.name}; {name}")
        pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(20)


def each_row_once(rehearse):
    """For Nsight Compute."""
    groups = "assign", "points", "matching", "mining", "losses", "iou", "detection"
    machine, rows = _machine_and_rows(rehearse, *groups)
    for row in rows:
        print(row.name, flush=True)
        row.ours["gpubox, CuPy"](machine, row.inputs).call()
        machine.wait()


def main():
    jobs = describe, every_kernel, precompile, time_group, profile_host, each_row_once
    by_name = {job.__name__: job for job in jobs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=by_name)
    parser.add_argument("group", nargs="*")
    parser.add_argument("--rehearse", metavar="COMPILER", help="a backend of torch.compile")
    options = parser.parse_args()
    with emulated_gpu() if options.rehearse else nullcontext():
        gpubox._backends.named_backend("cuda")  # Or say why there is no GPU.
        by_name[options.job](options.rehearse, *options.group)


if __name__ == "__main__":
    main()
