"""The examples in the README, the manual and the docstrings run, and print what they show."""

import doctest
import pkgutil
import re
from importlib import import_module

import numpy as np
import pytest

import gpubox

from .processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SCOPE = {"gpubox": gpubox, "np": np}


def test_docstrings():
    found = pkgutil.walk_packages(gpubox.__path__, "gpubox.", onerror=lambda name: None)
    names = [m.name for m in found if not re.search(r"__main__|_backends\.", m.name)]
    results = [doctest.testmod(import_module(name), extraglobs=SCOPE) for name in names]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_pages(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = re.sub(r"^```.*", "", page.read_text("utf-8"), flags=re.MULTILINE)
    test = doctest.DocTestParser().get_doctest(text, dict(SCOPE), page.name, str(page), 0)
    result = doctest.DocTestRunner().run(test)
    assert result.attempted
    assert not result.failed


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    public = [*gpubox.__all__, *gpubox.anchors.__all__]
    assert [name for name in public if not re.search(rf"\b{name}\b", reference)] == []
