"""Letting anchors be built inside `torch.compile`, which cannot follow the builders."""

import sys
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, ParamSpec

from .._arrays import in_torch_compile
from .._arrays.private import constant_under_torch_compile
from ._anchors import Anchors

P = ParamSpec("P")


def constant_when_compiled(build: Callable[P, Anchors]) -> Callable[P, Anchors]:
    """The builder runs while torch compiles, and its result goes into the graph."""

    @wraps(build)
    def call(*args: P.args, **kwargs: P.kwargs) -> Anchors:
        if not in_torch_compile():
            return build(*args, **kwargs)
        # A constant can be a tensor or plain Python values, but no other object.
        boxes, *layout = _built(build, *args, **kwargs)
        return Anchors(boxes.numpy(), *layout)

    return call


@constant_under_torch_compile
def _built(build: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    anchors = build(*args, **kwargs)
    layout = (getattr(anchors, field.name) for field in fields(anchors)[1:])
    return sys.modules["torch"].from_numpy(anchors.boxes), *layout
