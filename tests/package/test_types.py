"""A user's type checker finds typos, and knows which arrays come back."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import gpubox
from gpubox._assign._matching import FORCES
from gpubox._core import formulas, frames, types
from gpubox._detect import DetectOptions
from gpubox._losses import _focal, _multibox
from tests.support.processes import ROOT

SCRIPT = Path(__file__).with_name("typed_script.py")


@pytest.mark.needs("mypy", "jax", "torch")
def test_mypy_rejects_the_typos_of_a_script_and_nothing_else(tmp_path):
    shutil.copy(SCRIPT, tmp_path)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--config-file=", "--strict", SCRIPT.name],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},  # So it counts as installed.
        capture_output=True,
        text=True,
    )
    lines = enumerate(SCRIPT.read_text("utf-8").splitlines(), 1)
    wrong = {f"{SCRIPT.name}:{number}" for number, line in lines if line.endswith("# wrong")}
    assert set(re.findall(r"^(\S+): error", done.stdout, re.M)) == wrong, done.stdout + done.stderr


def test_literals_hold_what_the_calls_take():
    assert {*get_args(types.AnchorForce), None} == set(FORCES)
    assert set(get_args(types.BoxFormat)) == set(frames.FORMATS)
    assert set(get_args(types.IouKind)) == set(formulas.IOU_KINDS)
    assert set(get_args(types.BackendName)) >= set(gpubox.available_backends())


@pytest.mark.parametrize(
    ("options", "call", "others"),
    [
        (DetectOptions, gpubox.detect, {"variances", "backend", "check"}),
        (_focal._Options, gpubox.focal_loss, {"return_gradient"}),
        (_multibox._Options, gpubox.multibox_loss, {"return_gradient"}),
    ],
)
def test_typed_options_are_the_keywords_of_their_call(options, call, others):
    keywords = set(call.__kwdefaults__) - others
    annotations = inspect.get_annotations(call)
    assert options.__annotations__ == {name: annotations[name] for name in keywords}
