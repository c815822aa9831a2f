"""What shows only in a process of its own: signals, pipes and full disks."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import gpubox
from tests.support.processes import ROOT
from tests.voc.files import obj, write, write_root, xml

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def python(*arguments, stdout=subprocess.PIPE, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | environment,
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        timeout=120,
    )


def signal_before_the_rename(name):
    return (
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"os.fsync = lambda _: signal.raise_signal(signal.{name})"
    )


@pytest.mark.parametrize(
    ("mishap", "status", "message"),
    [
        (signal_before_the_rename("SIGINT"), 128 + signal.SIGINT, "interrupted"),
        (signal_before_the_rename("SIGTERM"), 128 + signal.SIGTERM, ""),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", 1, "cannot write"),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))", 1, "cannot write"),
    ],
    ids=["ctrl-c", "kill", "full at once", "full near the end"],
)
def test_a_failed_encode_leaves_the_old_file_alone(sample, tmp_path, mishap, status, message):
    output = write(tmp_path / "out/targets.npz", "old")
    script = f"import os, resource, signal, gpubox.cli\n{mishap}\nexit(gpubox.cli.main())"
    result = python("-c", script, "encode", sample, "-o", output, "--backend", "numpy")
    assert result.returncode == status
    assert message in result.stderr
    assert len(result.stderr.splitlines()) <= 1
    assert list(output.parent.iterdir()) == [output]
    assert output.read_text() == "old"


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        result = python("-m", "gpubox", "info", stdout=pipe)
    assert (result.returncode, result.stderr) == (128 + signal.SIGPIPE, "")


def test_a_terminal_without_chinese(tmp_path):
    write_root(tmp_path, a=xml(obj("梨", (5, 5, 5, 5))))
    arguments = ["encode", tmp_path, "-o", tmp_path / "t.npz", "--classes", "梨"]
    result = python("-m", "gpubox", *arguments, "--backend", "numpy", PYTHONIOENCODING="ascii")
    assert result.returncode == 0
    assert r"\u68a8" in result.stdout


def test_info(cli):
    out = cli("info").out
    assert f"gpubox {gpubox.__version__}" in out
    backends = dict(line.split(maxsplit=1) for line in out.split("Backends\n")[1].splitlines())
    assert backends.keys() == {"cuda", "numba", "numpy", "portable"}
    assert {name for name in backends if backends[name] == "runs"} == {*gpubox.available_backends()}


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_encode_with_closed_streams(sample, tmp_path, closing):
    output = tmp_path / "t.npz"
    command = [sys.executable, "-m", "gpubox", "encode", sample, "-o", output, "--backend", "numpy"]
    shell = ["sh", "-c", f'"$@" {closing}', "sh"]
    assert subprocess.run([*shell, *command], cwd=ROOT, timeout=120).returncode == 0
    with np.load(output) as file:
        assert len(file["image_ids"]) == 4
