"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from .processes import ROOT

LAYERS = {"_formulas": 0, "_arrays": 0, "_ranking": 1, "_backends": 2, "voc": 4, "tf": 5, "cli": 5}
OPERATIONS = 3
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


def layer(module):
    return 5 if module == "gpubox" else LAYERS.get(module.split(".")[1], OPERATIONS)


def test_no_module_imports_from_a_layer_above_it():
    upward = [(a, b) for a, imported in GRAPH.items() for b in imported if layer(b) > layer(a)]
    assert not upward


def test_there_is_no_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(GRAPH)
