"""The package as users install it, away from the checkout."""

import shutil
import sys

import numpy as np
import pytest

from tests.support.processes import ROOT, run

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files that make the package, as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    for name in "gpubox", "kernels":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, folder)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in ("init",), ("add", "."), (*identity, "commit", "-m", "Test"):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_and_the_kernel_sources_are_found(repository, tmp_path, source):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":  # Built from the sdist, which tests that too.
        run(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
        (requirement,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "env")
    scripts = tmp_path / "env" / "bin"
    run(scripts / "pip", "install", "--no-compile", requirement, cwd=tmp_path)

    run(scripts / "gpubox", "encode", ROOT / "examples/sample", "-o", "targets.npz", cwd=tmp_path)
    with np.load(tmp_path / "targets.npz") as stored:
        assert (stored["label"] > 0).any()

    (package,) = tmp_path.glob("env/lib/*/site-packages/gpubox")
    assert not (package.parent / "kernels").exists()
    assert (package / "py.typed").exists()
    for pattern, installed, here in [
        ("*.cu*", package / "kernels", ROOT / "kernels"),
        ("*.py", package, ROOT / "gpubox"),
    ]:
        names = {path.relative_to(here) for path in here.rglob(pattern)}
        assert names
        assert names <= {path.relative_to(installed) for path in installed.rglob(pattern)}
