"""The examples in the README, the manual and the docstrings run, and print what they show."""

import ast
import doctest
import re
from importlib import import_module

import numpy as np
import pytest

import gpubox
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SCOPE = {"gpubox": gpubox, "np": np}
FRAMEWORK = re.compile(r"(^|>>> )(import|from) (jax|keras|tensorflow|torch)|>>> .*\btf\b", re.M)


def with_examples(paths):
    texts = {path: path.read_text("utf-8") for path in paths}
    return [
        pytest.param(
            path,
            id=path.relative_to(ROOT).as_posix(),
            marks=[pytest.mark.heavy] if FRAMEWORK.search(text) else [],
        )
        for path, text in texts.items()
        if ">>> " in text
    ]


@pytest.mark.parametrize("path", with_examples(sorted(ROOT.glob("gpubox/**/*.py"))))
def test_docstrings(path, monkeypatch):
    monkeypatch.chdir(ROOT)
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    # From the source, as public classes say that their module is `gpubox`.
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    texts = [node.value for node in nodes if isinstance(node, ast.Constant)]
    runner, scope = doctest.DocTestRunner(), vars(import_module(name)) | SCOPE
    for text in (text for text in texts if ">>> " in str(text)):
        runner.run(doctest.DocTestParser().get_doctest(text, dict(scope), name, str(path), 0))
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize("page", with_examples(PAGES))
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
