"""What the parts need, and small wheels for a machine that lacks some and has no network."""

import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
_REQUIREMENTS = {re.match(r"[\w.-]+", line)[0]: line for line in _PROJECT["dependencies"]}

DEPENDENCIES = tuple(_REQUIREMENTS)
TESTING = "pytest", "hypothesis"
PEERS = "torch", "torchvision", "jax"
PROGRAMS = "compute-sanitizer", "ncu", "g++"

_LARGE = "numpy", "numba", "scipy", "ml-dtypes"  # The last one's wheel would bring NumPy's.
SMALL = tuple(name for name in (*DEPENDENCIES, *TESTING) if name not in _LARGE)


def missing(names):
    return [name for name in dict.fromkeys(names) if not _is_there(name)]


def _is_there(name):
    if name in PROGRAMS:
        return shutil.which(name)
    # CuPy's distributions have other names than its module.
    return next(iter(metadata.distributions(name=name)), None) or find_spec(name)


def gather_wheels(folder, python_version):
    """Downloads all the small ones, since only the other machine knows which it lacks."""
    _pip(
        "download", SMALL, "--only-binary=:all:", f"--python-version={python_version}", "-d", folder
    )


def unpack_missing_wheels(folder, site):
    if names := missing(SMALL):
        _pip("install", names, "--no-index", "--find-links", folder, "--target", site)


def _pip(command, names, *options):
    wanted = [_REQUIREMENTS.get(name, name) for name in names]
    pip = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"
    if subprocess.run([*pip, command, *options, *wanted]).returncode:
        sys.exit(f"pip could not {command} {', '.join(names)}")
