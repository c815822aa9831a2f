"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from tests.support.processes import ROOT

# A folder may import from itself and from the lines above its own.
ORDER = [
    ["_arrays"],
    ["_core"],
    ["_backends", "anchors"],
    ["_dispatch"],
    ["_boxes", "_losses"],
    ["_detect"],
    ["_assign"],
    ["data"],
    ["voc", "coco", "yolo"],
    ["_load"],
    [""],  # The public names.
    ["keras"],
    ["tf", "torch", "cli"],
]
LAYERS = {folder: layer for layer, folders in enumerate(ORDER) for folder in folders}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "gpubox").rglob("*.py")
}


def imports_of(module):
    path = MODULES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{base}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else base for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


GRAPH = {
    module: {name for name in imports_of(module) if name in MODULES}
    for module in MODULES
    if module not in ("gpubox", "gpubox.__main__")
}


def folder(module):
    return module.partition(".")[2].partition(".")[0]


def test_every_folder_has_its_layer():
    assert {folder(module) for module in GRAPH} == set(LAYERS) - {""}


def test_imports_run_downwards():
    pairs = {(folder(a), folder(b)) for a, imported in GRAPH.items() for b in imported}
    assert not [(a, b) for a, b in pairs if a != b and LAYERS[b] >= LAYERS[a]]


def test_there_is_no_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(GRAPH)
