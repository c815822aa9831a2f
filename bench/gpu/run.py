"""Runs every check and timing that needs a GPU, from a plain checkout, within ten minutes.

It goes on past a failure, and leaves report.md, results.json and log.txt.
"""

import argparse
import json
import os
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from .parts import ROOT, SHARED_SECONDS, all_parts
from .report import RESULT_PREFIX, render

_ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Or JAX takes most of the GPU.
    "JAX_COMPILATION_CACHE_DIR": str(ROOT / "build/jax-cache"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "2",  # Several processes compile at once.
}
_REHEARSAL_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "GPUBOX_EXAMPLES": "3"}
_NO_HURRY = 3600


def main():
    names = [part.name for part in all_parts(rehearse=False)]
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(names)}")
    parser.add_argument("--out", type=Path, default=ROOT / "build/gpu-check", metavar="FOLDER")
    parser.add_argument(
        "--rehearse", action="store_true", help="run on the CPU, tiny: no GPU's result"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(names):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")

    wanted = {"machine", *(options.parts or names)}
    parts = [part for part in all_parts(options.rehearse) if part.name in wanted]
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
    """Yields each part's outcome. Time that a part leaves unused goes to those after it."""
    environment = _ENVIRONMENT | os.environ | (_REHEARSAL_ENVIRONMENT if rehearse else {})
    deadline = time.monotonic() + (_NO_HURRY if rehearse else SHARED_SECONDS)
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
        try:
            process = subprocess.Popen(
                part.command, stdout=file, stderr=file, cwd=ROOT, env=environment, process_group=0
            )
        except OSError as error:
            status = f"not started: {error}"
        else:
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
