"""The examples in the README, the manual and the docstrings run, and print what they show."""

import ast
import doctest
import inspect
import re
from importlib import import_module
from itertools import pairwise

import numpy as np
import pytest

import gpubox
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SCOPE = {"gpubox": gpubox, "np": np}
FRAMEWORK = re.compile(r"(^|>>> )(import|from) (jax|keras|tensorflow|torch)|>>> .*\btf\b", re.M)

FIELD_DOCS = {
    (node.name, field.target.id)
    for path in ROOT.glob("gpubox/**/*.py")
    for node in ast.parse(path.read_text("utf-8")).body
    if isinstance(node, ast.ClassDef)
    for field, after in pairwise(node.body)
    if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
}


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


def public_calls(module):
    """Its functions and classes, and the methods that those have from gpubox."""
    not_for_users = "call", "get_config", "add_bad_file"  # Keras and the readers call them.
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value):
            yield name, value
        elif inspect.isclass(value) and not issubclass(value, Exception):
            yield name, value
            for own, method in inspect.getmembers(value, inspect.isfunction):
                is_public = own == "__call__" or not own.startswith("_")
                if (
                    is_public
                    and method.__module__.startswith("gpubox")
                    and own not in not_for_users
                ):
                    yield f"{name}.{own}", method


def what_is_missing(call):
    text = inspect.getdoc(call) or ""
    section = "".join(re.split(r"\n(?:Args|Attributes):\n", text)[1:])
    headings = re.findall(r"^    ([\w, *]+):", section, re.M)
    named = re.findall(r"\w+", " ".join([*headings, *re.findall(r"`(\w+)`", text)]))
    if hasattr(call, "_fields") or call in (gpubox.Anchors, gpubox.voc.Report):
        fields = [name for name in call.__annotations__ if name not in named]
        return [name for name in fields if (call.__name__, name) not in FIELD_DOCS]
    signature = inspect.signature(call)
    # A `Dataset` comes from `load`.
    arguments = () if call is gpubox.Dataset else signature.parameters
    missing = [name for name in arguments if name not in (*named, "self")]
    if signature.return_annotation is signature.empty:
        missing.append("the result's type")
    if not any(example.want for example in doctest.DocTestParser().get_examples(text)):
        missing.append("an example that shows a result")
    return missing


@pytest.mark.parametrize(
    "module",
    [
        *(f"gpubox{name}" for name in ("", ".anchors", ".coco", ".voc", ".yolo")),
        pytest.param("gpubox.keras", marks=pytest.mark.needs("keras", "tensorflow")),
        pytest.param("gpubox.tf", marks=pytest.mark.needs("tensorflow")),
    ],
)
def test_public_calls_give_arguments_results_and_an_example(module):
    missing = {name: what_is_missing(call) for name, call in public_calls(import_module(module))}
    assert missing
    assert {name: what for name, what in missing.items() if what} == {}


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/api.md").read_text("utf-8")
    public = [*gpubox.__all__, *gpubox.anchors.__all__]
    assert [name for name in public if not re.search(rf"\b{name}\b", reference)] == []
