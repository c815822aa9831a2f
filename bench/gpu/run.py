"""Runs every check and timing that needs a GPU, from a plain checkout, within ten minutes.

It goes on past a failure, and leaves report.md, results.json and log.txt.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from .needs import ROOT, SMALL, gather_wheels, missing, unpack_missing_wheels
from .parts import TOTAL_SECONDS, all_parts
from .report import RESULT_PREFIX, render

_ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # Whichever the machine happens to have.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Or JAX takes most of the GPU.
    "JAX_COMPILATION_CACHE_DIR": str(ROOT / "build/jax-cache"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "2",  # Several processes compile at once.
}
_REHEARSAL_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "GPUBOX_EXAMPLES": "3"}
_NO_HURRY = 3600


def _parse_options(arguments):
    names = [part.name for part in all_parts()]
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", default=names, metavar="PART", help=f"of {', '.join(names)}")
    add("--out", type=Path, default=ROOT / "build/gpu-check", metavar="FOLDER")
    add("--rehearse", action="store_true", help="run on the CPU, tiny: no GPU's result")
    add("--inductor", action="store_true", help="in a rehearsal, let torch.compile generate code")
    add("--wheels", type=Path, metavar="FOLDER", help="take missing small packages from here")
    add("--gather", metavar="PYTHON", help="only fill --wheels, for a Python version such as 3.12")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(names):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if options.gather and not options.wheels:
        parser.error("--gather needs --wheels")
    return options


def main(arguments=None):
    options = _parse_options(arguments)
    if options.gather:
        return gather_wheels(options.wheels, options.gather)
    with tempfile.TemporaryDirectory() as site:
        if options.wheels:
            unpack_missing_wheels(options.wheels, site)
            sys.path.insert(0, site)
            os.environ["PYTHONPATH"] = os.pathsep.join([site, os.getenv("PYTHONPATH", str(ROOT))])
        return _check(options)


def _check(options):
    rehearsal = ("inductor" if options.inductor else "eager") if options.rehearse else None
    parts = [part for part in all_parts(rehearsal) if part.name in ("machine", *options.parts)]
    if absent := missing(name for part in parts for name in part.needs):
        print(f"Missing: {', '.join(absent)}. Parts that need them are not started.", flush=True)
    if small := [name for name in absent if name in SMALL]:
        version = "{}.{}".format(*sys.version_info)
        print(
            f"For {', '.join(small)}: run `scripts/gpu-check --wheels FOLDER --gather {version}` "
            "where pip has an index, bring the folder here, and add `--wheels FOLDER`.",
            flush=True,
        )
    options.out.mkdir(parents=True, exist_ok=True)
    outcomes = []
    with (options.out / "log.txt").open("w", encoding="utf-8") as log:
        for outcome in run_parts(parts, options.rehearse):
            print(f"===== {outcome['part']}\n{outcome.pop('output')}", file=log, flush=True)
            print(f"{outcome['part']}: {outcome['status']}", flush=True)
            outcomes.append(outcome)
            results = {"rehearsal": options.rehearse, "parts": outcomes}
            (options.out / "results.json").write_text(json.dumps(results, indent=1))
            (options.out / "report.md").write_text(render(outcomes, options.rehearse), "utf-8")
    print(f"\n{render(outcomes, options.rehearse)}\nWritten to {options.out}")
    return int(any(outcome["status"] != "passed" for outcome in outcomes))


def run_parts(parts, rehearse):
    """Yields each part's outcome. A part may take all the time that later ones do not keep back."""
    environment = _ENVIRONMENT | os.environ | (_REHEARSAL_ENVIRONMENT if rehearse else {})
    kept_back = sum(part.seconds_alone for part in parts)
    deadline = time.monotonic() + (_NO_HURRY if rehearse else TOTAL_SECONDS) - kept_back
    shared = [part for part in parts if not part.seconds_alone]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from pool.map(lambda part: _run(part, environment, deadline), shared)
    for part in parts:
        if part.seconds_alone:
            deadline += part.seconds_alone
            yield _run(part, environment, deadline)


def _run(part, environment, deadline):
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        if absent := missing(part.needs):
            status = f"not started: needs {', '.join(absent)}"
        else:
            process = subprocess.Popen(
                part.command, stdout=file, stderr=file, cwd=ROOT, env=environment, process_group=0
            )
            status = _await(process, deadline - start)
        file.seek(0)
        output = file.read()
    marked = [line for line in output.splitlines() if line.startswith(RESULT_PREFIX)]
    return {
        "part": part.name,
        "status": status,
        "seconds": time.monotonic() - start,
        "results": [json.loads(line.removeprefix(RESULT_PREFIX)) for line in marked],
        "output": output,
    }


def _await(process, seconds):
    try:
        return "failed" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        return "out of time"
    finally:
        with suppress(ProcessLookupError):  # Its children must not run on beside a timing.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
