import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from gpubox.cli import main
from tests.support.processes import ROOT


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def sample(tmp_path):
    """A copy of the sample dataset, free to spoil."""
    return Path(shutil.copytree(ROOT / "examples/sample", tmp_path / "sample"))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = Result(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run
